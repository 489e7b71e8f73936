"""Say why each puzzle has its verdict."""

import numpy as np

from mmpipe.engine.batch import Answers, Effort, Histories, History, Reasons
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules


def explain(rules: Rules, histories: Histories, effort: Effort) -> tuple[Answers, Reasons]:
    def count(history: History) -> int:
        answers = solve(rules, Histories.of(rules, [history]), Effort(examples=0))
        return int(answers.counts[0]) if answers.exact[0] else -1

    answers = solve(rules, histories, effort)
    remaining = np.full(len(histories.guesses), -1, np.int64)
    conflict, suspects, redundant = np.zeros((3, len(remaining)), np.bool_)
    feasible, infeasible = answers.counts > 0, (answers.counts == 0) & answers.exact
    for puzzle in range(len(histories)):
        history, first = list(histories.history(puzzle)), histories.starts[puzzle]
        kept: History = []
        for t in reversed(range(len(history))):
            remaining[first + t] = count(history[: t + 1])
            without = count(history[:t] + history[t + 1 :])
            suspects[first + t] = infeasible[puzzle] and without != 0
            redundant[first + t] = feasible[puzzle] and without == count(history)
            if infeasible[puzzle] and count([*history[:t], *kept]) != 0:
                kept = [history[t], *kept]
                conflict[first + t] = True
    return answers, Reasons(
        remaining, conflict, infeasible, suspects, infeasible, redundant, feasible, answers.ran_out
    )
