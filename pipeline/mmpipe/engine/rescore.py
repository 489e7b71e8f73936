"""Score many guesses against known secrets: `game.scoring.score`, compiled."""

from typing import assert_never

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import kernel
from mmpipe.game.rules import EXACT, MISPLACED, Rules


def score_all(rules: Rules, secrets: Bytes, starts: Ints, guesses: Bytes) -> Bytes:
    """Score the guesses `starts[p]:starts[p + 1]` against secret p, for each p.

    secrets (puzzle, position), guesses (turn, position) -> (turn, rules.score_width)
    """
    marks, exact, misplaced = _mark(secrets, starts, guesses, rules.scoring == "anywhere")
    match rules.feedback:
        case "positional":
            return marks
        case "pegs":
            return np.stack([exact, misplaced], axis=1)
        case "exact":
            return exact.reshape(-1, 1)
        case "common":
            return (exact + misplaced).reshape(-1, 1)
        case _:
            assert_never(rules.feedback)


@kernel
def _mark(
    secrets: Bytes, starts: Ints, guesses: Bytes, anywhere: bool
) -> tuple[Bytes, Bytes, Bytes]:
    """Return the marks (turn, position), and each turn's numbers of exact and misplaced ones."""
    turns, length = guesses.shape
    marks = np.empty((turns, length), np.uint8)
    exact = np.empty(turns, np.uint8)
    misplaced = np.empty(turns, np.uint8)
    spare = np.zeros(256, np.int64)  # for each symbol, the secret's copies that are still free
    for puzzle in range(len(starts) - 1):
        for turn in range(starts[puzzle], starts[puzzle + 1]):
            hits = near_misses = 0
            for p in range(length):
                symbol = secrets[puzzle, p]
                spare[symbol] += anywhere | (symbol != guesses[turn, p])
            for p in range(length):
                symbol = guesses[turn, p]
                hit = symbol == secrets[puzzle, p]
                near_miss = (not hit) & (spare[symbol] > 0)
                spare[symbol] -= near_miss & (not anywhere)
                marks[turn, p] = EXACT * hit + MISPLACED * near_miss
                hits += hit
                near_misses += near_miss
            for p in range(length):
                spare[secrets[puzzle, p]] = 0
            exact[turn], misplaced[turn] = hits, near_misses
    return marks, exact, misplaced
