"""Turn rows: find a file's games by their ids, and make one record of each game's rows."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from mmpipe.columnar.arrays import (
    bytes_of,
    decoded,
    is_valid,
    lists,
    only,
    strings,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.columnar.distinct import distinct_array
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.errors import Misunderstood
from mmpipe.game.codes import read_secret
from mmpipe.game.history import TURN_NAMES
from mmpipe.game.record import read_id, read_label
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import MAX_TURNS
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import RepeatedKey, Repeats
from mmpipe.parsing.values import absent, shown, to_int
from mmpipe.read.batch import (
    BATCH_ROWS,
    Batch,
    Columns,
    Cuts,
    Decoder,
    Refused,
    Unreadable,
    cut,
    joined,
)
from mmpipe.read.projection import Projection
from mmpipe.read.query import (
    NotColumnar,
    Query,
    Tree,
    find_column,
    given_twice,
    merged,
    wanted,
    wanted_among,
)
from mmpipe.read.registry import FORMATS, FileFormat

#: Reads a file's rows from its start, given how many are needed at a time.
Rows = Callable[[FileFormat, int], Iterator[Batch]]
Hashes = NDArray[np.uint64]

#: Limits on a file of interleaved games: its rows, and those that wait for an earlier game to end.
MOST_INTERLEAVED_ROWS, MOST_WAITING_ROWS, MOST_WAITING_BYTES = 4_000_000, 1_000_000, 64 << 20

# The fields of a whole puzzle, on which its rows must agree.
_SHARED = ("secret", "expected", "rules", "expected_count")
_NAMES_A_GAME = re.compile(r"game|(game|puzzle|episode|match)[ _-]?(id|no|num|number)", re.I)
_TURNS_A_PUZZLE = 4  # roughly; it only sizes batches
_LOADED_AT_ONCE = 256
_SPACING = r"[\pZ\p{Cc}\p{Cf}]+"  # with the characters that cannot be seen
_SECTION = attrgetter("section")
_NO_ID = xxh3_64_intdigest(b"")


def as_puzzles(
    read: Rows, file_format: FileFormat, projection: Projection, most: int
) -> Iterator[Batch]:
    """Yield batches of at most this many puzzles, from a surveyed file. Raises Unreadable."""
    projection.use(file_format)
    format = FORMATS[file_format.name]
    if file_format.row_kind == "turn":
        batches = read(file_format, min(most * _TURNS_A_PUZZLE, 2 * BATCH_ROWS))
        if file_format.interleaved:
            order = np.argsort(game_numbers(read, file_format, projection), kind="stable")
            order = order.astype(np.int32)  # it is held throughout
            batches = _reordered(batches, order)
        for games in _games(batches, projection, format.unit):
            yield from cut(games, most)
    elif file_format.row_kind == "one-turn puzzle":
        for batch in read(file_format, most):
            turns = Turns(batch, projection, format.unit)
            yield _game_batch(turns, np.arange(len(batch) + 1), None)
    else:
        yield from read(file_format, most)


def _games(batches: Iterator[Batch], projection: Projection, unit: str) -> Iterator[Batch]:
    """Join rows into games. A batch's last game waits for the next batch, which may continue it."""
    waiting, left_out = None, 0
    for batch, following in pairwise(chain(batches, [None])):
        assert batch is not None
        turns = Turns(joined([waiting, batch]) if waiting else batch, projection, unit)
        starts = _game_starts(turns, projection)
        sizes = np.diff(starts)
        sizes[0] += left_out
        if following is not None and following.section == batch.section:
            # One turn too many is enough to refuse the game.
            waiting = turns.batch.part(starts[-2], min(starts[-1], starts[-2] + MAX_TURNS + 1))
            left_out = sizes[-1] - len(waiting)
            starts, sizes = starts[:-1], sizes[:-1]
        else:
            waiting, left_out = None, 0
        if len(sizes):
            yield _game_batch(turns, starts, sizes)


