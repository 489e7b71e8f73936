"""Print the closing summary to standard error."""

from collections.abc import Iterator
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from mmpipe.audit.summary import Summary
from mmpipe.parsing.phrases import clipped, duration
from mmpipe.parsing.values import counted
from mmpipe.report import figures
from mmpipe.report.headline import headline

_STYLES = {"good": "bold green", "bad": "bold red", "open": "bold yellow"}
_MAX_LINES = 10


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


def show_summary(summary: Summary, *, quiet: bool = False, report: str | None = None) -> None:
    """Print what a run found and the path of its `report`; with `quiet`, only what went wrong."""
    console = Stderr()
    if not quiet:
        answer = headline(summary)
        console.say()
        console.say(Text(str(answer), _STYLES[answer.tone]), prose=True)
        for detail in answer.details:
            console.say(clipped(detail, 600), prose=True)
        if summary.rows:
            console.say()
            for line in _table(summary):
                console.say(line)
        console.say()
        for line in _diagnosis(summary):
            console.say(line, prose=True)
    for label, style, lines in (
        ("warning", "yellow", figures.warnings(summary, _MAX_LINES)),
        ("failed", "red", figures.failures(summary, _MAX_LINES)),
        ("error", "red", figures.gates(summary)),
    ):
        for text in lines:
            console.say(Text.assemble((f"{label}: ", f"bold {style}"), text))
    if not quiet:
        console.say(Text(_size_and_time(summary), "dim"))
        if report is not None:
            console.say(f"Report: {clipped(report, 2000)}")


def _table(summary: Summary) -> Iterator[Text]:
    """Yield the counts in plain columns, which neither wrap nor leave trailing spaces in a log."""
    width = len(f"{summary.rows:,}")

    def row(figure: figures.Figure, indent: str = "") -> Text:
        numbers = f"{indent + figure.name:<16} {figure.number:>{width},}  {figure.share:>6}  "
        return Text.assemble((numbers, "" if figure.number else "dim"), (figure.meaning, "dim"))

    for figure in figures.verdicts(summary):
        yield row(figure)
        if figure.name == "invalid":
            yield from (row(error, indent="  ") for error in figures.errors(summary))
    if checks := figures.checks(summary):
        yield Text()
    yield from map(row, checks)


def _diagnosis(summary: Summary) -> Iterator[Text]:
    if summary.diagnosis:
        for finding in summary.diagnosis[:3]:
            best = finding is summary.diagnosis[0]
            explains = f" explains {finding.explains:,} of {finding.of:,}."
            advice = f" {clipped(finding.advice, 600)}" if best else ""
            lead = "Diagnosis: " if best else "Also possible: "
            yield Text.assemble(lead, (clipped(finding.scorer), "bold"), explains, advice)
    elif figures.scoring_faults(summary):
        if summary.diagnosis is None:
            yield Text("To look for the cause, set verify.explain=true.")
        else:
            yield Text("Diagnosis: no known wrong scorer was found to explain the faults.")


def _size_and_time(summary: Summary) -> str:
    shards = summary.shards
    total = counted(shards.total, "shard")
    reused = f", {shards.reused:,} of {total} reused" if shards.reused else ""
    files = f" from {counted(summary.files, 'file')}" if summary.files else ""
    return f"{counted(summary.rows, 'record')}{files} in {duration(summary.seconds)}{reused}."
