"""What a run found, as `_summary.json` and `mmpipe.run` give it, and the gates that judge it."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator

from mmpipe.columnar.grouping import MOST_GROUPS, OTHER_VALUES, Additive
from mmpipe.config.run import Config
from mmpipe.config.sections import NO_VALUE, RecordKind
from mmpipe.errors import ConfigError, Misunderstood, RunError
from mmpipe.game.verdicts import ErrorCode
from mmpipe.parsing.settings import Documented, describe
from mmpipe.parsing.values import printable, shown
from mmpipe.summary.counts import Counts, Tally
from mmpipe.version import __version__

FORMAT_VERSION = 1
_CERTAIN_PERCENT = 95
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


class Exported(Additive):
    """How the export divided the records. The two add up to `rows`."""

    kept: int = 0
    rejected: int = 0
    """Records of a kind in `export.drop`, whether or not `export.rejects` stores them."""


class Diagnosis(Documented):
    """A wrong scorer that would have made the faulty records."""

    scorer: str
    explains: int
    """Faulty records that it explains."""
    of: int
    """Faulty records examined."""
    certain: bool = False
    """It explains at least 95% of them. Otherwise it is only the closest known scorer."""
    advice: str
    field: str | None = None
    """`source` or a field of `group_by`, if its files or groups were diagnosed apart."""
    values: list[str] = []
    """The files or groups that this entry is about."""

    @model_validator(mode="after")
    def _judge(self) -> Self:
        self.certain = 100 * self.explains >= _CERTAIN_PERCENT * self.of
        return self


class Counterexample(Documented):
    """A turn whose logged score is not the one that its secret gives."""

    secret: str
    guess: str
    logged: dict[str, int | str]
    """The score in the dataset, in the fields of a turn: `marks`, or the counts."""
    correct: dict[str, int | str]
    """The score that the rules give."""


class FirstFault(Documented):
    """Where a faulty record is, and what is wrong with it."""

    source: str
    row: int
    id: str | None
    reason: str


class InvalidFiles(FirstFault):
    """Files in which every record is invalid in the same way, and the first such record."""

    error_code: str
    files: int = 0
    rows: int = 0


class Shards(Documented):
    total: int = 0
    reused: int = 0
    failed: int = 0


class Failure(Documented):
    """Work that was not done, or whose file has changed since."""

    source: str
    shard: int | None = None
    """From 0; null when the file as a whole could not be read."""
    error: str

    def __str__(self) -> str:
        source = printable(self.source)
        if self.shard is None:
            return self.error if source in self.error else f"{source}: {self.error}"
        return f"{source}, shard {self.shard}: {self.error.removeprefix(f'{source}: ')}"


class _Outcome(Documented):
    format_version: int = FORMAT_VERSION
    mmpipe_version: str = __version__
    run_id: str | None = None
    """Different for every run."""
    started_at: datetime | None = None
    """In UTC."""
    input_digest: str | None = None
    """A hash of the input files' names and bytes, and of the word list."""
    complete: bool = True
    """Every record has its result."""
    passed: bool = True
    """Complete, and no gate tripped."""
    tripped: list[Tripped] = []
    failures: list[Failure] = []
    warnings: list[str] = []
    left_out: list[str] = []
    """The files, sheets and lines that a rule left unread."""
    inferred: list[str] = []
    """What no setting said, and was told from the data."""
    diagnosis: list[Diagnosis] | None = None
    """With `explain`, best first."""
    counterexample: Counterexample | None = None
    """With `explain`: the simplest of the wrong turns examined."""
    traits: list[str] | None = None
    """With `explain`: what the wrong turns share, and the right ones do not."""
    first_faults: list[FirstFault] | None = None
    """The first three faulty records."""
    invalid_files: list[InvalidFiles] = []
    """For each error code, the files in which every record has it."""
    splits: dict[str, int] | None = None
    """With `verify.duplicates`: the records of each split."""
    leaks: dict[str, dict[str, int]] | None = None
    """With `verify.duplicates`: `leaks[a][b]` records of split a have a key that split b has."""
    sources: dict[str, Counts] | None = None
    """The counts of up to 100 files, the faultiest first."""
    export: Exported | None = None
    """With `export`: the records that were kept and rejected."""
    files: int = 0
    shards: Shards = Shards()
    seconds: float = 0.0
    config: dict[str, Any] = {}
    """The settings of the run, without credentials."""


class Summary(Tally, _Outcome):
    """What a run found, reused shards included."""


class Unfinished(RunError):
    """Some shards failed and the rest are done. The summary says which."""

    def __init__(self, summary: Summary) -> None:
        first, *others = summary.failures
        more = f", and {len(others):,} more" if others else ""
        super().__init__(f"did not finish: {first}{more}")
        self.summary = summary

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.summary,)


def parse_summary(text: bytes, origin: str) -> Summary:
    """Parse a stored summary. Raises ConfigError."""
    try:
        version = json.loads(text)["format_version"]
        if version > FORMAT_VERSION:
            raise ConfigError(
                f"{origin} has format version {version}, and mmpipe {__version__} reads up to "
                f"{FORMAT_VERSION}: upgrade mmpipe"
            )
        return Summary.model_validate_json(text)
    except ValidationError as error:
        raise ConfigError(f"{origin} is damaged: {describe(error)}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ConfigError(f"{origin} is not a summary that mmpipe wrote") from None


def count_misscored(counts: Counts) -> int:
    """Count the records that a wrong scorer may have made. With labels, an upper bound.

    The counts of a file or group do not tell its errors apart, so its invalid records all count.
    """
    invalid = counts.verdicts["invalid"]
    contradictory = counts.verdicts["infeasible"] + counts.wrong_secret
    out_of_range = (
        counts.errors.get(ErrorCode.SCORE_RANGE, 0) if isinstance(counts, Tally) else invalid
    )
    return min(counts.faulty - invalid, contradictory) + out_of_range


def count_well_scored(counts: Counts) -> int:
    """Count the feasible records that show no sign of a wrong scorer."""
    return min(counts.verdicts["feasible"], counts.rows - count_misscored(counts))


# Gates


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
