"""Count the codes that fit each history and list the first, in one sweep of a table."""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.filters.bitsets import load, occupied, population, store
from mmpipe.engine.filters.layout import (
    PATIENCE,
    SHELF,
    VISITS_A_CALL,
    Layout,
    Notes,
    candidates,
    key,
    note,
    spell,
    survivors,
)
from mmpipe.engine.filters.lowest import NO_KEY, admit, sort
from mmpipe.engine.filters.reasons import Desk, find_reasons
from mmpipe.engine.jit import bare_kernel

#: Room for the examples of one call, in codes.
ROOM = 2**17


def sweep(table: Layout, histories: Histories, examples: int, desk: Desk | None = None) -> Answers:
    """Exact counts and up to this many examples for each puzzle; and its reasons, onto a desk."""
    puzzles, length = len(histories), histories.guesses.shape[1]
    batch = histories.starts, histories.guesses, histories.scores
    notes, lowest = table.blank_notes(longest(histories)), np.full(examples, NO_KEY)
    counts, example_starts = np.empty(puzzles, np.int64), np.zeros(puzzles + 1, np.int64)
    found: list[Bytes] = []
    done = 0
    while not found or done < puzzles:
        room = np.empty((min(puzzles * examples, max(ROOM, examples)), length), np.uint8)
        before = example_starts[done]
        done = _sweep(table, notes, desk, *batch, done, lowest, counts, example_starts, room)
        found.append(room[: example_starts[done] - before].copy())
    listed = found[0] if len(found) == 1 else np.concatenate(found)
    never = np.zeros(puzzles, np.bool_)
    return Answers(counts, ~never, never, example_starts, listed)


@bare_kernel
def _sweep(
    table: Layout,
    notes: Notes,
    desk: Desk | None,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    puzzle: int,
    lowest: Ints,
    counts: Ints,
    example_starts: Ints,
    room: Bytes,
) -> int:
    """Solve puzzles from this one on, for a short while, and return the first that is left.

    Fills `counts` (puzzle,), `example_starts` (puzzles + 1,) and `room` (example, position).
    `lowest` (example,) holds the keys of the current puzzle's first codes. Without a desk, the
    kernel is compiled without the code that fills one.
    """
    visits = used = 0
    while puzzle < len(counts) and visits < VISITS_A_CALL and used + len(lowest) <= len(room):
        first, turns = starts[puzzle], starts[puzzle + 1] - starts[puzzle]
        for turn in range(turns):
            note(table, notes, turn, guesses, scores, first + turn)
        count = admitted = 0
        bar = NO_KEY if len(lowest) else -1
        for shelf in range(len(table.shelves)):
            places = every = load(table.shelves, shelf)
            for turn in range(turns):
                passing = candidates(table, notes, turn, shelf)
                places &= passing
                if desk is not None:
                    store(desk.candidates, turn * len(table.shelves) + shelf, passing & every)
                elif turn >= PATIENCE and not occupied(places):
                    break
            for place in places:
                block = shelf * SHELF + place
                lanes = survivors(table, notes, turns, block)
                count += population(lanes)
                if table.floors[uint64(block)] < bar:
                    for lane in lanes:
                        code = key(table, block, lane)
                        if code >= bar:
                            break
                        bar = admit(lowest, admitted, code)
                        admitted += 1
        if desk is not None:
            find_reasons(table, notes, desk, first, first + turns)
        kept = min(count, len(lowest))
        sort(lowest, kept)
        for example in range(kept):
            spell(table, lowest[example], room, used + example)
            lowest[example] = NO_KEY
        counts[puzzle], example_starts[puzzle + 1] = count, example_starts[puzzle] + kept
        used += kept
        visits += (turns + 1) * len(table.floors)
        puzzle += 1
    return puzzle
