"""A run, from its config to its summary, and the preview of one that `--dry-run` shows."""

from __future__ import annotations

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from heapq import nsmallest
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from xxhash import xxh3_128

from mmpipe.config.credentials import redact, redacted_errors
from mmpipe.config.run import Config, VerifySpec
from mmpipe.config.sections import NO_VALUE, ClusterConfig
from mmpipe.diagnosis.diagnose import diagnose_run
from mmpipe.duplicates import Duplicates, find_duplicates
from mmpipe.errors import format_error
from mmpipe.executor.stage import RunState
from mmpipe.executor.work import Logged, Progress
from mmpipe.executor.workers import Workers
from mmpipe.export import export_folders, export_records
from mmpipe.generate.stage import GenerateTask, Slice, generate_input, generator_of
from mmpipe.job.scan import ShardPlan, plan_shards
from mmpipe.job.verify import Verified, verify_shards
from mmpipe.read.projection import Notes
from mmpipe.read.wordlist import load_spec
from mmpipe.report.boards import first_faults, invalid_files
from mmpipe.report.page import render_page
from mmpipe.storage.folder import SUCCESS, OwnedFolder
from mmpipe.storage.inputs import InputListing, find_input
from mmpipe.storage.output import DATASET_CARD, REPORT, StoredPart, dataset_card, output_folder
from mmpipe.summary.counts import Counts, Tally
from mmpipe.summary.summary import (
    Exported,
    Failure,
    Summary,
    Unfinished,
    check_gate_groups,
    tripped_gates,
)

if TYPE_CHECKING:
    from distributed import Client

_MOST_SOURCES = 100  # that the summary names
_GENERATED_TO_SHOW = 20  # records, in a preview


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
    with _started(config, progress or Logged(), client, fresh) as run:
        run.note(Notes(inferred=list(inferred)))
        generator, found, exports = _check_job(run, inputs)
        with _locked(run, exports):  # nothing has been changed before here
            if generator:
                generate_input(generator, run)
            plan = plan_shards(found or find_input(run.config), run)
            verified = verify_shards(plan, run, echo)
            duplicates = find_duplicates(verified.parts, verified.tally, verified.splits, run)
            exported = export_records(exports, plan.shards, verified.parts, duplicates, run)
            summary = _summarise(plan, verified, duplicates, exported, run)
            return _commit(summary, verified.parts, run)


@contextmanager
def _started(
    config: Config, progress: Progress, client: Client | None = None, fresh: bool = False
) -> Iterator[RunState]:
    """Yield a new run, with its workers, and let no credential out in an error."""
    with redacted_errors(config), Workers(config.cluster, progress.notice, client) as workers:
        progress.stage("starting", "")
        spec, folder = load_spec(config), output_folder(config.output)
        run = RunState(config, spec, folder, workers, progress, fresh)
        run.warn(spec.rules.warnings if spec.rules else ())
        yield run


def _check_job(
    run: RunState, inputs: InputListing | None = None
) -> tuple[GenerateTask | None, InputListing | None, list[OwnedFolder]]:
    """Return a run's generator or else its files, and its export's folders, changing nothing.

    Raises ConfigError if the run cannot work.
    """
    generator = generator_of(run.config, run.spec.rules, run.output)
    found = None if generator else inputs or find_input(run.config)
    run.settle([file.name for file in found.files] if found else [])
    run.output.check(run.output.files())
    exports = export_folders(run.config, run.output, found.files if found else [])
    if generator:
        generator.check()
    return generator, found, exports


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


# The end of a run


def _summarise(
    plan: ShardPlan,
    verified: Verified,
    duplicates: Duplicates | None,
    exported: Exported | None,
    run: RunState,
) -> Summary:
    """Return the run's summary, without its diagnosis."""
    run.progress.stage("finishing", "")
    tally, config, failures = verified.tally, run.config, run.failures()
    sources = _count_sources(verified.parts)
    if duplicates:
        duplicates.copy_counts(tally, sources)
    tripped = list(tripped_gates(tally, sources, config, _rows_before(run)))
    if failures:  # the records that are missing may be in what failed
        tripped = [each for each in tripped if each.gate not in ("min_rows", "max_shrink")]
    else:
        check_gate_groups(tally, config)
    run.warn(_never_found(tally))
    counts = dict(tally)
    for name in ("errors", "solution_counts", "turn_counts"):
        counts[name] = dict(sorted(counts[name].items()))
    return Summary(
        **counts,
        run_id=run.run_id,
        started_at=run.started_at,
        input_digest=_input_digest(plan, run),
        complete=not failures,
        passed=not failures and not tripped,
        tripped=tripped,
        failures=failures,
        warnings=run.warnings(),
        left_out=run.notes("left_out"),
        inferred=run.notes("inferred"),
        diagnosis=[] if config.verify.explain else None,
        splits=duplicates.splits if duplicates else None,
        leaks=duplicates.leaks if duplicates else None,
        export=exported,
        sources=_faultiest(sources),
        files=len(plan.files),
        shards=verified.shards,
        seconds=run.seconds(),
        config=config.redacted(),
    )