def _reordered(batches: Iterator[Batch], order: Ints) -> Iterator[Batch]:
    """Yield rows in this order, holding those that come early. Raises Unreadable past a limit."""
    reach = np.maximum.accumulate(order)  # the furthest row that each one has to wait for
    waiting = int((reach - np.arange(len(reach), dtype=reach.dtype)).max())
    held, places = None, order[:0]  # the rows that wait, and where they are in the file
    read, done, size = 0, 0, 0.0
    for batch in batches:
        held = joined([held, batch]) if held else batch
        places = np.append(places, read + np.arange(len(batch), dtype=order.dtype))
        read, size = read + len(batch), size + len(batch) * batch.row_bytes()
        if waiting > (most := min(MOST_WAITING_ROWS, int(MOST_WAITING_BYTES * read / size))):
            raise _unsorted(f"{waiting:,} rows would wait for a game to end, where {most:,} may")
        ready = int(reach.searchsorted(reach.dtype.type(read)))
        positions, done = np.searchsorted(places, order[done:ready]), ready
        for at in range(0, len(positions), BATCH_ROWS):
            yield held.take(positions[at : at + BATCH_ROWS])
        if len(positions):
            rest = np.delete(np.arange(len(held)), positions)
            held, places = held.take(rest) if len(rest) else None, places[rest]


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

    def __init__(self, batch: Batch, projection: Projection, unit: str, tree: Tree = None) -> None:
        """`tree` is the wanted fields, if fewer are needed than make a game."""
        self.batch, self.projection, self._respelt = batch, projection, projection.respelt
        self.unit = f"sheet {shown(batch.sheet)}, {unit}" if batch.sheet else unit
        self.order, self.whole_rows = projection.turn, projection.input.fields.history is not None
        #: A turn number that no setting chose may not repeat: an id may have been used twice.
        self.numbered_once = not (projection.input.fields.turn or self.whole_rows)
        of_the_puzzle = [projection.queries[name] for name in _SHARED if name in projection.queries]
        queries = [*of_the_puzzle, *projection.graded.values()]
        self.other_ids = _other_ids(projection, batch.field_names)
        self.shared = {name for query in queries for name in query.names} | self.other_ids
        self.faults: dict[int, Invalid] = {}  # of ids, by position
        arrays, usable, _ = batch.columns(tree or row_tree(projection, batch.field_names))
        self.columns = {name: only(arrays[name], usable) for name in arrays} if usable.any() else {}
        self.in_arrow = usable & projection.respelt_columns(self.columns, len(batch))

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
        return Refused(self._respelt(self.batch.decoder.legible_fields(position)), placed)

    def fault(self, position: int, code: ErrorCode, cause: str) -> Invalid:
        return Invalid(code, f"{self.unit} {self.batch.lines[position]}: {cause}")


# A game's record, from its rows: as columns, and by the plain reference


def _game_batch(turns: Turns, starts: Ints, sizes: Ints | None) -> Batch:
    stored, firsts = turns.batch, starts[:-1]
    games = Batch(GameDecoder(turns, starts), stored.rows[firsts], stored.lines[firsts])
    games.sheet, games.document, games.sizes = stored.sheet, stored.document, sizes
    games.header_lines = stored.header_lines
    return games


@dataclass(eq=False)
class GameDecoder(Decoder):
    """Games, of which the nth has the rows from `starts[n]` to `starts[n + 1]`."""

    _turns: Turns
    _starts: Ints

    @property
    def names(self) -> Collection[str]:
        return self._turns.batch.field_names

    def take(self, positions: Ints | slice) -> Self:
        assert isinstance(positions, slice), "games stay in order"
        return type(self)(self._turns, self._starts[positions.start : positions.stop + 1])

    def join(self, later: Sequence[Self]) -> Self:
        raise TypeError("turn rows are joined before they become games")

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

    def columns(self, wanted: Tree) -> Columns:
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
            return Columns({}, {"its turn rows cannot be joined as columns": True})
        kept = np.logical_and.reduceat(ok & numbered, starts[:-1]) & (np.diff(starts) <= MAX_TURNS)
        return Columns(fields, {"one of its turn rows is irregular": ~kept})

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
            if differs and name in turns.shared and not _means_the_same(name, value, record, turns):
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


def _means_the_same(name: str, value: Any, record: dict[str, Any], turns: Turns) -> bool:
    """Return whether a value only spells the record's secret or label in another way."""
    projection, queries = turns.projection, turns.projection.queries
    with suppress(Invalid):
        if name in queries["expected"].names:
            return read_label(value) == read_label(record[name])
        if name in queries["secret"].names:
            rules = record_rules(queries["rules"].find(record), projection.rules)
            code = partial(read_secret, rules=rules, pad_zeros=projection.input.pad_zeros)
            return code(value) == code(record[name])
    return False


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


# Where games begin. A key is an id as it is compared.


