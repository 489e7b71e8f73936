"""The commands that run a job or show one again: `run`, `verify` and `report`."""

import os
import shutil
import stat
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmpipe.cli.dry_run import show_plan
from mmpipe.cli.exits import Exit
from mmpipe.cli.init import check_rules, draft_if_needed
from mmpipe.config.credentials import redact_url
from mmpipe.config.run import Config, config_from
from mmpipe.config.sections import ClusterConfig
from mmpipe.errors import ConfigError
from mmpipe.job.run import run_job
from mmpipe.parsing.values import printable
from mmpipe.read.wordlist import written_rules
from mmpipe.report.page import render_page
from mmpipe.report.terminal import show_summary, watching
from mmpipe.storage.inputs import InputListing, find_input
from mmpipe.storage.output import REPORT, read_earlier, read_finished, write_report
from mmpipe.summary.summary import Summary, Unfinished

_STANDARD = "-"


def run_config(
    config: Config,
    *,
    fresh: bool = False,
    quiet: bool = False,
    verbose: bool = False,
    as_json: bool = False,
    inputs: InputListing | None = None,
    inferred: Sequence[str] = (),
) -> Exit:
    """Run a job with progress on standard error, and print its summary."""
    try:
        with watching(quiet, verbose) as progress:
            summary = run_job(
                config, fresh=fresh, progress=progress, inputs=inputs, inferred=inferred
            )
    except Unfinished as unfinished:
        summary = unfinished.summary
    if as_json:
        print(summary.model_dump_json(indent=2, ensure_ascii=True))
    page = f"{redact_url(config.output.path).rstrip('/')}/{REPORT}"
    show_summary(summary, quiet=quiet, report=page if summary.complete else None)
    return _exit_code(summary)


def _exit_code(summary: Summary) -> Exit:
    if not summary.complete:
        return Exit.UNFINISHED
    return Exit.FINISHED if summary.passed else Exit.TRIPPED


def rewrite_report(folder: str) -> None:
    """Write a finished run's report again, and print its path."""
    summary, parts = read_finished(folder)
    page = render_page(summary, parts, read_earlier(folder))
    print(printable(write_report(folder, page)))


def verify_files(
    files: Sequence[str],
    rules: str | None,
    sets: Sequence[str],
    explain: bool,
    output: str | None,
    dry_run: bool,
) -> Exit:
    """Verify files into the folder `output`, or else to standard output."""

    def config_of(paths: Sequence[str]) -> Config:
        settings: dict[str, Any] = {
            "input": {"path": list(paths)},
            "rules": rules and written_rules(rules),
            "verify": {"explain": explain},
            "output": {"path": output or _STANDARD},
        }
        return config_from(settings, Path(), sets)

    config = config_of(files)
    check_rules(config)  # a wrong call fails before standard input is waited for
    with TemporaryDirectory(prefix="mmpipe-") as scratch:
        paths = [_spooled(file, Path(scratch)) if _is_stream(file) else file for file in files]
        inputs, inferred, spooled = None, [], config_of(paths)
        if not config.input.generate:
            # Apart, so that the scratch folder is no part of the other files' names.
            groups = groupby(paths, key=lambda path: path.startswith(scratch))
            found = [find_input(config_of(list(group))) for _, group in groups]
            inputs = InputListing(*(list(chain(*lists)) for lists in zip(*found, strict=True)))
            if isinstance(draft := draft_if_needed(config, inputs.files), Exit):
                return draft
            if draft is not None:
                spooled, inferred = draft.applied_to(spooled), draft.evidence
        if dry_run:
            is_printed = config.output.path == _STANDARD
            return show_plan(_to_scratch(spooled, Path(scratch)) if is_printed else spooled)
        if config.output.path != _STANDARD:
            return run_config(spooled, inputs=inputs, inferred=inferred)
        return _print_results(_to_scratch(spooled, Path(scratch)), inputs, inferred)


def _to_scratch(config: Config, scratch: Path) -> Config:
    """Return the settings for standard output: a run in this process, into a scratch folder."""
    if "format" in config.output.model_fields_set and config.output.format != "jsonl":
        raise ConfigError("standard output takes only JSON lines; for Parquet, give -o DIR")
    output = config.output.model_copy(update={"path": f"{scratch}/_results", "format": "parquet"})
    cluster = ClusterConfig(workers=0, shard_rows=config.cluster.shard_rows)
    return config.model_copy(update={"output": output, "cluster": cluster})


def _print_results(config: Config, inputs: InputListing | None, inferred: Sequence[str]) -> Exit:
    try:
        summary = run_job(config, echo=True, inputs=inputs, inferred=inferred)
    except Unfinished as unfinished:
        summary = unfinished.summary
    show_summary(summary)
    return _exit_code(summary)


def _is_stream(path: str) -> bool:
    try:
        return path == _STANDARD or stat.S_ISFIFO(os.stat(path).st_mode) or path == "/dev/stdin"
    except (OSError, ValueError):
        return False


def _spooled(path: str, folder: Path) -> str:
    """Copy a stream to a file, as readers must seek, and return its path."""
    copy = folder / ("stdin" if path == _STANDARD else Path(path).name)
    if copy.exists():
        raise ConfigError(f"{path} is given twice, but a stream can be read only once")
    source = nullcontext(sys.stdin.buffer) if path == _STANDARD else open(path, "rb")  # noqa: SIM115
    with source as stream, copy.open("wb") as sink:
        shutil.copyfileobj(stream, sink)
    return str(copy)
