"""Follow each game through a table: the codes left after each turn, and its guess's entropy.

The codes left are kept as a bitset for each block that has any.
"""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Floats, Histories, Ints
from mmpipe.engine.filters.bitsets import (
    Bitsets,
    any_set,
    clear_if,
    empty,
    load,
    popcount,
    store,
    width,
)
from mmpipe.engine.filters.code_table import (
    VISITS_PER_CALL,
    CodeTable,
    PreparedTurns,
    ScoreCounts,
    candidates,
    codes,
    count_scores,
    fitting,
    prepare_turn,
    take_split,
)
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import winning_score


class EntropyBuffers(NamedTuple):
    """What `follow` needs for one game, besides its table. One thread may use it at a time."""

    prepared: PreparedTurns
    counts: ScoreCounts
    highest: Bytes  # (1, score_width): the highest score
    blocks: Bitsets  # (group,): the blocks that have a code left
    lanes: Bitsets  # (block,): those codes


def new_buffers(rules: Rules, table: CodeTable) -> EntropyBuffers:
    return EntropyBuffers(
        table.new_turns(1),
        table.new_counts(),
        np.array([winning_score(rules) or (rules.length,)], np.uint8),
        empty(len(table.groups), 8 * table.groups.itemsize),
        table.new_lanes(len(table.min_keys)),
    )


def follow(
    rules: Rules, table: CodeTable, buffers: EntropyBuffers, histories: Histories, bits: Floats
) -> Ints:
    """Return the codes left after each turn, and fill the entries of `bits` that are NaN."""
    after, done = np.empty(len(bits), np.int64), 0
    batch = histories.starts, histories.guesses, histories.scores
    while done < len(histories):
        done = _follow(table, buffers, *batch, rules.size, done, after, bits)
    return after


@kernel
def _follow(
    table: CodeTable,
    buffers: EntropyBuffers,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    size: int,
    puzzle: int,
    after: Ints,
    bits: Floats,
) -> int:
    """Follow games from `puzzle` on, for a bounded amount of work. Return the first not done."""
    visits = 0
    while puzzle < len(starts) - 1 and visits < VISITS_PER_CALL:
        first, last, left = starts[puzzle], starts[puzzle + 1], size
        for turn in range(first, last):
            if left <= 1:
                bits[turn] = 0.0 if left else np.nan
            elif np.isnan(bits[turn]):
                prepare_turn(table, buffers.prepared, 0, guesses[turn:], buffers.highest, 0)
                bits[turn] = _split(table, buffers, left, turn == first)[0]
            if left:
                prepare_turn(table, buffers.prepared, 0, guesses, scores, turn)
                left = _apply(table, buffers, turn == first)
            after[turn] = left
        visits += (last - first + 1) * len(table.min_keys) * guesses.shape[1]
        puzzle += 1
    return puzzle


@kernel
def rate_guesses(
    table: CodeTable, buffers: EntropyBuffers, size: int, guesses: Bytes, bits: Floats, worst: Ints
) -> None:
    """Fill in each guess's entropy over all `size` codes, and the most that give it one score."""
    for row in range(len(guesses)):
        prepare_turn(table, buffers.prepared, 0, guesses[row:], buffers.highest, 0)
        bits[row], worst[row] = _split(table, buffers, size, True)


@inlined
def _split(table: CodeTable, buffers: EntropyBuffers, left: int, first: bool) -> tuple[float, int]:
    """Return the prepared guess's entropy and worst case over the codes left: all, if `first`."""
    met = 0
    for group in range(len(table.groups)):
        for place in load(table.groups, group) if first else load(buffers.blocks, group):
            block = group * width(table.groups) + place
            lanes = codes(table, block) if first else load(buffers.lanes, block)
            met = count_scores(table, buffers.prepared, block, lanes, buffers.counts, met)
    return take_split(buffers.counts, met, left)


@inlined
def _apply(table: CodeTable, buffers: EntropyBuffers, first: bool) -> int:
    """Keep the codes that fit the prepared turn, out of all if it is the first, and count them."""
    left = 0
    for group in range(len(table.groups)):
        places = load(table.groups, group) if first else load(buffers.blocks, group)
        places &= candidates(table, buffers.prepared, 0, group)
        store(buffers.blocks, group, places)
        for place in places:
            block = group * width(table.groups) + place
            lanes = codes(table, block) if first else load(buffers.lanes, block)
            lanes &= fitting(table, buffers.prepared, 0, block)
            store(buffers.lanes, block, lanes)
            clear_if(buffers.blocks, block, not any_set(lanes))
            left += popcount(lanes)
    return left
