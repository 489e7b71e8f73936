"""What the stages of one run share."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

from mmpipe.audit.summary import Failure
from mmpipe.config.output import NO_VALUE
from mmpipe.config.redaction import find_secrets, redact, scrub
from mmpipe.config.run import Config
from mmpipe.config.spec import VerifySpec
from mmpipe.config.splits import FROM_PATH, shared_words, split_of
from mmpipe.errors import RunError
from mmpipe.executor.base import Executor
from mmpipe.parsing.values import counted, printable
from mmpipe.read.notes import Notes
from mmpipe.report.events import TRACEBACK_LOG, Progress
from mmpipe.storage.folder import Folder

_MOST_FAILURES_SHOWN = 20
_MOST_KEPT = 1000
_MOST_TRACEBACKS = 100


@dataclass
class RunState:
    """A run's settings, output, executor and progress, and what has gone wrong so far."""

    config: Config
    spec: VerifySpec
    output: Folder
    connect: Callable[[], Executor]  # waits for the workers, on its first call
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
                self.note(
                    Notes(inferred=[f"the split is {split or NO_VALUE}, from the path"]), name
                )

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
