"""The three passes over a table: `sweep` solves, `find_reasons` explains and `follow` grades.

Each has one kernel, which serves every kind of table.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Answers, Bytes, Flags, Floats, Histories, Ints
from mmpipe.engine.filters.bitsets import (
    Bitset,
    Bitsets,
    add_popcounts,
    any_set,
    clear_if,
    empty,
    load,
    no_bits,
    popcount,
    store,
    sum_words,
    uniform,
    width,
)
from mmpipe.engine.filters.code_table import (
    EARLY_EXIT_AFTER,
    VISITS_PER_CALL,
    CodeTable,
    PreparedTurns,
    ScoreCounts,
    candidates,
    codes,
    count_scores,
    decode,
    fitting,
    key,
    prepare_turn,
    survivors,
    take_split,
)
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import winning_score

#: The size of the output buffer of one kernel call, in codes.
EXAMPLES_PER_CALL = 2**17
NO_KEY = 2**63 - 1


def sweep(table: CodeTable, histories: Histories, examples: int) -> Answers:
    """Return each puzzle's exact count and first examples."""
    puzzles, length = len(histories), histories.guesses.shape[1]
    prepared, lowest = table.new_turns(histories.longest), np.empty(examples, np.int64)
    counts, example_starts = np.empty(puzzles, np.int64), np.zeros(puzzles + 1, np.int64)
    room = min(puzzles * examples, max(EXAMPLES_PER_CALL, examples))
    found: list[Bytes] = []
    done = 0
    while not found or done < puzzles:
        out = np.empty((room, length), np.uint8)
        before = example_starts[done]
        done = _sweep(table, prepared, *histories.arrays, done, lowest, counts, example_starts, out)
        found.append(out[: example_starts[done] - before].copy())
    listed = found[0] if len(found) == 1 else np.concatenate(found)
    never = np.zeros(puzzles, np.bool_)
    return Answers(counts, ~never, never, example_starts, listed)


@kernel
def _sweep(
    table: CodeTable,
    prepared: PreparedTurns,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    puzzle: int,
    lowest: Ints,
    counts: Ints,
    example_starts: Ints,
    out: Bytes,
) -> int:
    """Solve puzzles from `puzzle` on, for a bounded amount of work. Return the first unsolved.

    Fills `counts` (puzzle,), `example_starts` (puzzles + 1,) and `out` (example, position).
    `lowest` (example,) holds the keys of the current puzzle's first codes.
    """
    visits = used = 0
    while puzzle < len(counts) and visits < VISITS_PER_CALL and used + len(lowest) <= len(out):
        at, after = uint64(puzzle), uint64(puzzle + 1)
        first, turns = starts[at], starts[after] - starts[at]
        for turn in range(turns):
            prepare_turn(table, prepared, turn, guesses, scores, first + turn)
        sums, pushed = no_bits(codes(table, 0)), 0
        threshold = NO_KEY if len(lowest) else -1
        for group in range(len(table.groups)):
            places = load(table.groups, group)
            for turn in range(turns):
                places &= candidates(table, prepared, turn, group)
                if turn >= EARLY_EXIT_AFTER and not any_set(places):
                    break
            for place in places:
                block = group * width(table.groups) + place
                lanes = survivors(table, prepared, turns, block)
                sums, visits = add_popcounts(sums, lanes), visits + turns
                if table.min_keys[uint64(block)] < threshold:
                    for lane in lanes:
                        code = key(table, block, lane)
                        if code >= threshold:
                            break
                        threshold = _push(lowest, pushed, code)
                        pushed += 1
        count = sum_words(sums)
        kept = min(count, len(lowest))
        _sort(lowest, kept)
        for example in range(kept):
            decode(table, lowest[example], out, used + example)
        counts[at], example_starts[after] = count, example_starts[at] + kept
        used += kept
        visits += (turns + 1) * len(table.groups)
        puzzle += 1
    return puzzle


@inlined
def _push(heap: Ints, pushed: int, key: int) -> int:
    """Add a key to a max-heap of the lowest, after `pushed` others. Return the next key's limit."""
    if pushed >= len(heap):
        _sift_down(heap, len(heap), key)
    else:
        place = pushed
        while place and heap[(place - 1) >> 1] < key:
            heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
        heap[place] = key
    return NO_KEY if pushed + 1 < len(heap) else heap[0]


@inlined
def _sort(heap: Ints, kept: int) -> None:
    """Put the keys of `heap[:kept]` in order."""
    for size in range(kept - 1, 0, -1):
        key, heap[size] = heap[size], heap[0]
        _sift_down(heap, size, key)