def _game_starts(turns: Turns, projection: Projection) -> Ints:
    """Return where each game starts, and then the end. A row whose id is in doubt gets a fault."""
    ids = _ids(turns, projection)
    keys = _keys(ids, above="")
    starts, respelt = _changes(keys, above="")
    if not keys[0].as_py():
        cause = "no id, and no game above it to continue"
        turns.faults.setdefault(0, turns.fault(0, ErrorCode.MISSING_FIELD, cause))
    for at in np.flatnonzero(respelt).tolist():
        pair = f"the id {shown(ids[at].as_py())} follows {shown(keys[at - 1].as_py())}"
        cause = f"{pair}; if they are one game, spell them alike, and if not, rename one"
        turns.faults[at] = turns.fault(at, ErrorCode.BAD_FIELD, cause)
    return np.concatenate([[0], np.flatnonzero(starts[1:]) + 1, [len(ids)]])


def _ids(turns: Turns, projection: Projection) -> pa.Array:
    """Return each row's id as text, or null. A row whose id cannot be read gets a fault."""
    query, interpreter = projection.queries["id"], projection.interpreter
    interpreter.variables = {**interpreter.variables, "_document": turns.batch.document}
    ids, missing = pa.nulls(len(turns.batch), pa.string()), np.ones(len(turns.batch), bool)
    with suppress(NotColumnar, pa.ArrowException):
        found, ok = turns.column(query)
        if found.type == pa.string() or pa.types.is_integer(found.type):
            found.validate(full=True)
            ids, missing = found.cast(pa.string()), ~ok
    positions = np.flatnonzero(missing)
    plain: list[str | None] = []
    for at in range(0, len(positions), _LOADED_AT_ONCE):
        some = positions[at : at + _LOADED_AT_ONCE]
        for position, row in zip(some.tolist(), turns.load(some), strict=True):
            try:
                plain.append(read_id(query.find(row)))
            except Invalid as fault:
                plain.append(None)
                turns.faults[position] = turns.fault(position, fault.code, fault.message)
    return pc.replace_with_mask(ids, to_arrow(missing), strings(plain)) if plain else ids


def _keys(ids: pa.Array, above: str) -> pa.Array:
    """Return ids without spacing, in one Unicode form. A blank one is replaced by the one above.

    >>> _keys(strings([None, "g 1", " ", "g\\xa01", "g2"]), above="a").to_pylist()
    ['a', 'g1', 'g1', 'g1', 'g2']
    """
    lowest, highest = bytes_of(ids).min(initial=ord("~")), bytes_of(ids).max(initial=0)
    if lowest < ord(" ") or highest > ord("~"):
        ids = pc.replace_substring_regex(pc.utf8_normalize(ids, "NFKD"), _SPACING, "")
    elif lowest == ord(" "):
        ids = pc.replace_substring(ids, " ", "")
    given = is_valid(ids) & (to_numpy(pc.binary_length(ids)) > 0)
    if given.all():
        return ids
    nearest = np.maximum.accumulate(np.where(given, np.arange(1, len(ids) + 1), 0))
    return pa.concat_arrays([strings([above]), ids]).take(to_arrow(nearest))


def _changes(keys: pa.Array, above: str) -> tuple[Flags, Flags]:
    """Flag the keys that begin a game, and those that differ from the last only as typos do."""
    keys = pa.concat_arrays([strings([above]), keys])
    differs = to_numpy(pc.not_equal(keys[1:], keys[:-1]))
    changed = keys.filter(to_arrow(np.append(True, differs)))
    folded, begins = _folded(changed), differs.copy()
    if not folded.equals(changed):
        begins[differs] = to_numpy(pc.not_equal(folded[1:], folded[:-1]))
    return begins, differs & ~begins


def _folded(keys: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_lower(keys), ".")


# The first pass over a file, which reads only its ids


class GameIds(NamedTuple):
    """What a first pass over turn rows finds."""

    hashes: Hashes  # of each game's id
    rows: int
    interleaved: bool


