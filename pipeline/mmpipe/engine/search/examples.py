"""Build example codes, and keep the first few in alphabet order."""

from mmpipe.engine.batch import Bytes
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import NOWHERE, ONE, Uint64s, first


@inlined
def smallest_code(places: Uint64s, code: Bytes) -> None:
    """Write each position's lowest possible symbol: a lower bound on the codes of this node."""
    written = NOWHERE
    for symbol in range(len(places)):
        rest = places[symbol] & ~written
        written |= rest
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
    """Insert an example, replacing the last if the array is full. Return how many rows moved."""
    row = last = min(kept, len(examples) - 1)
    while ordered and row > 0 and precedes(code, examples[row - 1]):
        for p in range(len(code)):
            examples[row, p] = examples[row - 1, p]
        row -= 1
    for p in range(len(code)):
        examples[row, p] = code[p]
    return last - row
