"""Run the engine on valid puzzles, and check its answers against their secrets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmpipe.config.verify import VerifyConfig
from mmpipe.engine.batch import Answers, Bytes, Effort, Flags, Reasons
from mmpipe.engine.explain import explain
from mmpipe.engine.rescore import score_all
from mmpipe.engine.solve import solve
from mmpipe.errors import RunError
from mmpipe.results.pacing import paced
from mmpipe.validate.puzzles import Puzzles, per_puzzle


@dataclass(frozen=True)
class Solved:
    """Puzzles of one game with the engine's answers, and with `explain` its reasons."""

    puzzles: Puzzles
    answers: Answers
    reasons: Reasons | None

    @cached_property
    def feasible(self) -> Flags:
        return self.answers.counts > 0

    @cached_property
    def decided(self) -> Flags:
        return self.feasible | self.answers.exact

    @cached_property
    def wrong_count(self) -> Flags:
        """The dataset's own count is shown wrong: by an exact count, or a higher lower bound."""
        claimed, counts = self.puzzles.expected_counts, self.answers.counts
        differs: Flags = (counts > claimed) | (self.answers.exact & (counts < claimed))
        return differs & (claimed >= 0)

    @cached_property
    def secret_scores(self) -> Bytes:
        """(turn, score_width): the score that each puzzle's secret gives, if it has one."""
        puzzles, histories = self.puzzles, self.puzzles.histories
        if not puzzles.has_secret.any():
            return histories.scores
        return score_all(puzzles.rules, puzzles.secrets, histories.starts, histories.guesses)

    @cached_property
    def wrong_turns(self) -> Flags:
        """(turn,): the given secret contradicts it."""
        logged, has_secret = self.puzzles.histories.scores, self.puzzles.has_secret
        wrong = np.zeros(len(logged), bool)
        if has_secret.any():
            wrong[np.flatnonzero(self.secret_scores != logged) // logged.shape[1]] = True
            if not has_secret.all():
                wrong &= np.repeat(has_secret, np.diff(self.puzzles.histories.starts))
        return wrong

    @cached_property
    def secret_fits(self) -> Flags:
        """The puzzle has a secret, and that fits every turn."""
        has_secret = self.puzzles.has_secret
        if not has_secret.any():
            return has_secret
        wrong = per_puzzle(self.wrong_turns, self.puzzles.histories.starts)
        return has_secret & ~wrong.astype(np.bool_)


def solve_puzzles(puzzles: Puzzles, config: VerifyConfig) -> Solved:
    """Count and list each puzzle's codes. Raises RunError if a secret shows the engine wrong."""
    effort = Effort(config.examples, config.count, config.budget_seconds)
    if config.explain:
        solved = Solved(puzzles, *paced(explain, puzzles.rules, puzzles.histories, effort))
    else:
        solved = Solved(puzzles, paced(solve, puzzles.rules, puzzles.histories, effort), None)
    if puzzles.has_secret.any() and (solved.secret_fits & solved.decided & ~solved.feasible).any():
        raise RunError("a puzzle whose secret fits was found infeasible, which is a bug in mmpipe")
    return solved
