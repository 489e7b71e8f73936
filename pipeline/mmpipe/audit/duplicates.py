"""What the pass over the whole dataset finds: duplicates, repeated ids and leaks."""

from collections.abc import Mapping
from typing import NamedTuple

from mmpipe.audit.additive import Additive
from mmpipe.config.gates import DATASET_KINDS

KindCounts = dict[str, int]


class RowFlags(NamedTuple):
    """Where a part's flags are stored: for each of `DATASET_KINDS`, a bit for each row."""

    file: str
    start: int
    rows: int
    digest: str  # it changes only if this part's flags do

    @property
    def stop(self) -> int:
        return self.start + len(DATASET_KINDS) * -(-self.rows // 8)


class Duplicates(Additive):
    """The records of each kind that only the whole dataset shows."""

    counts: KindCounts = {}
    """The kinds that were sought."""
    sources: dict[str, KindCounts] = {}
    """The files that have any."""
    groups: dict[str, dict[str, KindCounts]] = {}
    """For each field of `output.group_by`, the values that have any."""
    splits: dict[str, int] = {}
    """The records of each split."""
    leaks: dict[str, dict[str, int]] | None = None
    """With keys: `leaks[a][b]` records of split a have a key that another split, b, has too."""
    flags: dict[str, RowFlags] = {}
    """By name, for each part that has rows."""


def smallest_first(splits: Mapping[str, int]) -> list[str]:
    """Order splits so that a record is a leak if an earlier split has its key.

    >>> smallest_first({"train": 900, "val": 50, "test": 50})
    ['test', 'val', 'train']
    """
    return sorted(splits, key=lambda name: (splits[name], name))
