"""Say which of an object's members a tree of wanted fields asks for."""

from collections.abc import Collection

from mmpipe.game.turns import TURN_NAMES
from mmpipe.read.query import TURN_KEYS, TURNS, Tree, merged


def takes_turn_keys(wanted: Tree) -> bool:
    """Whether the objects are turns, of which every name of a guess or a score is wanted."""
    return wanted == TURNS or (isinstance(wanted, dict) and TURN_KEYS in wanted)


def wanted_among(names: Collection[str], wanted: Tree) -> dict[str, Tree]:
    """Return those of an object's members that are wanted, in any case, and what is wanted of each.

    >>> wanted_among(["Guess", "thought", "bulls"], TURNS)
    {'Guess': None, 'bulls': None}
    """
    if wanted is None:
        return dict.fromkeys(names)
    named: dict[str, Tree] = {}
    for name, inner in wanted.items() if isinstance(wanted, dict) else ():
        named[name.lower()] = merged(named.get(name.lower(), inner), inner)
    named |= dict.fromkeys(TURN_NAMES if takes_turn_keys(wanted) else ())
    return {name: named[name.lower()] for name in names if name.lower() in named}
