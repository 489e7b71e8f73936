"""A run, from its config to its summary."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmpipe.audit.summary import Failure, Summary, Unfinished, summarise
from mmpipe.config.redaction import redact, redacted_errors
from mmpipe.config.run import Config
from mmpipe.errors import format_error
from mmpipe.executor.base import Executor, Failed, Work
from mmpipe.executor.connect import open_executor
from mmpipe.job.generate_stage import check_possible, generate, generator_of
from mmpipe.job.plan import Shard, cut
from mmpipe.job.scan import Scan, Scanner
from mmpipe.job.scan_stage import forget_scans, scan_or_recall
from mmpipe.job.spec import load_spec
from mmpipe.job.state import RunState
from mmpipe.job.verify_stage import ShardTask
from mmpipe.parsing.values import counted
from mmpipe.report.events import Finish, Progress, Silent
from mmpipe.storage import output
from mmpipe.storage.inputs import InputFile, changed_files, find_input

if TYPE_CHECKING:
    from distributed import Client


def run_job(
    config: Config,
    *,
    client: Client | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
    finish: Finish | None = None,
) -> Summary:
    """Raises ConfigError, LockedError or RunError, which is Unfinished if only shards failed."""
    started, progress = time.monotonic(), progress or Silent()
    with (
        redacted_errors(config),
        open_executor(config.cluster, client, progress.notice) as executor,
    ):
        progress.stage("starting", "")
        job = ShardTask(
            load_spec(config), output.output_folder(config.output), config.output.format
        )
        generator = generator_of(config, job.spec.rules, job.output)
        found = None if generator else find_input(config)
        output.check_output(job.output)
        if generator:
            check_possible(generator, executor())
        with job.output.locked():  # nothing has been changed before here
            output.begin(job.output)
            if fresh:
                job.output.forget(lambda _: True)
                forget_scans(job.output)
            if generator:
                generate(generator, executor(), progress, fresh)
            files, warnings = found or find_input(config)
            state = _verify(config, job, files, executor(), progress)
            progress.stage("finishing", "")
            summary = summarise(
                state.tally,
                config,
                files=len(files),
                shards=state.shards,
                failures=state.failures(),
                warnings=[*warnings, *state.warnings()],
            )
            return _end(config, job, state, summary, finish, started)


def _verify(
    config: Config,
    job: ShardTask,
    files: Sequence[InputFile],
    executor: Executor,
    progress: Progress,
) -> RunState:
    progress.stage("surveying", counted(len(files), "file"))
    scanner = Scanner(job.spec, config.cluster.shard_rows)
    scans = scan_or_recall(files, scanner, executor, progress, job.output)
    plan: list[Shard] = []
    for file in files:
        if isinstance(scan := scans[file.name], Scan):
            plan += cut(file, scan, by_cost=config.cluster.shard_rows is None)
    state = RunState(config, job, plan, progress)
    unreadable = {name: each for name, each in scans.items() if isinstance(each, Failed)}
    for name, failed in unreadable.items():
        state.fail(name, None, failed.error)
    # A file that cannot be read today may be back tomorrow, so its parts stay.
    output.remove_stale(job.output, set(map(job.part, plan)), spared=unreadable)
    progress.stage("verifying", f"{counted(len(files), 'file')} in {counted(len(plan), 'shard')}")
    executor.run(Work(job, plan, [shard.weight for shard in plan], state.done, state.heartbeat))
    failed_already = {failure.source for failure in state.failures()}
    for file in changed_files(file for file in files if file.name not in failed_already):
        state.fail(file.name, None, f"{file.name} changed during the run")
    return state


def _end(
    config: Config,
    job: ShardTask,
    state: RunState,
    summary: Summary,
    finish: Finish | None,
    started: float,
) -> Summary:
    def fail(name: str, error: Exception) -> None:
        summary.complete = summary.passed = False
        summary.failures.append(Failure(source=name, error=redact(format_error(error), config)))

    summary.seconds = round(time.monotonic() - started, 3)
    if finish:
        try:
            summary.diagnosis, report, warnings = finish(summary, state.parts(), job.spec)
            summary.warnings += warnings
            job.output.publish(output.REPORT, report.encode())
        except Exception as error:
            fail(output.REPORT, error)
    summary.seconds = round(time.monotonic() - started, 3)
    try:
        output.end(job.output, summary.model_dump_json(indent=2) + "\n", summary.complete)
    except OSError as error:
        fail(str(job.output), error)
    if not summary.complete:
        more = f", and {len(summary.failures) - 1:,} more" if len(summary.failures) > 1 else ""
        raise Unfinished(f"did not finish: {summary.failures[0]}{more}", summary)
    return summary
