"""The values of valid puzzles' columns, each computed when `Result` asks for it."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.config.spec import VerifySpec
from mmpipe.engine.batch import Flags, Reasons
from mmpipe.results.explanations import Explanations
from mmpipe.results.solving import solve_puzzles
from mmpipe.results.values import Categories, Codes, Lists, Scalars, Turns, turn_numbers
from mmpipe.validate.puzzles import Puzzles

_VERDICTS = ("unknown", "infeasible", "feasible")


class Findings:
    """Solves some puzzles of one game, and presents what was found."""

    def __init__(self, puzzles: Puzzles, spec: VerifySpec) -> None:
        self.puzzles, self.spec = puzzles, spec
        self.solved = solve_puzzles(puzzles, spec.verify)
        self.answers = self.solved.answers

    @property
    def ran_out(self) -> Flags:
        """Which puzzles a larger budget might have answered more fully."""
        if not self.spec.verify.explain:
            return self.answers.ran_out
        return self.answers.ran_out | self.reasons.ran_out | self._explanations.ran_out

    def if_decided(self, values: NDArray[Any]) -> Scalars:
        """Return the values, null where the verdict is unknown."""
        return Scalars(values, self.solved.decided)

    def turns(self, flags: Flags, known: Flags) -> Lists | None:
        """Return the numbers of the flagged turns, null for a puzzle that is not `known`."""
        return turn_numbers(flags, self.puzzles.histories.starts, known)

    @property
    def verdicts(self) -> Categories:
        decided, feasible = self.solved.decided, self.solved.feasible
        return Categories(_VERDICTS, decided.view(np.int8) + feasible.view(np.int8))

    @property
    def unique(self) -> Scalars:
        counts, exact = self.answers.counts, self.answers.exact
        return Scalars(exact & (counts == 1), exact | (counts > 1))

    @property
    def examples(self) -> Lists:
        return Lists(Codes(self.puzzles.rules, self.answers.examples), self.answers.example_starts)

    @property
    def secret_ok(self) -> Scalars:
        return Scalars(self.solved.secret_fits, self.puzzles.has_secret)

    @property
    def expected_ok(self) -> Scalars:
        puzzles, solved = self.puzzles, self.solved
        return Scalars(puzzles.labels == solved.feasible, puzzles.has_label & solved.decided)

    @property
    def history(self) -> Turns:
        return Turns(self.puzzles.rules, self.puzzles.histories)

    @property
    def secret(self) -> Codes | None:
        puzzles, has_secret = self.puzzles, self.puzzles.has_secret
        return Codes(puzzles.rules, puzzles.secrets, has_secret) if has_secret.any() else None

    @property
    def rules_json(self) -> Categories:
        return Categories([self.puzzles.rules.json], np.zeros(len(self.puzzles), np.int32))

    @property
    def reasons(self) -> Reasons:
        assert self.solved.reasons is not None, "only a run with `explain` has reasons"
        return self.solved.reasons

    @property
    def remaining(self) -> Lists:
        counts = self.reasons.remaining
        return Lists(Scalars(counts, counts >= 0), self.puzzles.histories.starts)

    @property
    def explanation(self) -> Categories:
        sentences = self._explanations.sentences
        indices = np.full(len(self.puzzles), -1, np.int32)
        indices[list(sentences)] = np.arange(len(sentences))
        return Categories(list(sentences.values()), indices)

    @cached_property
    def _explanations(self) -> Explanations:
        return Explanations(self.solved, self.reasons, self.spec.verify.budget_seconds)
