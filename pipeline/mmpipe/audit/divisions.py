"""Divide a run into the files or groups that the diagnosis may examine apart."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from mmpipe.audit.causes import count_misscored
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import OTHER_VALUES, Counts
from mmpipe.columnar.arrays import to_arrow
from mmpipe.engine.diagnosis.naming import LEAST_EXPLAINED
from mmpipe.results.kinds import ResultRows

_MAX_GROUP_FIELDS = 3
_MAX_VALUES = 20
#: Without secrets, some scorer often explains a handful of random mistakes.
_MIN_FAULTS_WITHOUT_SECRETS = 10


@dataclass(frozen=True)
class Division:
    """The faultiest files, or the faultiest values of one `group_by` field, with their counts."""

    field: str
    counts: Mapping[str, Counts]
    by_file: bool = False

    @property
    def column(self) -> str:
        """The column of a part's tables that tells which file or group a row is in."""
        return "source" if self.by_file else "groups"

    def select(self, table: pa.Table, value: str) -> pa.Table:
        """Return the rows of one file or group."""
        column = table.select([self.column]).flatten()
        name = self.column if self.by_file else f"{self.column}.{self.field}"
        return table.filter(to_arrow(ResultRows(column).equal(name, value)))


def divisions(summary: Summary) -> list[Division]:
    """Return each way to divide the run that leaves a file or group with faults to diagnose."""
    ways = [Division("source", _faultiest(summary.sources or {}), by_file=True)]
    for field, groups in list(summary.groups.items())[:_MAX_GROUP_FIELDS]:
        ways.append(Division(field, _faultiest(groups)))
    return [way for way in ways if way.counts]


def _faultiest(groups: Mapping[str, Counts]) -> dict[str, Counts]:
    if len(groups) < 2:
        return {}
    faults = {
        value: count_misscored(counts)
        for value, counts in groups.items()
        if value != OTHER_VALUES and count_misscored(counts) >= _least_faults(counts)
    }
    ranked = sorted(faults, key=lambda value: (-faults[value], value))
    return {value: groups[value] for value in ranked[:_MAX_VALUES]}


def _least_faults(counts: Counts) -> int:
    return LEAST_EXPLAINED if counts.secrets else _MIN_FAULTS_WITHOUT_SECRETS
