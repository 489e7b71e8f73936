"""The reference filter: score every code. It is slow, and tests hold each fast path equal to it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import permutations, product

from mmpipe.engine.batch import History
from mmpipe.game.history import hard_mode_objection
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


def best(rules: Rules, history: History, strategy: str) -> tuple[Code, float, int] | None:
    """The best legal guess, with its entropy and worst case. None if there is no code or guess.

    The entropy is greatest where the product of n to the power n, over the parts, is least.
    """
    left, ranked = consistent(rules, history), []
    for guess in map(bytes, product(range(rules.symbols), repeat=rules.length)):
        if left and not (
            rules.guess_objection(guess) or hard_mode_objection(rules, history, guess)
        ):
            parts = Counter(score(rules, code, guess) for code in left).values()
            cost = math.prod(n**n for n in parts) if strategy == "entropy" else max(parts)
            ranked.append((cost, guess not in left, guess, max(parts)))
    if not ranked:
        return None
    _, _, guess, worst = min(ranked)
    return guess, expected_bits(rules, history, guess) or 0.0, worst
