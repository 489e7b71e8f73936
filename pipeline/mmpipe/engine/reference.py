"""The reference filter: score every code. It is slow, and tests hold each fast path equal to it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import permutations, product

from mmpipe.engine.batch import History
from mmpipe.game.rules import Code, Rules
from mmpipe.game.scoring import score


def all_codes(rules: Rules) -> Iterator[Code]:
    """Every legal secret, in alphabet order."""
    if rules.words is not None:
        return map(rules.word, range(rules.size))
    symbols, length = range(rules.symbols), rules.length
    codes = product(symbols, repeat=length) if rules.repeats else permutations(symbols, length)
    return (bytes(code) for code in codes if code[0] != rules.banned_first)


def fits(rules: Rules, code: Code, history: History) -> bool:
    """Return whether this secret would have given every logged score."""
    return all(score(rules, code, guess) == logged for guess, logged in history)


def consistent(rules: Rules, history: History) -> list[Code]:
    """The secrets that would have given every logged score, in alphabet order."""
    return [code for code in all_codes(rules) if fits(rules, code, history)]


def is_consistent(rules: Rules, history: History, guess: Code) -> bool:
    """Return whether a guess could be the secret, given the turns before it."""
    return rules.objection(guess) is None and fits(rules, guess, history)


def is_repeated(history: History, guess: Code) -> bool:
    """Return whether an earlier turn has the same guess."""
    return any(guess == earlier for earlier, _ in history)


def expected_bits(rules: Rules, history: History, guess: Code) -> float | None:
    """The entropy of a guess's score over the codes left, or None if there are none."""
    left = consistent(rules, history)
    parts = Counter(score(rules, code, guess) for code in left).values()
    return sum(n / len(left) * math.log2(len(left) / n) for n in parts) if left else None
