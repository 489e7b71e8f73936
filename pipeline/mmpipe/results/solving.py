"""Run the engine on valid puzzles, check its answers against their secrets, and word each fault."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache

import numpy as np

from mmpipe.columnar.arrays import per_list
from mmpipe.config.sections import VerifyConfig
from mmpipe.engine.batch import Answers, Bytes, Effort, Flags, Histories, Ints, concatenate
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
_NO_TURN_BLAMED = "No code fits every turn; the budget ran out before a turn was blamed."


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
        self._solved, puzzles = solved, solved.puzzles
        self._histories, self._starts = puzzles.histories, puzzles.histories.starts.data
        self._code = cache(puzzles.rules.format_code)
        self._score = cache(lambda score: describe_score(puzzles.rules, tuple(score)))
        self.ran_out = np.zeros(len(puzzles), bool)
        wrong_label = puzzles.has_label & ~puzzles.labels & solved.feasible
        wrong_secret = puzzles.has_secret & ~solved.secret_fits
        infeasible = solved.decided & ~solved.feasible & ~wrong_secret
        self.sentences = {at: self._on_count(at) for at in _flagged(solved.wrong_count)}
        self.sentences |= {at: self._on_label(at) for at in _flagged(wrong_label)}
        self.sentences |= {at: self._on_secret(at) for at in _flagged(wrong_secret)}
        for at in _flagged(infeasible & ~solved.reasons.conflict_known):
            self.sentences[at] = _NO_TURN_BLAMED
        if (conflicting := infeasible & solved.reasons.conflict_known).any():
            self.sentences.update(self._on_conflicts(conflicting))

    def _on_count(self, puzzle: int) -> str:
        claimed, answers = self._solved.puzzles.expected_counts[puzzle], self._solved.answers
        count = f"{'' if answers.exact[puzzle] else 'at least '}{answers.counts[puzzle]:,}"
        return f"Its count is given as {claimed:,}, but it is {count}."

    def _on_label(self, puzzle: int) -> str:
        code = next(map(self._code, self._solved.answers.codes(puzzle)), "a code")
        return f"It is labelled infeasible, but {code} fits every turn."

    def _on_secret(self, puzzle: int) -> str:
        wrong = self._own(self._solved.wrong_turns, puzzle)
        turn, more = self._starts[puzzle] + wrong.index(True), wrong.count(True) - 1
        secret = self._code(self._solved.puzzles.secrets[puzzle].tobytes())
        right = self._score(self._solved.secret_scores[turn].tobytes())
        also = f" It contradicts {counted(more, 'more turn')}." if more else ""
        return f"{self._logged(puzzle, turn)}; the secret {secret} gives {right}.{also}"

    def _on_conflicts(self, chosen: Flags) -> Iterator[tuple[int, str]]:
        """Blame the last suspect, or failing one the conflict's last turn, against the rest."""
        solved, starts, puzzles = self._solved, self._histories.starts, _flagged(chosen)
        has_suspect = chosen & solved.reasons.suspects_known
        has_suspect &= per_list(solved.reasons.suspects, starts) > 0
        of_suspected = np.repeat(has_suspect, np.diff(starts))
        conflict = solved.reasons.conflict & np.repeat(chosen, np.diff(starts))
        blamable = np.flatnonzero(np.where(of_suspected, solved.reasons.suspects, conflict))
        blamed = blamable[np.searchsorted(blamable, starts[1:][chosen]) - 1]
        conflict[blamed] = of_suspected[blamed] = False
        codes = self._fitting_codes(np.flatnonzero(chosen), of_suspected | conflict)
        guesses = self._histories.guesses[blamed]
        scores = score_all(solved.puzzles.rules, codes, np.arange(len(codes) + 1), guesses)
        for puzzle, turn, code, score in zip(puzzles, blamed.tolist(), codes, scores, strict=True):
            logged, others = self._logged(puzzle, turn), _name_turns(self._own(conflict, puzzle))
            if not others:
                yield puzzle, f"{logged}, which no code gives."
            elif self.ran_out[puzzle]:
                yield puzzle, f"{logged}, which contradicts {others}."
            else:
                fits = "every other turn" if has_suspect[puzzle] else others
                instead = f"{self._code(code.tobytes())} fits {fits}"
                gives = self._score(score.tobytes())
                yield puzzle, f"{logged}, which contradicts {others}; {instead} and gives {gives}."

    def _fitting_codes(self, puzzles: Ints, turns: Flags) -> Bytes:
        """Return for each puzzle a code that fits these turns, or else set its `ran_out`."""
        sizes = per_list(turns, self._histories.starts)[puzzles]
        whole, histories = self._solved.puzzles, only_turns(self._histories, turns, sizes)
        own_codes = None if whole.own_codes is None else whole.own_codes[puzzles]
        effort = Effort(1, "unique", self._solved.config.budget_seconds * _BUDGET_SHARE)
        answers = _solve(replace(whole, histories=histories, own_codes=own_codes), effort)
        found = np.diff(answers.example_starts) > 0
        self.ran_out[puzzles] = ~found
        codes = np.zeros((len(puzzles), whole.rules.length), np.uint8)
        codes[found] = answers.examples
        return codes

    def _logged(self, puzzle: int, turn: int) -> str:
        """Begin a sentence on a turn, given by its index among all the puzzles' turns."""
        guess = self._code(self._histories.guesses[turn].tobytes())
        score = self._score(self._histories.scores[turn].tobytes())
        return f"Turn {turn - self._starts[puzzle] + 1} ({guess}) is logged as {score}"

    def _own(self, flags: Flags, puzzle: int) -> bytes:
        """Return the flags of one puzzle's turns."""
        return flags[self._starts[puzzle] : self._starts[puzzle + 1]].tobytes()


def _flagged(flags: Flags) -> list[int]:
    return list(np.flatnonzero(flags).tolist())


@lru_cache(maxsize=4096)
def _name_turns(flags: bytes) -> str:
    """Name the flagged turns.

    >>> _name_turns(bytes([1, 0, 1, 1]))
    'turns 1, 3 and 4'
    """
    turns = [number for number, flag in enumerate(flags, 1) if flag]
    return f"{'turn' if len(turns) == 1 else 'turns'} {joined(turns)}" if turns else ""
