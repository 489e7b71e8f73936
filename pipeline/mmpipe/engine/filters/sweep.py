"""Count the codes that fit each history and list the first, in one sweep of a table."""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.filters.bitsets import (
    add_popcounts,
    any_set,
    load,
    no_bits,
    sum_words,
    width,
)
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
#: Up to this many examples are kept sorted, by branch-free insertion, and more in a max-heap.
FEW = 8
NO_KEY = 2**63 - 1


def sweep(table: CodeTable, histories: Histories, examples: int) -> Answers:
    """Return each puzzle's exact count and first examples."""
    puzzles, length = len(histories), histories.guesses.shape[1]
    batch = histories.starts, histories.guesses, histories.scores
    prepared, lowest = table.new_turns(histories.longest), np.full(examples, NO_KEY)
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
            lowest[example] = NO_KEY
        counts[at], example_starts[after] = count, example_starts[at] + kept
        used += kept
        visits += (turns + 1) * len(table.groups)
        puzzle += 1
    return puzzle


# Keeping the lowest keys of an unordered stream, in an array that starts full of NO_KEY


@inlined
def _push(lowest: Ints, pushed: int, key: int) -> int:
    """Add a key, after `pushed` others. Return the threshold that later keys must be below."""
    size = len(lowest)
    if size <= FEW:
        for place in range(uint64(size)):
            lowest[place], key = min(lowest[place], key), max(lowest[place], key)
        return int(lowest[uint64(size - 1)])
    if pushed >= size:
        _sift_down(lowest, size, 0, key)
        return int(lowest[0])
    # Filled from the back, each key comes to head two heaps that are already in place.
    _sift_down(lowest, size, size - 1 - pushed, key)
    return int(lowest[0])


@inlined
def _sort(lowest: Ints, kept: int) -> None:
    """Put the keys in order in `lowest[:kept]`, with NO_KEY after them."""
    if len(lowest) > FEW:
        for place in range(kept):
            key, lowest[place - kept] = lowest[place - kept], NO_KEY
            lowest[place] = key
        for place in range(kept - 1, -1, -1):
            _sift_down(lowest, kept, place, lowest[place])
        for size in range(kept - 1, 0, -1):
            key, lowest[size] = lowest[size], lowest[0]
            _sift_down(lowest, size, 0, key)


@inlined
def _sift_down(heap: Ints, size: int, place: int, key: int) -> None:
    """Insert a key at `place` in the max-heap `heap[:size]`, moving it down as far as needed."""
    child = 2 * place + 1
    while child < size:
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key
