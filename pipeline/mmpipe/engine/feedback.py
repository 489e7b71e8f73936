"""What each kind of feedback reveals, for the methods that serve several kinds."""

from typing import NamedTuple, assert_never

from mmpipe.game.rules import Rules


class Revealed(NamedTuple):
    marks: bool = False  # a mark for each position
    exact: bool = False  # the number of exact matches
    common: bool = False  # the number of exact and misplaced matches together


def revealed(rules: Rules) -> Revealed:
    """Return what a score says about the secret under these rules."""
    match rules.feedback:
        case "pegs":
            return Revealed(exact=True, common=True)
        case "exact":
            return Revealed(exact=True)
        case "common":
            return Revealed(common=True)
        case "positional":
            return Revealed(marks=True)
        case _:
            assert_never(rules.feedback)