def _input_digest(plan: ShardPlan, run: RunState) -> str:
    """Hash the files' names and digests, and the word list. It is the same in every release."""
    digest = xxh3_128(json.dumps(sorted(plan.digests.items())).encode())
    if (rules := run.spec.rules) and rules.listed:
        digest.update(rules.listed)
    if rules and rules.guesses:
        digest.update(b"\xff" + rules.guesses)  # no code holds that byte
    return digest.hexdigest()


def _count_sources(parts: Sequence[StoredPart]) -> dict[str, Counts]:
    sources: dict[str, Counts] = defaultdict(Counts)
    for part in parts:
        sources[part.source].add(part.tally)
    return sources


def _rows_before(run: RunState) -> int | None:
    """Return the records of the last run that passed, if this one is to be held to them."""
    if run.fresh or run.config.gates.max_shrink is None:
        return None
    passed = [summary.rows for summary in run.output.earlier_summaries() if summary.passed]
    return passed[-1] if passed else None


def _faultiest(sources: Mapping[str, Counts]) -> dict[str, Counts]:
    names = nsmallest(_MOST_SOURCES, sources, key=lambda name: (-sources[name].faulty, name))
    return {name: sources[name] for name in names}


def _never_found(tally: Tally) -> Iterator[str]:
    """Warn of each `group_by` field that no record had, as it may be misspelt."""
    if tally.rows == tally.verdicts["invalid"]:
        return
    for field, groups in tally.groups.items():
        if set(groups) == {NO_VALUE}:
            yield f"output.group_by has {field!r}, but no record had that field"


def _commit(summary: Summary, parts: Sequence[StoredPart], run: RunState) -> Summary:
    """Add the diagnosis, and write the report, the summary and `_SUCCESS`. Raises Unfinished."""

    def fail(name: str, error: Exception) -> None:
        summary.complete = summary.passed = False
        summary.failures.append(Failure(source=name, error=redact(format_error(error), run.config)))

    try:
        if run.spec.verify.explain:
            summary = diagnose_run(summary, parts, run.spec.rules)
        summary.first_faults = first_faults(summary, parts)
        summary.invalid_files = invalid_files(summary, parts)
        page = render_page(summary, parts, run.output.earlier_summaries())
        run.output.publish(REPORT, page.encode())
        run.output.publish(DATASET_CARD, dataset_card(run.spec, run.config.output.format))
    except Exception as error:
        fail(REPORT, error)
    summary.seconds = run.seconds()
    try:
        run.output.end(summary)
    except OSError as error:
        fail(str(run.output), error)
    if not summary.complete:
        raise Unfinished(summary)
    return summary


# The preview, which changes nothing


class PlannedFile(NamedTuple):
    """A file of the input, and how it would be cut."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    size: int | None = None  # None: yet to be generated, and `open` gives its first records
    format: str | None = None
    rows: int | None = None  # None: unknown until it is read. In JSON lines, blank ones count
    shards: int = 0  # for a file yet to be generated, at least this many
    error: str | None = None


class Preview(NamedTuple):
    """The files that a run would read."""

    files: list[PlannedFile]
    left_out: list[str]
    spec: VerifySpec

    @property
    def shards(self) -> int:
        return sum(file.shards for file in self.files)


def preview_job(config: Config) -> Preview:
    """Scan the input in this process. Raises ConfigError where a run would."""
    here = ClusterConfig(workers=0, shard_rows=config.cluster.shard_rows)
    with _started(config.model_copy(update={"cluster": here}), Progress()) as run:
        generator, found, _ = _check_job(run)
        if generator and not all(map(generator.is_made, generator.slices())):
            return Preview([_unmade(generator, each) for each in generator.slices()], [], run.spec)
        found = found or find_input(config)
        plan = plan_shards(found, run, is_dry=True)
    shards = defaultdict(list)
    for shard in plan.shards:
        shards[shard.file.name].append(shard)
    files = []
    for file in plan.files:
        planned = PlannedFile(file.name, file.open, file.size)
        if own := shards[file.name]:
            rows = None if own[0].rows is None else sum(shard.rows or 0 for shard in own)
            files.append(planned._replace(format=own[0].format.name, rows=rows, shards=len(own)))
        else:
            files.append(planned._replace(error=redact(plan.unreadable[file.name], config)))
    return Preview(files, found.left_out, run.spec)


def _unmade(generator: GenerateTask, piece: Slice) -> PlannedFile:
    """Plan a file that is yet to be generated."""

    def first_records() -> BinaryIO:
        stop = min(piece.stop, piece.start + _GENERATED_TO_SHOW)
        generator.write(piece._replace(stop=stop), sink := io.BytesIO())
        sink.seek(0)
        return sink

    return PlannedFile(piece.name, first_records, None, generator.format, generator.rows(piece), 1)
