"""Follow each game through a table: the codes left after each turn, and its guess's entropy.

The codes left are a bitset for each block that has any. A guess splits them into parts, one for
each score. Scores that are counts are few, so each is tried in turn as if it had been logged. Marks
are too many for that, so each word's marks are read from the table, 64 words at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Floats, Histories, Ints, code_array
from mmpipe.engine.feedback import possible_scores, revealed
from mmpipe.engine.filters.bitsets import (
    WIDE,
    Bitset,
    Bitsets,
    any_set,
    clear_if,
    empty,
    load,
    popcount,
    store,
    word,
)
from mmpipe.engine.filters.code_table import (
    GROUP_SIZE,
    VISITS_PER_CALL,
    CodeTable,
    PreparedTurns,
    candidates,
    codes,
    fitting,
    prepare_turn,
)
from mmpipe.engine.filters.words import number_marks
from mmpipe.engine.jit import bare_kernel, inlined
from mmpipe.game.rules import ABSENT, Rules

#: A word's marks are numbered with two bits for each position, in 16 bits.
LONGEST_WORD = 8

#: n log2 n for the usual sizes of a part, since a logarithm costs as much as counting the part.
N_LOG_N = np.array([0.0] + [n * math.log2(n) for n in range(1, 1024)])


class CodesLeft(NamedTuple):
    blocks: Bitsets  # (group,): the blocks that have a code left
    lanes: Bitsets  # (block,): those codes


class MarkCounts(NamedTuple):
    """Scratch space for counting words by their marks."""

    packed: Bitsets  # the memory of `numbers`
    numbers: NDArray[np.uint16]  # (lane,): the number of each word's marks, in one block
    counts: NDArray[np.uint32]  # (number,): zeros between uses
    met: NDArray[np.uint16]  # the numbers whose count is above zero


class EntropyBuffers(NamedTuple):
    """What `follow` needs for one game, besides its table. One thread may use it at a time."""

    prepared: PreparedTurns
    left: CodesLeft
    trials: Bytes  # (score, score_width): every count, or one row of absent marks
    marks: MarkCounts | None


def new_buffers(rules: Rules, table: CodeTable) -> EntropyBuffers:
    left = CodesLeft(empty(len(table.groups), GROUP_SIZE), table.new_lanes(len(table.min_keys)))
    if not revealed(rules).marks:
        trials = code_array(list(map(bytes, possible_scores(rules))), rules.score_width)
        return EntropyBuffers(table.new_turns(1), left, trials, None)
    packed, numbers = empty(WIDE // 64, WIDE), 4**rules.length
    counts, met = np.zeros(numbers, np.uint32), np.empty(numbers + 1, np.uint16)
    marks = MarkCounts(packed, packed.view(np.uint16), counts, met)
    absent = np.full((1, rules.length), ABSENT, np.uint8)
    return EntropyBuffers(table.new_turns(1), left, absent, marks)


def follow(
    rules: Rules, table: CodeTable, buffers: EntropyBuffers, histories: Histories, bits: Floats
) -> Ints:
    """Return the codes left after each turn, and fill the entries of `bits` that are NaN."""
    after, done = np.empty(len(bits), np.int64), 0
    batch = histories.starts, histories.guesses, histories.scores
    while done < len(histories):
        done = _follow(table, *buffers, *batch, rules.size, done, after, bits)
    return after


@bare_kernel
def _follow(
    table: CodeTable,
    prepared: PreparedTurns,
    left: CodesLeft,
    trials: Bytes,
    marks: MarkCounts | None,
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
        first, last, count = starts[puzzle], starts[puzzle + 1], size
        for turn in range(first, last):
            if count <= 1:
                bits[turn] = 0.0 if count else np.nan
            elif np.isnan(bits[turn]):
                if turn == first:
                    _leave_all(table, left)
                guess = guesses[turn : turn + 1]
                if marks is None:
                    parts = _split_by_counts(table, prepared, left, trials, guess, count)
                else:
                    parts = _split_by_marks(table, prepared, left, trials, guess, marks)
                bits[turn] = (_n_log_n(count) - parts) / count
            if count:
                prepare_turn(table, prepared, 0, guesses, scores, turn)
                count = _apply(table, prepared, left, turn == first)
            after[turn] = count
        visits += (last - first + 1) * (len(table.min_keys) + len(trials)) * guesses.shape[1]
        puzzle += 1
    return puzzle


@inlined
def _leave_all(table: CodeTable, left: CodesLeft) -> None:
    for group in range(len(table.groups)):
        store(left.blocks, group, load(table.groups, group))
    for block in range(len(table.min_keys)):
        store(left.lanes, block, codes(table, block))


@inlined
def _apply(table: CodeTable, prepared: PreparedTurns, left: CodesLeft, first: bool) -> int:
    """Keep the codes that fit the prepared turn, out of all if it is the first, and count them."""
    count = 0
    for group in range(len(table.groups)):
        places: Bitset = load(table.groups, group) if first else load(left.blocks, group)
        if any_set(places):
            places &= candidates(table, prepared, 0, group)
        store(left.blocks, group, places)
        for place in places:
            block = group * GROUP_SIZE + place
            lanes = codes(table, block) if first else load(left.lanes, block)
            lanes &= fitting(table, prepared, 0, block)
            store(left.lanes, block, lanes)
            clear_if(left.blocks, block, not any_set(lanes))
            count += popcount(lanes)
    return count


@inlined
def _split_by_counts(
    table: CodeTable,
    prepared: PreparedTurns,
    left: CodesLeft,
    trials: Bytes,
    guess: Bytes,
    count: int,
) -> float:
    """Return the sum of n log2 n over the parts into which a guess splits the `count` codes."""
    total = 0.0
    for trial in range(len(trials)):
        prepare_turn(table, prepared, 0, guess, trials[trial:], 0)
        part = 0
        for group in range(len(table.groups)):
            places = load(left.blocks, group)
            if any_set(places):
                for place in places & candidates(table, prepared, 0, group):
                    block = group * GROUP_SIZE + place
                    part += popcount(load(left.lanes, block) & fitting(table, prepared, 0, block))
        total += _n_log_n(part)
        count -= part
        if count <= 1:  # a part of one adds nothing
            break
    return total


@inlined
def _split_by_marks(
    table: Any,  # a WordTable
    prepared: PreparedTurns,
    left: CodesLeft,
    absent: Bytes,
    guess: Bytes,
    marks: MarkCounts,
) -> float:
    """Return the sum of n log2 n over the parts into which a guess splits the words left."""
    prepare_turn(table, prepared, 0, guess, absent, 0)
    parts = 0
    for group in range(len(table.groups)):
        for place in load(left.blocks, group):
            block = group * GROUP_SIZE + place
            for index in range(len(marks.packed)):
                if word(left.lanes, block, index):
                    store(marks.packed, index, number_marks(table, prepared, block, index))
            for lane in load(left.lanes, block):
                number = marks.met[uint64(parts)] = marks.numbers[uint64(lane)]
                parts += marks.counts[number] == 0
                marks.counts[number] += 1
    total = 0.0
    for number in marks.met[:parts]:
        total += _n_log_n(marks.counts[number])
        marks.counts[number] = 0
    return total


@inlined
def _n_log_n(n: int) -> float:
    return float(N_LOG_N[uint64(n)]) if n < len(N_LOG_N) else n * math.log2(n)
