"""Count how the games were played, for the summary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import computed_field

from mmpipe.columnar.arrays import is_valid, to_numpy
from mmpipe.columnar.grouping import Additive, Grouping, transposed
from mmpipe.engine.batch import starts_of
from mmpipe.results.kinds import ResultRows

#: The codes left are followed for this many turns.
MOST_TURNS_FOLLOWED = 20


class PlayCounts(Additive):
    """Totals over the valid games. A player's mistake is no fault of the dataset."""

    games: int = 0
    won: int = 0
    outcome_unknown: int = 0
    """Games whose `won` is null. A win rate leaves them out."""
    turns: int = 0
    """Turns in the histories."""
    judged: int = 0
    """Turns whose `consistent` is established."""
    inconsistent: int = 0
    """Guesses that could not have been the secret."""
    repeated: int = 0
    """Guesses that were made before."""
    turns_in_won: int = 0
    """Turns of the games that were won, the winning one included."""
    measured: int = 0
    """Turns whose `bits` is established."""
    bits: float = 0.0
    """The sum of their `bits`."""
    games_by_turn: dict[int, int] = {}
    """Games with a known number of codes left after this many turns, from 0 to 20."""
    bits_left_by_turn: dict[int, float] = {}
    """The sum over those games of log2 of the codes left."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean_bits(self) -> float | None:
        """The mean of `bits` over the turns that have it."""
        return self.bits / self.measured if self.measured else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def turns_to_win(self) -> float | None:
        """The mean number of turns in a game that was won."""
        return self.turns_in_won / self.won if self.won else None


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
