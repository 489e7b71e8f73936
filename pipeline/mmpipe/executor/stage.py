"""A stage of a run, which maps one function over items, and the state that the stages share."""

from __future__ import annotations

import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, BinaryIO, ClassVar, Generic, Literal, NamedTuple, TypeVar

from mmpipe.config.credentials import find_secrets, redact, scrub
from mmpipe.config.run import FROM_PATH, Config, VerifySpec, shared_words, split_of
from mmpipe.config.sections import NO_VALUE
from mmpipe.errors import RunError
from mmpipe.executor.work import TRACEBACK_LOG, Failed, Item, Progress, ProgressUpdate, Work
from mmpipe.executor.workers import Workers
from mmpipe.parsing.values import counted, printable
from mmpipe.read.projection import Notes
from mmpipe.storage.folder import ContentsT, Folder, NoContents
from mmpipe.storage.output import OutputFolder
from mmpipe.summary.summary import Failure

Value = TypeVar("Value")

_MOST_FAILURES_SHOWN = 20
_MOST_KEPT = 1000  # of the summary's failures, warnings and notes
_MOST_TRACEBACKS = 100

log = logging.getLogger(__name__)


class Stage(ABC, Generic[Item, Value]):
    """The work on one item. It is pickled and sent to the workers, so it holds only settings."""

    #: What progress calls it.
    name: ClassVar[str]
    #: Whether a lone item may be done in the run's own process, while a local cluster starts.
    may_run_in_client: ClassVar[bool] = False

    @abstractmethod
    def compute(self, item: Item) -> Value:
        """Do the item's work. The value returns to the client."""

    def restore(self, item: Item) -> Value | None:
        """Return the value in the item's checkpoint, if that still holds. `--fresh` never asks."""
        return None

    def describe(self, item: Item) -> str:
        """Return what logs and task names call the item, such as its file's name."""
        return ""

    def weight(self, item: Item) -> float:
        """Return the item's size in full tasks. Light items go to a worker together."""
        return 1.0

    def rows(self, item: Item, value: Value | None = None) -> int | None:
        """Return the item's records: as planned or, given its value, as found. None if unknown."""
        return None


@dataclass(frozen=True)
class FileStage(Stage[Item, ContentsT]):
    """Writes a file for each item, unless an intact one was made under the same key."""

    #: The model of what `write` returns, which the file's checkpoint keeps.
    contents: ClassVar[type[Any]] = NoContents

    folder: Folder

    @abstractmethod
    def file(self, item: Item) -> str:
        """Return the name of the item's file."""

    @abstractmethod
    def key(self, item: Item) -> str:
        """Return the `fingerprint` of all that the file's bytes depend on."""

    @abstractmethod
    def write(self, item: Item, sink: BinaryIO) -> ContentsT:
        """Write the item's file, and return what the client needs to know of it."""

    def compute(self, item: Item) -> ContentsT:
        self.folder.check_locked()
        return self.folder.make(self.file(item), self.key(item), partial(self.write, item))

    def restore(self, item: Item) -> ContentsT | None:
        self.folder.check_locked()
        return self.folder.reusable(self.file(item), self.key(item), self.contents)

    def describe(self, item: Item) -> str:
        return self.file(item)


class Done(NamedTuple, Generic[Value]):
    """An item's value, and whether it came from a checkpoint."""

    value: Value
    reused: bool


def map_stage(
    stage: Stage[Item, Value], items: Sequence[Item], run: RunState, detail: str | None = ""
) -> list[Value | Failed]:
    """Run a stage as `run_stage` does, and return each item's value or failure, in order."""
    values: dict[int, Value | Failed] = {}

    def collect(item: Item, outcome: Done[Value] | Failed) -> None:
        values[id(item)] = outcome.value if isinstance(outcome, Done) else outcome

    run_stage(stage, items := list(items), run, collect, detail)
    return [values[id(item)] for item in items]


def run_stage(
    stage: Stage[Item, Value],
    items: Sequence[Item],
    run: RunState,
    collect: Callable[[Item, Done[Value] | Failed], None],
    detail: str | None = "",
    retry: bool = True,
) -> None:
    """Map a stage over items, and call `collect` here as each ends, in any order.

    With `retry`, an item that fails with a transient fault is tried once more, after the others.
    Progress announces the stage with its `detail`, unless that is None.
    """
    if detail is not None:
        run.progress.stage(stage.name, detail)
    meter, postponed = _Meter(stage, items, run.progress), list[Item]()

    def label(item: Item) -> str:
        return f"{stage.name} {stage.describe(item)}".strip()

    def done(may_retry: bool, item: Item, outcome: Done[Value] | Failed) -> None:
        if isinstance(outcome, Done):
            log.debug("%s: %s", label(item), "reused" if outcome.reused else "done")
        elif outcome.is_transient and may_retry:
            log.info(redact(f"{label(item)}: {outcome.error}; will try again", run.config))
            postponed.append(item)
            return
        elif outcome.traceback:
            run.keep_traceback(label(item), outcome.traceback)
        collect(item, outcome)
        meter.advance(item, outcome)

    function = partial(_restore_or_compute, stage, run.fresh)
    for some, may_retry in (items, retry), (postponed, False):
        if some:
            weights, on_done = list(map(stage.weight, some)), partial(done, may_retry)
            work = Work(function, some, weights, on_done, meter.report, label)
            run.workers.run(replace(work, may_run_in_client=stage.may_run_in_client))


