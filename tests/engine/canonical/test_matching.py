import random
from collections import Counter

import numpy as np
import pytest

from mmpipe.engine.canonical.matching import ENTRY, LEAK, NO_SPLIT, SEEN, into_buckets, match


def crowded(seed, count):
    """Hashes that share their prefix, or one of their halves, and yet differ."""
    rng = random.Random(seed)
    prefixes = 0, 2**32 // 3, 2**32 // 3 + 1, 2**31, 2**32 - 1  # at the edges of buckets
    highs = [prefix << 32 | rest for prefix in prefixes for rest in (0, 1, 2**31)]
    return [(rng.choice(highs), rng.randrange(3), rng.randrange(4), 1) for _ in range(count)]


@pytest.mark.parametrize("count", [0, 1, 30, 300])
def test_entries_match_by_their_whole_hash(count):
    given = crowded(count, count)
    outcomes, overlaps = match(np.array(given, ENTRY), splits=4)
    assert outcomes.tolist() == [
        SEEN * (entry in given[:at])
        + LEAK * any((*entry[:2], lower, 1) in given for lower in range(entry[2]))
        for at, entry in enumerate(given)
    ]
    assert overlaps.tolist() == [
        [sum(e[2] == a != b and (*e[:2], b, 1) in given for e in given) for b in range(4)]
        for a in range(4)
    ]


@pytest.mark.parametrize("count", [0, 1, 30, 300])
@pytest.mark.parametrize("buckets", [1, 3, 4])
def test_each_distinct_entry_goes_once_to_the_bucket_of_its_hash(count, buckets):
    given = crowded(count, count)
    grouped, starts, links = into_buckets(np.array([*given, (5, 0, NO_SPLIT, 1)], ENTRY), buckets)
    records = Counter(entry[:3] for entry in given)
    assert sorted(grouped.tolist()) == sorted((*entry, n) for entry, n in records.items())
    assert np.repeat(range(buckets), np.diff(starts)).tolist() == [
        (high >> 32) * buckets >> 32 for high in grouped["high"].tolist()
    ]
    links, null = links[:-1], links[-1]
    assert null == 2 * len(grouped)
    assert [entry[:3] for entry in grouped[links // 2].tolist()] == [entry[:3] for entry in given]
    assert (links % 2).tolist() == [entry in given[:at] for at, entry in enumerate(given)]
