"""The sections of a config that follow `input`: verify, output, gates, export and cluster."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, model_validator

from mmpipe.parsing.settings import (
    NUMBER,
    WHOLE,
    Flag,
    Location,
    Names,
    Section,
    Share,
    listed,
    suggestion,
)
from mmpipe.parsing.values import shown, to_int, truth

MAX_EXAMPLES = 10_000

DuplicateLevel = Literal["none", "exact", "reordered", "renamed", "secret"]


def _play(value: object) -> object:
    choice = "best" if value == "best" else truth(value)
    if choice is None:
        raise ValueError(f"must be true, false or best, not {shown(value)}")
    return choice


class VerifyConfig(Section):
    """How much to find out about each puzzle."""

    examples: Annotated[int, Field(ge=0, le=MAX_EXAMPLES), WHOLE] = 3
    """How many consistent codes to list."""
    count: Literal["exact", "unique"] = "exact"
    """`unique` counts no further than 2."""
    explain: Flag = False
    """Add the columns that say why, and diagnose the scorer."""
    play: Annotated[bool | Literal["best"], BeforeValidator(_play)] = False
    """Add the columns that grade each guess. `best` also compares it with the best legal guess."""
    duplicates: DuplicateLevel = "none"
    """Give each puzzle a key, to find duplicates and leaks. With splits, the default is `exact`."""
    budget_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER] = 10.0
    """The CPU time allowed for one puzzle."""
    validation: Literal["fast", "every-row"] = "fast"
    """`every-row` sends each record through the pydantic model."""


OutputFormat = Literal["parquet", "jsonl"]


#: The group of the records that lack a `group_by` field.
NO_VALUE = "(none)"


class OutputConfig(Section):
    """Where the results go."""

    path: Location = Field(repr=False)
    """A folder or an fsspec URL, for this run alone."""
    format: OutputFormat = "parquet"
    keep: Names = ()
    """Further input fields to carry along."""
    group_by: Names = ()
    """Input fields by which the summary also counts."""
    puzzles: Literal["all", "faulty"] = "all"
    """`faulty` leaves `history`, `secret` and `rules` null for sound records."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""


#: The kinds of record that only a pass over the whole dataset can find.
DatasetKind = Literal["duplicate", "duplicate_id", "leak"]
#: The kinds of record that a user can name. `results.kinds` defines the others.
RecordKind = Literal[
    "invalid",
    "infeasible",
    "unknown",
    "ambiguous",
    "wrong_secret",
    "wrong_label",
    "wrong_key",
    "faulty",
    DatasetKind,
]
DATASET_KINDS: tuple[DatasetKind, ...] = get_args(DatasetKind)
RECORD_KINDS: tuple[RecordKind, ...] = get_args(RecordKind)
#: What makes a dataset not sound, besides a leak.
DEFAULT_GATES: tuple[RecordKind, ...] = ("faulty", "unknown")


def _kinds(given: object, noun: str = "kind") -> object:
    given = listed(given)
    for kind in given if isinstance(given, Mapping | list | tuple) else ():
        if kind not in RECORD_KINDS:
            raise ValueError(f"unknown {noun} {shown(kind)}; {suggestion(kind, RECORD_KINDS)}")
    return given


def _shares(given: object) -> object:
    given = _kinds(given, "gate")
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError(f"must be a list of gates or a mapping to shares, not {shown(given)}")
    if isinstance(given, Mapping):
        return {gate: share for gate, share in given.items() if share is not None}
    return dict.fromkeys(given, 0.0)


FailOn = Annotated[
    dict[RecordKind, Share],
    BeforeValidator(
        _shares, json_schema_input_type=RecordKind | list[RecordKind] | dict[RecordKind, Share]
    ),
]


class GatesConfig(Section):
    """What else makes the run exit 1."""

    per: Names = ()
    """`fail_on` must also hold in each file (`source`), or each group of these fields."""
    min_rows: Annotated[int, Field(ge=0), WHOLE] = 1
    """The fewest records that the dataset may have."""
    max_shrink: Share | None = None
    """The share of records that may be gone since the last run that passed."""


Kinds = Annotated[
    tuple[RecordKind, ...],
    BeforeValidator(_kinds, json_schema_input_type=RecordKind | list[RecordKind]),
]


class ExportConfig(Section):
    """Where the input's records are copied, as they were stored."""

    path: Location = Field(repr=False)
    """A folder or an fsspec URL for the records that are kept."""
    rejects: Location | None = Field(default=None, repr=False)
    """Another for those that are dropped."""
    drop: Kinds = ("faulty",)
    """The kinds of record to leave out."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""

    @model_validator(mode="after")
    def _are_folders(self) -> Self:
        if "-" in (self.path, self.rejects):
            raise ValueError("needs a folder, not standard output")
        return self


_MOST_WORKERS = 4096


def _workers(given: object) -> object:
    if given == "auto":
        return given
    if (count := to_int(given)) is None or not 0 <= count <= _MOST_WORKERS:
        wanted = f"auto or a whole number up to {_MOST_WORKERS}"
        raise ValueError(f"must be {wanted}, not {shown(given)}")
    return count


def _memory(given: object) -> object:
    if given == "auto":
        return given
    try:
        size = TypeAdapter(ByteSize).validate_python(given)
    except ValueError:
        raise ValueError(f"must be auto or a size such as 4GiB, not {shown(given)}") from None
    if 0 < size < 1 << 20:
        raise ValueError(f"is only {size} bytes: give a unit, as in 4GiB")
    return int(size)


def _dashboard(given: object) -> object:
    """Return HOST:PORT. A port alone means loopback, where Dask would take every interface."""
    match = re.fullmatch(r"(?:([\w.-]*):)?([0-9]{1,5})", str(given))
    if not match or int(match[2]) > 65535:
        wanted = "a port, or an address such as 127.0.0.1:8787"
        raise ValueError(f"must be {wanted}, not {shown(given)}")
    return f"{match[1] or '127.0.0.1'}:{match[2]}"


Memory = Annotated[
    Literal["auto"] | int, BeforeValidator(_memory, json_schema_input_type=str | int)
]
Address = Annotated[str, BeforeValidator(_dashboard, json_schema_input_type=str | int)]


class ClusterConfig(Section):
    """Where the work is done."""

    workers: Annotated[Literal["auto"] | int, BeforeValidator(_workers)] = "auto"
    """Local worker processes; 0 runs in this process."""
    address: Location | None = None
    """The scheduler of an existing cluster."""
    scheduler_file: Location | None = None
    """The file in which an existing cluster's scheduler wrote its address."""
    memory_limit: Memory = "auto"
    """For each local worker, such as 4GiB; 0 for none."""
    shard_rows: Annotated[int, Field(ge=1, le=10**12), WHOLE] | None = None
    """About this many records a task. By default, from the rules' cost."""
    wait_seconds: Annotated[float, Field(gt=0, le=10**7), NUMBER] = 120.0
    """How long to go on with no worker before giving up."""
    dashboard: Address | None = None
    """The port, or host and port, on which a local cluster serves Dask's dashboard."""

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if self.address and self.scheduler_file:
            raise ValueError("give address or scheduler_file, not both")
        return self
