"""The two ways in which a run reaches whatever shows it: as it goes, and at its end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from mmpipe.audit.parts import Part

if TYPE_CHECKING:
    from mmpipe.audit.summary import Diagnosis, Summary
    from mmpipe.config.spec import VerifySpec

Stage = Literal["starting", "generating", "surveying", "verifying", "finishing"]


@dataclass(frozen=True)
class ProgressUpdate:
    """How far the current stage has come."""

    share: float  # of the stage's work, from 0 to 1; an estimate when `total_rows` is None
    rows: int = 0  # done, reused ones included; 0 while surveying
    total_rows: int | None = None  # None when some file's length is unknown until it is read
    reused_rows: int = 0  # these took no time, so a rate should leave them out


class Progress(Protocol):
    """Called from the thread that runs the job."""

    def stage(self, stage: Stage, detail: str) -> None:
        """A stage begins. `detail` is like "3 files in 80 shards", or empty."""

    def progress(self, progress: ProgressUpdate) -> None:
        """Called after each task, and about once a second between them."""

    def notice(self, message: str) -> None:
        """Something worth a line of its own: a retry, a failed shard, a wait."""


class Silent:
    def stage(self, stage: Stage, detail: str) -> None:
        pass

    def progress(self, progress: ProgressUpdate) -> None:
        pass

    def notice(self, message: str) -> None:
        pass


class Ending(NamedTuple):
    diagnosis: list[Diagnosis] | None
    report: str  # the text of `_report.html`
    warnings: Sequence[str] = ()


class Finish(Protocol):
    def __call__(self, summary: Summary, parts: Sequence[Part], spec: VerifySpec, /) -> Ending:
        """Called before `_summary.json` is written, even if shards failed.

        `parts` are in the order of the input. `recipe.rules` holds the word list, if any.
        """
