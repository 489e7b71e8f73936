import random
from collections import Counter

import numpy as np
import pytest

from mmpipe.engine.canonical.matching import ENTRY, bucket_starts, find_leaks, merge_equal


def crowded(seed, count):
    """Hashes that share their prefix, or one of their halves, and yet differ."""
    rng = random.Random(seed)
    highs = [prefix << 32 | rest for prefix in (0, 5, 2**31, 2**32 - 1) for rest in (0, 1, 2**31)]
    return [(rng.choice(highs), rng.randrange(3), rng.randrange(4), 1) for _ in range(count)]


@pytest.mark.parametrize("count", [0, 1, 30, 300])
def test_entries_match_by_their_whole_hash(count):
    given = crowded(count, count)
    merged, links = merge_equal(np.array(given, ENTRY))
    records = Counter(entry[:3] for entry in given)
    assert sorted(merged.tolist()) == sorted((*entry, n) for entry, n in records.items())
    assert [entry[:3] for entry in merged[links // 2].tolist()] == [entry[:3] for entry in given]
    assert (links % 2).tolist() == [entry in given[:at] for at, entry in enumerate(given)]

    leaks, overlaps = find_leaks(merged, 4)
    assert leaks.tolist() == [
        any((high, low, smaller) in records for smaller in range(split))
        for high, low, split, _ in merged.tolist()
    ]
    assert overlaps.tolist() == [
        [sum(e[2] == a != b and (*e[:2], b) in records for e in given) for b in range(4)]
        for a in range(4)
    ]


def test_buckets_are_equal_ranges_of_prefixes():
    highs = [0, 2**62 - 1, 2**62, 2**64 - 1]
    merged = np.array([(high, 0, 0, 1) for high in highs], ENTRY)
    assert bucket_starts(merged, 4).tolist() == [0, 2, 3, 3, 4]
