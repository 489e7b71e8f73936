"""Shows a run's progress on standard error: a bar on a terminal, or timestamped lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from time import monotonic

import rich.progress
from rich.table import Column
from rich.text import Text

from mmpipe.parsing.phrases import clipped, compact, duration
from mmpipe.parsing.values import counted
from mmpipe.report.events import Progress, ProgressUpdate
from mmpipe.report.terminal import Stderr

_LEAST_GAP, _MOST_GAP = 5.0, 600.0  # seconds between a log's lines of progress


@contextmanager
def watching(quiet: bool = False) -> Iterator[Progress]:
    """Yield the display that suits standard error. With `quiet`, it shows only notices."""
    console = Stderr()
    if quiet or not console.is_interactive:
        yield _Log(console, quiet)
        return
    bar = _Bar(console)
    with bar.display:
        console.show_cursor(True)  # a forced stop would leave it hidden
        yield bar


def describe(progress: ProgressUpdate, seconds: float) -> str:
    """Describe a stage's progress, `seconds` after it began.

    >>> describe(ProgressUpdate(0.5, rows=5000, total_rows=10_000, reused_rows=4000), seconds=2)
    '50%, 5,000 of 10,000 records, 500/s, 10 s left'
    """
    parts = [f"{int(100 * progress.share)}%"]
    fresh_share = progress.share
    if progress.rows:
        total = progress.total_rows
        done = f"{progress.rows:,} of " * bool(total) + counted(total or progress.rows, "record")
        fresh = progress.rows - progress.reused_rows
        fresh_share *= fresh / progress.rows
        parts += [done, f"{compact(fresh / seconds)}/s"] if fresh and seconds else [done]
    if fresh_share and progress.share < 1:
        parts.append(f"{duration(seconds * (1 - progress.share) / fresh_share)} left")
    return ", ".join(parts)


class _Log:
    def __init__(self, console: Stderr, quiet: bool) -> None:
        self._console = console
        self._quiet = quiet
        self._stage = ""
        self._began = self._last_line = monotonic()

    def stage(self, stage: str, detail: str) -> None:
        self._stage = stage
        self._began = self._last_line = monotonic()
        if not self._quiet:
            self._write(f"{stage}: {detail}" if detail else stage)

    def progress(self, progress: ProgressUpdate) -> None:
        now = monotonic()
        gap = min(max((now - self._began) / 5, _LEAST_GAP), _MOST_GAP)
        if not self._quiet and now - self._last_line >= gap:
            self._last_line = now
            self._write(f"{self._stage}: {describe(progress, now - self._began)}")

    def notice(self, message: str) -> None:
        self._write(f"warning: {message}")

    def _write(self, text: str) -> None:
        stamp = datetime.now().astimezone().isoformat(timespec="seconds")
        self._console.say(f"{stamp} {clipped(text, 2000)}")


class _Bar:
    def __init__(self, console: Stderr) -> None:
        self._console = console
        self._began = monotonic()
        self.display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", style="bold", markup=False),
            rich.progress.BarColumn(bar_width=None, table_column=Column(ratio=1, max_width=40)),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self.display.add_task("starting", total=None, status="")

    def stage(self, stage: str, detail: str) -> None:
        self._began = monotonic()
        self.display.remove_task(self._task)
        self._task = self.display.add_task(stage, total=None, status=clipped(detail, 60))

    def progress(self, progress: ProgressUpdate) -> None:
        if progress.share or progress.rows:  # until then, the bar pulses beside the stage's detail
            status = describe(progress, monotonic() - self._began)
            self.display.update(self._task, total=1, completed=progress.share, status=status)

    def notice(self, message: str) -> None:
        self._console.say(Text.assemble(("warning: ", "bold yellow"), clipped(message, 2000)))
