"""Count and list the codes that fit each history, by the method that suits the rules.

Unless a budget runs out, every method gives the same answers.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np

from mmpipe.engine.batch import Answers, Effort, Histories
from mmpipe.engine.filters.scan import scan
from mmpipe.engine.filters.sweep import sweep
from mmpipe.engine.filters.tables import TABLES, plan
from mmpipe.game.rules import Rules


def solve(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Count the codes that fit each history, and list some: by table, word scan or search."""
    if (table := TABLES.get(rules, len(histories))) is not None:
        return as_asked(sweep(table, histories, effort.examples), effort)
    if rules.words is not None:
        return as_asked(scan(rules, histories, effort), effort)
    from mmpipe.engine.search import search  # most runs never pay for loading it

    return search(rules, histories, effort)


def as_asked(answers: Answers, effort: Effort) -> Answers:
    """Cap the counts at 2 under `count: unique`, so that every method gives the same answers."""
    if effort.count == "exact":
        return answers
    counts = np.minimum(answers.counts, 2)
    return replace(answers, counts=counts, exact=answers.exact & (counts < 2))


def estimate_seconds(rules: Rules) -> float:
    """Estimate the time to solve one typical puzzle of a large batch."""
    planned = plan(rules)
    if rules.words is not None:
        return 2e-7 + (planned.blocks * 1e-7 if planned else len(rules.words) * 1e-8)
    match rules.feedback:
        case "positional":
            return rules.length * rules.symbols * 3e-8
        case "exact":
            seconds_per_block = 6e-9
        case "pegs" | "common":
            seconds_per_block = 5e-10
        case _:
            assert_never(rules.feedback)
    if planned is not None:
        return 1e-7 + planned.blocks * seconds_per_block
    # A search takes about twice as long for every 32 times as many codes.
    return min(2e-5 + 1e-6 * 2 ** (rules.size.bit_length() / 5), 10.0)
