"""The verifying stage: turn every shard into a part of the results, and add up their counts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputFormat
from mmpipe.errors import Fatal, format_error
from mmpipe.executor.stage import Done, FileStage, RunState, run_stage
from mmpipe.executor.work import Failed, report_rows
from mmpipe.job import hard
from mmpipe.job.hard import PutOff, PuzzleRange, ShardSolver
from mmpipe.job.scan import ShardPlan, spec_fingerprint
from mmpipe.parsing.values import counted
from mmpipe.results.result import result_schema
from mmpipe.results.verify import verify_file
from mmpipe.results.writers import print_results, table_writer
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.folder import NoContents
from mmpipe.storage.inputs import Shard, changed_files
from mmpipe.storage.output import (
    GROUPS,
    PartContents,
    StoredPart,
    group_file,
    part_name,
    writing_groups,
)
from mmpipe.summary.counts import Tally, count_batch
from mmpipe.summary.summary import Shards
from mmpipe.validate.observations import Observations


class Verified(NamedTuple):
    """What the verifying stage leaves: the parts in input order, and their counts."""

    parts: list[StoredPart]
    tally: Tally
    shards: Shards
    splits: list[str]  # their names, in order


def verify_shards(plan: ShardPlan, run: RunState, echo: bool = False) -> Verified:
    """Verify every shard that has no checkpoint, and remove the parts that are not planned.

    Raises Misunderstood.
    """
    config, shards = run.config, plan.shards
    task = ShardTask(run.output, run.spec, config.output.format, echo, config.keeps_groups)
    planned = list(map(task.file, shards))
    # A file that cannot be read today may be back tomorrow, so its parts stay.
    run.output.remove_stale(set(planned), spared=plan.unreadable)
    grouped = [group_file(run.output, part)[1] for part in planned if task.keeps_groups]
    run.output.scratch(GROUPS).keep_only(grouped)

    run.workers.expect(sum(shard.seconds for shard in shards))
    collector = _Collector(task, run, len(shards))
    detail = f"{counted(len(plan.files), 'file')} in {counted(len(shards), 'shard')}"
    collector.verify(shards, detail)

    failed = {failure.source for failure in run.failures()}
    for file in changed_files(file for file in plan.files if file.name not in failed):
        run.fail(file.name, None, f"{file.name} changed during the run")
    if not run.failures():  # else what was not read may hold what was not found
        collector.check_observations()
    parts = [collector.parts[name] for name in planned if name in collector.parts]
    return Verified(parts, collector.tally, collector.shards, collector.observations.splits)


class PipeClosed(Fatal, BrokenPipeError):
    """Nobody reads the results on standard output any more."""


class _Unsolved(PartContents):
    """What a shard returns in place of a part, if it has put off some puzzles."""

    puzzles: list[PuzzleRange]


@dataclass(frozen=True)
class ShardTask(FileStage[Shard, PartContents]):
    """Verifies a shard into its part, and with `echo` to standard output as well."""

    name = "verifying"
    contents = PartContents

    spec: VerifySpec
    format: OutputFormat
    echo: bool = False
    keeps_groups: bool = False
    may_put_off: bool = False  # the puzzles that are left, if it is far slower than planned
    is_resumed: bool = False  # some hard puzzles' rows may be stored

    def file(self, shard: Shard) -> str:
        return part_name(shard.file.name, shard.number, self.format)

    def key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on, except the budget."""
        return fingerprint(self._settings, self.file(shard), shard.content, shard.span)

    def answers_key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on."""
        return fingerprint(self.key(shard), self.spec.verify.budget_seconds)

    def restore(self, shard: Shard) -> PartContents | None:
        contents = super().restore(shard)
        if contents is None:
            return None
        if contents.tally.ran_out and self.spec.verify.budget_seconds > contents.budget_seconds:
            return None
        folder, name = group_file(self.folder, self.file(shard))
        if self.keeps_groups and folder.reusable(name, self.key(shard), NoContents) is None:
            return None
        return contents

    def compute(self, shard: Shard) -> PartContents:
        try:
            return super().compute(shard)
        except PutOff as put_off:
            return _Unsolved(puzzles=put_off.unsolved)

    def describe(self, shard: Shard) -> str:
        return f"{shard.file.name} shard {shard.number}"

    def weight(self, shard: Shard) -> float:
        return shard.weight

    def rows(self, shard: Shard, contents: PartContents | None = None) -> int | None:
        return shard.rows if contents is None else contents.tally.rows

    def write(self, shard: Shard, sink: BinaryIO) -> PartContents:
        seconds = hard.allowance(shard.seconds) if self.may_put_off else math.inf
        solver = ShardSolver(self.folder, self.answers_key(shard), seconds, self.is_resumed)
        found = PartContents(budget_seconds=self.spec.verify.budget_seconds)
        groups = writing_groups(self.folder, self.file(shard), self.key(shard), self.spec.group_by)
        with (
            shard.file.open() as file,
            groups if self.keeps_groups else nullcontext() as keep,
            table_writer(self.format, sink, result_schema(self.spec)) as write,
        ):
            name = shard.file.name
            for results in verify_file(
                file, name, self.spec, shard.span, shard.format, found.notes, solver.solve
            ):
                write(results.table)
                if keep:
                    keep(results.groups)
                if self.echo:
                    _print(results.table)
                found.tally.add(count_batch(results))
                found.observations.extend(results.observations)
                found.observations.check_splits()
                if report_rows(found.tally.rows):
                    self.folder.check_locked()  # a cluster runs a task on after its run has ended
            solver.finish()
        return found

    @cached_property
    def _settings(self) -> str:
        return spec_fingerprint(self.spec)


def _print(table: pa.Table) -> None:
    """Write results to standard output. If that fails, no other shard could do better."""
    try:
        print_results(table)
    except BrokenPipeError:
        raise PipeClosed("standard output was closed") from None
    except OSError as error:
        raise Fatal(format_error(error)) from None


class _Collector:
    """Runs the shards' tasks, and adds up what they return."""

    def __init__(self, task: ShardTask, run: RunState, shards: int) -> None:
        self._task, self._run = task, run
        self.parts: dict[str, StoredPart] = {}  # by name
        self.tally, self.shards, self.observations = Tally(), Shards(total=shards), Observations()
        self._by_file = defaultdict[str, dict[int, Observations]](dict)  # and by shard number
        self._put_off: dict[str, Shard] = {}  # by `answers_key`
        self._unsolved: list[PuzzleRange] = []

    def verify(self, shards: Sequence[Shard], detail: str) -> None:
        """Verify the shards. Those that are put off go again once their hard puzzles are solved."""
        task, run = self._task, self._run
        if run.fresh:
            hard.remove_stored_rows(run.output)
        is_resumed = hard.has_stored_rows(run.output)
        # What was printed would be printed again by a second try, and out of order.
        first = replace(task, may_put_off=not task.echo, is_resumed=is_resumed)
        run_stage(first, shards, run, self._collect, detail, retry=not task.echo)
        if self._put_off:
            for key, failure in hard.solve_hard_puzzles(self._unsolved, run).items():
                self._collect(self._put_off.pop(key), failure)
            again = list(self._put_off.values())
            detail = f"{counted(len(again), 'shard')} again"
            run_stage(replace(task, is_resumed=True), again, run, self._collect, detail)
        if (is_resumed or self._unsolved) and not run.failures():
            hard.remove_stored_rows(run.output)

    def check_observations(self) -> None:
        """Raise Misunderstood if a file or the dataset was, and otherwise add any warnings."""
        for name, by_shard in sorted(self._by_file.items()):
            of_file = Observations()
            for number in sorted(by_shard):
                of_file.extend(by_shard[number])
            of_file.check_file(name)
            self.observations.continued_id = self.observations.continued_id or of_file.continued_id
        self.observations.check_dataset(self._run.spec, self._run.config.asks_about_ids)
        self._run.warn(self.observations.warnings())

    def _collect(self, shard: Shard, outcome: Done[PartContents] | Failed) -> None:
        if isinstance(outcome, Failed):
            self.shards.failed += 1
            self._run.fail(shard.file.name, shard.number, outcome.error)
        elif isinstance(outcome.value, _Unsolved):
            self._put_off[self._task.answers_key(shard)] = shard
            self._unsolved += outcome.value.puzzles
        else:
            try:
                self._add(shard, outcome.value)
                self.shards.reused += outcome.reused
            except OSError as error:
                self._collect(shard, Failed(format_error(error)))

    def _add(self, shard: Shard, contents: PartContents) -> None:
        task, output = self._task, self._run.output
        name, source = task.file(shard), shard.file.name
        if task.format == "jsonl" and not contents.tally.rows:
            output.remove([name])  # it would stop readers, where Parquet shows the columns
        else:
            output.store.sync(output.path(name))  # here, so that no worker waits for it
            counts = contents.tally.model_dump_json(exclude={"groups"})
            key = fingerprint(task.key(shard), contents.budget_seconds)
            self.parts[name] = StoredPart(output, name, task.spec, counts, source, key)
        self.tally.add(contents.tally)
        self._by_file[source][shard.number] = contents.observations
        self.observations.add(contents.observations)
        self.observations.check_splits()
        self._run.note(contents.notes, source)
