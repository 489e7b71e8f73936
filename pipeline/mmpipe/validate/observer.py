"""Collect the `Observations` of a validated batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import bytes_of, is_valid, strings, to_numpy
from mmpipe.read.batch import Batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations
from mmpipe.validate.puzzles import Puzzles

_LONGEST_ID = 200


def observe(
    batch: Batch, mapper: Mapper, games: Sequence[Puzzles], ids: pa.Array, slow: dict[str, int]
) -> Observations:
    """Return a batch's observations. `slow` counts the records that the model read, by reason."""
    seen = Observations(
        slow_path=sum(slow.values()),
        slow_reasons=slow,
        found=mapper.found,
        found_rules=mapper.found_rules,
        miscased=mapper.miscased,
    )
    for puzzles in games:
        _observe_puzzles(seen, puzzles, mapper, batch.turn_rows)
    if ids.null_count < len(ids):
        _observe_ids(seen, batch, mapper, ids)
    mapper.last_id = ids[-1].as_py() if len(ids) else mapper.last_id
    return seen


def _observe_puzzles(seen: Observations, puzzles: Puzzles, mapper: Mapper, turn_rows: bool) -> None:
    rules, histories, context = puzzles.rules, puzzles.histories, mapper.context
    lengths = np.diff(histories.starts)
    dropped = puzzles.won & context.drop_winning_turn
    seen.puzzles += len(puzzles)
    seen.turns += len(histories.guesses)
    seen.dropped_turns += int(np.count_nonzero(dropped))
    if "0" in rules.alphabet and rules.length > 1:
        zero_led = histories.guesses[:, 0] == rules.alphabet.index("0")
        seen.zero_led_turns += int(np.count_nonzero(zero_led))
    if turn_rows:
        skipped = 0 if puzzles.skipped_starts is None else np.diff(puzzles.skipped_starts)
        seen.turn_row_puzzles += len(puzzles)
        seen.one_row_puzzles += int(np.count_nonzero(lengths + dropped + skipped <= 1))
    if rules.lost_word_list:
        seen.lost_word_list += len(puzzles)
    elif rules.words is None and context.rules is not None and context.rules.words is not None:
        seen.dropped_word_list += len(puzzles)


def _observe_ids(seen: Observations, batch: Batch, mapper: Mapper, ids: pa.Array) -> None:
    def row_and_id(position: int) -> tuple[int, str]:
        return int(batch.rows[position]), ids[position].as_py()[:_LONGEST_ID]

    source = mapper.source or "the input"
    if batch.turn_rows:
        first, last = np.flatnonzero(is_valid(ids))[[0, -1]]
        seen.ends = {source: (row_and_id(first), row_and_id(last))}
        before = pa.concat_arrays([strings([mapper.last_id]), ids[:-1]])
        alike = pc.and_(pc.equal(_folded(ids), _folded(before)), pc.not_equal(ids, before))
        if (at := _first(alike)) is not None:
            seen.respelt_id = (source, *row_and_id(at))
    elif mapper.last_id is not None and mapper.last_id == ids[0].as_py():
        seen.repeated_id = (source, *row_and_id(0))
    elif (at := _first(pc.equal(ids[1:], ids[:-1]))) is not None:
        seen.repeated_id = (source, *row_and_id(at + 1))


def _first(flags: pa.Array) -> int | None:
    found = np.flatnonzero(to_numpy(flags) & is_valid(flags))
    return int(found[0]) if len(found) else None


def _folded(ids: pa.Array) -> pa.Array:
    """Drop what a typist varies: case, Unicode form, and spaces or a full stop at either end."""
    plain = ids if bytes_of(ids).max(initial=0) < 128 else pc.utf8_normalize(ids, "NFKD")
    return pc.utf8_trim(pc.utf8_lower(plain), " \t\0.")
