"""Compute the explain columns without a table, by solving subsets of each history's turns."""

import math
import time
from dataclasses import fields, replace
from typing import Literal, TypeVar

import numpy as np
from numba.core import event

from mmpipe.engine.batch import Answers, Effort, Flags, Histories, Ints, Reasons, starts_of
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules

#: Each solve after the verdict gets this share of the time left, so a hard one starves no others.
QUESTION_SHARE = 1 / 3
#: The share of each budget that goes on trying a whole batch at once.
BATCH_SHARE = 1 / 20

Arrays = TypeVar("Arrays", Answers, Reasons)


def explain_by_solving(
    rules: Rules, histories: Histories, effort: Effort
) -> tuple[Answers, Reasons]:
    """Explain each puzzle within its own budget, unless the whole batch can be done quickly."""
    solve(rules, Histories.of(rules, []), effort)  # so that no budget pays for imports
    puzzles = len(histories)
    if puzzles == 1:
        return SubsetSolver(rules, histories, effort.budget_seconds).run(effort)
    # Positional puzzles take microseconds, far less than the overhead of solving them one by one.
    if revealed(rules).marks or not puzzles:
        seconds = BATCH_SHARE * effort.budget_seconds
        each = seconds / (3 * longest(histories) + 2)
        answers, reasons = SubsetSolver(rules, histories, puzzles * seconds, each).run(effort)
        if not reasons.ran_out.any():
            return answers, reasons
    alone = [
        SubsetSolver(rules, _one(histories, puzzle), effort.budget_seconds).run(effort)
        for puzzle in range(puzzles)
    ]
    starts = starts_of(np.array([len(answers.examples) for answers, _ in alone]))
    answers = replace(_joined([answers for answers, _ in alone]), example_starts=starts)
    return answers, _joined([reasons for _, reasons in alone])


def _one(histories: Histories, puzzle: int) -> Histories:
    first, last = histories.starts[puzzle : puzzle + 2]
    turns = histories.guesses[first:last], histories.scores[first:last]
    return Histories(np.array([0, last - first]), *turns)


def _joined(parts: list[Arrays]) -> Arrays:
    names = [field.name for field in fields(parts[0])]
    return type(parts[0])(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))


class SubsetSolver:
    """Solves one subset of turns after another, each for all the puzzles that need it at once.

    `seconds` is the budget for everything. No puzzle gets more than `each` for one subset.
    """

    def __init__(
        self, rules: Rules, histories: Histories, seconds: float, each: float = math.inf
    ) -> None:
        self._rules, self._histories, self._left, self._each = rules, histories, seconds, each
        self._turns = np.diff(histories.starts)  # (puzzle,)
        self._owner = np.arange(len(histories)).repeat(self._turns)  # (turn,)
        self._place = np.arange(len(self._owner)) - histories.starts[self._owner]  # (turn,)
        self._places = range(longest(histories))
        self._ran_out = np.zeros(len(histories), np.bool_)

    def run(self, effort: Effort) -> tuple[Answers, Reasons]:
        answers = self._solve(self._histories, effort, self._left)
        self._ran_out |= answers.ran_out
        feasible, infeasible = answers.counts > 0, answers.exact & (answers.counts == 0)
        conflict, conflict_known = self._conflict(infeasible)
        suspects, suspects_known = self._suspects(infeasible, conflict)
        totals = np.where(answers.exact, answers.counts, -1)
        if effort.count == "unique":
            counts, exact = self._count(feasible & ~answers.exact, self._place >= 0, "exact")
            totals[exact] = counts[exact]
        redundant, redundant_known = self._redundant(feasible, totals)
        return answers, Reasons(
            self._remaining(totals, conflict),
            conflict & conflict_known[self._owner],
            conflict_known,
            suspects & suspects_known[self._owner],
            suspects_known,
            redundant & redundant_known[self._owner],
            redundant_known,
            self._ran_out,
        )

    def _conflict(self, infeasible: Flags) -> tuple[Flags, Flags]:
        """Run the deletion filter. Return the turns kept, and the puzzles where it finished."""
        kept, known = infeasible[self._owner], infeasible.copy()
        for place in reversed(self._places):
            asked, others = known & (self._turns > place), self._place != place
            counts, exact = self._count(asked, kept & others, "unique")
            kept &= others | ~(exact & (counts == 0))[self._owner]
            known &= ~asked | exact | (counts > 0)
        return kept, known

    def _suspects(self, infeasible: Flags, conflict: Flags) -> tuple[Flags, Flags]:
        """Find the turns whose removal alone makes a puzzle feasible, and where that is known.

        Only the turns of the conflict are tried: removing any other leaves the conflict whole.
        """
        suspects, known = np.zeros_like(conflict), infeasible.copy()
        for place in self._places:
            here = self._place == place
            asked = np.zeros_like(known)
            asked[self._owner[here & conflict]] = True
            counts, exact = self._count(asked & known, ~here, "unique")
            suspects |= here & (counts > 0)[self._owner]
            known &= ~asked | exact | (counts > 0)
        return suspects, known

    def _redundant(self, feasible: Flags, totals: Ints) -> tuple[Flags, Flags]:
        """Find the turns whose removal leaves the count unchanged, and where that is known."""
        redundant = np.zeros(len(self._owner), np.bool_)
        known = feasible & ((totals > 0) | (self._turns == 0))
        for place in self._places:
            asked, here = known & (self._turns > place), self._place == place
            to_two = (totals[asked] == 1).all()
            counts, exact = self._count(asked, ~here, "unique" if to_two else "exact")
            redundant |= here & (counts == totals)[self._owner]
            known &= ~asked | exact | (counts > totals)
        return redundant, known

    def _remaining(self, totals: Ints, conflict: Flags) -> Ints:
        """Count the codes left after each turn; -1 where the budget ran out.

        The count after the last turn is already known, and it is 0 from the conflict's last turn
        on.
        """
        settled = self._turns - 1
        settled[self._owner[conflict]] = 0
        np.maximum.at(settled, self._owner[conflict], self._place[conflict])
        remaining = totals[self._owner]
        for place in self._places:
            asked = place < settled
            counts, exact = self._count(asked, self._place <= place, "exact")
            remaining[self._histories.starts[:-1][asked] + place] = np.where(exact, counts, -1)[
                asked
            ]
        return remaining

    def _count(
        self, asked: Flags, turns: Flags, count: Literal["exact", "unique"]
    ) -> tuple[Ints, Flags]:
        """Solve these puzzles with only these turns. The rest get a lower bound of 0."""
        counts, exact = np.zeros(len(asked), np.int64), np.zeros_like(asked)
        if self._left <= 0:
            self._ran_out |= asked
        elif asked.any():
            turns = turns & asked[self._owner]
            starts = starts_of(np.bincount(self._owner[turns], minlength=len(asked))[asked])
            part = Histories(starts, self._histories.guesses[turns], self._histories.scores[turns])
            answers = self._solve(
                part, Effort(examples=0, count=count), QUESTION_SHARE * self._left
            )
            counts[asked], exact[asked] = answers.counts, answers.exact
            self._ran_out[asked] |= answers.ran_out
        return counts, exact

    def _solve(self, histories: Histories, effort: Effort, seconds: float) -> Answers:
        """Solve, and charge the time taken, less any that went on compiling or loading a kernel."""
        compiling: list[float] = []
        began = time.monotonic()
        with event.install_timer("numba:compiler_lock", compiling.append):
            effort = replace(effort, budget_seconds=min(seconds, self._each))
            answers = solve(self._rules, histories, effort)
        self._left -= time.monotonic() - began - sum(compiling)
        return answers
