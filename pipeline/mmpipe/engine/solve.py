"""Count and list the codes that fit each history, by the method that suits the rules.

Unless a budget runs out, every method gives the same answers.
"""

from dataclasses import replace
from typing import assert_never

import numpy as np

from mmpipe.engine.batch import Answers, Effort, Histories, starts_of
from mmpipe.engine.budget import Budget
from mmpipe.engine.filters.kernels import sweep
from mmpipe.engine.filters.tables import TABLES, plan
from mmpipe.engine.rescore import fits
from mmpipe.game.rules import Rules

#: `scan` reads the clock after this many symbols have been scored, at most.
SYMBOLS_AT_ONCE = 50_000_000
MOST_WORDS_AT_ONCE = 2**16


def solve(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Count the codes that fit each history, and list some: by table, word scan or search."""
    if (table := TABLES.get(rules, len(histories))) is not None:
        return _capped(sweep(table, histories, effort.examples), effort)
    if rules.words is not None:
        return _capped(scan(rules, histories, effort), effort)
    from mmpipe.engine.search.answers import search  # most runs never load it

    return search(rules, histories, effort)


def _capped(answers: Answers, effort: Effort) -> Answers:
    """Cap the counts at 2 under `count: unique`, so that every method gives the same answers."""
    if effort.count == "exact":
        return answers
    counts = np.minimum(answers.counts, 2)
    return replace(answers, counts=counts, exact=answers.exact & (counts < 2))


def estimate_seconds(rules: Rules) -> float:
    """Estimate the time to solve one typical puzzle of a large batch."""
    if rules.own_codes:
        return 1e-4  # each puzzle is a call of its own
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


def scan(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Solve over a word list that has no table, by scoring each word.

    Past the budget, a count is a lower bound.
    """
    words = np.frombuffer(rules.words or b"", np.uint8).reshape(-1, rules.length)
    counts, ran_out = np.zeros(len(histories), np.int64), np.zeros(len(histories), np.bool_)
    examples = [words[:0]]
    for puzzle in range(len(histories)):
        first, last = histories.starts[puzzle : puzzle + 2]
        step = min(MOST_WORDS_AT_ONCE, SYMBOLS_AT_ONCE // ((last - first) * rules.length + 1) + 1)
        budget = Budget(effort.budget_seconds)
        for start in range(0, len(words), step):
            if start and budget.left < 0:
                ran_out[puzzle] = True
                break
            some = words[start : start + step].copy()
            turns = np.full(len(some), first), np.full(len(some), last)
            left = some[fits(rules, some, histories, *turns)]
            examples.append(left[: max(0, effort.examples - counts[puzzle])].copy())
            counts[puzzle] += len(left)
    starts = starts_of(np.minimum(counts, effort.examples))
    return Answers(counts, ~ran_out, ran_out, starts, np.concatenate(examples))
