"""Run the engine on valid puzzles, check its answers against their secrets, and word each fault."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache

import numpy as np

from mmpipe.columnar.arrays import per_list
from mmpipe.config.sections import VerifyConfig
from mmpipe.engine.batch import (
    Answers,
    Bytes,
    Effort,
    Flags,
    Histories,
    Ints,
    concatenate,
    starts_of_kept,
)
from mmpipe.engine.explain import explain
from mmpipe.engine.keys import Keys, puzzle_keys
from mmpipe.engine.rescore import score_all
from mmpipe.engine.solve import solve
from mmpipe.errors import RunError
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import winning_score
from mmpipe.parsing.phrases import joined
from mmpipe.parsing.values import counted
from mmpipe.validate.puzzles import Puzzles, only_turns

_BUDGET_SHARE = 0.1  # for finding a code that fits the other turns

Sentences = Iterator[tuple[int, str]]


class Solved:
    """Puzzles of one game with the engine's `answers`, and with `explain` its `reasons`."""

    def __init__(self, puzzles: Puzzles, config: VerifyConfig) -> None:
        """Solve the puzzles. Raises RunError if a secret shows the engine wrong."""
        self.puzzles, self.config = puzzles, config
        effort = Effort(config.examples, config.count, config.budget_seconds)
        if config.explain:
            parts = [explain(rules, histories, effort) for rules, histories, _ in puzzles.games()]
            self.answers = concatenate([answers for answers, _ in parts])
            self.reasons = concatenate([reasons for _, reasons in parts])
        else:
            self.answers = _solve(puzzles, effort)
        self.feasible: Flags = self.answers.counts > 0
        self.decided: Flags = self.feasible | self.answers.exact
        if (self.secret_fits & self.decided & ~self.feasible).any():
            raise RunError("a puzzle whose secret fits is infeasible, which is a bug in mmpipe")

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
        wrong = per_list(self.wrong_turns, self.puzzles.histories.starts)
        return has_secret & ~wrong.astype(np.bool_)

    @cached_property
    def explanations(self) -> "Explanations":
        return Explanations(self)

    @cached_property
    def keys(self) -> Keys:
        puzzles = self.puzzles
        secrets, known = puzzles.secrets, puzzles.has_secret
        if self.config.duplicates == "secret":
            secrets, known = _known_secrets(puzzles)
        parts = [
            keys_at_level(rules, histories, secrets[at], known[at], self.config)
            for rules, histories, at in puzzles.games()
        ]
        return concatenate(parts)


def _solve(puzzles: Puzzles, effort: Effort) -> Answers:
    return concatenate([solve(rules, histories, effort) for rules, histories, _ in puzzles.games()])


def keys_at_level(
    rules: Rules, histories: Histories, secrets: Bytes, has_secret: Flags, config: VerifyConfig
) -> Keys:
    """Return each puzzle's key, at the level of `config.duplicates`."""
    level = config.duplicates
    assert level != "none", "only a run with `duplicates` has keys"
    if level == "secret":  # a puzzle with no turns is keyed by its secret
        no_turns = np.zeros_like(histories.starts), histories.guesses[:0], histories.scores[:0]
        histories, level = Histories(*no_turns), "exact"
    return puzzle_keys(rules, histories, secrets, has_secret, level, config.budget_seconds)


def _known_secrets(puzzles: Puzzles) -> tuple[Bytes, Flags]:
    """Return each puzzle's given secret, or else its winning guess, and which have either."""
    histories, secrets, known = puzzles.histories, puzzles.secrets.copy(), puzzles.won.copy()
    if puzzles.dropped_wins is not None:
        secrets[puzzles.won] = puzzles.dropped_wins[puzzles.won]
    if (winning := winning_score(puzzles.rules)) is not None:
        wins = (histories.scores == winning).all(axis=1)
        winners = histories.owners_and_places()[0][wins]
        secrets[winners], known[winners] = histories.guesses[wins], True
    secrets[puzzles.has_secret] = puzzles.secrets[puzzles.has_secret]
    return secrets, known | puzzles.has_secret


