"""What each kind of feedback reveals, for the methods that serve several kinds."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, assert_never

from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Rules, Score


class Revealed(NamedTuple):
    marks: bool = False  # a mark for each position
    exact: bool = False  # the number of exact matches
    common: bool = False  # the number of exact and misplaced matches together


_PEGS, _EXACT = Revealed(exact=True, common=True), Revealed(exact=True)
_COMMON, _MARKS = Revealed(common=True), Revealed(marks=True)


def revealed(rules: Rules) -> Revealed:
    """Return what a score says about the secret under these rules."""
    match rules.feedback:
        case "pegs":
            return _PEGS
        case "exact":
            return _EXACT
        case "common":
            return _COMMON
        case "positional":
            return _MARKS
        case _:
            assert_never(rules.feedback)


def possible_scores(rules: Rules) -> Iterator[Score]:
    """Yield every score that is in range, the low ones first."""
    if revealed(rules).marks:
        return product((ABSENT, MISPLACED, EXACT), repeat=rules.length)
    counts = product(range(rules.length + 1), repeat=rules.score_width)
    return (score for score in counts if sum(score) <= rules.length)


def number_of_scores(rules: Rules) -> int:
    """Return how many scores `possible_scores` yields."""
    if revealed(rules).marks:
        return int(3**rules.length)
    return math.comb(rules.length + rules.score_width, rules.score_width)
