"""A run's settings. `loading` reads them from a file and the command line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, model_validator

from mmpipe.game.rulebook import RulesSpec
from mmpipe.job.loading import read_settings, settle
from mmpipe.parsing.sections import NUMBER, WHOLE, Names, Section, checked, listed, suggestion
from mmpipe.parsing.values import shown, whole
from mmpipe.records.generate import Generating
from mmpipe.records.settings import OutputFormat, Reading, Recipe, Verifying
from mmpipe.records.wordlist import load_rules
from mmpipe.version import __version__

Gate = Literal["invalid", "infeasible", "unknown", "ambiguous", "wrong_secret", "wrong_label"]

CONFIG_VERSION = 1
_MOST_WORKERS = 4096


def _gates(given: object) -> object:
    given = listed(given)
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError(f"must be a list of gates or a mapping to shares, not {shown(given)}")
    for gate in given:
        if gate not in get_args(Gate):
            raise ValueError(f"unknown gate {shown(gate)}; {suggestion(gate, get_args(Gate))}")
    if isinstance(given, Mapping):
        return {gate: share for gate, share in given.items() if share is not None}
    return dict.fromkeys(given, 0.0)


def _workers(given: object) -> object:
    if given == "auto":
        return given
    if (count := whole(given)) is None or not 0 <= count <= _MOST_WORKERS:
        raise ValueError(
            f"must be auto or a whole number up to {_MOST_WORKERS}, not {shown(given)}"
        )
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


Location = Annotated[str, Field(min_length=1)]
Locations = Annotated[
    tuple[Location, ...],
    Field(min_length=1),
    BeforeValidator(listed, json_schema_input_type=str | list[str]),
]
Share = Annotated[float, Field(ge=0, le=1), NUMBER]
Gates = Annotated[
    dict[Gate, Share],
    BeforeValidator(_gates, json_schema_input_type=Gate | list[Gate] | dict[Gate, Share]),
]


class Input(Reading):
    """Where the records are, and how to understand them."""

    path: Locations = Field(repr=False)
    """A file, folder, glob or fsspec URL, or a list of them."""
    generate: Generating | None = None
    """Make the input first, unless it is there, whole, from these settings."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""


class Output(Section):
    """Where the results go."""

    path: Location = Field(repr=False)
    """A folder or an fsspec URL, for this run alone."""
    format: OutputFormat = "parquet"
    keep: Names = ()
    """Further input fields to carry along."""
    group_by: Names = ()
    """Input fields by which the summary also counts."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""


class Cluster(Section):
    """Where the work is done."""

    workers: Annotated[Literal["auto"] | int, BeforeValidator(_workers)] = "auto"
    """Local worker processes; 0 runs in this process."""
    address: Location | None = None
    """The scheduler of an existing cluster."""
    scheduler_file: Location | None = None
    """The file in which an existing cluster's scheduler wrote its address."""
    memory_limit: Annotated[
        Literal["auto"] | int, BeforeValidator(_memory, json_schema_input_type=str | int)
    ] = "auto"
    """For each local worker, such as 4GiB; 0 for none."""
    shard_rows: Annotated[int, Field(ge=1, le=10**12), WHOLE] | None = None
    """About this many records a task. By default, from the rules' cost."""
    wait_seconds: Annotated[float, Field(gt=0, le=10**7), NUMBER] = 120.0
    """How long to go on with no worker before giving up."""

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if self.address and self.scheduler_file:
            raise ValueError("give address or scheduler_file, not both")
        return self


class Config(Section):
    """A run of mmpipe."""

    version: Annotated[Literal[1], WHOLE] = 1
    """The version of this file's format."""
    input: Input
    rules: RulesSpec | None = None
    """A preset's name or a mapping. Needed unless every record has its own."""
    verify: Verifying = Verifying()
    output: Output
    cluster: Cluster = Cluster()
    fail_on: Gates = Field(default={"invalid": 0.0})
    """What makes the run exit 1: a list, or a mapping to the share that is tolerated."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        # First of all: a later version's keys would only be called unknown.
        version = whole(given.get("version")) if isinstance(given, Mapping) else None
        if version is not None and version > CONFIG_VERSION:
            raise ValueError(
                f"this config has version {version}, and mmpipe {__version__} reads up to "
                f"{CONFIG_VERSION}: upgrade mmpipe"
            )
        return super()._known_keys(given)  # type: ignore[operator]

    @model_validator(mode="after")
    def _can_generate(self) -> Self:
        if self.input.generate and self.rules is None:
            raise ValueError("input.generate needs rules")
        if self.input.generate and len(self.input.path) > 1:
            raise ValueError("input.generate needs one input.path, not a list")
        return self

    def recipe(self) -> Recipe:
        """What turns a file's bytes into results. Reads the word list; raises ConfigError."""
        return Recipe(
            rules=None if self.rules is None else load_rules(self.rules),
            reading=Reading(**{key: getattr(self.input, key) for key in Reading.model_fields}),
            verifying=self.verify,
            keep=tuple(dict.fromkeys(self.output.keep)),
            group_by=tuple(dict.fromkeys(self.output.group_by)),
        )


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """A config file with `KEY=VALUE` overrides. Raises ConfigError."""
    return config_from(read_settings(Path(path)), Path(path).parent, overrides)


def config_from(
    settings: Mapping[str, Any], folder: Path = Path(), overrides: Sequence[str] = ()
) -> Config:
    """Relative paths in `settings` start at `folder`, and in `overrides` where we are."""
    return checked(Config, settle(settings, folder, overrides))
