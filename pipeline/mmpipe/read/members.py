"""Say which of an object's members a tree of wanted fields asks for."""

from collections.abc import Collection

from mmpipe.game.turns import TURN_NAMES
from mmpipe.read.query import TURN_KEYS, TURNS, Tree


def takes_turn_keys(wanted: Tree) -> bool:
    """Whether the objects are turns, of which every name of a guess or a score is wanted."""
    return wanted == TURNS or (isinstance(wanted, dict) and TURN_KEYS in wanted)


def wanted_among(names: Collection[str], wanted: Tree) -> dict[str, Tree]:
    """Return those of an object's members that are wanted, and what is wanted of each.

    >>> wanted_among(["Guess", "thought", "bulls"], TURNS)
    {'Guess': None, 'bulls': None}
    """
    if wanted is None:
        return dict.fromkeys(names)
    named, in_turn = wanted if isinstance(wanted, dict) else {}, takes_turn_keys(wanted)
    whole = {name for name in names if in_turn and name.lower() in TURN_NAMES}
    chosen = (name for name in names if name in whole or name in named)
    return {name: None if name in whole else named[name] for name in chosen}
