"""Score the turns of sampled records again from their secrets, and find the simplest wrong one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import code_array
from mmpipe.engine.diagnosis.pairs import Pairs, as_scores, standard
from mmpipe.engine.diagnosis.trial import Case, by_rules
from mmpipe.game.rules import Code, Rules, Score


class RescoredTurns:
    """The turns of one game's records, end to end, each with its logged and its correct score."""

    def __init__(self, rules: Rules, cases: Sequence[Case]) -> None:
        lengths = np.array([len(case.guesses) for case in cases])
        secrets = code_array([case.secret or b"" for case in cases], rules.length)
        guesses = np.concatenate([case.guesses for case in cases])
        self.rules = rules
        self.record = np.arange(len(cases)).repeat(lengths)
        self.number = np.concatenate([np.arange(1, length + 1) for length in lengths])
        self.is_last = self.number == lengths[self.record]
        self.pairs = Pairs(rules, secrets[self.record].T.copy(), guesses.T.copy())
        self.logged = np.concatenate([case.scores for case in cases])
        self.correct = as_scores(rules, standard(self.pairs))
        self.wrong = (self.logged != self.correct).any(axis=1)
        self.wrong_records = len(np.unique(self.record[self.wrong]))


class WrongTurn(NamedTuple):
    rules: Rules
    secret: Code
    guess: Code
    logged: Score
    correct: Score

    def complexity(self) -> tuple[int, int, int, Code, Code]:
        """Sort by length, then by distinct symbols, then by the size of the mistake."""
        error = sum(abs(a - b) for a, b in zip(self.logged, self.correct, strict=True))
        return len(self.secret), len({*self.secret, *self.guess}), error, self.secret, self.guess


def rescore_turns(cases: Iterable[Case]) -> list[RescoredTurns]:
    """Score again each distinct record that has a secret. Return the games with a wrong turn."""
    distinct = {
        (case.rules, case.secret, case.guesses.tobytes(), case.scores.tobytes()): case
        for case in cases
        if case.secret is not None
    }
    games = (RescoredTurns(*game) for game in by_rules(distinct.values()).items())
    return [turns for turns in games if turns.wrong_records]


def simplest_wrong_turn(games: Iterable[RescoredTurns]) -> WrongTurn | None:
    wrong_turns = (
        WrongTurn(
            turns.rules,
            turns.pairs.secret[:, at].tobytes(),
            turns.pairs.guess[:, at].tobytes(),
            tuple(turns.logged[at].tolist()),
            tuple(turns.correct[at].tolist()),
        )
        for turns in games
        for at in np.flatnonzero(turns.wrong).tolist()
    )
    return min(wrong_turns, key=WrongTurn.complexity, default=None)