class Explanations:
    """A sentence for each faulty puzzle: on its secret, or else its conflict, label or count."""

    def __init__(self, solved: Solved) -> None:
        self._solved = solved
        self._rules = solved.puzzles.rules
        self._histories = solved.puzzles.histories
        self._effort = Effort(1, "unique", solved.config.budget_seconds * _BUDGET_SHARE)
        self.ran_out = np.zeros(len(solved.puzzles), bool)
        wrong_secret = solved.puzzles.has_secret & ~solved.secret_fits
        infeasible = solved.decided & ~solved.feasible & ~wrong_secret
        self.sentences = dict(self._counts()) | dict(self._labels())
        self.sentences.update(self._contradictions(infeasible))
        self.sentences.update(self._secrets(wrong_secret))

    def _codes(self, codes: Bytes) -> list[str]:
        return list(map(self._rules.format_code, _rows(codes)))

    def _scores(self, scores: Bytes) -> list[str]:
        described = cache(lambda score: describe_score(self._rules, tuple(score)))
        return list(map(described, _rows(scores)))

    def _logged(self, puzzles: Ints, turns: Ints) -> list[str]:
        """Begin a sentence on one turn of each puzzle."""
        numbers = (turns - self._histories.starts[puzzles] + 1).tolist()
        guesses = self._codes(self._histories.guesses[turns])
        facts = zip(numbers, guesses, self._scores(self._histories.scores[turns]), strict=True)
        return [f"Turn {number} ({guess}) is logged as {score}" for number, guess, score in facts]

    def _secrets(self, chosen: Flags) -> Sentences:
        solved, puzzles = self._solved, np.flatnonzero(chosen)
        wrong = np.flatnonzero(solved.wrong_turns)
        first = np.searchsorted(wrong, self._histories.starts[puzzles])
        others = np.diff(first, append=len(wrong)) - 1
        for puzzle, logged, secret, right, more in zip(
            puzzles.tolist(),
            self._logged(puzzles, wrong[first]),
            self._codes(solved.puzzles.secrets[puzzles]),
            self._scores(solved.secret_scores[wrong[first]]),
            others.tolist(),
            strict=True,
        ):
            also = f" It contradicts {counted(more, 'more turn')}." if more else ""
            yield puzzle, f"{logged}; the secret {secret} gives {right}.{also}"

    def _contradictions(self, chosen: Flags) -> Sentences:
        """Blame the last suspect, or failing one the conflict's last turn, against the rest."""
        reasons, starts = self._solved.reasons, self._histories.starts
        lengths = np.diff(starts)
        for puzzle in np.flatnonzero(chosen & ~reasons.conflict_known).tolist():
            yield puzzle, "No code fits every turn; the budget ran out before a turn was blamed."
        chosen = chosen & reasons.conflict_known
        if not len(puzzles := np.flatnonzero(chosen)):
            return
        conflict = reasons.conflict & np.repeat(chosen, lengths)
        suspects = reasons.suspects & np.repeat(chosen & reasons.suspects_known, lengths)
        has_suspect = per_list(suspects, starts) > 0
        of_repairable = np.repeat(has_suspect, lengths)
        blamable = np.flatnonzero(suspects | (conflict & ~of_repairable))
        blamed = blamable[np.searchsorted(blamable, starts[puzzles + 1]) - 1]
        conflict[blamed] = of_repairable[blamed] = False
        codes, found = self._fitting_codes(puzzles, of_repairable | conflict)
        guesses, flags = self._histories.guesses[blamed], conflict.tobytes()
        scores = score_all(self._rules, codes, np.arange(len(puzzles) + 1), guesses)
        for puzzle, start, stop, logged, code, score, has_code, is_suspect in zip(
            puzzles.tolist(),
            starts[puzzles].tolist(),
            starts[puzzles + 1].tolist(),
            self._logged(puzzles, blamed),
            self._codes(codes),
            self._scores(scores),
            found.tolist(),
            has_suspect[puzzles].tolist(),
            strict=True,
        ):
            if not (others := _name_turns(flags[start:stop])):
                yield puzzle, f"{logged}, which no code gives."
                continue
            fits = "every other turn" if is_suspect else others
            instead = f"; {code} fits {fits} and gives {score}" if has_code else ""
            yield puzzle, f"{logged}, which contradicts {others}{instead}."

    def _fitting_codes(self, puzzles: Ints, turns: Flags) -> tuple[Bytes, Flags]:
        """Find for each puzzle a code that fits these turns, and flag those found in time."""
        sizes = np.diff(starts_of_kept(turns, self._histories.starts))[puzzles]
        whole, histories = self._solved.puzzles, only_turns(self._histories, turns, sizes)
        own_codes = None if whole.own_codes is None else whole.own_codes[puzzles]
        answers = _solve(replace(whole, histories=histories, own_codes=own_codes), self._effort)
        found = np.diff(answers.example_starts) > 0
        self.ran_out[puzzles] = ~found
        codes = np.zeros((len(puzzles), self._rules.length), np.uint8)
        codes[found] = answers.examples
        return codes, found

    def _counts(self) -> Sentences:
        claimed, answers = self._solved.puzzles.expected_counts, self._solved.answers
        for puzzle in np.flatnonzero(self._solved.wrong_count).tolist():
            count = f"{'' if answers.exact[puzzle] else 'at least '}{answers.counts[puzzle]:,}"
            yield puzzle, f"Its count is given as {claimed[puzzle]:,}, but it is {count}."

    def _labels(self) -> Sentences:
        puzzles, answers = self._solved.puzzles, self._solved.answers
        mislabelled = puzzles.has_label & ~puzzles.labels & self._solved.feasible
        for puzzle in np.flatnonzero(mislabelled).tolist():
            code = next(map(self._rules.format_code, answers.codes(puzzle)), "a code")
            yield puzzle, f"It is labelled infeasible, but {code} fits every turn."


def _rows(array: Bytes) -> list[bytes]:
    """Return each row of a two-dimensional array as bytes."""
    return list(array.view(f"V{array.shape[1]}")[:, 0].tolist())


@lru_cache(maxsize=4096)
def _name_turns(flags: bytes) -> str:
    """Name the flagged turns.

    >>> _name_turns(bytes([1, 0, 1, 1]))
    'turns 1, 3 and 4'
    """
    turns = [number for number, flag in enumerate(flags, 1) if flag]
    return f"{'turn' if len(turns) == 1 else 'turns'} {joined(turns)}" if turns else ""
