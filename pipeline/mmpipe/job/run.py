"""A run, from its config to its summary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from mmpipe.config.credentials import redacted_errors
from mmpipe.config.run import Config
from mmpipe.duplicates.stage import find_duplicates
from mmpipe.executor.progress import Logged, Progress
from mmpipe.executor.stage import RunState
from mmpipe.executor.workers import Workers
from mmpipe.export.folders import export_folders
from mmpipe.export.stage import export_records
from mmpipe.generate.stage import generate_input, generator_of
from mmpipe.job.finish import commit, summarise
from mmpipe.job.scan import plan_shards
from mmpipe.job.verify import verify_shards
from mmpipe.read.projection import Notes
from mmpipe.read.wordlist import load_spec
from mmpipe.storage.folder import SUCCESS
from mmpipe.storage.inputs import InputFile, InputListing, find_input
from mmpipe.storage.output import output_folder
from mmpipe.storage.ownership import OwnedFolder
from mmpipe.summary.summary import Summary

if TYPE_CHECKING:
    from distributed import Client

_BYTES_A_SECOND = 30e6  # that one process verifies, roughly. The scan gives a better estimate


def run_job(
    config: Config,
    *,
    client: Client | None = None,
    progress: Progress | None = None,
    fresh: bool = False,
    echo: bool = False,
    inputs: InputListing | None = None,
    inferred: Sequence[str] = (),
) -> Summary:
    """Verify a dataset, and write its results, export, summary and report.

    With `echo`, results also go to standard output. `inputs` stand in for the config's files.
    `inferred` is the evidence for a drafted config, which the summary repeats.
    Raises ConfigError, LockedError or RunError, which is Unfinished if only some shards failed.
    """
    with _started(config, client, progress or Logged(), fresh) as run:
        run.note(Notes(inferred=list(inferred)))
        list_inputs, exports = _check(run, inputs)
        with _locked(run, exports):  # nothing has been changed before here
            plan = plan_shards(list_inputs(), run)
            verified = verify_shards(plan, run, echo)
            duplicates = find_duplicates(verified.parts, verified.tally, verified.splits, run)
            exported = export_records(exports, plan.shards, verified.parts, duplicates, run)
            summary = summarise(plan, verified, duplicates, exported, run)
            return commit(summary, verified.parts, run)


@contextmanager
def _started(
    config: Config, client: Client | None, progress: Progress, fresh: bool
) -> Iterator[RunState]:
    """Start the workers, and let no credential out in an error."""
    with redacted_errors(config), Workers(config.cluster, progress.notice, client) as workers:
        progress.stage("starting", "")
        spec, folder = load_spec(config), output_folder(config.output)
        run = RunState(config, spec, folder, workers, progress, fresh)
        run.warn(spec.rules.warnings if spec.rules else ())
        yield run


def _check(
    run: RunState, inputs: InputListing | None
) -> tuple[Callable[[], list[InputFile]], list[OwnedFolder]]:
    """Return a function that gives the run's files, and the export's folders.

    Raises ConfigError for a run that cannot work.
    """
    generator = generator_of(run.config, run.spec.rules, run.output)
    found = None if generator else inputs or find_input(run.config)
    run.settle([file.name for file in found.files] if found else [])
    run.output.check(run.output.files())
    exports = export_folders(run.config, run.output, found.files if found else [])
    if generator:
        generator.check()

    def list_inputs() -> list[InputFile]:
        if generator:
            generate_input(generator, run)
        files, left_out = found or find_input(run.config)
        run.note(Notes(left_out=left_out))
        run.workers.expect(sum(file.size for file in files) / _BYTES_A_SECOND)
        return files

    return list_inputs, exports


@contextmanager
def _locked(run: RunState, exports: Sequence[OwnedFolder]) -> Iterator[None]:
    """Lock every folder that the run writes, and only then mark them as unfinished."""
    with ExitStack() as stack:
        for folder in (run.output, *exports):
            stack.enter_context(folder.locked())
        for export in exports:
            export.claim()
        run.output.begin()
        for export in exports:
            export.remove([SUCCESS])
            export.store.sync(export.root)
        if run.fresh:
            run.output.forget_all()
        yield
