"""All that is found out about some valid puzzles, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmpipe.config.verify import VerifyConfig
from mmpipe.engine.batch import Answers, Bytes, Effort, Flags, Reasons
from mmpipe.engine.explain import explain
from mmpipe.engine.rescore import score_all
from mmpipe.engine.solve import solve
from mmpipe.errors import RunError
from mmpipe.validate.puzzles import Puzzles, per_puzzle

VERDICTS = ("unknown", "infeasible", "feasible")

Maybe = tuple[Flags, Flags]  # each puzzle's value, and whether it has one


@dataclass(frozen=True)
class Findings:
    puzzles: Puzzles
    answers: Answers
    reasons: Reasons | None

    @cached_property
    def feasible(self) -> Flags:
        return self.answers.counts > 0

    @cached_property
    def decided(self) -> Flags:
        return self.feasible | self.answers.exact

    @property
    def verdicts(self) -> Bytes:
        """Places in VERDICTS."""
        return self.decided.view(np.uint8) + self.feasible.view(np.uint8)

    @property
    def unique(self) -> Maybe:
        counts, exact = self.answers.counts, self.answers.exact
        return exact & (counts == 1), exact | (counts > 1)

    @cached_property
    def secret_scores(self) -> Bytes:
        """(turn, score_width): what each puzzle's secret gives; meaningless without one."""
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
    def secret_ok(self) -> Maybe:
        has_secret = self.puzzles.has_secret
        if not has_secret.any():
            return has_secret, has_secret
        return per_puzzle(self.wrong_turns, self.puzzles.histories.starts) == 0, has_secret

    @property
    def expected_ok(self) -> Maybe:
        return self.puzzles.labels == self.feasible, self.puzzles.has_label & self.decided

    @property
    def ran_out(self) -> Flags:
        return self.answers.ran_out | (self.reasons is not None and self.reasons.ran_out)


def investigate(puzzles: Puzzles, verify_config: VerifyConfig) -> Findings:
    effort = Effort(verify_config.examples, verify_config.count, verify_config.budget_seconds)
    if verify_config.explain:
        findings = Findings(puzzles, *explain(puzzles.rules, puzzles.histories, effort))
    else:
        findings = Findings(puzzles, solve(puzzles.rules, puzzles.histories, effort), None)
    fits, has_secret = findings.secret_ok
    if has_secret.any() and (fits & has_secret & findings.decided & ~findings.feasible).any():
        raise RunError("a puzzle whose secret fits was found infeasible, which is a bug in mmpipe")
    return findings
