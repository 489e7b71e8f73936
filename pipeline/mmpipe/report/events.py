"""How a run tells its progress to whatever shows it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class ProgressUpdate:
    """How far the current stage has come."""

    share: float  # of the stage's work, from 0 to 1; an estimate when `total_rows` is None
    rows: int = 0  # done, reused ones included; 0 while scanning
    total_rows: int | None = None  # None when some file's length is unknown until it is read
    reused_rows: int = 0  # these took no time, so a rate should leave them out


class Progress(Protocol):
    """Receives a run's progress, in the thread that runs the job."""

    def stage(self, stage: str, detail: str) -> None:
        """A stage begins. `detail` is like "3 files in 80 shards", or empty."""

    def progress(self, progress: ProgressUpdate) -> None:
        """Called after each task, and about once a second between them."""

    def notice(self, message: str) -> None:
        """Something worth a line of its own: a retry, a failed shard, a wait."""


class Silent:
    """Shows no progress."""

    def stage(self, stage: str, detail: str) -> None:
        pass

    def progress(self, progress: ProgressUpdate) -> None:
        pass

    def notice(self, message: str) -> None:
        pass
