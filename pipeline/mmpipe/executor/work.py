"""Work to be done in this process or on Dask, and how it reports its failures and progress."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from mmpipe.errors import Fatal, format_error, is_transient
from mmpipe.parsing.phrases import compact, duration
from mmpipe.parsing.values import counted

Item = TypeVar("Item")
Output = TypeVar("Output")

HEARTBEAT_SECONDS = 1.0
PROGRESS_LOG = logging.getLogger("mmpipe.progress")
TRACEBACK_LOG = logging.getLogger("mmpipe.tracebacks")

_LEAST_GAP, _MOST_GAP = 5.0, 600.0  # seconds between logged lines of progress

log = logging.getLogger("mmpipe")
log.addHandler(logging.NullHandler())  # a program that sets up no logging sees nothing


class Failed(NamedTuple):
    """Stands in for the output of an item whose function raised."""

    error: str
    traceback: str = ""
    is_transient: bool = False  # so another try may succeed


@dataclass(frozen=True)
class Work(Generic[Item, Output]):
    """A function to map over items. Only `function` and the items travel to workers."""

    function: Callable[[Item], Output]
    items: Sequence[Item]
    weights: Sequence[float]  # each item's share of a full task
    done: Callable[[Item, Output | Failed], None]
    heartbeat: Callable[[int], None] = lambda rows: None  # now and then, with the rows under way
    label: Callable[[Item], str] = lambda item: "mmpipe"  # begins the name of the item's task
    may_run_in_client: bool = False  # see `Stage`


def attempt(function: Callable[[Item], Output], item: Item) -> Output | Failed:
    """Return the function's output, or Failed if it raises. Only a Fatal error gets through."""
    try:
        return function(item)
    except Fatal:
        raise
    except Exception as error:
        return Failed(format_error(error), traceback.format_exc(), is_transient(error))


@dataclass
class _Listener:
    callback: Callable[[int], None]
    last: float = field(default_factory=time.monotonic)


_listener: ContextVar[_Listener] = ContextVar("listener")


@contextmanager
def reporting_to(callback: Callable[[int], None]) -> Iterator[None]:
    """Send what `report_rows` is given in this thread to `callback`."""
    token = _listener.set(_Listener(callback))
    try:
        yield
    finally:
        _listener.reset(token)


def report_rows(rows: int) -> bool:
    """Report the current item's rows so far. Passed on once a second, and then returns True."""
    listener = _listener.get(None)
    if listener is None or time.monotonic() < listener.last + HEARTBEAT_SECONDS:
        return False
    listener.last = time.monotonic()
    listener.callback(rows)
    return True


# The progress of a whole run


@dataclass(frozen=True)
class ProgressUpdate:
    """How far the current stage has come."""

    share: float  # of the stage's work, from 0 to 1; an estimate when `total_rows` is None
    rows: int = 0  # done, reused ones included; 0 while scanning
    total_rows: int | None = None  # None when some file's length is unknown until it is read
    reused_rows: int = 0  # these took no time, so a rate should leave them out


class Progress:
    """Receives a run's progress, in the thread that runs the job. This class shows nothing."""

    def stage(self, stage: str, detail: str) -> None:
        """A stage begins. `detail` is like "3 files in 80 shards", or empty."""

    def progress(self, progress: ProgressUpdate) -> None:
        """Called after each task, and about once a second between them."""

    def notice(self, message: str) -> None:
        """Something worth a line of its own: a retry, a failed shard, a wait."""


class Logged(Progress):
    """Logs stages and progress as INFO, less often as a stage goes on, and notices as WARNING."""

    def __init__(self) -> None:
        self._stage = ""
        self._began = self._last_line = monotonic()

    def stage(self, stage: str, detail: str) -> None:
        self._stage = stage
        self._began = self._last_line = monotonic()
        PROGRESS_LOG.info(f"{stage}: {detail}" if detail else stage)

    def progress(self, progress: ProgressUpdate) -> None:
        now = monotonic()
        gap = min(max((now - self._began) / 5, _LEAST_GAP), _MOST_GAP)
        if now - self._last_line >= gap:
            self._last_line = now
            PROGRESS_LOG.info("%s: %s", self._stage, describe(progress, now - self._began))

    def notice(self, message: str) -> None:
        log.warning(message)


def describe(progress: ProgressUpdate, seconds: float) -> str:
    """Describe a stage's progress, `seconds` after it began.

    >>> describe(ProgressUpdate(0.5, rows=5000, total_rows=10_000, reused_rows=4000), seconds=2)
    '50%, 5,000 of 10,000 records, 500/s, 10 s left'
    """
    parts = [f"{int(100 * progress.share)}%"]
    fresh_share = progress.share
    if progress.rows:
        total = progress.total_rows
        done = counted(total or progress.rows, "record")
        parts.append(f"{progress.rows:,} of {done}" if total else done)
        fresh = progress.rows - progress.reused_rows
        fresh_share *= fresh / progress.rows
        if fresh and seconds:
            parts.append(f"{compact(fresh / seconds)}/s")
    if fresh_share and progress.share < 1:
        parts.append(f"{duration(seconds * (1 - progress.share) / fresh_share)} left")
    return ", ".join(parts)
