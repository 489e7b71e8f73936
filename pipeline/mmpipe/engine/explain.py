"""Say why each puzzle has its verdict.

A puzzle may have many conflicts. The one reported is what stays when each turn, from the last to
the first, is dropped if the turns that are left still contradict each other. So it ends at the
turn where the history first went wrong, and it is the same by every method.
"""

from mmpipe.engine.batch import Answers, Effort, Histories, Reasons
from mmpipe.engine.explain_by_solving import explain_by_solving
from mmpipe.engine.filters.arrays import longest
from mmpipe.engine.filters.layout import VISITS_A_CALL
from mmpipe.engine.filters.openings import count_openings
from mmpipe.engine.filters.reasons import clear_desk, read_desk
from mmpipe.engine.filters.sweep import sweep
from mmpipe.engine.filters.tables import TABLES
from mmpipe.engine.solve import as_asked
from mmpipe.game.rules import Rules


def explain(rules: Rules, histories: Histories, effort: Effort) -> tuple[Answers, Reasons]:
    """The answers that `solve` gives, and as much of the reasons as each budget then allows."""
    # Without a table, each turn would be one more puzzle to solve, or several.
    table = TABLES.get(rules, len(histories) + len(histories.guesses))
    # A kernel cannot be stopped midway through a puzzle, so it only gets those that are soon done.
    if table is None or longest(histories) * len(table.floors) > VISITS_A_CALL:
        return explain_by_solving(rules, histories, effort)
    desk = clear_desk(table, histories, count_openings(rules, table, histories))
    answers = sweep(table, histories, effort.examples, desk)
    return as_asked(answers, effort), read_desk(desk, histories, answers.counts > 0)
