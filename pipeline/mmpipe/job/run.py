"""A run, from its config to its summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mmpipe.audit.summary import Summary
from mmpipe.config.redaction import redacted_errors
from mmpipe.config.run import Config
from mmpipe.executor.connect import open_executor
from mmpipe.job.committing import commit
from mmpipe.job.duplicates_stage import find_duplicates
from mmpipe.job.generate_stage import check_possible, generate_input, generator_of
from mmpipe.job.scan_stage import plan_shards
from mmpipe.job.spec import load_spec
from mmpipe.job.state import RunState
from mmpipe.job.summarising import summarise
from mmpipe.job.verify_stage import verify_shards
from mmpipe.report.events import Logged, Progress
from mmpipe.storage import output
from mmpipe.storage.inputs import InputFile, InputListing, find_input

if TYPE_CHECKING:
    from distributed import Client


def run_job(
    config: Config,
    *,
    client: Client | None = None,
    progress: Progress | None = None,
    fresh: bool = False,
    echo: bool = False,
    inputs: InputListing | None = None,
) -> Summary:
    """Verify a dataset, and write its results, summary and report.

    With `echo`, results also go to standard output. `inputs` stand in for the config's files.
    Raises ConfigError, LockedError or RunError, which is Unfinished if only some shards failed.
    """
    with _started(config, client, progress or Logged(), fresh) as run:
        list_inputs = _check(run, inputs)
        with run.output.locked():  # nothing has been changed before here
            _begin(run)
            plan = plan_shards(list_inputs(), run)
            verified = verify_shards(plan, run, echo)
            duplicates = find_duplicates(verified.parts, verified.tally.groups, run)
            summary = summarise(plan, verified, duplicates, run)
            return commit(summary, verified.parts, run)


@contextmanager
def _started(
    config: Config, client: Client | None, progress: Progress, fresh: bool
) -> Iterator[RunState]:
    """Start the workers, and let no credential out in an error."""
    with (
        redacted_errors(config),
        open_executor(config.cluster, client, progress.notice) as connect,
    ):
        progress.stage("starting", "")
        spec, folder = load_spec(config), output.output_folder(config.output)
        run = RunState(config, spec, folder, connect, progress, fresh)
        run.warn(spec.rules.warnings if spec.rules else ())
        yield run


def _check(run: RunState, inputs: InputListing | None) -> Callable[[], list[InputFile]]:
    """Raise ConfigError for a run that cannot work, or return a function that gives its files."""
    generator = generator_of(run.config, run.spec.rules, run.output)
    found = None if generator else inputs or find_input(run.config)
    output.check_output(run.output)
    if generator:
        check_possible(generator, run.connect())

    def list_inputs() -> list[InputFile]:
        if generator:
            generate_input(generator, run)
        files, warnings = found or find_input(run.config)
        run.warn(warnings)
        return files

    return list_inputs


def _begin(run: RunState) -> None:
    output.begin(run.output)
    if run.fresh:
        run.output.forget_all()
