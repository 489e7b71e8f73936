"""Vectorised facts about (secret, guess) pairs, from which the wrong scorers are written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, assert_never

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags
from mmpipe.game.rules import EXACT, MISPLACED, Rules

#: (turn, rules.score_width). Wide and signed, since a wrong score may be out of range.
Scores = NDArray[np.int16]

#: What is exact and what is misplaced, each (position, pair): flags, or counts to be added up.
Marks = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Pairs:
    """Many (secret, guess) pairs. Every array is (position, pair).

    Each property is about the guess's symbol at that position, called "it" below.
    """

    rules: Rules
    secret: Bytes
    guess: Bytes

    @cached_property
    def hit(self) -> Flags:
        return np.equal(self.secret, self.guess)

    @cached_property
    def miss(self) -> Flags:
        return ~self.hit

    @cached_property
    def copies(self) -> Bytes:
        """How often the secret holds it."""
        return _count(self.guess, self.secret)

    @cached_property
    def spare(self) -> Bytes:
        """How often the secret holds it, apart from exact matches."""
        return _count(self.guess, self.secret, where=self.miss)

    @cached_property
    def earlier(self) -> Bytes:
        """How often the guess has used it already."""
        return _count(self.guess, self.guess, earlier=True)

    @cached_property
    def earlier_misses(self) -> Bytes:
        """How often the guess has used it already, apart from exact matches."""
        return _count(self.guess, self.guess, where=self.miss, earlier=True)

    @cached_property
    def earlier_in_secret(self) -> Bytes:
        """How often the secret holds it further left."""
        return _count(self.guess, self.secret, earlier=True)

    def spare_before_exact(self, ahead: bool) -> Bytes:
        """Count its copies in the secret up to the first that is matched exactly.

        With `ahead`, exact matches further left than its own position are passed over.
        """
        counts = np.zeros(self.guess.shape, np.uint8)
        stopped = np.zeros(self.guess.shape, np.bool_)
        for position, symbol in enumerate(self.secret):
            same = self.guess == symbol
            asking = slice(position if ahead else None)
            stopped[asking] |= same[asking] & self.hit[position]
            counts += same & self.miss[position] & ~stopped
        return counts

    def mirrored(self) -> Self:
        """Exchange secret and guess."""
        return type(self)(self.rules, secret=self.guess, guess=self.secret)

    def without_leading_zeros(self) -> Self:
        """Strip both codes' leading zeros, and pad them with symbols that match nothing."""
        zero = self.rules.alphabet.index("0")
        secret, guess = strip_zeros(self.secret, zero, 254), strip_zeros(self.guess, zero, 255)
        return type(self)(self.rules, secret, guess)


def standard(pairs: Pairs) -> Marks:
    """Mark the pairs correctly, by the rules' own `scoring`."""
    if pairs.rules.scoring == "anywhere":
        return pairs.hit, pairs.miss & (pairs.copies > 0)
    return pairs.hit, pairs.miss & (pairs.earlier_misses < pairs.spare)


def as_scores(rules: Rules, marks: Marks) -> Scores:
    """Convert marks to the scores that these rules log: (pair, rules.score_width)."""
    exact, misplaced = marks
    match rules.feedback:
        case "positional":
            return np.transpose(
                exact.astype(np.int16) * EXACT + misplaced.astype(np.int16) * MISPLACED
            )
        case "pegs":
            return np.stack([_total(exact), _total(misplaced)]).T
        case "exact":
            return _total(exact).reshape(-1, 1)
        case "common":
            return (_total(exact) + _total(misplaced)).reshape(-1, 1)
        case _:
            assert_never(rules.feedback)


def _total(marks: NDArray[Any]) -> Scores:
    return np.asarray(marks.sum(axis=0, dtype=np.int16))


def _count(
    symbols: Bytes, among: Bytes, where: Flags | None = None, earlier: bool = False
) -> Bytes:
    counts = np.zeros(symbols.shape, np.uint8)
    for position, other in enumerate(among):
        asking = slice(position + 1 if earlier else 0, None)
        same = symbols[asking] == other
        counts[asking] += (same if where is None else same & where[position]).view(np.uint8)
    return counts


def strip_zeros(codes: Bytes, zero: int, filler: int) -> Bytes:
    """Move codes (position, code) left until they begin with another symbol."""
    codes = codes.copy()
    leading = np.flatnonzero(codes[0] == zero)
    for _ in range(len(codes) - 1):  # the last zero of all zeros stays
        codes[:-1, leading] = codes[1:, leading]
        codes[-1, leading] = filler
        leading = leading[codes[0, leading] == zero]
    return codes