@inlined
def _sift_down(heap: Ints, size: int, key: int) -> None:
    """Replace the greatest key of `heap[:size]` with this one."""
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key


# Explaining: the codes left after each turn, and the suspect and redundant turns


class _ReasonBuffers(NamedTuple):
    """Scratch space for one puzzle."""

    candidates: Bitsets  # (turn, group): the blocks that the turn does not rule out
    lanes: Bitsets  # for each block of a group, or for each turn
    first_counted: bool  # each puzzle's first entry of `remaining` is there already


def find_reasons(rules: Rules, table: CodeTable, histories: Histories) -> tuple[Ints, Flags]:
    """Return the codes left after each turn, and whether it alone rules out some code."""
    turns, group_size = histories.longest, 8 * table.groups.itemsize
    prepared, lanes = table.new_turns(turns), table.new_lanes(max(group_size, turns))
    remaining = np.zeros(len(histories.guesses), np.int64)
    if (first_counts := count_first_turns(rules, table, histories)) is not None:
        remaining[histories.first_turns] = first_counts
    passing = empty(turns * len(table.groups), group_size)
    buffers = _ReasonBuffers(passing, lanes, first_counted=first_counts is not None)
    sole, done = np.zeros(len(remaining), np.bool_), 0
    while done < len(histories):
        done = _find_reasons(table, prepared, buffers, *histories.arrays, done, remaining, sole)
    return remaining, sole


@kernel
def _find_reasons(
    table: CodeTable,
    prepared: PreparedTurns,
    buffers: _ReasonBuffers,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    puzzle: int,
    remaining: Ints,
    sole: Flags,
) -> int:
    """Do puzzles from `puzzle` on, for a bounded amount of work. Return the first not done."""
    visits, groups = 0, len(table.groups)
    while puzzle < len(starts) - 1 and visits < VISITS_PER_CALL:
        first, last = starts[puzzle], starts[puzzle + 1]
        for turn in range(last - first):
            prepare_turn(table, prepared, turn, guesses, scores, first + turn)
            for group in range(groups):
                places = candidates(table, prepared, turn, group) & load(table.groups, group)
                store(buffers.candidates, turn * groups + group, places)
        if first < last:
            _count_remaining(table, prepared, buffers, remaining[first:last])
            _find_sole_eliminators(table, prepared, buffers, sole[first:last])
        visits += (last - first + 1) * len(table.min_keys)
        puzzle += 1
    return puzzle


@inlined
def _candidates(table: CodeTable, buffers: _ReasonBuffers, turn: int, group: int) -> Bitset:
    return load(buffers.candidates, turn * len(table.groups) + group)


@inlined
def _count_remaining(
    table: CodeTable, prepared: PreparedTurns, buffers: _ReasonBuffers, remaining: Ints
) -> None:
    """Count the codes left after each turn, by applying the turns in order to each group.

    If the first turn is counted already, only the blocks that pass two turns are visited.
    """
    start, none = 1 if buffers.first_counted else 0, uniform(False, buffers.lanes)
    for group in range(len(table.groups) if start < len(remaining) else 0):
        places = _candidates(table, buffers, 0, group) & _candidates(table, buffers, start, group)
        sums = none
        for place in places:
            block = group * width(table.groups) + place
            lanes = codes(table, block) & fitting(table, prepared, 0, block)
            if buffers.first_counted:
                lanes &= fitting(table, prepared, 1, block)
            store(buffers.lanes, place, lanes)
            sums = add_popcounts(sums, lanes)
        remaining[start] += sum_words(sums)
        for turn in range(start + 1, len(remaining)):
            if not any_set(sums):
                break
            places, sums = places & _candidates(table, buffers, turn, group), none
            for place in places:
                block = group * width(table.groups) + place
                lanes = load(buffers.lanes, place) & fitting(table, prepared, turn, block)
                store(buffers.lanes, place, lanes)
                sums = add_popcounts(sums, lanes)
            remaining[turn] += sum_words(sums)


