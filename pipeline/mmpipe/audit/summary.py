"""What a run found: `_summary.json`, and what `mmpipe.run` returns."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from mmpipe.audit.tally import NO_VALUE, Tally
from mmpipe.config.gates import Gate
from mmpipe.config.redaction import redact_config
from mmpipe.config.run import Config
from mmpipe.errors import ConfigError, RunError
from mmpipe.parsing.sections import describe
from mmpipe.parsing.values import printable
from mmpipe.version import __version__

FORMAT_VERSION = 1


class _Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Tripped(_Model):
    """A gate of `fail_on` that too many records met."""

    gate: Gate
    count: int
    share: float
    tolerated: float


class Shards(_Model):
    total: int = 0
    reused: int = 0
    failed: int = 0


class Failure(_Model):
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


class Diagnosis(_Model):
    """A wrong scorer that would have made the faulty records."""

    scorer: str
    explains: int
    """Faulty records that it explains."""
    of: int
    """Faulty records examined."""
    advice: str


class _Outcome(_Model):
    format_version: int = FORMAT_VERSION
    mmpipe_version: str = __version__
    complete: bool = True
    """Every record has its result."""
    passed: bool = True
    """Complete, and no gate of `fail_on` tripped."""
    tripped: list[Tripped] = []
    failures: list[Failure] = []
    warnings: list[str] = []
    diagnosis: list[Diagnosis] | None = None
    """With `explain`, best first."""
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


def summarise(
    tally: Tally,
    config: Config,
    *,
    seconds: float = 0.0,
    files: int = 0,
    shards: Shards | None = None,
    failures: Sequence[Failure] = (),
    warnings: Sequence[str] = (),
) -> Summary:
    """Return the summary of a run with these counts, and judge its gates."""
    tripped = list(_tripped(tally, config))
    counts = dict(tally)
    for name in ("errors", "solution_counts", "turn_counts"):
        counts[name] = dict(sorted(counts[name].items()))
    return Summary(
        **counts,
        complete=not failures,
        passed=not failures and not tripped,
        tripped=tripped,
        failures=list(failures),
        warnings=[*warnings, *_never_found(tally, config)],
        diagnosis=[] if config.verify.explain else None,
        files=files,
        shards=shards or Shards(),
        seconds=round(seconds, 3),
        config=redact_config(config.model_dump(mode="json", exclude_none=True)),
    )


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


def _tripped(tally: Tally, config: Config) -> Iterator[Tripped]:
    counts: dict[str, Any] = {**dict(tally), **dict(tally.verdicts.items())}
    for gate, tolerated in config.fail_on.items():
        if counts[gate] and (share := counts[gate] / tally.rows) > tolerated:
            yield Tripped(gate=gate, count=counts[gate], share=share, tolerated=tolerated)


def _never_found(tally: Tally, config: Config) -> Iterator[str]:
    """Warn of each field that no record had: a misspelt one would pass for a sound dataset."""
    if tally.rows == tally.verdicts["invalid"]:
        return
    fields = config.input.fields
    for name, query, found in (
        ("secret", fields.secret, tally.secrets),
        ("expected", fields.expected, tally.labels),
    ):
        if query is not None and not found:
            yield f"input.fields.{name} is {query!r}, but no record had one, so none was checked"
    for field, groups in tally.groups.items():
        if set(groups) == {NO_VALUE}:
            yield f"output.group_by has {field!r}, but no record had that field"