def game_ids(
    read: Rows, file_format: FileFormat, projection: Projection, cuts: Cuts | None = None
) -> GameIds:
    """Hash a file's ids, and show its games to `cuts`.

    Raises Unreadable past a limit, or Misunderstood if two sheets share an id.
    """
    places, hashes = list[str](), list[Hashes]()  # for each sheet
    rows, checked, interleaved = 0, 0, False
    for (name, _), sheet in groupby(read(file_format, BATCH_ROWS), _SECTION):
        found = []
        for batch, keys, begins in _keyed(sheet, projection):
            found.append(_hashes(keys.filter(to_arrow(begins))))
            if cuts:
                cuts.add(batch.lines[begins], batch.bookmark)
            rows += len(batch)
            if rows > max(MOST_INTERLEAVED_ROWS, 2 * checked):  # to refuse early
                checked = rows
                _check_rows(rows, _has_repeats(np.concatenate(found)))
        own = np.concatenate(found)
        found.clear()
        if _has_repeats(own):
            interleaved, own = True, np.unique(own)
        _check_rows(rows, interleaved)
        places.append(f"the sheet {shown(name)}" if name else f"document {len(places) + 1}")
        hashes.append(own[own != _NO_ID])
    if projection.input.id_scope == "dataset":
        for hashed, first, second in shared_hashes(hashes):
            key = min(ids_with_hash(hashed, read, file_format, projection))
            raise id_in_both(key, places[first], places[second], projection.source)
    return GameIds(np.concatenate([np.zeros(0, np.uint64), *hashes]), rows, interleaved)


def game_numbers(read: Rows, file_format: FileFormat, projection: Projection) -> Ints:
    """Return the game of each row of a file, counting games from 0 in order of their first rows.

    Among interleaved games any two may be neighbours, so ids in another case are brought together.
    """
    numbers, games = [], 0
    for _, sheet in groupby(read(file_format, BATCH_ROWS), _SECTION):
        hashes = np.concatenate(
            [_hashes(_folded(keys)) for _, keys, _ in _keyed(sheet, projection)]
        )
        known, first_rows = np.unique(hashes, return_index=True)
        ranks = np.argsort(np.argsort(first_rows)).astype(np.int32)
        numbers.append(games + ranks[np.searchsorted(known, hashes)])
        games += len(known)
    return np.concatenate(numbers)


def ids_with_hash(
    hashed: int, read: Rows, file_format: FileFormat, projection: Projection
) -> set[str]:
    """Return the first id in a file that has this hash, if any has."""
    for _, sheet in groupby(read(file_format, BATCH_ROWS), _SECTION):
        for _, keys, begins in _keyed(sheet, projection):
            firsts = keys.filter(to_arrow(begins))
            if len(found := np.flatnonzero(_hashes(firsts) == hashed)):
                return {firsts[found[0]].as_py()}
    return set()


def shared_hashes(parts: list[Hashes]) -> Iterator[tuple[int, int, int]]:
    """Yield each hash that is in two of these sets, with the numbers of the first two."""
    if len(parts) > 1 and _has_repeats(every := np.concatenate(parts)):
        for hashed in every[1:][every[1:] == every[:-1]]:
            holders = [at for at, hashes in enumerate(parts) if hashed in hashes]
            if len(holders) > 1:
                yield int(hashed), holders[0], holders[1]


def id_in_both(key: str, first: str, second: str, source: str | None = None) -> Misunderstood:
    cause = f"the id {shown(key)} has turn rows in both {first} and {second}"
    advice = "if they are one game, put them together, and if ids begin again in each"
    message = f"{cause}; {advice}, set input.id_scope to file"
    return Misunderstood(f"{source}: {message}" if source else message)


def _keyed(
    sheet: Iterable[Batch], projection: Projection
) -> Iterator[tuple[Batch, pa.Array, Flags]]:
    """Yield each batch of a sheet, its rows' keys, and which rows do not continue the one above."""
    query, above = projection.queries["id"], None
    for batch in sheet:
        is_named = isinstance(wanted(query.tree), dict) and query.names & set(batch.field_names)
        turns = Turns(batch, projection, "row", dict.fromkeys(query.names) if is_named else None)
        keys = _keys(_ids(turns, projection), above or "")
        begins, _ = _changes(keys, above or "")
        begins[0] |= above is None
        above = keys[-1].as_py()
        yield batch, keys, begins


def _hashes(keys: pa.Array) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, keys.view(pa.binary()).to_pylist()), np.uint64)


def _has_repeats(hashes: Hashes) -> bool:
    """Sort hashes in place, and return whether any occurs twice."""
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())


def _check_rows(rows: int, interleaved: bool) -> None:
    if interleaved and rows > MOST_INTERLEAVED_ROWS:
        raise _unsorted(f"it has more than {MOST_INTERLEAVED_ROWS:,} rows")


def _unsorted(cause: str) -> Unreadable:
    return Unreadable(f"the rows of its games are interleaved, and {cause}; sort the file by id")
