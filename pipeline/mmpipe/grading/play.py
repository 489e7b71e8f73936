"""Grade how each game was played, turn by turn, and grade one next guess."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from mmpipe.columnar.values import Lists, Scalars
from mmpipe.config.run import VerifySpec
from mmpipe.engine import play
from mmpipe.engine.batch import Effort, Flags
from mmpipe.engine.play import grade_turns
from mmpipe.game.codes import read_guess
from mmpipe.game.history import hard_mode_objection
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import plain
from mmpipe.validate.puzzles import Puzzles


class Playing:
    """The values of the columns of `verify.play`, for some puzzles of one game."""

    def __init__(self, puzzles: Puzzles, spec: VerifySpec) -> None:
        self._puzzles, self._drops_wins = puzzles, spec.input.drop_winning_turn
        self._starts = puzzles.histories.starts
        effort = Effort(0, "exact", spec.verify.budget_seconds)
        self._play = grade_turns(puzzles.rules, puzzles.histories, effort)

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


_EFFORT = Effort()


class Grade(BaseModel):
    """How good a guess is, given the turns before it."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    legal: bool
    """The rules allow the guess. If not, it is neither consistent nor repeated."""
    consistent: bool
    """The guess could be the secret."""
    repeated: bool
    """The guess was made before."""
    remaining: int | None
    """The codes left before the guess; None if not established."""
    expected_bits: float | None
    """The entropy of the guess's score over those codes; None if illegal or not established."""


def grade_guess(rules: Rules, history: list[tuple[Code, Score]], written: object) -> Grade:
    """Grade a guess as a player wrote it, after a valid history."""
    guess = _legal_guess(rules, history, written)
    found = play.grade_guess(rules, history, guess, _EFFORT)
    return Grade(
        legal=guess is not None,
        consistent=found.consistent,
        repeated=found.repeated,
        remaining=found.remaining if found.remaining >= 0 else None,
        expected_bits=None if math.isnan(found.expected_bits) else found.expected_bits,
    )


def _legal_guess(rules: Rules, history: list[tuple[Code, Score]], written: object) -> Code | None:
    with suppress(Invalid):
        guess = read_guess(plain(written), rules)
        return None if hard_mode_objection(rules, history, guess) else guess
    return None