def _restore_or_compute(stage: Stage[Item, Value], fresh: bool, item: Item) -> Done[Value]:
    if not fresh and (value := stage.restore(item)) is not None:
        return Done(value, reused=True)
    return Done(stage.compute(item), reused=False)


class _Meter(Generic[Item, Value]):
    """Measures how far a stage has come."""

    def __init__(
        self, stage: Stage[Item, Value], items: Sequence[Item], progress: Progress
    ) -> None:
        self._stage, self._progress = stage, progress
        planned = list(map(stage.rows, items))
        self._total_rows = None if None in planned else sum(filter(None, planned))
        self._total_weight = sum(map(stage.weight, items)) or 1
        self._weight, self._rows, self._reused_rows = 0.0, 0, 0

    def advance(self, item: Item, outcome: Done[Value] | Failed) -> None:
        self._weight += self._stage.weight(item)
        if isinstance(outcome, Done):
            rows = self._stage.rows(item, outcome.value) or 0
            self._rows += rows
            self._reused_rows += rows if outcome.reused else 0
        self.report(0)

    def report(self, rows_under_way: int) -> None:
        share = self._weight / self._total_weight
        if self._total_rows:
            share += rows_under_way / self._total_rows
        rows, share = self._rows + rows_under_way, min(round(share, 9), 1)
        self._progress.progress(ProgressUpdate(share, rows, self._total_rows, self._reused_rows))


@dataclass
class RunState:
    """A run's settings, output, workers and progress, and what has gone wrong so far."""

    config: Config
    spec: VerifySpec
    output: OutputFolder
    workers: Workers
    progress: Progress
    fresh: bool = False  # reuse no checkpoint
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    started: float = field(default_factory=time.monotonic)
    _failures: list[Failure] = field(default_factory=list)
    _warnings: list[str] = field(default_factory=list)
    _notes: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # files by kind, phrase
    _tracebacks: list[str] = field(default_factory=list)

    def settle(self, names: Sequence[str]) -> None:
        """Fill in the defaults that depend on the input files' names. Raises ConfigError."""
        shared = shared_words(names)
        splits = {name: split_of(name, shared) for name in names}
        self.config = self.config.settled(len(set(splits.values()) - {None}) > 1)
        self.spec = self.config.spec(self.spec.rules)
        if self.config.input.fields.split == FROM_PATH:
            self.spec = replace(self.spec, shared_words=shared)
            for name, split in splits.items():
                evidence = f"the split is {split or NO_VALUE}, from the path"
                self.note(Notes(inferred=[evidence]), name)

    def fail(self, source: str, shard: int | None, error: str) -> None:
        """Record work that was not done. The run goes on, and ends unfinished."""
        failure = Failure(source=source, shard=shard, error=redact(error, self.config))
        self._failures.append(failure)
        if len(self._failures) <= _MOST_FAILURES_SHOWN:
            self.progress.notice(f"failed: {failure}")

    def keep_traceback(self, task: str, traceback: str) -> None:
        """Log a failed task's traceback, and store it in place of an earlier run's."""
        if len(self._tracebacks) == _MOST_TRACEBACKS:
            return
        whole = f"{task} failed in run {self.run_id}\n{traceback}"
        lines = scrub(whole, set(find_secrets(self.config))).splitlines()
        text = "\n".join(map(printable, lines))
        TRACEBACK_LOG.error(text)
        self._tracebacks.append(f"{datetime.now(UTC).isoformat(timespec='seconds')} {text}\n")
        with suppress(OSError, RunError):  # the failure itself is reported either way
            self.output.check_locked()  # a dry run writes nothing
            stored = "\n".join(self._tracebacks).encode()
            self.output.store.write(f"{self.output.state}/tracebacks.log", stored)

    def warn(self, warnings: Iterable[str]) -> None:
        """Add warnings to the summary."""
        self._warnings += (redact(warning, self.config) for warning in warnings)

    def note(self, notes: Notes, source: str = "") -> None:
        """Add to the summary what was left out or inferred: in one file, or in the whole input."""
        for kind, phrases in notes:
            for phrase in phrases:
                self._notes.setdefault((kind, phrase), set()).add(source)

    def notes(self, kind: Literal["left_out", "inferred"]) -> list[str]:
        """Return the first notes of a kind, each once, after the files of which it is true."""
        lines = sorted(
            _files(sources) + phrase for (of, phrase), sources in self._notes.items() if of == kind
        )
        more = [f"and {len(lines) - _MOST_KEPT:,} more"] if len(lines) > _MOST_KEPT else []
        return [redact(line, self.config) for line in lines[:_MOST_KEPT]] + more

    def failures(self) -> list[Failure]:
        """Return the first failures, in order of source and shard."""
        return sorted(self._failures, key=lambda each: (each.source, each.shard or 0))[:_MOST_KEPT]

    def warnings(self) -> list[str]:
        """Return the first warnings, each once."""
        return list(dict.fromkeys(self._warnings))[:_MOST_KEPT]

    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 3)


def _files(sources: set[str]) -> str:
    others = f" and {counted(len(sources) - 1, 'other file')}" if len(sources) > 1 else ""
    return f"{first}{others}: " if (first := min(sources)) else ""
