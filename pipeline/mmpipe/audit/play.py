"""The summary's statistics of how the games were played."""

from pydantic import computed_field

from mmpipe.audit.additive import Additive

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
