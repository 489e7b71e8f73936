"""Keep the k lowest keys of an unordered stream, in an array of size k.

The array starts full of NO_KEY. Up to `FEW` keys are kept sorted, by branch-free insertion. More
are kept in a max-heap.
"""

from numpy import uint64

from mmpipe.engine.batch import Ints
from mmpipe.engine.jit import inlined

NO_KEY = 2**63 - 1
FEW = 8


@inlined
def push(lowest: Ints, pushed: int, key: int) -> int:
    """Add a key, after `pushed` others. Return the threshold that later keys must be below."""
    size = len(lowest)
    if size <= FEW:
        for place in range(uint64(size)):
            lowest[place], key = min(lowest[place], key), max(lowest[place], key)
        return int(lowest[uint64(size - 1)])
    if pushed >= size:
        _sift_down(lowest, size, 0, key)
        return int(lowest[0])
    # Filled from the back, each key comes to head two heaps that are already in place.
    _sift_down(lowest, size, size - 1 - pushed, key)
    return int(lowest[0])


@inlined
def sort(lowest: Ints, kept: int) -> None:
    """Put the keys in order in `lowest[:kept]`, with NO_KEY after them."""
    if len(lowest) > FEW:
        for place in range(kept):
            key, lowest[place - kept] = lowest[place - kept], NO_KEY
            lowest[place] = key
        for place in range(kept - 1, -1, -1):
            _sift_down(lowest, kept, place, lowest[place])
        for size in range(kept - 1, 0, -1):
            key, lowest[size] = lowest[size], lowest[0]
            _sift_down(lowest, size, 0, key)


@inlined
def _sift_down(heap: Ints, size: int, place: int, key: int) -> None:
    """Insert a key at `place` in the max-heap `heap[:size]`, moving it down as far as needed."""
    child = 2 * place + 1
    while child < size:
        child += heap[min(child + 1, size - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key
