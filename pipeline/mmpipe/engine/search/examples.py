"""Spell out codes, and keep the first few."""

from mmpipe.engine.batch import Bytes
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import NOWHERE, ONE, Words, first


@inlined
def spell_first(places: Words, code: Bytes) -> None:
    """Write each position's first symbol. No code within these places comes before that."""
    spelled = NOWHERE
    for symbol in range(len(places)):
        rest = places[symbol] & ~spelled
        spelled |= rest
        while rest:
            code[first(rest)] = symbol
            rest &= rest - ONE


@inlined
def precedes(code: Bytes, other: Bytes) -> bool:
    for p in range(len(code)):
        if code[p] != other[p]:
            return bool(code[p] < other[p])
    return False


@inlined
def keep(code: Bytes, examples: Bytes, kept: int, ordered: bool) -> int:
    """Add an example, in place of the last if there is no room. Return how many rows moved."""
    row = last = min(kept, len(examples) - 1)
    while ordered and row > 0 and precedes(code, examples[row - 1]):
        for p in range(len(code)):
            examples[row, p] = examples[row - 1, p]
        row -= 1
    for p in range(len(code)):
        examples[row, p] = code[p]
    return last - row
