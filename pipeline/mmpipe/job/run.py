"""A run, from its config to its summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from mmpipe.config.credentials import redacted_errors
from mmpipe.config.run import Config
from mmpipe.duplicates.stage import find_duplicates
from mmpipe.executor.progress import Logged, Progress
from mmpipe.executor.stage import RunState
from mmpipe.executor.workers import Workers
from mmpipe.export import export_folders, export_records
from mmpipe.generate.stage import GenerateTask, generate_input, generator_of
from mmpipe.job.finish import commit, summarise
from mmpipe.job.scan import plan_shards
from mmpipe.job.verify import verify_shards
from mmpipe.read.projection import Notes
from mmpipe.read.wordlist import load_spec
from mmpipe.storage.folder import SUCCESS
from mmpipe.storage.inputs import InputListing, find_input
from mmpipe.storage.output import output_folder
from mmpipe.storage.ownership import OwnedFolder
from mmpipe.summary.summary import Summary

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
    inferred: Sequence[str] = (),
) -> Summary:
    """Verify a dataset, and write its results, export, summary and report.

    With `echo`, results also go to standard output. `inputs` stand in for the config's files.
    `inferred` is the evidence for a drafted config, which the summary repeats.
    Raises ConfigError, LockedError or RunError, which is Unfinished if only some shards failed.
    """
    with started(config, progress or Logged(), client, fresh) as run:
        run.note(Notes(inferred=list(inferred)))
        generator, found, exports = check_job(run, inputs)
        with _locked(run, exports):  # nothing has been changed before here
            if generator:
                generate_input(generator, run)
            plan = plan_shards(found or find_input(run.config), run)
            verified = verify_shards(plan, run, echo)
            duplicates = find_duplicates(verified.parts, verified.tally, verified.splits, run)
            exported = export_records(exports, plan.shards, verified.parts, duplicates, run)
            summary = summarise(plan, verified, duplicates, exported, run)
            return commit(summary, verified.parts, run)


@contextmanager
def started(
    config: Config, progress: Progress, client: Client | None = None, fresh: bool = False
) -> Iterator[RunState]:
    """Yield a new run, with its workers, and let no credential out in an error."""
    with redacted_errors(config), Workers(config.cluster, progress.notice, client) as workers:
        progress.stage("starting", "")
        spec, folder = load_spec(config), output_folder(config.output)
        run = RunState(config, spec, folder, workers, progress, fresh)
        run.warn(spec.rules.warnings if spec.rules else ())
        yield run


class Checked(NamedTuple):
    """What a run will read, and where it will export."""

    generator: GenerateTask | None
    found: InputListing | None  # None: the generator makes the files first
    exports: list[OwnedFolder]


def check_job(run: RunState, inputs: InputListing | None = None) -> Checked:
    """Look at a run's input and folders, changing nothing. Raises ConfigError if it cannot work."""
    generator = generator_of(run.config, run.spec.rules, run.output)
    found = None if generator else inputs or find_input(run.config)
    run.settle([file.name for file in found.files] if found else [])
    run.output.check(run.output.files())
    exports = export_folders(run.config, run.output, found.files if found else [])
    if generator:
        generator.check()
    return Checked(generator, found, exports)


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
