"""Keeps the lowest keys of a stream that comes in no order, in an array of fixed size.

The array starts full of NO_KEY. A few keys are kept sorted, which takes no branch that could be
mispredicted. More are taken as they come until the array is full, and from then on it is a heap
with its greatest key first.
"""

from numpy import uint64

from mmpipe.engine.batch import Ints
from mmpipe.engine.jit import inlined

NO_KEY = 2**63 - 1
FEW = 8


@inlined
def admit(lowest: Ints, admitted: int, key: int) -> int:
    """Take in a key, after `admitted` others. Return the bar that later keys must be below."""
    size = len(lowest)
    if size <= FEW:
        for place in range(uint64(size)):
            lowest[place], key = min(lowest[place], key), max(lowest[place], key)
        return int(lowest[uint64(size - 1)])
    if admitted >= size:
        _sink(lowest, size, 0, key)
        return int(lowest[0])
    # Filled from the back, each key comes to head two heaps that are already in place.
    _sink(lowest, size, size - 1 - admitted, key)
    return int(lowest[0])


@inlined
def sort(lowest: Ints, kept: int) -> None:
    """Put the keys in order in `lowest[:kept]`, with NO_KEY after them."""
    if len(lowest) > FEW:
        for place in range(kept):
            key, lowest[place - kept] = lowest[place - kept], NO_KEY
            lowest[place] = key
        for place in range(kept - 1, -1, -1):
            _sink(lowest, kept, place, lowest[place])
        for size in range(kept - 1, 0, -1):
            key, lowest[size] = lowest[size], lowest[0]
            _sink(lowest, size, 0, key)


@inlined
def _sink(heap: Ints, size: int, place: int, key: int) -> None:
    """Put a key at a place of `heap[:size]`, or as far below it as keeps parents the greater."""
    child = 2 * place + 1
    while child < size:
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key
