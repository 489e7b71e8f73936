"""Arrow tables, from a file or from a caller, as batches of bounded size and plain types."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import to_arrow
from mmpipe.columnar.sizes import hidden_bytes, stored_bytes
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json, from_pairs
from mmpipe.read.batch import BATCH_BYTES, RowBatch, too_large
from mmpipe.read.formats.table_values import (
    has_map,
    plain_column,
    python_values,
    salvaged,
    whole_below,
    with_maps_as_structs,
)
from mmpipe.read.members import wanted_among
from mmpipe.read.query import Tree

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
