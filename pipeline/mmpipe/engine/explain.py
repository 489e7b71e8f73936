"""Compute the explain columns: `remaining`, `conflict`, `suspects` and `redundant`.

A table gives all but the conflict in one pass. Without one, each comes from solving subsets of the
history's turns.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from mmpipe.engine.batch import Answers, Effort, Flags, Histories, Ints, Reasons, concatenate
from mmpipe.engine.budget import Budget
from mmpipe.engine.conflict import deletion_filter
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters.kernels import find_reasons
from mmpipe.engine.filters.tables import quick_table
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules

#: Each solve after the verdict gets this share of the time left, so a hard one starves no others.
QUESTION_SHARE = 1 / 3
#: The share of each budget that goes on trying a whole batch at once.
BATCH_SHARE = 1 / 20
#: A turn that follows this many codes usually leaves too many to visit one by one.
MANY_CODES = 40_000

_FEASIBILITY, _COUNT, _MANY = Effort(0, "unique"), Effort(0), Effort(0, many_codes=True)


def explain(rules: Rules, histories: Histories, effort: Effort) -> tuple[Answers, Reasons]:
    """Return what `solve` does, and as many of the explain columns as the budget allows."""
    # Without a table, each turn would be one more puzzle to solve, or several.
    table = quick_table(rules, histories, len(histories) + len(histories.guesses))
    if table is None:
        return explain_by_solving(rules, histories, effort)
    answers = solve(rules, histories, effort)
    remaining, sole = find_reasons(rules, table, histories)
    feasible = answers.counts > 0
    in_feasible = feasible.repeat(np.diff(histories.starts))
    conflict = np.zeros_like(sole)
    if not feasible.all():
        infeasible, turns = histories.select(~feasible, ~in_feasible), ~in_feasible
        conflict[turns] = _conflicts(rules, infeasible, remaining[turns], sole[turns])
    return answers, Reasons(
        remaining=remaining,
        conflict=conflict,
        conflict_known=~feasible,
        suspects=sole & ~in_feasible,
        suspects_known=~feasible,
        redundant=~sole & in_feasible,
        redundant_known=feasible,
        ran_out=np.zeros_like(feasible),
    )


def _conflicts(rules: Rules, infeasible: Histories, remaining: Ints, suspects: Flags) -> Flags:
    """Return the turns of each puzzle's conflict, in a game that has a table.

    The conflict ends at the turn that leaves no code, and holds every suspect.
    """
    codes_before = np.roll(remaining, 1) > 0
    codes_before[infeasible.first_turns] = True
    solver = SubsetSolver(rules, infeasible, math.inf)
    return solver.conflict(codes_before, needed=suspects | (remaining == 0))[0]


def explain_by_solving(
    rules: Rules, histories: Histories, effort: Effort
) -> tuple[Answers, Reasons]:
    """Explain each puzzle within its own budget, unless the whole batch can be done quickly."""
    solve(rules, Histories.of(rules, []), effort)  # so that no budget pays for imports
    puzzles = len(histories)
    # Positional puzzles take microseconds, far less than the overhead of solving them one by one.
    if revealed(rules).marks and puzzles > 1:
        seconds = BATCH_SHARE * effort.budget_seconds
        each = seconds / (3 * histories.longest + 2)
        answers, reasons = SubsetSolver(rules, histories, puzzles * seconds, each).run(effort)
        if not reasons.ran_out.any():
            return answers, reasons
    alone = [
        SubsetSolver(rules, histories.slice(at, at + 1), effort.budget_seconds).run(effort)
        for at in range(max(puzzles, 1))
    ]
    return concatenate([part for part, _ in alone]), concatenate([part for _, part in alone])


class SubsetSolver:
    """Solves one subset of turns after another, each for all the puzzles that need it at once.

    `seconds` is the budget for everything. No puzzle gets more than `each` for one subset.
    """

    def __init__(
        self, rules: Rules, histories: Histories, seconds: float, each: float = math.inf
    ) -> None:
        self._rules, self._histories, self._each = rules, histories, each
        self._budget = Budget(seconds)
        self._turns = np.diff(histories.starts)  # (puzzle,)
        self._owner, self._place = histories.owners_and_places()  # (turn,)
        self._places = range(histories.longest)
        self._ran_out = np.zeros(len(histories), np.bool_)

    def run(self, effort: Effort) -> tuple[Answers, Reasons]:
        answers = self._solve(self._histories, effort, self._budget.left)
        self._ran_out |= answers.ran_out
        feasible, infeasible = answers.counts > 0, answers.exact & (answers.counts == 0)
        conflict, conflict_known = self.conflict(infeasible[self._owner])
        suspects, suspects_known = self._suspects(infeasible, conflict)
        totals = np.where(answers.exact, answers.counts, -1)
        if effort.count == "unique":
            counts, exact = self._count(feasible & ~answers.exact, self._place >= 0, _COUNT)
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

    def conflict(self, turns: Flags, needed: Flags | None = None) -> tuple[Flags, Flags]:
        """Run `deletion_filter` on these turns."""
        count = partial(self._count, effort=_FEASIBILITY)
        return deletion_filter(self._histories, turns, count, needed)

    def _suspects(self, infeasible: Flags, conflict: Flags) -> tuple[Flags, Flags]:
        """Find the turns whose removal alone makes a puzzle feasible, and where that is known.

        Only the turns of the conflict are tried: removing any other leaves the conflict whole.
        """
        suspects, known = np.zeros_like(conflict), infeasible.copy()
        for place in self._places:
            here = self._place == place
            asked = np.zeros_like(known)
            asked[self._owner[here & conflict]] = True
            counts, exact = self._count(asked & known, ~here, _FEASIBILITY)
            suspects |= here & (counts > 0)[self._owner]
            known &= ~asked | exact | (counts > 0)
        return suspects, known

    def _redundant(self, feasible: Flags, totals: Ints) -> tuple[Flags, Flags]:
        """Find the turns whose removal leaves the count unchanged, and where that is known."""
        redundant = np.zeros(len(self._owner), np.bool_)
        known = feasible & ((totals > 0) | (self._turns == 0))
        one_more = replace(_COUNT, count_limit=int(totals.max(initial=0)) + 1)
        for place in self._places:
            asked, here = known & (self._turns > place), self._place == place
            counts, exact = self._count(asked, ~here, one_more)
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
        before = self._rules.size
        for place in self._places:
            # Without exact scores, the search counts a whole profile at once.
            many = before >= MANY_CODES and revealed(self._rules).exact
            asked = place < settled
            counts, exact = self._count(asked, self._place <= place, _MANY if many else _COUNT)
            turns = self._histories.starts[:-1][asked] + place
            remaining[turns] = np.where(exact, counts, -1)[asked]
            before = int(counts.max())
        return remaining

    def _count(self, asked: Flags, turns: Flags, effort: Effort) -> tuple[Ints, Flags]:
        """Solve these puzzles with only these turns. The rest get a lower bound of 0."""
        counts, exact = np.zeros(len(asked), np.int64), np.zeros_like(asked)
        if not asked.any():
            return counts, exact
        if (seconds := self._budget.left) <= 0:
            self._ran_out |= asked
        else:
            part = self._histories.select(asked, turns)
            answers = self._solve(part, effort, QUESTION_SHARE * seconds)
            counts[asked], exact[asked] = answers.counts, answers.exact
            self._ran_out[asked] |= answers.ran_out
        return counts, exact

    def _solve(self, histories: Histories, effort: Effort, seconds: float) -> Answers:
        effort = replace(effort, budget_seconds=min(seconds, self._each))
        return solve(self._rules, histories, effort)
