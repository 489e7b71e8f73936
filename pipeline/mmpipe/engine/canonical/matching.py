"""Match 128-bit hashes within and across splits.

Entries are sorted by the first 32 bits of their hash alone, packed with their index into one word,
which NumPy sorts several times as fast as a hash table could be filled. Equal hashes then lie in
one short run of equal prefixes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Flags, Ints
from mmpipe.engine.canonical.siphash import Words
from mmpipe.engine.jit import bare_kernel, inlined

#: A hash in one split, and the number of records that it stands for.
ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("split", "<u4"), ("records", "<u4")])
Entries = NDArray[Any]

#: For each entry before merging: twice its index afterwards, plus 1 unless it was the first there.
Links = NDArray[np.uint32]

_HALF = np.uint64(32)
_INDEX = np.uint64(2**32 - 1)


def merge_equal(entries: Entries) -> tuple[Entries, Links]:
    """Merge the entries that have the same hash and split, and sort them by their prefix."""
    order = np.empty(len(entries), np.uint64)
    _pack_prefixes(entries, order)
    order.sort()
    merged, links = np.empty_like(entries), np.empty(len(entries), np.uint32)
    return merged[: _merge(entries, order, merged, links)], links


def bucket_starts(merged: Entries, buckets: int) -> Ints:
    """Return where each of these equal ranges of prefixes starts, then where the last ends."""
    bounds = np.array([(bucket << 32) // buckets for bucket in range(buckets + 1)], np.uint64)
    return np.searchsorted(merged["high"] >> _HALF, bounds)


def find_leaks(merged: Entries, splits: int) -> tuple[Flags, Ints]:
    """Flag the entries whose hash a split of a lower number has too, and count the overlaps.

    `overlaps[a, b]` is the number of records of split a whose hash is in split b.
    """
    leaks, overlaps = np.zeros(len(merged), np.bool_), np.zeros((splits, splits), np.int64)
    if splits > 1:
        _find_leaks(merged, leaks, overlaps)
    return leaks, overlaps


@bare_kernel
def _pack_prefixes(entries: Entries, order: Words) -> None:
    for at in range(len(entries)):
        order[at] = entries[at].high & ~_INDEX | np.uint64(at)


@bare_kernel
def _merge(entries: Entries, order: Words, merged: Entries, links: Links) -> int:
    for at in range(len(order)):  # a loop of its own, so that its cache misses overlap
        merged[at] = entries[order[at] & _INDEX]
    count = run_start = 0
    for at in range(len(order)):
        entry = merged[at]
        if at and order[at] >> _HALF != order[at - 1] >> _HALF:
            run_start = count
        to = run_start
        while to < count and not (
            _same_hash(merged[to], entry) and merged[to].split == entry.split
        ):
            to += 1
        links[order[at] & _INDEX] = 2 * to + (to < count)
        if to < count:
            merged[to].records += entry.records
        else:
            merged[to] = entry
            count += 1
    return count


@bare_kernel
def _find_leaks(merged: Entries, leaks: Flags, overlaps: Ints) -> None:
    for at in range(len(merged)):
        entry = merged[at]
        for before in range(at - 1, -1, -1):
            other = merged[before]
            if other.high >> _HALF != entry.high >> _HALF:
                break
            if _same_hash(entry, other):
                overlaps[entry.split, other.split] += entry.records
                overlaps[other.split, entry.split] += other.records
                leaks[at if other.split < entry.split else before] = True


@inlined
def _same_hash(first: Any, second: Any) -> Any:
    return first.high == second.high and first.low == second.low
