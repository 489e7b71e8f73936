"""Find out whether a file's rows are turns, and if so group consecutive rows of one id."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import is_valid, strings, to_arrow, to_numpy
from mmpipe.engine.batch import Ints
from mmpipe.game.faults import Invalid
from mmpipe.game.record import read_id
from mmpipe.game.rules import MAX_TURNS
from mmpipe.parsing.expressions import VARIABLES
from mmpipe.parsing.values import listing
from mmpipe.read.batch import Batch, RowBatch, Unreadable
from mmpipe.read.games import GameBatch, Turns
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query
from mmpipe.read.query_columns import NotColumnar
from mmpipe.read.registry import FORMATS, FileFormat, RowKind

SAMPLED_ROWS = 100

_TURNS_A_PUZZLE = 4  # roughly; it only sizes batches


def row_kind(first: RowBatch, projection: Projection) -> RowKind:
    """Say what each row of a file is, from the setting or else from its first rows."""
    if projection.input.turn_rows:
        return "turn"
    sample = first.part(0, SAMPLED_ROWS)
    names = sample.field_names
    if not projection.reads_history or "history" in names or "guess" not in map(str.lower, names):
        return "puzzle"
    history = projection.queries["history"]
    if any(_find(history, row) is not None for row in sample.load(np.arange(len(sample)))):
        return "puzzle"
    return "turn" if projection.input.turn_rows is None else "one-turn puzzle"


def as_puzzles(
    batches: Iterator[RowBatch], projection: Projection, most: int, file_format: FileFormat
) -> Iterator[Batch]:
    """Yield batches of at most this many puzzles, joining any turn rows. Raises Unreadable."""
    if (first := next(batches, None)) is None:
        return
    kind = file_format.row_kind or row_kind(first, projection)
    size = most * _TURNS_A_PUZZLE if kind == "turn" else most
    batches = chain(iter([first]), batches)  # as an iterator, the list lets go of its batch
    del first
    rows = (part for batch in batches for part in batch.parts(size))
    format = FORMATS[file_format.name]
    if kind == "puzzle":
        yield from rows
    elif kind == "one-turn puzzle":
        for batch in rows:
            turns = Turns(batch, projection, format.unit)
            yield GameBatch(turns, np.arange(len(batch) + 1), batch.rows, joined=False)
    else:
        for games in _games(rows, projection, format.unit, format.is_sheet):
            yield from games.parts(most)


def _games(
    batches: Iterator[RowBatch], projection: Projection, unit: str, count_games: bool
) -> Iterator[GameBatch]:
    """Join rows into games. A batch's last game waits for the next batch, which may continue it."""
    first_lines: dict[str, int] = {}
    waiting, left_out, count = None, 0, 0
    for batch, following in pairwise(chain(batches, [None])):
        assert batch is not None
        if waiting is None and not count:
            _check_for_ids(batch, projection)
        interpreter = projection.interpreter
        interpreter.variables = {**interpreter.variables, "_document": batch.document}
        turns = Turns(batch.after(waiting) if waiting else batch, projection, unit)
        turns.left_out = left_out
        ids = _ids(turns, projection.queries["id"])
        turns.has_id = is_valid(ids)
        starts = _game_starts(ids)
        if following is not None and following.document is batch.document:
            # One turn too many is enough to refuse the game.
            waiting = turns.batch.part(starts[-2], min(starts[-1], starts[-2] + MAX_TURNS + 1))
            left_out = (0 if starts[-2] else left_out) + starts[-1] - starts[-2] - len(waiting)
            starts = starts[:-1]
        else:
            waiting, left_out = None, 0
        if len(firsts := starts[:-1]):
            _note_returns(ids.take(to_arrow(firsts)).to_pylist(), firsts, turns, first_lines)
            numbers = np.arange(count + 1, (count := count + len(firsts)) + 1)
            yield GameBatch(turns, starts, numbers if count_games else turns.batch.rows[firsts])


def _check_for_ids(batch: RowBatch, projection: Projection) -> None:
    if projection.queries["id"].names.isdisjoint([*batch.field_names, *VARIABLES]):
        cause = "a turn a row needs an id column to tell puzzles apart"
        advice = f"set input.fields.id to one of {listing(batch.field_names)}"
        alone = "if each row is a whole puzzle, set input.turn_rows to false"
        raise Unreadable(f"{cause}; {advice}; or {alone}")


def _find(query: Query, row: Any) -> Any:
    with suppress(Invalid):
        return query.find(row) if isinstance(row, dict) else None
    return None


def _plain_id(query: Query, row: Any) -> str | None:
    with suppress(Invalid):
        return read_id(_find(query, row))
    return None


def _ids(turns: Turns, query: Query) -> pa.Array:
    """Return each row's id as text, or null."""
    ids, missing = pa.nulls(len(turns.batch), pa.string()), np.ones(len(turns.batch), bool)
    with suppress(NotColumnar, pa.ArrowException):
        found, ok = turns.column(query)
        if found.type == pa.string() or pa.types.is_integer(found.type):
            found.validate(full=True)
            ids, missing = found.cast(pa.string()), ~ok
    if not missing.any():
        return ids
    positions = np.flatnonzero(missing)
    some = (positions[at : at + 256] for at in range(0, len(positions), 256))
    plain = [_plain_id(query, row) for each in some for row in turns.load(each)]
    return pc.replace_with_mask(ids, to_arrow(missing), strings(plain))


def _game_starts(ids: pa.Array) -> Ints:
    """Return where each run of one id starts, and then the end. A row with none joins its run."""
    filled = pc.fill_null_forward(ids) if ids.null_count else ids
    differs = to_numpy(pc.not_equal(filled[1:], filled[:-1]))
    has_id = is_valid(filled)
    changes = np.where(has_id[:-1], differs, has_id[1:])
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(ids)]])


def _note_returns(ids: list[Any], firsts: Ints, turns: Turns, first_lines: dict[str, int]) -> None:
    """Record where each id is first seen, and mark the games whose id was seen before."""
    lines = turns.batch.lines[firsts].tolist()
    found = dict(zip(ids, lines, strict=True))
    if len(found) == len(ids) and first_lines.keys().isdisjoint(found):
        first_lines |= found
        return
    for key, first, line in zip(ids, firsts.tolist(), lines, strict=True):
        if key is not None and key in first_lines:
            turns.returns[first] = (key, first_lines[key])
        first_lines.setdefault(key, line)
