"""Count the codes that fit each history and list the first, in one sweep of a table."""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.filters.bitsets import (
    add_popcounts,
    any_set,
    load,
    no_bits,
    store,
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
from mmpipe.engine.filters.fours import FoursTable
from mmpipe.engine.filters.lowest import FEW, NO_KEY, push, sort
from mmpipe.engine.filters.reasons import ExplainBuffers, find_reasons
from mmpipe.engine.filters.sweep_fours import sweep_fours
from mmpipe.engine.jit import bare_kernel

#: The size of the output buffer of one kernel call, in codes.
EXAMPLES_PER_CALL = 2**17


def sweep(
    table: CodeTable, histories: Histories, examples: int, buffers: ExplainBuffers | None = None
) -> Answers:
    """Return each puzzle's exact count and first examples, and fill `buffers` if they are given."""
    if isinstance(table, FoursTable) and buffers is None and examples <= FEW:
        return sweep_fours(table, histories, examples)
    puzzles, length = len(histories), histories.guesses.shape[1]
    batch = histories.starts, histories.guesses, histories.scores
    prepared, lowest = table.new_turns(longest(histories)), np.full(examples, NO_KEY)
    counts, example_starts = np.empty(puzzles, np.int64), np.zeros(puzzles + 1, np.int64)
    found: list[Bytes] = []
    done = 0
    while not found or done < puzzles:
        out = np.empty(
            (min(puzzles * examples, max(EXAMPLES_PER_CALL, examples)), length), np.uint8
        )
        before = example_starts[done]
        done = _sweep(table, prepared, buffers, *batch, done, lowest, counts, example_starts, out)
        found.append(out[: example_starts[done] - before].copy())
    listed = found[0] if len(found) == 1 else np.concatenate(found)
    never = np.zeros(puzzles, np.bool_)
    return Answers(counts, ~never, never, example_starts, listed)


@bare_kernel
def _sweep(
    table: CodeTable,
    prepared: PreparedTurns,
    buffers: ExplainBuffers | None,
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
    `lowest` (example,) holds the keys of the current puzzle's first codes. When `buffers` is None,
    numba compiles the kernel without the code that fills them.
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
            places = every = load(table.groups, group)
            for turn in range(turns):
                passing = candidates(table, prepared, turn, group)
                places &= passing
                if buffers is not None:
                    store(buffers.candidates, turn * len(table.groups) + group, passing & every)
                elif turn >= EARLY_EXIT_AFTER and not any_set(places):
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
                        threshold = push(lowest, pushed, code)
                        pushed += 1
        if buffers is not None:
            find_reasons(table, prepared, buffers, first, first + turns)
        count = sum_words(sums)
        kept = min(count, len(lowest))
        sort(lowest, kept)
        for example in range(kept):
            decode(table, lowest[example], out, used + example)
            lowest[example] = NO_KEY
        counts[at], example_starts[after] = count, example_starts[at] + kept
        used += kept
        visits += (turns + 1) * (len(table.groups) if buffers is None else len(table.min_keys))
        puzzle += 1
    return puzzle
