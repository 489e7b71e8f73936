"""What each kind of feedback reveals, for the methods that serve several kinds."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Feedback, Rules, Score


class Revealed(NamedTuple):
    marks: bool = False  # a mark for each position
    exact: bool = False  # the number of exact matches
    common: bool = False  # the number of exact and misplaced matches together


_REVEALED: dict[Feedback, Revealed] = {
    "pegs": Revealed(exact=True, common=True),
    "exact": Revealed(exact=True),
    "common": Revealed(common=True),
    "positional": Revealed(marks=True),
}


def revealed(rules: Rules) -> Revealed:
    """Return what a score says about the secret under these rules."""
    return _REVEALED[rules.feedback]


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
