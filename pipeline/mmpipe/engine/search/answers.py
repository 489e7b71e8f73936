"""Answer a batch of puzzles, each by the method that suits it."""

import numpy as np

from mmpipe.engine.batch import ORDERED_UP_TO, Answers, Bytes, Effort, Histories, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.rescore import fits, legal
from mmpipe.engine.search.easy import EasySearch
from mmpipe.engine.search.marks import solve_marks
from mmpipe.engine.search.portfolio import Begun, Portfolio
from mmpipe.engine.search.puzzle import restate
from mmpipe.errors import RunError
from mmpipe.game.rules import Rules

#: In a larger game, a typical search takes far longer than Python takes to set it up, so the kernel
#: for easy puzzles would not repay compiling it.
EASY_UP_TO = 10**15


def search(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Answer each puzzle, under any rules without a word list."""
    batch = _Batch(rules, histories, effort)
    if revealed(rules).marks:
        batch.solve_marks()
    elif rules.size <= EASY_UP_TO and not effort.many_codes:
        batch.solve_easy()
    else:
        batch.solve_each()
    answers = batch.answers()
    _cross_check(rules, histories, answers)
    return answers


def _cross_check(rules: Rules, histories: Histories, answers: Answers) -> None:
    """Raise unless every example is a legal secret that gives every score of its puzzle."""
    codes, starts = answers.examples, histories.starts
    if not len(codes):
        return
    puzzles = np.arange(len(answers.counts)).repeat(np.diff(answers.example_starts))
    fitting = fits(rules, codes, histories, starts[puzzles], starts[puzzles + 1])
    if not (fitting & legal(rules, codes)).all():
        raise RunError(
            f"internal error: the search gave a code that does not fit, under {rules.json}"
        )


class _Batch:
    """Fills in answers in order: by a kernel while puzzles are easy, and else by the portfolio."""

    def __init__(self, rules: Rules, histories: Histories, effort: Effort) -> None:
        self._rules, self._histories, self._effort = rules, histories, effort
        self._ordered = rules.size <= ORDERED_UP_TO and effort.examples > 0
        self._done, self._puzzles = 0, len(histories)
        self._counts = np.empty(self._puzzles, np.int64)
        self._starts = np.zeros(self._puzzles + 1, np.int64)
        self._examples = np.empty((self._puzzles * effort.examples, rules.length), np.uint8)
        self._ran_out = np.zeros(self._puzzles, np.bool_)
        self._lower_bounds: list[int] = []  # the puzzles whose count is one

    def solve_marks(self) -> None:
        while self._done < self._puzzles:
            counts, codes = solve_marks(
                self._rules, self._histories, self._done, self._effort.examples
            )
            if len(counts):
                self._add(counts, np.minimum(counts, self._effort.examples), codes)
            else:
                self._solve_hard()

    def solve_easy(self) -> None:
        easy = EasySearch(self._rules, self._histories, self._effort, ordered=self._ordered)
        while self._done < self._puzzles:
            self._done, begun = easy.solve(self._done, self._counts, self._starts, self._examples)
            if begun:
                self._solve_hard(begun)

    def solve_each(self) -> None:
        while self._done < self._puzzles:
            self._solve_hard()

    def answers(self) -> Answers:
        """Return the answers, with the counts capped as the effort asks."""
        top = 2 if self._effort.count == "unique" else self._effort.count_limit
        counts, starts = np.minimum(self._counts, top), self._starts
        exact = counts < top
        for puzzle in self._lower_bounds:
            exact[puzzle] = False
        examples = self._examples[: starts[-1]]
        return Answers(counts, exact, self._ran_out, starts, examples)

    def _solve_hard(self, begun: Begun | None = None) -> None:
        histories = self._histories
        turns = slice(*histories.starts[self._done : self._done + 2].tolist())
        puzzle = restate(self._rules, histories.guesses[turns], histories.scores[turns])
        result = Portfolio(puzzle, self._effort, ordered=self._ordered, begun=begun).solve()
        self._ran_out[self._done] = result.ran_out
        if not result.exact:
            self._lower_bounds.append(self._done)
        self._add(np.array([result.codes]), np.array([len(result.examples)]), result.examples)

    def _add(self, counts: Ints, listed: Ints, codes: Bytes) -> None:
        """Append the counts of some puzzles, and their examples, `listed` for each."""
        first, written = self._done, self._starts[self._done]
        self._done += len(counts)
        self._counts[first : self._done] = counts
        self._starts[first + 1 : self._done + 1] = written + listed.cumsum()
        self._examples[written : written + len(codes)] = codes
