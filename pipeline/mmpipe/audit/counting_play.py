"""Count how the games in a table of results were played."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.audit.grouping import Grouping, transposed
from mmpipe.audit.play import MOST_TURNS_FOLLOWED, PlayCounts
from mmpipe.columnar.arrays import is_valid, to_numpy
from mmpipe.engine.batch import starts_of
from mmpipe.results.kinds import ResultRows

# Sums of multiples of a power of two are exact, and so do not depend on the shards.
_STEPS_IN_A_BIT = 2.0**24


def count_play(rows: ResultRows, games: Grouping) -> list[PlayCounts]:
    """Return each group's totals. The rows must have the unwritten columns of `verify.play`."""
    lengths, won = rows.lengths("repeated"), rows.true("won")
    turns = games.repeated(lengths)
    consistent, repeated, bits = (
        rows.column(name).flatten() for name in ("consistent", "repeated", "bits")
    )
    judged, measured, gained = is_valid(consistent), is_valid(bits), _rounded(to_numpy(bits))
    totals: dict[str, list[Any]] = {
        "games": games.count(rows.known("repeated")),
        "won": games.count(won),
        "outcome_unknown": games.count(rows.known("repeated") & ~rows.known("won")),
        "turns": turns.count(is_valid(repeated)),
        "judged": turns.count(judged),
        "inconsistent": turns.count(judged & ~to_numpy(consistent)),
        "repeated": turns.count(to_numpy(repeated)),
        "turns_in_won": games.sum(to_numpy(rows.column("turns_played")), won),
        "measured": turns.count(measured),
        "bits": turns.sum(gained, measured),
    }
    counts = [PlayCounts(**each) for each in transposed(totals)]
    left, known = _rounded(to_numpy(rows.column("initial_bits"))), rows.known("initial_bits")
    starts = starts_of(lengths)[:-1]
    for turn in range(min(lengths.max(initial=0), MOST_TURNS_FOLLOWED) + 1):
        if turn:
            at = np.minimum(starts + turn - 1, len(gained) - 1)
            left, known = left - gained[at], known & (lengths >= turn) & measured[at]
        sums = games.sum(np.maximum(left, 0), known)
        for each, number, total in zip(counts, games.count(known), sums, strict=True):
            if number:
                each.games_by_turn[turn], each.bits_left_by_turn[turn] = number, total
    return counts


def _rounded(bits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.round(bits * _STEPS_IN_A_BIT) / _STEPS_IN_A_BIT)
