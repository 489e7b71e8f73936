"""Counts of results. They merge in any order, so they do not depend on the shards."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field

from mmpipe.results.result import Verdict

if TYPE_CHECKING:
    pass

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

#: A field's groups are its first values in sort order; the rest are counted together.
MOST_GROUPS = 1000
NO_VALUE, OTHER_VALUES = "(none)", "(other)"

Key = TypeVar("Key")


class Counts(BaseModel):
    """The number of records of each kind, as `results.kinds` defines them."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    rows: int = 0
    verdicts: dict[Verdict, int] = Field(default_factory=lambda: dict.fromkeys(VERDICTS, 0))
    unique: int = 0
    """Puzzles that exactly one code fits."""
    ambiguous: int = 0
    """Puzzles that more than one code fits."""
    secrets: int = 0
    """Records whose secret was checked."""
    wrong_secret: int = 0
    labels: int = 0
    """Records whose `expected` label was checked."""
    wrong_label: int = 0
    faulty: int = 0
    """Records that are invalid, have a wrong secret or label, or are infeasible with no label."""

    def add(self, other: Counts) -> None:
        for name, value in other:
            mine = getattr(self, name)
            setattr(self, name, _sum(mine, value) if isinstance(value, dict) else mine + value)

    def __add__(self, other: Counts) -> Counts:
        total = self.model_copy()
        total.add(other)
        return total


class Tally(Counts):
    """All that a summary says about the records."""

    errors: dict[str, int] = {}
    """Invalid records, by error code."""
    ran_out: int = 0
    """Puzzles that ran out of budget."""
    lower_bounds: int = 0
    """Puzzles whose count is only a lower bound."""
    solution_counts: dict[int, int] = {}
    """Puzzles by exact count: 0, 1, 2 to 3, 4 to 7 and so on, each range under its least count."""
    turn_counts: dict[int, int] = {}
    """Puzzles by number of turns."""
    groups: dict[str, dict[str, Counts]] = {}
    """For each field of `output.group_by`, the counts for each of its values."""

    def add(self, other: Counts) -> None:
        super().add(other)
        self.groups = {field: capped(groups) for field, groups in self.groups.items()}


def capped(groups: Mapping[str, Counts]) -> dict[str, Counts]:
    """Keep the first groups in sort order, and merge the rest.

    A value that is among the first overall is so in every shard, so its counts stay complete.
    """
    named = sorted(groups.keys() - {NO_VALUE, OTHER_VALUES})
    kept = {value: groups[value] for value in [*named[:MOST_GROUPS], NO_VALUE] if value in groups}
    if rest := [counts for value, counts in groups.items() if value not in kept]:
        kept[OTHER_VALUES] = sum(rest, Counts())
    return kept


def _sum(first: Mapping[Key, Any], second: Mapping[Key, Any]) -> dict[Key, Any]:
    total = dict(first)
    for key, value in second.items():
        if key not in total:
            total[key] = value
        else:
            total[key] = _sum(total[key], value) if isinstance(value, dict) else total[key] + value
    return total
