"""Answer a batch of puzzles, each by the method that suits it."""

from itertools import accumulate

import numpy as np

from mmpipe.engine.batch import ORDERED_UP_TO, Answers, Bytes, Effort, Histories
from mmpipe.engine.feedback import revealed
from mmpipe.engine.search.arithmetic import TOO_MANY
from mmpipe.engine.search.cross_check import cross_check
from mmpipe.engine.search.marks import solve_marks
from mmpipe.engine.search.portfolio import Portfolio, SearchResult
from mmpipe.engine.search.puzzle import restate
from mmpipe.game.rules import Rules


def search(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Answer each puzzle, under any rules without a word list."""
    found, puzzles = _AnswerLists(rules, effort), len(histories)
    while (puzzle := len(found.counts)) < puzzles:
        if revealed(rules).marks:
            counts, examples = solve_marks(rules, histories, puzzle, effort.examples)
            if len(counts):
                found.add_counted(counts.tolist(), examples)
                continue
        if effort.paused:
            break
        first, last = histories.starts[puzzle : puzzle + 2].tolist()
        restated = restate(rules, histories.guesses[first:last], histories.scores[first:last])
        found.add(Portfolio(restated, effort, ordered=rules.size <= ORDERED_UP_TO).solve())
    answers = found.answers()
    cross_check(rules, histories, answers)
    return answers


class _AnswerLists:
    """Collects answers in Python lists: for one puzzle, NumPy's overhead rivals the search."""

    def __init__(self, rules: Rules, effort: Effort) -> None:
        self.counts: list[int] = []
        self._exact: list[bool] = []
        self._ran_out: list[bool] = []
        self._listed: list[int] = []
        self._examples: list[Bytes] = []
        self._length, self._effort = rules.length, effort

    def add(self, result: SearchResult) -> None:
        self.counts.append(result.codes)
        self._exact.append(result.exact)
        self._ran_out.append(result.ran_out)
        self._listed.append(len(result.examples))
        self._examples.append(result.examples)

    def add_counted(self, counts: list[int], examples: Bytes) -> None:
        wanted = self._effort.examples
        self.counts += counts
        self._exact += [True] * len(counts)
        self._ran_out += [False] * len(counts)
        self._listed += [count if count < wanted else wanted for count in counts]
        self._examples.append(examples)

    def answers(self) -> Answers:
        top = 2 if self._effort.count == "unique" else TOO_MANY
        exact = [known and n < top for known, n in zip(self._exact, self.counts, strict=True)]
        return Answers(
            np.array([count if count < top else top for count in self.counts], np.int64),
            np.array(exact, np.bool_),
            np.array(self._ran_out, np.bool_),
            np.array([0, *accumulate(self._listed)], np.int64),
            np.concatenate(self._examples or [np.empty((0, self._length), np.uint8)]),
        )
