"""Count and list the codes that fit each history, by the method that suits the rules."""

from functools import lru_cache

import numpy as np

from mmpipe.engine.batch import Answers, Bytes, Effort, Histories, code_array, starts_of
from mmpipe.engine.reference import all_codes
from mmpipe.engine.rescore import score_all
from mmpipe.game.rules import Rules


def solve(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    if rules.words is None and rules.size > 10**6:
        from mmpipe.engine.search import search

        return search(rules, histories, effort)
    counts = np.zeros(len(histories), np.int64)
    examples = [code_array([], rules.length)]
    for puzzle in range(len(histories)):
        codes = _codes(rules)
        for turn in range(histories.starts[puzzle], histories.starts[puzzle + 1]):
            guesses = np.tile(histories.guesses[turn], (len(codes), 1))
            scores = score_all(rules, codes, np.arange(len(codes) + 1), guesses)
            codes = codes[(scores == histories.scores[turn]).all(axis=1)]
        counts[puzzle] = len(codes)
        examples.append(codes[: effort.examples])
    starts = starts_of(np.minimum(counts, effort.examples))
    exact = (counts < 2) | (effort.count == "exact")
    counts = np.where(exact, counts, 2)
    return Answers(counts, exact, np.zeros_like(exact), starts, np.concatenate(examples))


def estimate_seconds(rules: Rules) -> float:
    """Roughly what one typical puzzle costs."""
    return min(2e-7 + rules.size * 1e-11, 0.01)


@lru_cache(maxsize=16)
def _codes(rules: Rules) -> Bytes:
    return code_array(list(all_codes(rules)), rules.length)
