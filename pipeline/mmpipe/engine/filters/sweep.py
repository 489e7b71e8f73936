"""Count the codes that fit each history and list the first, in one sweep of a table."""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.filters.bitsets import add_popcounts, any_set, load, no_bits, sum_words, width
from mmpipe.engine.filters.code_table import (
    EARLY_EXIT_AFTER,
    VISITS_PER_CALL,
    CodeTable,
    PreparedTurns,
    candidates,
    codes,
    decode,
    key,
    prepare_turn,
    survivors,
)
from mmpipe.engine.jit import inlined, kernel

#: The size of the output buffer of one kernel call, in codes.
EXAMPLES_PER_CALL = 2**17
NO_KEY = 2**63 - 1


def sweep(table: CodeTable, histories: Histories, examples: int) -> Answers:
    """Return each puzzle's exact count and first examples."""
    puzzles, length = len(histories), histories.guesses.shape[1]
    batch = histories.starts, histories.guesses, histories.scores
    prepared, lowest = table.new_turns(histories.longest), np.empty(examples, np.int64)
    counts, example_starts = np.empty(puzzles, np.int64), np.zeros(puzzles + 1, np.int64)
    found: list[Bytes] = []
    done = 0
    while not found or done < puzzles:
        out = np.empty(
            (min(puzzles * examples, max(EXAMPLES_PER_CALL, examples)), length), np.uint8
        )
        before = example_starts[done]
        done = _sweep(table, prepared, *batch, done, lowest, counts, example_starts, out)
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


# Keeping the lowest keys of an unordered stream, in a max-heap


@inlined
def _push(heap: Ints, pushed: int, key: int) -> int:
    """Add a key, after `pushed` others. Return the threshold that later keys must be below."""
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
