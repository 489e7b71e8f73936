"""The two ways in which a run reaches whatever shows it: as it goes, and at its end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

    from mmpipe.job.summary import Diagnosis, Summary
    from mmpipe.job.tally import Tally
    from mmpipe.records.settings import Recipe

Stage = Literal["starting", "generating", "surveying", "verifying", "finishing"]


@dataclass(frozen=True)
class Progress:
    """How far the current stage has come."""

    share: float  # of the stage's work, from 0 to 1; an estimate when `total_rows` is None
    rows: int = 0  # done, reused ones included; 0 while surveying
    total_rows: int | None = None  # None when some file's length is unknown until it is read
    reused_rows: int = 0  # these took no time, so a rate should leave them out


class Watcher(Protocol):
    """Called from the thread that runs the job."""

    def stage(self, stage: Stage, detail: str) -> None:
        """A stage begins. `detail` is like "3 files in 80 shards", or empty."""

    def progress(self, progress: Progress) -> None:
        """Called after each task, and about once a second between them."""

    def notice(self, message: str) -> None:
        """Something worth a line of its own: a retry, a failed shard, a wait."""


class Silent:
    def stage(self, stage: Stage, detail: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def notice(self, message: str) -> None:
        pass


class Part(Protocol):
    """One file of results. Nothing is read until it is asked for."""

    @property
    def tally(self) -> Tally:
        """Its counts, without `groups`."""

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows in order, a modest table at a time, with the same types in either format."""


class Ending(NamedTuple):
    diagnosis: list[Diagnosis] | None
    report: str  # the text of `_report.html`
    warnings: Sequence[str] = ()


class Finish(Protocol):
    def __call__(self, summary: Summary, parts: Sequence[Part], recipe: Recipe, /) -> Ending:
        """Called before `_summary.json` is written, even if shards failed.

        `parts` are in the order of the input. `recipe.rules` holds the word list, if any.
        """
