"""Make one record of a game's turn rows, as Python values and, equally, as Arrow.

The record's `history` is the list of the rows. Each other field is its first value in them.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, is_valid, lists, structs, to_arrow, to_numpy
from mmpipe.columnar.distinct import distinct_array
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.rules import MAX_TURNS
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.json_text import RepeatedKey, Repeats
from mmpipe.parsing.values import absent, shown, to_int
from mmpipe.read.batch import Batch, Refused, RowBatch, given_twice
from mmpipe.read.members import wanted_among
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query, Tree, merged, wanted
from mmpipe.read.query_columns import NotColumnar, find_column

# The fields of a whole puzzle, on which its rows must agree.
_SHARED = ("secret", "expected", "rules", "expected_count")
_NAMES_A_GAME = re.compile(r"game|(game|puzzle|episode|match)[ _-]?(id|no|num|number)", re.I)


def row_tree(projection: Projection, names: Collection[str]) -> Tree:
    """Return what is wanted of turn rows that have these fields."""
    tree = projection.tree
    if not isinstance(tree, dict) or (in_history := tree.get("history", {})) is None:
        return None
    numbers = projection.turn.names if projection.turn else ()
    read = dict.fromkeys([*tree, *numbers, *_other_ids(projection, names)])
    return dict.fromkeys(wanted_among(names, read) | wanted_among(names, in_history))


def _other_ids(projection: Projection, names: Collection[str]) -> set[str]:
    """Return the fields that name a game, unless a setting says which does.

    If one of them changes within a game, `id` is something else, such as the number of a turn.
    """
    return set() if projection.input.fields.id else set(filter(_NAMES_A_GAME.fullmatch, names))


class Turns:
    """A batch of turn rows, and their wanted fields as Arrow."""

    def __init__(
        self, batch: RowBatch, projection: Projection, unit: str, only_ids: bool = False
    ) -> None:
        self.batch, self._respelt = batch, projection.respelt
        self.unit = f"sheet {shown(batch.sheet)}, {unit}" if batch.sheet else unit
        self.order, self.whole_rows = projection.turn, projection.input.fields.history is not None
        #: A turn number that no setting chose may not repeat: an id may have been used twice.
        self.numbered_once = not (projection.input.fields.turn or self.whole_rows)
        of_the_puzzle = [projection.queries[name] for name in _SHARED if name in projection.queries]
        queries = [*of_the_puzzle, *projection.graded.values()]
        self.other_ids = _other_ids(projection, batch.field_names)
        self.shared = {name for query in queries for name in query.names} | self.other_ids
        self.left_out = 0  # rows of the first game, which has far too many
        self.faults: dict[int, Invalid] = {}  # of ids, by position
        self.in_arrow = np.zeros(len(batch), bool)
        self.columns: dict[str, pa.Array] = {}  # null where not `in_arrow`
        names, ids = batch.field_names, projection.queries["id"]
        tree = row_tree(projection, names)
        if only_ids and not ids.names.isdisjoint(names) and isinstance(wanted(ids.tree), dict):
            tree = dict.fromkeys(ids.names)
        for positions, table in batch.tables(tree):
            self.in_arrow[positions] = True
            if len(positions) < len(batch):
                table = table.take(to_arrow(np.cumsum(self.in_arrow) - 1, self.in_arrow))
            for name, chunks in zip(table.column_names, table.columns, strict=True):
                self.columns[name] = pa.concat_arrays(chunks.chunks)
        self.in_arrow &= projection.respelt_columns(self.columns, len(batch))

    def column(self, query: Query) -> tuple[pa.Array, Flags]:
        """Evaluate an expression on each row, and flag where that holds. Raises NotColumnar."""
        if not self.columns:
            raise NotColumnar
        try:
            found, ok = find_column(query, structs(self.columns))
        except (TimeoutError, ValueError):
            raise NotColumnar from None
        return decoded(found), ok & self.in_arrow

    def load(self, positions: Ints) -> list[dict[str, Any]]:
        """Return rows as Python values; `Refused` for one that is no object."""
        loaded = zip(positions.tolist(), self.batch.load(positions), strict=True)
        return [self._row(at, row) for at, row in loaded]

    def _row(self, position: int, row: Any) -> dict[str, Any]:
        if isinstance(row, Refused):
            return Refused(self._respelt(row), row.fault)
        if isinstance(row, dict):
            return self._respelt(row)
        not_an_object = Invalid(ErrorCode.MALFORMED, f"a turn row is an object, not {shown(row)}")
        fault = row if isinstance(row, Invalid) else not_an_object
        placed = self.fault(position, fault.code, fault.message)
        return Refused(self._respelt(self.batch.legible_fields(position)), placed)

    def fault(self, position: int, code: ErrorCode, cause: str) -> Invalid:
        return Invalid(code, f"{self.unit} {self.batch.lines[position]}: {cause}")


class GameBatch(Batch):
    """Games, of which the nth has the rows from `starts[n]` to `starts[n + 1]`."""

    def __init__(self, turns: Turns, starts: Ints, rows: Ints, joined: bool = True) -> None:
        self._turns, self._starts, self.turn_rows = turns, starts, joined
        self.rows, self.lines = rows, turns.batch.lines[starts[:-1]]
        self.document, self.header_lines = turns.batch.document, turns.batch.header_lines
        self.sheet = turns.batch.sheet

    @property
    def field_names(self) -> Collection[str]:
        return self._turns.batch.field_names

    @property
    def sizes(self) -> Ints:
        return np.diff(self._starts + np.where(self._starts > 0, self._turns.left_out, 0))

    def part(self, start: int, stop: int) -> Self:
        starts = self._starts[start : stop + 1]
        return type(self)(self._turns, starts, self.rows[start:stop], self.turn_rows)

    def text(self, position: int, loaded: Any) -> str:
        batch, rows = self._turns.batch, self._rows_of(position)
        return "\n".join(map(batch.text, rows.tolist(), batch.load(rows)))

    def _rows_of(self, game: int) -> Ints:
        start, stop = self._starts[game : game + 2]
        return np.arange(start, min(stop, start + MAX_TURNS + 1))

    def load(self, positions: Ints) -> Sequence[Any]:
        games = list(map(self._rows_of, positions.tolist()))
        rows = self._turns.load(np.concatenate(games)) if games else []
        bounds = pairwise(starts_of(np.array(list(map(len, games)), np.int64)).tolist())
        return [
            _record(rows[start:stop], int(game[0]), self._turns)
            for game, (start, stop) in zip(games, bounds, strict=True)
        ]

    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        turns, (first, last) = self._turns, self._starts[[0, -1]]
        starts, rows = self._starts - first, slice(first, last)
        columns = {name: column[rows] for name, column in turns.columns.items()}
        ok = turns.in_arrow[rows].copy()
        ok[[at - first for at in turns.faults if first <= at < last]] = False
        try:
            if not isinstance(wanted, dict):
                raise NotColumnar
            history, numbered = self._history(columns, starts, rows)
            fields = {"history": history}
            read = merged(wanted, dict.fromkeys(turns.other_ids))
            for name in wanted_among(columns, read).keys() - {"history"}:
                fields[name], agrees = _first_values(columns[name], starts, name in turns.shared)
                ok &= agrees
        except (NotColumnar, pa.ArrowException):
            self.declined = {"its turn rows cannot be joined as columns": len(self)}
            return
        kept = np.logical_and.reduceat(ok & numbered, starts[:-1]) & (np.diff(starts) <= MAX_TURNS)
        table = pa.Table.from_arrays(list(fields.values()), list(fields))
        if not kept.all():
            self.declined = {"one of its turn rows is irregular": int(np.count_nonzero(~kept))}
            table = table.filter(to_arrow(kept))
        if kept.any():
            yield np.flatnonzero(kept), table

    def _history(
        self, columns: dict[str, pa.Array], starts: Ints, rows: slice
    ) -> tuple[pa.Array, Flags]:
        """Return each game's rows in order, and which rows have their turn's number."""
        turns = self._turns
        members = {k: v for k, v in columns.items() if turns.whole_rows or k.lower() in TURN_NAMES}
        if not members:
            raise NotColumnar
        values = structs(members)
        if turns.order is None:
            return lists(values, starts), np.ones(len(values), bool)
        numbers, found = turns.column(turns.order)
        numbers = numbers[rows]
        if numbers.type == pa.string() and pc.all(pc.ascii_is_decimal(numbers)).as_py():
            numbers = numbers.cast(pa.int64())
        if not pa.types.is_integer(numbers.type):
            raise NotColumnar
        games = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        order = np.lexsort((to_numpy(numbers), games))
        ok = is_valid(numbers) & found[rows]
        if turns.numbered_once:
            ok[1:] &= (np.diff(to_numpy(numbers)[order]) != 0) | (np.diff(games) != 0)
        return lists(values.take(to_arrow(order)), starts), ok


def _first_values(column: pa.Array, starts: Ints, must_agree: bool) -> tuple[pa.Array, Flags]:
    """Return each game's first value that is not null, and which rows do not contradict it."""
    rows = len(column)
    valid = ~to_numpy(column.is_null(nan_is_null=True))
    firsts = np.minimum.reduceat(np.where(valid, np.arange(rows), rows), starts[:-1])
    values = column.take(to_arrow(firsts % rows, firsts < rows))
    if not must_agree or not valid.any():
        return values, np.ones(rows, bool)
    _, kinds = distinct_array(column)
    return values, ~valid | (kinds == np.repeat(kinds[firsts % rows], np.diff(starts)))


