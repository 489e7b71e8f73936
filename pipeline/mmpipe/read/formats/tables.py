"""Arrow tables, from a file or from a caller, as batches of bounded size and plain types."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mmpipe.columnar.arrays import (
    dictionaries_in,
    hidden_bytes,
    is_valid,
    stored_bytes,
    strings,
    structs,
    to_arrow,
)
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json, from_pairs
from mmpipe.read.batch import BATCH_BYTES, RowBatch, too_large
from mmpipe.read.query import Tree, wanted_among

_SMALL_DICTIONARY = 1 << 20
_WHOLE_BELOW = {pa.float16(): 2**11, pa.float32(): 2**24}
_TEXT = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _plain_type(kind: pa.DataType, keep_dictionaries: bool) -> pa.DataType:
    def inner(kind: pa.DataType) -> pa.DataType:
        return _plain_type(kind, keep_dictionaries)

    if types.is_dictionary(kind):
        kept = keep_dictionaries and kind.value_type == pa.string()
        return pa.dictionary(pa.int32(), pa.string()) if kept else inner(kind.value_type)
    if kind in _TEXT or types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return pa.string()
    if isinstance(kind, pa.JsonType):  # unchecked text, like any other cell of JSON
        return pa.string()
    if types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type, False), _plain_type(kind.item_type, False))
    return pa.list_(inner(kind.value_type)) if is_list(kind) else kind


def plain_column(chunks: pa.ChunkedArray, keep_dictionaries: bool = True) -> pa.Array:
    """Return one array with strings, lists and structs in their ordinary form, and dates as text.

    A dictionary of strings is kept if it is small, and shorter than the column.
    """
    found = [each for chunk in chunks.chunks for each in dictionaries_in(chunk)]
    small = sum(stored_bytes(each.dictionary) for each in found) < _SMALL_DICTIONARY
    pays = all(len(each.dictionary) * 2 <= len(each) for each in found)
    kind = _plain_type(chunks.type, keep_dictionaries and small and pays)
    try:
        arrays = [_cast(chunk, kind) for chunk in chunks.chunks]
    except pa.ArrowException:
        arrays = chunks.chunks  # the model reads any type, only more slowly
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays or [pa.nulls(0, kind)])


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_dictionary(array.type) and not types.is_dictionary(kind):
        return array.dictionary.cast(kind).take(array.indices)
    if array.type != kind:
        array = array.cast(kind)
        array.validate()  # the cast can damage a list of nulls
    return array


def with_maps_as_structs(array: pa.Array, wanted: Tree) -> pa.Array:
    """Return a map as a struct of its wanted keys, unless one of those is repeated."""
    is_object = types.is_map(array.type) and array.type.key_type == pa.string()
    if not (is_object and isinstance(wanted, Mapping) and wanted):
        return array
    members = {}
    for name, key in zip(wanted, strings(list(wanted)), strict=True):
        members[name] = pc.map_lookup(array, key, "first")
        if not members[name].equals(pc.map_lookup(array, key, "last")):
            return array
    return structs(members, is_valid(array))


def whole_below(kind: pa.DataType) -> int | None:
    """If a type holds narrow floats, return the size from which they skip whole numbers."""
    inner = (whole_below(kind.field(at).type) for at in range(kind.num_fields))
    return _WHOLE_BELOW.get(kind) or min(filter(None, inner), default=None)


def has_map(kind: pa.DataType) -> bool:
    return types.is_map(kind) or any(has_map(kind.field(at).type) for at in range(kind.num_fields))


def python_values(column: pa.ChunkedArray) -> list[Any]:
    """Return a column's values, with each map as an object."""
    values: list[Any] = column.to_pylist()
    if whole_below(column.type) or has_map(column.type):
        return [_mended(value, column.type) for value in values]
    return values


def _mended(value: Any, kind: pa.DataType) -> Any:
    """Also make text of a float that may have lost digits, so that it cannot pass for a code."""
    if value is None:
        return None
    if types.is_map(kind):
        pairs = [(key, _mended(item, kind.item_type)) for key, item in value]
        return pairs if kind.key_type.num_fields else from_pairs(pairs)
    if types.is_struct(kind):
        return {field.name: _mended(value[field.name], field.type) for field in kind}
    if isinstance(value, list) and kind.num_fields:
        return [_mended(item, kind.value_type) for item in value]
    too_coarse = kind in _WHOLE_BELOW and abs(value) >= _WHOLE_BELOW[kind]
    return f"about {value:g}" if too_coarse else value


def salvaged(cell: pa.Scalar) -> Any:
    """Return as much of a value as can be shown."""
    cell = cell.value if isinstance(cell, pa.DictionaryScalar) and cell.is_valid else cell
    try:
        return cell.as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        return cell.as_buffer().to_pybytes() if cell.type == pa.string() else f"<{cell.type}>"


_UNDECODABLE = (pa.ArrowException, ValueError, OverflowError)
_NOT_READ = "(not read)"


class Unread(NamedTuple):
    """What a table lacks of its file."""

    names: Sequence[str]  # of all the file's columns
    whole_text: Callable[[int], str]  # the record with a `row`, as JSON


