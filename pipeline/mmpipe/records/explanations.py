"""A sentence for each puzzle with a fault: the turn, its logged feedback, and what would fit."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from mmpipe.engine.batch import Bytes, Effort, Flags, Ints, Reasons, starts_of
from mmpipe.engine.rescore import score_all
from mmpipe.engine.solve import solve
from mmpipe.game.notation import describe_score
from mmpipe.game.rules import Rules
from mmpipe.records.findings import Findings
from mmpipe.records.puzzles import only_turns, per_puzzle

_BUDGET_SHARE = 0.1  # for finding a code that fits the other turns

Sentences = Iterator[tuple[int, str]]


class Explanations:
    """`sentences` by puzzle. The first that applies: a wrong secret, a contradiction, a label."""

    def __init__(self, findings: Findings, reasons: Reasons, budget_seconds: float) -> None:
        self._findings, self._reasons = findings, reasons
        self._rules = findings.puzzles.rules
        self._histories = findings.puzzles.histories
        self._effort = Effort(1, "unique", budget_seconds * _BUDGET_SHARE)
        self.ran_out = np.zeros(len(findings.puzzles), bool)
        secret_fits, has_secret = findings.secret_ok
        wrong_secret = has_secret & ~secret_fits
        infeasible = findings.decided & ~findings.feasible & ~wrong_secret
        self.sentences = dict(self._labels())
        self.sentences.update(self._contradictions(infeasible))
        self.sentences.update(self._secrets(wrong_secret))

    def _codes(self, codes: Bytes) -> list[str]:
        rules = self._rules
        if rules.separator:
            return [rules.spell(code) for code in map(bytes, codes)]
        text = codes.tobytes().decode("latin-1").translate(dict(enumerate(rules.alphabet)))
        return [text[at : at + rules.length] for at in range(0, len(text), rules.length)]

    def _scores(self, scores: Bytes) -> list[str]:
        return list(map(_describer(self._rules), scores.view(f"V{scores.shape[1]}")[:, 0].tolist()))

    def _logged(self, puzzles: Ints, turns: Ints) -> list[str]:
        numbers = (turns - self._histories.starts[puzzles] + 1).tolist()
        guesses = self._codes(self._histories.guesses[turns])
        facts = zip(numbers, guesses, self._scores(self._histories.scores[turns]), strict=True)
        return [f"Turn {number} ({guess}) is logged as {score}" for number, guess, score in facts]

    def _secrets(self, chosen: Flags) -> Sentences:
        findings, puzzles = self._findings, np.flatnonzero(chosen)
        wrong = np.flatnonzero(findings.wrong_turns)
        first = np.searchsorted(wrong, self._histories.starts[puzzles])
        others = np.diff(first, append=len(wrong)) - 1
        for puzzle, logged, secret, right, more in zip(
            puzzles.tolist(),
            self._logged(puzzles, wrong[first]),
            self._codes(findings.puzzles.secrets[puzzles]),
            self._scores(findings.secret_scores[wrong[first]]),
            others.tolist(),
            strict=True,
        ):
            also = f" It contradicts {more} more turn{'s' * (more > 1)}." if more else ""
            yield puzzle, f"{logged}; the secret {secret} gives {right}.{also}"

    def _contradictions(self, chosen: Flags) -> Sentences:
        """Blame the last suspect, or failing one the conflict's last turn, against the rest."""
        reasons, starts = self._reasons, self._histories.starts
        lengths = np.diff(starts)
        suspects = reasons.suspects & np.repeat(chosen & reasons.suspects_known, lengths)
        has_suspect = per_puzzle(suspects, starts) > 0
        by_conflict = chosen & ~has_suspect & reasons.conflict_known
        conflict = reasons.conflict & np.repeat(by_conflict, lengths)
        for puzzle in np.flatnonzero(chosen & ~has_suspect & ~by_conflict).tolist():
            yield puzzle, "No code fits every turn; the budget ran out before a turn was blamed."
        puzzles = np.flatnonzero(has_suspect | by_conflict)
        if not len(puzzles):
            return
        blamable = np.flatnonzero(suspects | conflict)
        blamed = blamable[np.searchsorted(blamable, starts[puzzles + 1]) - 1]
        rest = np.repeat(has_suspect, lengths) | conflict
        rest[blamed] = False
        sizes = np.diff(starts_of(rest.astype(np.int64))[starts])[puzzles]
        codes, found = self._witnesses(puzzles, rest, sizes)
        guesses = self._histories.guesses[blamed]
        scores = score_all(self._rules, codes, np.arange(len(puzzles) + 1), guesses)
        for puzzle, logged, size, code, score, has_code, is_suspect in zip(
            puzzles.tolist(),
            self._logged(puzzles, blamed),
            sizes.tolist(),
            self._codes(codes),
            self._scores(scores),
            found.tolist(),
            has_suspect[puzzles].tolist(),
            strict=True,
        ):
            if size == 0:
                yield puzzle, f"{logged}, which no code gives."
                continue
            against = "the other turns" if size > 1 else "the other turn"
            if not is_suspect:
                against = _named(np.flatnonzero(rest[starts[puzzle] : starts[puzzle + 1]]).tolist())
            would = f"; {code} fits {'those' if size > 1 else 'that'} and gives {score}" * has_code
            yield puzzle, f"{logged}, which contradicts {against}{would}."

    def _witnesses(self, puzzles: Ints, turns: Flags, sizes: Ints) -> tuple[Bytes, Flags]:
        """For each puzzle a code that fits these turns, if one is found in time."""
        answers = solve(self._rules, only_turns(self._histories, turns, sizes), self._effort)
        found = np.diff(answers.example_starts) > 0
        self.ran_out[puzzles] = ~found
        codes = np.zeros((len(puzzles), self._rules.length), np.uint8)
        codes[found] = answers.examples
        return codes, found

    def _labels(self) -> Sentences:
        agrees, labelled = self._findings.expected_ok
        answers = self._findings.answers
        for puzzle in np.flatnonzero(labelled & ~agrees & self._findings.feasible).tolist():
            code = next(map(self._rules.spell, answers.codes(puzzle)), "a code")
            yield puzzle, f"It is labelled infeasible, but {code} fits every turn."


def _describer(rules: Rules) -> Callable[[bytes], str]:
    return cache(lambda score: describe_score(rules, tuple(score)))


def _named(turns: list[int]) -> str:
    """
    >>> _named([0, 2, 3])
    'turns 1, 3 and 4'
    """
    *most, last = (str(turn + 1) for turn in turns)
    return f"turns {', '.join(most)} and {last}" if most else f"turn {last}"
