"""Grade how each game was played, turn by turn."""

import math
from functools import cached_property

import numpy as np

from mmpipe.config.spec import VerifySpec
from mmpipe.engine.batch import Effort, Flags
from mmpipe.engine.play import grade_turns
from mmpipe.results.pacing import paced
from mmpipe.results.values import Lists, Scalars
from mmpipe.validate.puzzles import Puzzles


class Playing:
    """The values of the columns of `verify.play`, for some puzzles of one game."""

    def __init__(self, puzzles: Puzzles, spec: VerifySpec) -> None:
        self._puzzles, self._drops_wins = puzzles, spec.input.drop_winning_turn
        self._starts = puzzles.histories.starts
        effort = Effort(0, "exact", spec.verify.budget_seconds)
        self._play = paced(grade_turns, puzzles.rules, puzzles.histories, effort)

    @property
    def ran_out(self) -> Flags:
        return self._play.ran_out

    @cached_property
    def won(self) -> Scalars:
        """Whether the last guess was the secret, where the feedback or a given secret shows it."""
        puzzles, histories = self._puzzles, self._puzzles.histories
        known = puzzles.has_secret | ~puzzles.unanswered
        if puzzles.rules.feedback != "common":
            return Scalars(puzzles.won, known)
        # With every symbol in common, the guess may still be the secret in another order.
        played = np.flatnonzero((np.diff(self._starts) > 0) & ~puzzles.unanswered)
        last = self._starts[played + 1] - 1
        all_common, is_secret = np.zeros((2, len(puzzles)), bool)
        all_common[played] = histories.scores[last, 0] == puzzles.rules.length
        is_secret[played] = (histories.guesses[last] == puzzles.secrets[played]).all(axis=1)
        won = puzzles.won | (all_common & is_secret)
        return Scalars(won, known & (puzzles.has_secret | ~all_common))

    @property
    def consistent(self) -> Lists:
        return Lists(Scalars(self._play.consistent), self._starts)

    @property
    def repeated(self) -> Lists:
        return Lists(Scalars(self._play.repeated), self._starts)

    @property
    def bits(self) -> Lists:
        before, after = self._play.before, self._play.after
        known = (before > 0) & (after > 0)
        ratios = np.divide(before, after, out=np.ones(len(known)), where=known)
        return Lists(Scalars(np.log2(ratios), known), self._starts)

    @property
    def expected_bits(self) -> Lists:
        bits = self._play.expected_bits
        return Lists(Scalars(bits, ~np.isnan(bits)), self._starts)

    @property
    def turns_played(self) -> Scalars:
        """The length of each history, with a last guess that was dropped or got no reply."""
        left_out = self._puzzles.unanswered | (self._puzzles.won & self._drops_wins)
        return Scalars(np.diff(self._starts) + left_out)

    @property
    def initial_bits(self) -> Scalars:
        """log2 of the codes before the first turn."""
        return Scalars(np.full(len(self._puzzles), math.log2(self._puzzles.rules.size)))
