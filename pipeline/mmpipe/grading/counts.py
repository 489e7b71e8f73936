"""Count how the games were played, for the summary. Unlike `play`, it does without numba."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import computed_field

from mmpipe.columnar.arrays import is_valid, offsets_of, to_numpy
from mmpipe.columnar.grouping import Additive, Grouping, transposed
from mmpipe.engine.batch import Floats, Ints, starts_of

#: The codes left are followed for this many turns.
MOST_TURNS_FOLLOWED = 20
#: Bits are rounded to these steps. Their sums are then exact, and do not depend on the shards.
_STEPS_IN_A_BIT = 2.0**24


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
    compared: int | None = None
    """With `play: best`: turns whose `expected_bits` and `best_bits` are both established."""
    expected_bits: float | None = None
    """The sum of their `expected_bits`."""
    best_bits: float | None = None
    """The sum of their `best_bits`."""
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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def efficiency(self) -> float | None:
        """With `play: best`: `expected_bits` over `best_bits`. The best play has 1."""
        return (self.expected_bits or 0) / self.best_bits if self.best_bits else None


def count_play(table: pa.Table, games: Grouping) -> list[PlayCounts]:
    """Return each group's totals, from a table with all the columns of `play_columns`."""

    def column(name: str) -> pa.Array:
        return table[name].chunk(0) if table[name].num_chunks == 1 else table[name].combine_chunks()

    played, decided = is_valid(column("repeated")), is_valid(column("won"))
    lengths = np.where(played, np.diff(offsets_of(column("repeated"))), 0)
    won, turns = decided & to_numpy(column("won")), games.repeated(lengths)
    consistent, repeated, bits = (column(n).flatten() for n in ("consistent", "repeated", "bits"))
    judged, measured = is_valid(consistent), is_valid(bits)
    totals: dict[str, list[Any]] = {
        "games": games.count(played),
        "won": games.count(won),
        "outcome_unknown": games.count(played & ~decided),
        "turns": turns.count(is_valid(repeated)),
        "judged": turns.count(judged),
        "inconsistent": turns.count(judged & ~to_numpy(consistent)),
        "repeated": turns.count(to_numpy(repeated)),
        "turns_in_won": games.sum(to_numpy(column("turns_played")), won),
        "measured": turns.count(measured),
        "bits": turns.sum(_rounded(bits), measured),
    }
    if "best_bits" in table.column_names:
        expected, best = column("expected_bits").flatten(), column("best_bits").flatten()
        compared = is_valid(expected) & is_valid(best)
        totals["compared"] = turns.count(compared)
        totals["expected_bits"] = turns.sum(_rounded(expected), compared)
        totals["best_bits"] = turns.sum(_rounded(best), compared)
    counts = [PlayCounts(**each) for each in transposed(totals)]
    _count_codes_left(counts, games, column("initial_bits"), bits, lengths)
    return counts


def _count_codes_left(
    counts: list[PlayCounts], games: Grouping, initial: pa.Array, bits: pa.Array, lengths: Ints
) -> None:
    """Fill in each group's `games_by_turn` and `bits_left_by_turn`."""
    left, known = _rounded(initial), is_valid(initial)
    gained, measured, starts = _rounded(bits), is_valid(bits), starts_of(lengths)[:-1]
    for turn in range(min(lengths.max(initial=0), MOST_TURNS_FOLLOWED) + 1):
        if turn:
            at = np.minimum(starts + turn - 1, len(gained) - 1)
            left, known = left - gained[at], known & (lengths >= turn) & measured[at]
        sums = games.sum(np.maximum(left, 0), known)
        for each, number, total in zip(counts, games.count(known), sums, strict=True):
            if number:
                each.games_by_turn[turn], each.bits_left_by_turn[turn] = number, total


def _rounded(bits: pa.Array) -> Floats:
    return np.asarray(np.round(to_numpy(bits) * _STEPS_IN_A_BIT) / _STEPS_IN_A_BIT)
