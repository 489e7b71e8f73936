"""Judge a run's counts against `fail_on` and `gates`."""

from collections.abc import Iterator, Mapping
from typing import Literal

from mmpipe.columnar.grouping import MOST_GROUPS, OTHER_VALUES
from mmpipe.config.run import Config
from mmpipe.config.sections import NO_VALUE, RecordKind
from mmpipe.errors import Misunderstood
from mmpipe.parsing.settings import Documented
from mmpipe.parsing.values import shown
from mmpipe.summary.counts import Counts, Tally

_MOST_GROUPS_NAMED = 100  # for each gate and field


class Tripped(Documented):
    """A gate that the dataset, or a part of it, did not pass."""

    gate: Literal[RecordKind, "min_rows", "max_shrink"]
    count: int
    """Records of the gate's kind; for `min_rows` those missing, for `max_shrink` those gone."""
    share: float
    """`count` over `of`."""
    tolerated: float
    of: int | None = None
    """The records judged; or `min_rows`; or the records of the last run that passed."""
    field: str | None = None
    """With `gates.per`: `source` or a `group_by` field. Null for the whole dataset."""
    value: str | None = None
    """With `gates.per`: the file or the group."""


def tripped_gates(
    tally: Tally, sources: Mapping[str, Counts], config: Config, rows_before: int | None
) -> Iterator[Tripped]:
    """Yield the gates that trip. `rows_before` are the records of the last run that passed."""
    for kind, tolerated in config.fail_on.items():
        yield from _judge(kind, _count(tally, kind), tally.rows, tolerated)
    yield from _judge("min_rows", config.gates.min_rows - tally.rows, config.gates.min_rows, 0.0)
    if config.gates.max_shrink is not None and rows_before is not None:
        gone = rows_before - tally.rows
        yield from _judge("max_shrink", gone, rows_before, config.gates.max_shrink)
    for field in dict.fromkeys(config.gates.per):
        groups = sources if field == "source" else tally.groups.get(field, {})
        for kind, tolerated in config.fail_on.items():
            found = [
                tripped.model_copy(update={"field": field, "value": value})
                for value, counts in sorted(groups.items())
                for tripped in _judge(kind, _count(counts, kind), counts.rows, tolerated)
            ]
            yield from sorted(found, key=lambda tripped: -tripped.share)[:_MOST_GROUPS_NAMED]


def check_gate_groups(tally: Tally, config: Config) -> None:
    """Raise Misunderstood if the groups of a field of `gates.per` cannot be judged one by one."""
    for field in sorted(set(config.gates.per) - {"source"}):
        values = set(tally.groups.get(field, ()))
        if values == {NO_VALUE} and tally.rows > tally.verdicts["invalid"]:
            raise Misunderstood(f"gates.per: no record has the field {shown(field)}")
        if OTHER_VALUES in values and any(config.fail_on.values()):
            raise Misunderstood(
                f"gates.per: {shown(field)} has more than the limit of {MOST_GROUPS:,} values"
            )


def _count(counts: Counts, kind: str) -> int:
    """Count a gate's records. A claimed count that could not be checked is unknown too."""
    return (counts.count_of(kind) or 0) + (counts.unconfirmed if kind == "unknown" else 0)


def _judge(gate: str, count: int, of: int, tolerated: float) -> Iterator[Tripped]:
    if count > 0 and count / of > tolerated:
        facts = {"gate": gate, "count": count, "of": of}
        yield Tripped.model_validate(facts | {"share": count / of, "tolerated": tolerated})