@inlined
def _find_sole_eliminators(
    table: CodeTable, prepared: PreparedTurns, buffers: _ReasonBuffers, sole: Flags
) -> None:
    """Flag each turn that is the only one to rule out some code.

    Without such a turn the count grows; without any other, it stays. So the flagged turns are the
    suspects of an infeasible puzzle, and the others are the redundant turns of a feasible one.
    """
    turns = unflagged = len(sole)
    for group in range(len(table.groups)):
        missing_none = missing_one = load(table.groups, group)  # at most one, that is
        for turn in range(turns):
            places = _candidates(table, buffers, turn, group)
            missing_none, missing_one = missing_none & places, missing_one & places | missing_none
        # Blocks that a single turn rules out whole need only hold a code that fits the others.
        for turn in range(turns):
            if sole[turn]:
                continue
            for place in missing_one & ~_candidates(table, buffers, turn, group):
                block = group * width(table.groups) + place
                lanes = codes(table, block)
                for other in range(turns - 1):
                    lanes &= fitting(table, prepared, other + (other >= turn), block)
                if any_set(lanes):
                    sole[turn], unflagged = True, unflagged - 1
                    break
        for place in missing_none:
            if not unflagged:
                return
            block = group * width(table.groups) + place
            failing_none = failing_one = codes(table, block)
            for turn in range(turns):
                lanes = fitting(table, prepared, turn, block)
                store(buffers.lanes, turn, lanes)
                failing_none, failing_one = failing_none & lanes, failing_one & lanes | failing_none
            unflagged = 0
            for turn in range(turns):
                sole[turn] |= any_set(failing_one & ~load(buffers.lanes, turn))
                unflagged += not sole[turn]
        if not unflagged:
            return


# Grading: the codes left after each turn, and the entropy of its guess
#
# The codes left are kept as a bitset for each block that has any.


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
    while done < len(histories):
        done = _follow(table, buffers, *histories.arrays, rules.size, done, after, bits)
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


# Sharing the work on first turns, which is most of `remaining` and `expected_bits`
#
# Scores are unchanged by renaming symbols and reordering positions. So two turns leave equally many
# codes if they have the same score and their guesses have the same shape, as ABBC and FDFA do. A
# game has few such kinds of turn, and only one of each kind is counted.


#: With fewer blocks to visit in the whole batch, grouping the turns costs more than it saves.
MIN_VISITS = 100_000
LONGEST = 31  # a kind is a bit for each position and five numbers up to this, in an int64


def count_first_turns(rules: Rules, table: CodeTable, histories: Histories) -> Ints | None:
    """Return a count for each puzzle that has a turn, or None if symmetry would save no time."""
    if not _is_symmetric(rules) or (len(histories) - 1) * len(table.min_keys) < MIN_VISITS:
        return None
    turns = histories.first_turns
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    samples, kind_of_turn = _group(_kinds(rules, guesses, scores))
    alone = Histories(np.arange(len(samples) + 1), guesses[samples], scores[samples])
    return sweep(table, alone, examples=0).counts[kind_of_turn]


def group_guesses(rules: Rules, guesses: Bytes) -> tuple[Ints, Ints]:
    """Group first guesses that split the codes alike.

    Return the index of one guess of each group, and each guess's group.
    """
    if _is_symmetric(rules):
        return _group(_kinds(rules, guesses, scores=guesses[:, :0]))
    if rules.length < 8:  # then a guess fits an int64, which sorts much faster than a string
        return _group(guesses @ (256 ** np.arange(rules.length)))
    return _group(guesses.view(f"S{rules.length}").ravel())


def _is_symmetric(rules: Rules) -> bool:
    return rules.words is None and rules.length <= LONGEST


def _group(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the index of one item for each distinct key, and each item's place among those."""
    distinct, group_of_item = np.unique(keys, return_inverse=True)
    samples = np.empty(len(distinct), np.int64)
    samples[group_of_item] = np.arange(len(keys))
    return samples, group_of_item


def _kinds(rules: Rules, guesses: Bytes, scores: Bytes) -> Ints:
    """Number each turn by its kind. Turns of one kind leave equally many codes."""
    symbols = np.ascontiguousarray(guesses.T)
    earlier = np.array([_tally(symbols[:p] == symbols[p]) for p in range(rules.length)])
    # How many symbols are first copies, how many are first or second, and so on, is the shape.
    kinds = np.zeros(len(guesses), np.int64)
    for copies in range(rules.length):
        kinds |= 1 << _tally(earlier <= copies).astype(np.int64)
    numbers = list(scores.T)
    if rules.banned_first >= 0:  # then neither that symbol nor the first position is like the rest
        banned = symbols == rules.banned_first
        numbers += [banned[0], _tally(banned), _tally(symbols == symbols[0])]
    for number in numbers:
        kinds = kinds * (LONGEST + 1) + number
    return kinds


def _tally(flags: Flags) -> Bytes:
    return np.add.reduce(flags, axis=0, dtype=np.uint8)  # type: ignore[no-any-return]
