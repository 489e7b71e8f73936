"""Show a run on standard error: its log or progress bar, and the closing summary."""

import logging
import posixpath
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from time import monotonic

import rich.progress
from rich.console import Console
from rich.table import Column
from rich.text import Text

from mmpipe.config.credentials import redact_url
from mmpipe.diagnosis.diagnose import failing_test, no_suspect, suspects
from mmpipe.executor.work import (
    PROGRESS_LOG,
    TRACEBACK_LOG,
    Logged,
    Progress,
    ProgressUpdate,
    describe,
    log,
)
from mmpipe.grading.tables import answer_grids, play_grids
from mmpipe.parsing.phrases import Grid, clipped, duration, shortened
from mmpipe.parsing.values import counted
from mmpipe.report import figures
from mmpipe.summary.summary import Summary

_STYLES = {"good": "bold green", "bad": "bold red", "open": "bold yellow"}
_ALERTS = {
    "warnings": ("warning: ", "bold yellow"),
    "failures": ("failed: ", "bold red"),
    "gates": ("error: ", "bold red"),
}
_MAX_LINES = 10
_MAX_GRADED_GROUPS = 20
_MAX_FIELDS = 3
_MAX_FILES = 5
_NAME_WIDTH = 36


class Stderr(Console):
    """A console that never reads text as markup, and outlives a closed pipe."""

    def __init__(self) -> None:
        super().__init__(stderr=True, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        self.quiet = True

    def say(self, text: Text | str = "", *, prose: bool = False) -> None:
        """Print one unbroken line. On a terminal, `prose` is wrapped between words."""
        with suppress(OSError):
            self.print(text, soft_wrap=not (prose and self.is_terminal))

    def paragraph(self, lines: Iterable[Text | str], *, prose: bool = False) -> None:
        """Print some lines and then a blank one, or nothing if there are none."""
        if lines := list(lines):
            for line in (*lines, ""):
                self.say(line, prose=prose)


def show_summary(summary: Summary, *, quiet: bool = False, report: str | None = None) -> None:
    """Print what a run found and the path of its `report`; with `quiet`, only what went wrong."""
    console = Stderr()
    if not quiet:
        _show_findings(console, summary, report)
    for kind, lines in figures.alerts(summary, _MAX_LINES).items():
        for text in lines:
            console.say(Text.assemble(_ALERTS[kind], text))
    if quiet:
        return
    if export := figures.exported(summary):
        console.say(f"Export: {export}")
    console.say(Text(_size_and_time(summary), "dim"))
    if report is not None:
        console.say(f"Report: {clipped(report, 2000)}")


def _show_findings(console: Stderr, summary: Summary, report: str | None) -> None:
    answer = figures.headline(summary)
    console.say()
    console.say(Text(str(answer), _STYLES[answer.tone]), prose=True)
    for detail in (*answer.details, *figures.input_notes(summary, _MAX_LINES)):
        console.say(clipped(detail, 600), prose=True)
    console.say()
    if summary.rows:
        console.paragraph(_verdicts(summary))
        checks = [*figures.checks(summary), *figures.duplicates(summary)]
        console.paragraph(_figure_line(figure, summary) for figure in checks)
    for grid in _dataset_grids(summary):
        console.paragraph(_grid_lines(grid))
    console.paragraph(_first_faults(summary, report))
    console.paragraph(_diagnosis(summary), prose=True)
    console.paragraph(_wrong_turns(summary))
    for title, graded in (("Answers", answer_grids), ("Play", play_grids)):
        for grid in graded(summary, _MAX_GRADED_GROUPS):
            heading = Text.assemble((title, "bold"), " (the player's mistakes, not the dataset's)")
            console.paragraph([heading, *_grid_lines(grid)])
    console.paragraph(figures.notes(summary), prose=True)


def _verdicts(summary: Summary) -> Iterator[Text]:
    for figure in figures.verdicts(summary):
        yield _figure_line(figure, summary)
        if figure.name == "invalid":
            yield from (_figure_line(error, summary, "  ") for error in figures.errors(summary))


def _figure_line(figure: figures.Figure, summary: Summary, indent: str = "") -> Text:
    """Lay out a count in plain columns, which neither wrap nor leave trailing spaces in a log."""
    width = len(f"{summary.rows:,}")
    numbers = f"{indent + figure.name:<16} {figure.number:>{width},}  {figure.share:>6}  "
    return Text.assemble((numbers, "" if figure.number else "dim"), (figure.meaning, "dim"))


def _dataset_grids(summary: Summary) -> Iterator[Grid]:
    graded = summary.answers is not None or summary.play is not None
    if summary.faulty or not graded:  # else the grading tables list the same groups
        for field, groups in list(summary.groups.items())[:_MAX_FIELDS]:
            yield figures.group_grid(field, groups, _MAX_LINES)
    if "source" not in summary.groups and (files := figures.file_grid(summary, _MAX_FILES)):
        yield files
    if summary.leak and (leaks := figures.leak_grid(summary)):
        yield leaks


def _grid_lines(grid: Grid) -> Iterator[Text]:
    """Lay out a table with its names to the left, and its numbers to the right."""
    rows = [grid.header]
    for name, cells in grid.rows:
        texts = (f"{cell.text} ({cell.aside})" if cell.aside else cell.text for cell in cells)
        rows.append([shortened(name, _NAME_WIDTH), *texts])
    header, *lines = figures.aligned(rows, right=range(1, len(grid.header)))
    yield from (Text(header, "dim"), *map(Text, lines))
    if grid.note:
        yield Text(f"({grid.note})", "dim")


def _first_faults(summary: Summary, report: str | None) -> Iterator[Text]:
    """List the first faults, less those of files that the headline has dealt with."""
    named = {files.source for files in summary.invalid_files}
    others = summary.faulty - sum(files.rows for files in summary.invalid_files)
    faults = [fault for fault in summary.first_faults or [] if others and fault.source not in named]
    for fault in faults:
        name = "" if fault.id is None else f" (id {clipped(fault.id, 60)})"
        place = f"{shortened(fault.source, 80)}, row {fault.row:,}{name}: "
        yield Text.assemble((place, "bold"), clipped(fault.reason, 300))
    if summary.first_faults and others and (more := summary.faulty - len(faults)):
        rest = f"and {counted(more, 'more faulty record')}" if faults else f"{more:,} are faulty"
        folder = shlex.quote(posixpath.dirname(report or ""))
        hint = f"; to list them, run: mmpipe show {clipped(folder, 2000)}" if report else ""
        yield Text(rest + hint, "dim")


def _diagnosis(summary: Summary) -> Iterator[Text]:
    for label, scorer, finding, advice in suspects(summary):
        yield Text.assemble(f"{label}: ", (scorer, "bold"), f" {finding} {advice}".rstrip())
    if reason := no_suspect(summary):
        yield Text(reason)


def _wrong_turns(summary: Summary) -> Iterator[str]:
    yield from (clipped(trait, 600) for trait in summary.traits or [])
    if summary.counterexample:
        yield "The simplest wrong turn, as a test:"
        yield f"    {failing_test(summary.counterexample)}"


def _size_and_time(summary: Summary) -> str:
    shards = summary.shards
    total = counted(shards.total, "shard")
    reused = f", {shards.reused:,} of {total} reused" if shards.reused else ""
    files = f" from {counted(summary.files, 'file')}" if summary.files else ""
    return f"{counted(summary.rows, 'record')}{files} in {duration(summary.seconds)}{reused}."


@contextmanager
def watching(quiet: bool = False, verbose: bool = False) -> Iterator[Progress]:
    """Print the log while the block runs, and yield the display that suits standard error.

    `quiet` prints only mmpipe's warnings. `verbose`, which overrides it, adds each task, retry,
    worker event and traceback, and other libraries' warnings.
    """
    console = Stderr()
    has_bar = console.is_interactive and not (quiet or verbose)
    level = logging.WARNING if quiet else logging.INFO
    with _handling(_Printer(console, has_bar, verbose), logging.DEBUG if verbose else level):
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
        label = "warning: " if record.levelno >= logging.WARNING else "", "bold yellow"
        text = "\n".join(clipped(line, 2000) for line in lines)
        self._console.say(Text.assemble("" if self._has_bar else f"{stamp} ", label, text))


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
