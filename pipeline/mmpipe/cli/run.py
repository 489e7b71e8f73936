"""`mmpipe run` and `mmpipe report`."""

from mmpipe.audit.summary import Summary, Unfinished
from mmpipe.cli.exits import Exit
from mmpipe.config.redaction import redact_url
from mmpipe.config.run import Config
from mmpipe.job.run import run_job
from mmpipe.parsing.values import printable
from mmpipe.report.page import render_page
from mmpipe.report.progress import watching
from mmpipe.report.terminal import show_summary
from mmpipe.storage.output import REPORT
from mmpipe.storage.parts import read_earlier, read_finished, write_report


def run_config(
    config: Config,
    *,
    fresh: bool = False,
    quiet: bool = False,
    verbose: bool = False,
    as_json: bool = False,
) -> Exit:
    """Run a job with progress on standard error, and print its summary."""
    try:
        with watching(quiet, verbose) as progress:
            summary = run_job(config, fresh=fresh, progress=progress)
    except Unfinished as unfinished:
        summary = unfinished.summary
    if as_json:
        print(summary.model_dump_json(indent=2, ensure_ascii=True))
    page = f"{redact_url(config.output.path).rstrip('/')}/{REPORT}"
    show_summary(summary, quiet=quiet, report=page if summary.complete else None)
    return exit_code(summary)


def exit_code(summary: Summary) -> Exit:
    if not summary.complete:
        return Exit.UNFINISHED
    return Exit.FINISHED if summary.passed else Exit.TRIPPED


def rewrite_report(folder: str) -> None:
    """Write a finished run's report again, and print its path."""
    summary, parts = read_finished(folder)
    page = render_page(summary, parts, read_earlier(folder))
    print(printable(write_report(folder, page)))
