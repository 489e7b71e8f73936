"""Shows a run's log on standard error: timestamped lines, or on a terminal a progress bar."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from time import monotonic

import rich.progress
from rich.table import Column
from rich.text import Text

from mmpipe.config.redaction import redact_url
from mmpipe.parsing.phrases import clipped
from mmpipe.report.events import (
    PROGRESS_LOG,
    TRACEBACK_LOG,
    Logged,
    Progress,
    ProgressUpdate,
    describe,
    log,
)
from mmpipe.report.terminal import Stderr


@contextmanager
def watching(quiet: bool = False, verbose: bool = False) -> Iterator[Progress]:
    """Print the log while the block runs, and yield the display that suits standard error.

    `quiet` prints only mmpipe's warnings. `verbose`, which overrides it, adds each task, retry,
    worker event and traceback, and other libraries' warnings.
    """
    console = Stderr()
    has_bar = console.is_interactive and not (quiet or verbose)
    level = logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO
    with _handling(_Printer(console, has_bar, verbose), level):
        if not has_bar:
            yield Logged()
            return
        bar = _Bar(console)
        with bar.display:
            console.show_cursor(True)  # a forced stop would leave it hidden
            yield bar


@contextmanager
def _handling(handler: logging.Handler, level: int) -> Iterator[None]:
    """Take every log record and warning. Dask adds no handler of its own if the root has one."""
    root, former_level = logging.getLogger(), log.level
    root.addHandler(handler)
    log.setLevel(level)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        log.setLevel(former_level)
        root.removeHandler(handler)


class _Printer(logging.Handler):
    """Prints log records, with no control character or credential that a library put in them."""

    def __init__(self, console: Stderr, has_bar: bool, verbose: bool) -> None:
        super().__init__()
        self._console, self._has_bar, self._verbose = console, has_bar, verbose

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.partition(".")[0] != log.name:
            return self._verbose and record.levelno >= logging.WARNING
        if record.name == TRACEBACK_LOG.name:
            return self._verbose
        return not (self._has_bar and record.name == PROGRESS_LOG.name)

    def emit(self, record: logging.LogRecord) -> None:
        message = redact_url(record.getMessage())
        lines = message.splitlines() if record.name == TRACEBACK_LOG.name else [message]
        stamp = datetime.now().astimezone().isoformat(timespec="seconds")
        self._console.say(
            Text.assemble(
                "" if self._has_bar else f"{stamp} ",
                ("warning: " if record.levelno >= logging.WARNING else "", "bold yellow"),
                "\n".join(clipped(line, 2000) for line in lines),
            )
        )


class _Bar(Logged):
    def __init__(self, console: Stderr) -> None:
        super().__init__()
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
        super().stage(stage, detail)
        self.display.remove_task(self._task)
        self._task = self.display.add_task(stage, total=None, status=clipped(detail, 60))

    def progress(self, progress: ProgressUpdate) -> None:
        super().progress(progress)
        if progress.share or progress.rows:  # until then, the bar pulses beside the stage's detail
            status = describe(progress, monotonic() - self._began)
            self.display.update(self._task, total=1, completed=progress.share, status=status)
