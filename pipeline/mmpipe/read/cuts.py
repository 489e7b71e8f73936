"""Where a file can be cut between its records, and which of those cuts make its shards.

Cuts come from a table's footer, from counting the newlines of plain JSON lines, or else from
reading the file through. Whatever their source, `spans` chooses among them.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from mmpipe.engine.batch import Ints
from mmpipe.read.batch import Bookmark, Span

SHARD_SECONDS = 1.0
#: Where cutting has a cost, a shard may take this long.
LONGEST_UNCUT_SECONDS = 4 * SHARD_SECONDS
SLACK = 1.25  # a shard may be this much too large, rather than leave a sliver

# A shard in the middle of a row group or of a compressed file must decode the rows before it.
_PIECES_OF_A_GROUP = 8
_SKIP_SECONDS_A_ROW = 0.25e-6


class Cut(NamedTuple):
    """The place before a record. The default is the start of the file."""

    lines: int = 0  # before it, as `Batch.lines` counts them
    records: int = 0
    bookmark: Bookmark = Bookmark()


@dataclass
class Cuts:
    """Counts a file's records as they are read, and keeps a cut after `every` so many."""

    every: int
    found: list[Cut] = field(default_factory=list)
    records: int = 0

    def add(self, lines: Ints, bookmark: Bookmark | None) -> None:
        """Count the records of a batch, which begin at these lines."""
        if bookmark:
            for at in range(-self.records % self.every, len(lines), self.every):
                self.found.append(Cut(int(lines[at]) - 1, self.records + at, bookmark))
        self.records += len(lines)


def cuts_in_groups(
    groups: Sequence[int], shard_rows: int, cost: float, by_cost: bool
) -> Iterator[Cut]:
    """Yield a cut before each row group of these sizes, and within the large ones."""
    start = 0
    for rows in filter(None, groups):
        count = min(-(-rows // shard_rows), most_pieces(rows, cost))
        is_quick = by_cost and rows * cost <= LONGEST_UNCUT_SECONDS and rows > 1 << 16
        if is_quick or rows <= shard_rows * SLACK:
            count = 1
        for first in (start + rows * at // count for at in range(count)):
            yield Cut(first, first)
        start += rows


def most_pieces(rows: int, cost: float) -> int:
    """Return how many shards may share rows that can be read only from their start.

    `cost` is the seconds that a record takes. Skipping stays a bounded share of the whole time.
    """
    affordable = max(SHARD_SECONDS / max(rows, 1), cost / 10) / _SKIP_SECONDS_A_ROW
    return max(_PIECES_OF_A_GROUP, int(affordable))


def spans(cuts: Sequence[Cut], records: int, shard_rows: float) -> Iterator[tuple[Span, int]]:
    """Yield spans that cover a file, each with its number of records: about `shard_rows`.

    >>> found = spans([Cut(n, n) for n in (2, 4, 6, 8)], 9, 4)
    >>> [(span.start, count) for span, count in found]
    [(0, 4), (4, 5)]
    """
    chosen, end = [Cut()], Cut(sys.maxsize, records)
    for cut, following in pairwise([*cuts, end]):
        last = chosen[-1].records
        if last < cut.records < records and following.records - last > shard_rows * SLACK:
            chosen.append(cut)
    for cut, following in pairwise([*chosen, end]):
        span = Span(cut.lines, following.lines, cut.records, cut.bookmark)
        if following.bookmark.lines == span.stop:
            span = span._replace(end=following.bookmark.offset)
        yield span, following.records - cut.records
