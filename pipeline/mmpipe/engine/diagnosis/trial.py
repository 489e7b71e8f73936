"""Test whether a wrong scorer could have logged each history, for many records of one game."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mmpipe.engine.batch import Bytes, Effort, Flags, Histories, Ints, starts_of
from mmpipe.engine.diagnosis.candidates import candidates
from mmpipe.engine.diagnosis.pairs import Pairs, Scores, as_scores
from mmpipe.engine.diagnosis.scorers import Scorer
from mmpipe.engine.feedback import revealed
from mmpipe.game.rules import Code, Rules

_CALL = 100_000  # what a round of NumPy calls costs, however small its arrays
_SEARCH = Effort(examples=0, count="unique", budget_seconds=0.05)
_SEARCH_COST = 10_000_000
_SYMBOLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Case:
    """A sampled record, with at least one turn."""

    rules: Rules
    guesses: Bytes  # (turn, position)
    scores: Scores
    secret: Code | None
    faulty: bool


def by_rules(cases: Iterable[Case]) -> dict[Rules, list[Case]]:
    games = defaultdict(list)
    for case in cases:
        games[case.rules].append(case)
    return games


class Trial:
    """Tests scorers on cases that share their rules. `work` is the effort so far, in about ns."""

    def __init__(self, cases: Sequence[Case], most_work: float) -> None:
        self.work = 0
        self._most_work = most_work
        self._cases = cases
        self._rules = cases[0].rules
        self._turns = np.array([len(case.guesses) for case in cases])
        self._starts = starts_of(self._turns)
        self._guesses = np.concatenate([case.guesses for case in cases]).T.copy()
        self._scores = np.concatenate([case.scores for case in cases]).T.copy()
        self._listed: dict[object, list[Bytes | None]] = {}

    def explains(self, scorer: Scorer) -> tuple[Flags, Flags]:
        """Return, per case, whether some secret gives its scores, and whether that is known."""
        secrets = self._secrets(scorer)
        known = np.array([codes is not None for codes in secrets])
        fits = np.zeros(len(known), np.bool_)
        if listed := [codes for codes in secrets if codes is not None]:
            owners = np.flatnonzero(known).repeat([codes.shape[1] for codes in listed])
            codes = np.concatenate(listed, axis=1)
            step = _SYMBOLS_AT_ONCE // self._rules.length
            for at in range(0, len(owners), step):
                self._rescore(scorer, codes[:, at : at + step], owners[at : at + step], fits, known)
        if scorer.undo is not None:
            for place in np.flatnonzero(~known).tolist():
                case = self._cases[place]
                fits[place], known[place] = self._search(case, scorer.undo(case.scores))
        return fits, known | fits

    def _secrets(self, scorer: Scorer) -> list[Bytes | None]:
        view = scorer.stripped, scorer.undo
        if view not in self._listed:
            self._listed[view] = [self._list(case, scorer) for case in self._cases]
        return self._listed[view]

    def _list(self, case: Case, scorer: Scorer) -> Bytes | None:
        if case.secret is not None:
            return np.frombuffer(case.secret, np.uint8)[:, None]
        scores = scorer.undo(case.scores) if scorer.undo else case.scores
        codes, work = candidates(self._rules, case.guesses, scores, scorer.stripped)
        self.work += work + _CALL
        return codes

    def _rescore(
        self, scorer: Scorer, codes: Bytes, owners: Ints, fits: Flags, known: Flags
    ) -> None:
        """Score a few turns, drop the secrets that fail them, and go on with more turns."""
        length, done = self._rules.length, 0
        while len(owners):
            if self.work > self._most_work:
                known[owners] = False
                return
            room = _SYMBOLS_AT_ONCE // (length * len(owners))
            count = min(max(done, 1, 1024 // len(owners)), room, self._turns.max() - done)
            ahead = np.arange(done, done + count)[:, None]
            # A history that has ended repeats its last turn.
            turns = (self._starts[owners] + np.minimum(ahead, self._turns[owners] - 1)).ravel()
            pairs = Pairs(self._rules, np.tile(codes, count), self._guesses.take(turns, axis=1))
            given = as_scores(self._rules, scorer.mark(pairs)).T
            agree = given == self._scores.take(turns, axis=1)
            alive = agree.reshape(-1, len(owners)).all(axis=0)
            done += count
            fits[owners[alive & (self._turns[owners] <= done)]] = True
            alive &= ~fits[owners]
            codes, owners = codes.compress(alive, axis=1), owners[alive]
            self.work += _CALL * (1 + length // 8) + len(turns) * (30 + length * (length + 16) // 2)

    def _search(self, case: Case, scores: Scores) -> tuple[bool, bool]:
        """Solve a case from its corrected scores, in a space of any size. Return (fits, known)."""
        from mmpipe.engine.solve import solve  # numba is slow to load, and seldom needed here

        too_many = scores.sum(axis=1).max() > self._rules.length
        if scores.min() < 0 or (too_many and not revealed(self._rules).marks):
            return False, True
        if self.work > self._most_work:
            return False, False
        self.work += _SEARCH_COST
        starts = np.array([0, len(scores)], np.int64)
        history = Histories(starts, case.guesses.copy(), scores.astype(np.uint8, order="C"))
        answers = solve(self._rules, history, _SEARCH)
        return bool(answers.counts[0]), bool(answers.counts[0] or answers.exact[0])
