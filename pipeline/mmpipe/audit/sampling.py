"""Choose the results that the diagnosis reads: all of a small run, and some of a large one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import pyarrow as pa

from mmpipe.audit.causes import count_misscored, count_well_scored
from mmpipe.audit.evidence import MAX_RECORDS
from mmpipe.audit.parts import Part
from mmpipe.audit.tally import Tally
from mmpipe.results.kinds import ResultRows

#: A run within both limits is read whole, so its diagnosis does not depend on its shards.
MAX_ROWS, MAX_PARTS = 250_000, 300
_MIN_PICKS = 8


def is_read_whole(tally: Tally, parts: Sequence[Part]) -> bool:
    return tally.rows <= MAX_ROWS and len(parts) <= MAX_PARTS


def sampled_tables(
    tally: Tally, parts: Sequence[Part], columns: Sequence[str]
) -> Iterator[pa.Table]:
    """Yield every table or, of a large run, the first rows of parts spread over its records."""
    if is_read_whole(tally, parts):
        for part in parts:
            yield from part.tables(columns)
        return
    # The smaller the parts, the more of them it takes to fill the sample.
    picks = min(max(MAX_ROWS // 4 * len(parts) // tally.rows, _MIN_PICKS), MAX_PARTS // 2)
    tallies = (part.tally for part in parts)
    faults, sounds = zip(
        *((count_misscored(t), count_well_scored(t)) for t in tallies), strict=True
    )
    faulty, sound = _spread(faults, picks), _spread(sounds, picks // 2)
    rows_left = 2 * MAX_ROWS
    for place in sorted(faulty | sound):
        wanted = min(faults[place], MAX_RECORDS // len(faulty)) if place in faulty else 0
        for table in parts[place].tables(columns):
            yield table
            rows_left -= len(table)
            wanted -= int(ResultRows(table)["misscored"].sum())
            if wanted <= 0 or rows_left <= 0:
                break


def _spread(weights: Sequence[int], picks: int) -> set[int]:
    """Pick indices in proportion to their weights, by systematic sampling.

    >>> sorted(_spread([0, 10, 0, 1, 30], picks=4))
    [1, 4]
    """
    ends = list(accumulate(weights))
    steps = range(picks if ends[-1] else 0)
    return {bisect_right(ends, ends[-1] * (2 * step + 1) // (2 * picks)) for step in steps}