class TableBatch(RowBatch):
    def __init__(self, table: pa.Table, rows: Ints | int, unread: Unread | None = None) -> None:
        """`rows` may be the first of consecutive ones."""
        self.rows = np.arange(rows, rows + table.num_rows) if isinstance(rows, int) else rows
        self.lines, self._stored, self._unread = self.rows, table, unread
        columns = list(map(plain_column, table.columns))
        self._table = pa.Table.from_arrays(columns, table.column_names)
        self._oversize = set(self._find_oversize(0, len(self)))

    def _find_oversize(self, start: int, stop: int) -> Iterator[int]:
        if self._table.slice(start, stop - start).nbytes <= MAX_RECORD_BYTES:
            return
        if stop - start == 1:
            yield start
            return
        yield from self._find_oversize(start, middle := (start + stop) // 2)
        yield from self._find_oversize(middle, stop)

    @property
    def field_names(self) -> Collection[str]:
        unread = self._unread.names if self._unread else ()
        return dict.fromkeys([*unread, *self._table.column_names])

    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        members = wanted_among(self._table.column_names, wanted)
        stored = zip(self._table.column_names, self._table.columns, strict=True)
        chosen = [(name, column.chunk(0)) for name, column in stored if name in members]
        columns = {name: with_maps_as_structs(column, members[name]) for name, column in chosen}
        kinds = [column.type for column in columns.values()]
        obstacles = {
            "it has none of the fields that are read": not columns,
            "two columns have one name": len(columns) < len(chosen),
            "a column holds floats of under 64 bits": any(map(whole_below, kinds)),
            "a map is read whole, or repeats a key": any(map(has_map, kinds)),
            "a record near it is too large": bool(self._oversize),
        }
        if reason := next(filter(obstacles.get, obstacles), None):
            self.declined = {reason: len(self)}
        else:
            yield np.arange(len(self)), pa.Table.from_arrays(list(columns.values()), list(columns))

    def load(self, positions: Ints) -> Sequence[Any]:
        if not self._oversize and self._table.num_columns:
            try:
                return self._records(self._table.take(to_arrow(positions)))
            except _UNDECODABLE:
                pass
        return [self._load_one(position) for position in positions.tolist()]

    def _load_one(self, position: int) -> Any:
        if position in self._oversize:
            return too_large()
        try:
            return next(iter(self._records(self._table.slice(position, 1))), {})
        except _UNDECODABLE as error:
            return Invalid(ErrorCode.MALFORMED, f"a value cannot be decoded: {error}")

    def _records(self, table: pa.Table) -> list[Any]:
        """An unread column gets a stand-in, so that a message can list what a record has."""
        names = table.column_names
        unread = [(name, _NOT_READ) for name in self.field_names if name not in names]
        rows = zip(*map(python_values, table.columns), strict=True)
        return [from_pairs([*zip(names, row, strict=True), *unread]) for row in rows]

    def text(self, position: int, loaded: Any) -> str:
        if self._unread:
            return self._unread.whole_text(int(self.rows[position]))
        if not isinstance(loaded, Invalid):
            return dump_json(loaded)
        cells = (column[position] for column in self._table.columns)
        return dump_json(dict(zip(self._table.column_names, map(salvaged, cells), strict=True)))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self._stored[start:stop], self.rows[start:stop], self._unread)

    def take(self, positions: Ints) -> Self:
        return type(self)(self._table.take(to_arrow(positions)), self.rows[positions], self._unread)

    def after(self, earlier: Self) -> Self:
        tables = [earlier._table, self._table]
        if earlier._table.schema != self._table.schema:  # only one of them kept a dictionary
            columns = ([plain_column(column, False) for column in each.columns] for each in tables)
            tables = [pa.Table.from_arrays(each, self._table.column_names) for each in columns]
        table = pa.concat_tables(tables)
        return type(self)(table, np.append(earlier.rows, self.rows), self._unread)


def table_batches(
    tables: Iterable[pa.Table], first_row: int, most: int, unread: Unread | None = None
) -> Iterator[TableBatch]:
    """Cut and join consecutive tables into batches of a bounded number of rows and bytes."""
    for table in _joined(tables, most):
        rows = max(1, min(most, BATCH_BYTES * table.num_rows // max(stored_bytes(table), 1)))
        count = -(-table.num_rows // rows)
        for at in range(count):
            start, stop = (table.num_rows * each // count for each in (at, at + 1))
            for piece in _small_when_decoded(table[start:stop]):
                yield TableBatch(piece, first_row, unread)
                first_row += piece.num_rows


def _joined(tables: Iterable[pa.Table], most: int) -> Iterator[pa.Table]:
    """Join small tables, as each batch has a fixed cost."""
    held: list[pa.Table] = []
    rows, size = 0, 0
    for table in tables:
        held.append(table)
        rows, size = rows + table.num_rows, size + stored_bytes(table)
        if rows >= most // 4 or size >= BATCH_BYTES // 4:
            yield pa.concat_tables(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held)


def _small_when_decoded(table: pa.Table) -> Iterator[pa.Table]:
    if table.num_rows == 1 or hidden_bytes(table) <= BATCH_BYTES:
        yield table
    else:
        yield from _small_when_decoded(table[: table.num_rows // 2])
        yield from _small_when_decoded(table[table.num_rows // 2 :])


def with_range_index(
    tables: Iterable[pa.Table], first: int, total: int | None
) -> Iterator[pa.Table]:
    """Add the index that pandas stores only as a note, if the note fits a file of `total` rows.

    The note survives filtering, after which it would give the rows the wrong ids.
    """
    for table in tables:
        for note in (table.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(note, dict) and note["name"] not in (None, *table.column_names):
                index = range(note["start"], note["stop"], note["step"])
                if len(index) == total:
                    values = index.start + index.step * np.arange(first, first + table.num_rows)
                    table = table.append_column(str(note["name"]), to_arrow(values))
        first += table.num_rows
        yield table