def _record(rows: list[dict[str, Any]], first: int, turns: Turns) -> dict[str, Any]:
    """Join the rows that start at this position."""
    record: dict[str, Any] = {}
    fault = None
    for position, row in enumerate(rows, first):
        fault = fault or _row_fault(row, position, turns)
        for name, value in row.items():
            differs = not absent(value) and record.setdefault(name, value) != value
            if differs and name in turns.shared:
                cause = f"{name} is {shown(value)}, but was {shown(record[name])} above"
                if name in turns.other_ids:
                    cause += "; set input.fields.id to the field that names a game"
                fault = fault or turns.fault(position, ErrorCode.BAD_FIELD, cause)
    if fault is None:
        try:
            return record | {"history": [_turn(row, turns) for row in _ordered(rows, first, turns)]}
        except Invalid as unordered:
            fault = unordered
    return Refused(record, fault)


def _row_fault(row: dict[str, Any], position: int, turns: Turns) -> Invalid | None:
    if isinstance(row, Refused):
        return row.fault
    try:
        for name in sorted(turns.shared) if isinstance(row, Repeats) else ():
            row.get(name)
    except RepeatedKey as error:
        return turns.fault(position, ErrorCode.MALFORMED, given_twice(error.args[0]))
    return turns.faults.get(position)


def _ordered(rows: list[dict[str, Any]], first: int, turns: Turns) -> list[dict[str, Any]]:
    """Sort rows by their turn's number, if they have one. Raises Invalid."""
    if turns.order is None:
        return rows
    numbers: dict[int, int] = {}
    advice = "; to keep the rows in their order, set input.fields.turn to none"
    for at, row in enumerate(rows):
        written = turns.order.find(row)
        if (number := to_int(written)) is None:
            cause = f"input.fields.turn ({turns.order}) is {shown(written)}, not a whole number"
            raise turns.fault(first + at, ErrorCode.BAD_FIELD, cause + advice)
        if turns.numbered_once and number in numbers.values():
            cause = f"the game has {turns.order} {number} twice, so two games may share its id"
            raise turns.fault(first + at, ErrorCode.BAD_FIELD, cause + advice)
        numbers[at] = number
    return [rows[at] for at in sorted(numbers, key=numbers.__getitem__)]


def _turn(row: dict[str, Any], turns: Turns) -> dict[str, Any]:
    """Return a row less the fields that are no part of a turn, unless a mapping may read them."""
    if turns.whole_rows or isinstance(row, Repeats):
        return row
    return {name: value for name, value in row.items() if str(name).lower() in TURN_NAMES}
