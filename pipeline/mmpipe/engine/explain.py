"""Compute the explain columns: `remaining`, `conflict`, `suspects` and `redundant`.

A conflict is a minimal unsatisfiable subset of the turns, and a puzzle may have many. We report the
one that the deletion filter leaves: from the last turn to the first, drop each turn if the rest
still contradict each other. So it ends at the turn where the history first went wrong, and every
method finds the same one.
"""

from mmpipe.engine.batch import Answers, Effort, Histories, Reasons
from mmpipe.engine.explain_by_solving import explain_by_solving
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.filters.code_table import VISITS_PER_CALL
from mmpipe.engine.filters.first_turn import count_first_turns
from mmpipe.engine.filters.reasons import new_buffers, to_reasons
from mmpipe.engine.filters.sweep import sweep
from mmpipe.engine.filters.tables import TABLES
from mmpipe.engine.solve import as_asked
from mmpipe.game.rules import Rules


def explain(rules: Rules, histories: Histories, effort: Effort) -> tuple[Answers, Reasons]:
    """Return what `solve` does, and as many of the explain columns as the budget allows."""
    # Without a table, each turn would be one more puzzle to solve, or several.
    table = TABLES.get(rules, len(histories) + len(histories.guesses))
    # A kernel cannot be stopped midway through a puzzle, so it only gets those that are soon done.
    if table is None or longest(histories) * len(table.min_keys) > VISITS_PER_CALL:
        return explain_by_solving(rules, histories, effort)
    buffers = new_buffers(table, histories, count_first_turns(rules, table, histories))
    answers = sweep(table, histories, effort.examples, buffers)
    return as_asked(answers, effort), to_reasons(buffers, histories, answers.counts > 0)
