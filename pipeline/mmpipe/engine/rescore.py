"""Score many guesses against known secrets: `game.scoring.score`, compiled."""

from typing import assert_never

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import inlined, kernel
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


def score_against(rules: Rules, secrets: Bytes, guess: Bytes) -> Bytes:
    """Score one guess against each secret: (secret, position) -> (secret, rules.score_width)."""
    copies = np.tile(guess, (len(secrets), 1))
    return score_all(rules, secrets, np.arange(len(secrets) + 1), copies)


@kernel
def _mark(
    secrets: Bytes, starts: Ints, guesses: Bytes, anywhere: bool
) -> tuple[Bytes, Bytes, Bytes]:
    """Return the marks (turn, position), and each turn's numbers of exact and misplaced ones."""
    turns, length = guesses.shape
    marks = np.empty((turns, length), np.uint8)
    exact = np.empty(turns, np.uint8)
    misplaced = np.empty(turns, np.uint8)
    spare = np.zeros(256, np.int64)
    for puzzle in range(len(starts) - 1):
        for turn in range(starts[puzzle], starts[puzzle + 1]):
            counts = mark_guess(secrets, puzzle, guesses, turn, anywhere, spare, marks, turn)
            exact[turn], misplaced[turn] = counts
    return marks, exact, misplaced


@inlined
def mark_guess(
    secrets: Bytes,
    secret: int,
    guesses: Bytes,
    guess: int,
    anywhere: bool,
    spare: Ints,
    marks: Bytes,
    row: int,
) -> tuple[int, int]:
    """Mark one guess against one secret in `marks[row]`, and count the exact and misplaced marks.

    `spare` is scratch space, zeros between uses: each symbol's copies that are still free.
    """
    s, g, positions = uint64(secret), uint64(guess), range(uint64(guesses.shape[1]))
    hits = near_misses = 0
    for p in positions:
        spare[secrets[s, p]] += anywhere | (secrets[s, p] != guesses[g, p])
    for p in positions:
        symbol = guesses[g, p]
        hit = symbol == secrets[s, p]
        near_miss = (not hit) & (spare[symbol] > 0)
        spare[symbol] -= near_miss & (not anywhere)
        marks[uint64(row), p] = EXACT * hit + MISPLACED * near_miss
        hits += hit
        near_misses += near_miss
    for p in positions:
        spare[secrets[s, p]] = 0
    return hits, near_misses
