"""Arrow tables, from Parquet or from a caller, with their many types made plain."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from mmpipe.columnar.arrays import to_arrow
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json, from_pairs
from mmpipe.read.batch import BATCH_BYTES, BATCH_ROWS, Batch, too_large

_SMALL_DICTIONARY = 1 << 20
_WHOLE_BELOW = {pa.float16(): 2**11, pa.float32(): 2**24}
_TEXT = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def rows_that_fit(rows: int, size: int, most: int = BATCH_ROWS) -> int:
    """How many rows make a batch, if this many take this many bytes."""
    return max(1, min(most, BATCH_BYTES * rows // max(size, 1)))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Strings, lists and structs in their ordinary form, and dates as text."""
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if kind in _TEXT or types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return pa.string()
    if types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return kind


def _plain(chunks: pa.ChunkedArray) -> pa.Array:
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    small = types.is_dictionary(column.type) and column.dictionary.nbytes < _SMALL_DICTIONARY
    if small and column.type.value_type == pa.string():
        return column
    try:
        if types.is_dictionary(column.type):
            values = column.dictionary
            column = values.cast(plain_type(values.type)).take(column.indices)
        kind = plain_type(column.type)
        return column if kind == column.type else column.cast(kind)
    except pa.ArrowException:
        return column  # the model reads any type, only more slowly


class TableBatch(Batch):
    def __init__(self, table: pa.Table, first_row: int) -> None:
        self.rows = np.arange(first_row, first_row + table.num_rows)
        self._table = pa.Table.from_arrays(list(map(_plain, table.columns)), table.column_names)
        self._oversize = set(self._find_oversize(0, len(self)))

    def _find_oversize(self, start: int, stop: int) -> Iterator[int]:
        if self._table.slice(start, stop - start).nbytes <= MAX_RECORD_BYTES:
            return
        if stop - start == 1:
            yield start
            return
        yield from self._find_oversize(start, middle := (start + stop) // 2)
        yield from self._find_oversize(middle, stop)

    def tables(self, names: Collection[str]) -> Iterator[tuple[Ints, pa.Table]]:
        present = [name for name in self._table.column_names if name in names]
        narrow = any(
            _whole_below(field.type) for field in self._table.schema if field.name in names
        )
        if present and not narrow and not self._oversize and len(set(present)) == len(present):
            yield np.arange(len(self)), self._table.select(present)

    def load(self, positions: Ints) -> Sequence[Any]:
        if not self._oversize and self._table.num_columns:
            try:
                return _records(self._table.take(to_arrow(positions)))
            except (pa.ArrowException, ValueError, OverflowError):
                pass
        return [self._load_one(position) for position in positions.tolist()]

    def _load_one(self, position: int) -> Any:
        if position in self._oversize:
            return too_large()
        try:
            return next(iter(_records(self._table.slice(position, 1))), {})
        except (pa.ArrowException, ValueError, OverflowError) as error:
            return Invalid(ErrorCode.MALFORMED, f"a value cannot be decoded: {error}")

    def text(self, position: int, loaded: Any) -> str:
        if not isinstance(loaded, Invalid):
            return dump_json(loaded)
        cells = (column[position] for column in self._table.columns)
        return dump_json(dict(zip(self._table.column_names, map(_salvage, cells), strict=True)))


def _records(table: pa.Table) -> list[Any]:
    names = table.column_names
    rows = zip(*map(_values, table.columns), strict=True)
    return [from_pairs(list(zip(names, row, strict=True))) for row in rows]


def _whole_below(kind: pa.DataType) -> int | None:
    """If a type holds narrow floats, the size from which they skip whole numbers."""
    inner = (_whole_below(kind.field(at).type) for at in range(kind.num_fields))
    return _WHOLE_BELOW.get(kind) or min(filter(None, inner), default=None)


def _values(column: pa.ChunkedArray) -> Any:
    """A float that may have lost digits becomes text, so that it cannot pass for a code."""

    def guarded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: guarded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(guarded, value))
        return f"about {value:g}" if isinstance(value, float) and abs(value) >= limit else value

    limit = _whole_below(column.type) or 0
    return guarded(column.to_pylist()) if limit else column.to_pylist()


def _salvage(cell: pa.Scalar) -> Any:
    try:
        return cell.as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        return cell.as_buffer().to_pybytes() if cell.type == pa.string() else f"<{cell.type}>"
