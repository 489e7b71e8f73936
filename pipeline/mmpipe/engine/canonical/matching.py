"""Match 128-bit hashes within and across splits.

The first 32 bits of each hash are packed with its index into one word, and NumPy sorts those, which
is quicker than filling a hash table. The entries themselves are read only where such prefixes tie.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.canonical.siphash import Words
from mmpipe.engine.jit import bare_kernel, inlined

#: A hash in one split, and the number of records that it stands for.
ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("split", "<u4"), ("records", "<u4")])
#: The split of an entry that only holds the place of a null.
NO_SPLIT = 2**32 - 1
#: The bits of an entry's outcome: it came before in its split, and a lower split has its hash.
SEEN, LEAK = 1, 2

Entries = NDArray[Any]
Indices = NDArray[np.uint32]

_HALF = np.uint64(32)
_INDEX = np.uint64(2**32 - 1)


def into_buckets(entries: Entries, buckets: int) -> tuple[Entries, Ints, Indices]:
    """Merge equal entries, and group them by range of hash. Return (entries, starts, links).

    Each given entry's link is twice its new index, plus 1 unless it was the first of its equals.
    That of a null points just past the end. The given entries are changed.
    """
    distinct, links = _merge_equal(entries)
    bounds = [-(-(bucket << 32) // buckets) << 32 for bucket in range(buckets)]
    starts = np.append(np.searchsorted(distinct, np.array(bounds, np.uint64)), len(distinct))
    grouped = np.empty(len(distinct), ENTRY)
    _distribute(entries, links, starts[:-1].copy(), grouped)
    return grouped, starts, links


def match(entries: Entries, splits: int) -> tuple[Bytes, Ints]:
    """Return each entry's outcome, and the overlaps of the splits. The entries are changed.

    `overlaps[a, b]` is the number of records of split a whose hash is in split b.
    """
    distinct, firsts = _merge_equal(entries)
    outcomes, overlaps = np.zeros(len(entries), np.uint8), np.zeros((splits, splits), np.int64)
    _find_outcomes(entries, distinct, firsts, outcomes, overlaps)
    return outcomes, overlaps


def _merge_equal(entries: Entries) -> tuple[Words, Indices]:
    """Add each entry's records to the first with its hash and split.

    Return the sorted prefix and index of those firsts, and the index of each entry's first.
    """
    order = np.empty(len(entries), np.uint64)
    order = order[: _pack_prefixes(entries, order)]
    order.sort()
    firsts = np.arange(len(entries), dtype=np.uint32)
    return order[: _merge(entries, order, firsts)], firsts


@bare_kernel
def _pack_prefixes(entries: Entries, order: Words) -> int:
    count = 0
    for at in range(len(entries)):
        order[count] = entries[at].high & ~_INDEX | np.uint64(at)
        count += entries[at].split != NO_SPLIT
    return count


@bare_kernel
def _merge(entries: Entries, order: Words, firsts: Indices) -> int:
    count = 0
    for packed in order:
        entry, before = entries[packed & _INDEX], count - 1
        while before >= 0 and order[before] >> _HALF == packed >> _HALF:
            first = entries[order[before] & _INDEX]
            if _same_hash(first, entry) and first.split == entry.split:
                first.records += entry.records
                firsts[packed & _INDEX] = order[before] & _INDEX
                break
            before -= 1
        else:
            order[count] = packed
            count += 1
    return count


@bare_kernel
def _distribute(entries: Entries, links: Indices, places: Ints, grouped: Entries) -> None:
    """Copy each first to the next place of its bucket, and turn indices of firsts into links."""
    for at in range(len(entries)):
        if entries[at].split == NO_SPLIT:
            links[at] = 2 * len(grouped)
        elif links[at] != at:
            links[at] = links[links[at]] + 1
        else:
            bucket = (entries[at].high >> _HALF) * np.uint64(len(places)) >> _HALF
            grouped[places[bucket]], links[at] = entries[at], 2 * places[bucket]
            places[bucket] += 1


@bare_kernel
def _find_outcomes(
    entries: Entries, distinct: Words, firsts: Indices, outcomes: Bytes, overlaps: Ints
) -> None:
    for at in range(len(distinct)):
        for before in range(at - 1, -1, -1):
            if distinct[before] >> _HALF != distinct[at] >> _HALF:
                break
            one, other = entries[distinct[at] & _INDEX], entries[distinct[before] & _INDEX]
            if _same_hash(one, other):
                overlaps[one.split, other.split] += one.records
                overlaps[other.split, one.split] += other.records
                outcomes[distinct[at if other.split < one.split else before] & _INDEX] = LEAK
    for at in range(len(entries)):
        if firsts[at] != at:
            outcomes[at] = outcomes[firsts[at]] | SEEN


@inlined
def _same_hash(first: Any, second: Any) -> Any:
    return first.high == second.high and first.low == second.low
