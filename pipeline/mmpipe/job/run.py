"""A run, from its config to its summary."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmpipe.job import output
from mmpipe.job.config import Config
from mmpipe.job.connecting import open_pool
from mmpipe.job.failures import Failed, explained, public, sentence
from mmpipe.job.generating import check_possible, generate, generator_of
from mmpipe.job.inputs import InputFile, changed_files, find_input
from mmpipe.job.ledger import Ledger
from mmpipe.job.plan import Shard, cut
from mmpipe.job.pool import Pool, Work
from mmpipe.job.summary import Failure, Summary, Unfinished, summarise
from mmpipe.job.survey import Survey, Surveyor
from mmpipe.job.surveying import forget_surveys, survey_or_recall
from mmpipe.job.task import Job
from mmpipe.job.watcher import Finish, Silent, Watcher
from mmpipe.parsing.values import counted

if TYPE_CHECKING:
    from distributed import Client


def run_job(
    config: Config,
    *,
    client: Client | None = None,
    fresh: bool = False,
    watcher: Watcher | None = None,
    finish: Finish | None = None,
) -> Summary:
    """Raises ConfigError, LockedError or RunError, which is Unfinished if only shards failed."""
    started, watcher = time.monotonic(), watcher or Silent()
    with explained(config), open_pool(config.cluster, client, watcher.notice) as pool:
        watcher.stage("starting", "")
        job = Job(config.recipe(), output.output_folder(config.output), config.output.format)
        generator = generator_of(config, job.recipe.rules, job.output)
        found = None if generator else find_input(config)
        output.check_output(job.output)
        if generator:
            check_possible(generator, pool())
        with job.output.held():  # nothing has been changed before here
            output.begin(job.output)
            if fresh:
                job.output.forget(lambda _: True)
                forget_surveys(job.output)
            if generator:
                generate(generator, pool(), watcher, fresh)
            files, warnings = found or find_input(config)
            ledger = _verify(config, job, files, pool(), watcher)
            watcher.stage("finishing", "")
            summary = summarise(
                ledger.tally,
                config,
                files=len(files),
                shards=ledger.shards,
                failures=ledger.failures(),
                warnings=[*warnings, *ledger.warnings()],
            )
            return _end(config, job, ledger, summary, finish, started)


def _verify(
    config: Config, job: Job, files: Sequence[InputFile], pool: Pool, watcher: Watcher
) -> Ledger:
    watcher.stage("surveying", counted(len(files), "file"))
    surveyor = Surveyor(job.recipe, config.cluster.shard_rows)
    surveys = survey_or_recall(files, surveyor, pool, watcher, job.output)
    plan: list[Shard] = []
    for file in files:
        if isinstance(survey := surveys[file.name], Survey):
            plan += cut(file, survey, by_cost=config.cluster.shard_rows is None)
    ledger = Ledger(config, job, plan, watcher)
    unreadable = {name: each for name, each in surveys.items() if isinstance(each, Failed)}
    for name, failed in unreadable.items():
        ledger.fail(name, None, failed.error)
    # A file that cannot be read today may be back tomorrow, so its parts stay.
    output.remove_stale(job.output, set(map(job.part, plan)), spared=unreadable)
    watcher.stage("verifying", f"{counted(len(files), 'file')} in {counted(len(plan), 'shard')}")
    pool.run(Work(job, plan, [shard.fill for shard in plan], ledger.done, ledger.beat))
    failed_already = {failure.source for failure in ledger.failures()}
    for file in changed_files(file for file in files if file.name not in failed_already):
        ledger.fail(file.name, None, f"{file.name} changed during the run")
    return ledger


def _end(
    config: Config,
    job: Job,
    ledger: Ledger,
    summary: Summary,
    finish: Finish | None,
    started: float,
) -> Summary:
    def fail(name: str, error: Exception) -> None:
        summary.complete = summary.passed = False
        summary.failures.append(Failure(source=name, error=public(sentence(error), config)))

    summary.seconds = round(time.monotonic() - started, 3)
    if finish:
        try:
            summary.diagnosis, report, warnings = finish(summary, ledger.parts(), job.recipe)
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
