"""The verifying stage: turn every shard into a part of the results, and add up their counts."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import BinaryIO

import pyarrow as pa

from mmpipe.config.run import VerifySpec
from mmpipe.config.sections import OutputFormat
from mmpipe.errors import Fatal, format_error
from mmpipe.executor.stage import Done, RunState, Stage, run_stage
from mmpipe.executor.work import Failed, report_rows
from mmpipe.job import hard
from mmpipe.job.hard import PutOff, PuzzleRange, ShardSolver
from mmpipe.job.scan import ShardPlan, spec_fingerprint
from mmpipe.parsing.values import counted
from mmpipe.read.projection import Notes
from mmpipe.results.verify import verify_file
from mmpipe.results.writers import print_results, result_writer
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.folder import Folder, NoContents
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

ShardValue = PartContents | list[PuzzleRange]


class PipeClosed(Fatal, BrokenPipeError):
    """Nobody reads the results on standard output any more."""


@dataclass(frozen=True)
class ShardTask(Stage[Shard, ShardValue]):
    """Verifies a shard into its part, and with `echo` to standard output as well.

    If it `may_put_off`, a shard that is far slower than planned returns its unsolved puzzles.
    """

    name = "verifying"

    spec: VerifySpec
    output: Folder
    format: OutputFormat
    echo: bool = False
    keeps_groups: bool = False
    may_put_off: bool = False
    is_resumed: bool = False  # some hard puzzles' rows may be stored

    def restore(self, shard: Shard) -> PartContents | None:
        self.output.check_locked()
        part, key = self.part(shard), self.key(shard)
        if (contents := self.output.reusable(part, key, PartContents)) is None:
            return None
        if contents.tally.ran_out and self.spec.verify.budget_seconds > contents.budget_seconds:
            return None
        folder, name = group_file(self.output, part)
        if self.keeps_groups and folder.reusable(name, key, NoContents) is None:
            return None
        return contents

    def compute(self, shard: Shard) -> ShardValue:
        self.output.check_locked()
        try:
            return self.output.make(self.part(shard), self.key(shard), partial(self._verify, shard))
        except PutOff as put_off:
            return put_off.unsolved

    def describe(self, shard: Shard) -> str:
        return f"{shard.file.name} shard {shard.number}"

    def weight(self, shard: Shard) -> float:
        return shard.weight

    def rows(self, shard: Shard, value: ShardValue | None = None) -> int | None:
        if value is not None:
            return 0 if isinstance(value, list) else value.tally.rows
        return shard.rows

    def part(self, shard: Shard) -> str:
        """Return the name of a shard's file of results."""
        return part_name(shard.file.name, shard.number, self.format)

    def key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on, except the budget."""
        return fingerprint(self._settings, self.part(shard), shard.content, shard.span)

    def answers_key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on."""
        return fingerprint(self.key(shard), self.spec.verify.budget_seconds)

    def _verify(self, shard: Shard, sink: BinaryIO) -> PartContents:
        seconds = hard.allowance(shard.seconds) if self.may_put_off else math.inf
        solver = ShardSolver(self.output, self.answers_key(shard), seconds, self.is_resumed)
        tally, notes, span = Tally(), Notes(), shard.span
        observations = Observations()
        groups = writing_groups(self.output, self.part(shard), self.key(shard), self.spec.group_by)
        with (
            shard.file.open() as file,
            groups if self.keeps_groups else nullcontext() as keep,
            result_writer(self.format, sink, self.spec) as write,
        ):
            name, spec = shard.file.name, self.spec
            for results in verify_file(file, name, spec, span, shard.format, notes, solver.solve):
                write(results.table)
                if keep:
                    keep(results.groups)
                if self.echo:
                    _print(results.table)
                tally.add(count_batch(results))
                observations.extend(results.observations)
                observations.check_splits()
                if report_rows(tally.rows):
                    self.output.check_locked()  # a cluster runs a task on after its run has ended
            solver.finish()
        budget = self.spec.verify.budget_seconds
        return PartContents(
            tally=tally, notes=notes, observations=observations, budget_seconds=budget
        )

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


Collect = Callable[[Shard, Done[PartContents] | Failed], None]


@dataclass
class Verified:
    """What the verifying stage leaves: the parts in input order, and their counts."""

    parts: list[StoredPart] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    shards: Shards = field(default_factory=Shards)
    splits: list[str] = field(default_factory=list)  # their names, in order


def verify_shards(plan: ShardPlan, run: RunState, echo: bool = False) -> Verified:
    """Verify every shard that has no checkpoint, and remove the parts that are not planned.

    Raises Misunderstood.
    """
    config, shards = run.config, plan.shards
    task = ShardTask(run.spec, run.output, config.output.format, echo, config.keeps_groups)
    verified = Verified(shards=Shards(total=len(shards)))
    parts: dict[str, StoredPart] = {}
    observations, by_file = Observations(), defaultdict[str, dict[int, Observations]](dict)

    def accept(shard: Shard, done: Done[PartContents]) -> None:
        contents, name = done.value, task.part(shard)
        if task.format == "jsonl" and not contents.tally.rows:
            run.output.remove([name])  # it would stop readers, where Parquet shows the columns
        else:
            run.output.store.sync(run.output.path(name))  # here, so that no worker waits for it
            counts = contents.tally.model_dump_json(exclude={"groups"})
            key = fingerprint(task.key(shard), contents.budget_seconds)
            parts[name] = StoredPart(run.output, name, run.spec, counts, shard.file.name, key)
        verified.tally.add(contents.tally)
        by_file[shard.file.name][shard.number] = contents.observations
        observations.add(contents.observations)
        observations.check_splits()
        verified.shards.reused += done.reused
        run.note(contents.notes, shard.file.name)

    def collect(shard: Shard, outcome: Done[PartContents] | Failed) -> None:
        try:
            if isinstance(outcome, Done):
                return accept(shard, outcome)
        except OSError as error:
            outcome = Failed(format_error(error))
        verified.shards.failed += 1
        return run.fail(shard.file.name, shard.number, outcome.error)

    # A file that cannot be read today may be back tomorrow, so its parts stay.
    run.output.remove_stale(planned := set(map(task.part, shards)), spared=plan.unreadable)
    grouped = [group_file(run.output, part)[1] for part in planned if task.keeps_groups]
    run.output.scratch(GROUPS).keep_only(grouped)
    detail = f"{counted(len(plan.files), 'file')} in {counted(len(shards), 'shard')}"
    run.workers.expect(sum(shard.seconds for shard in shards))
    _verify_all(task, shards, run, collect, detail)
    failed = {failure.source for failure in run.failures()}
    for file in changed_files(file for file in plan.files if file.name not in failed):
        run.fail(file.name, None, f"{file.name} changed during the run")
    if not run.failures():  # else what was not read may hold what was not found
        for name, by_shard in sorted(by_file.items()):
            of_file = Observations()
            for number in sorted(by_shard):
                of_file.extend(by_shard[number])
            of_file.check_file(name)
            observations.continued_id = observations.continued_id or of_file.continued_id
        observations.check_dataset(run.spec, config.asks_about_ids)
        run.warn(observations.warnings())
    verified.parts = [parts[name] for name in map(task.part, shards) if name in parts]
    verified.splits = observations.splits
    return verified


def _verify_all(
    task: ShardTask, shards: Sequence[Shard], run: RunState, collect: Collect, detail: str
) -> None:
    """Verify the shards. Those that are put off go again, once their hard puzzles are solved."""
    if run.fresh:
        hard.remove_stored_rows(run.output)
    is_resumed = hard.has_stored_rows(run.output)
    put_off: dict[str, Shard] = {}
    unsolved: list[PuzzleRange] = []

    def sort_out(shard: Shard, outcome: Done[ShardValue] | Failed) -> None:
        if isinstance(outcome, Failed):
            collect(shard, outcome)
        elif isinstance(outcome.value, list):
            put_off[task.answers_key(shard)] = shard
            unsolved.extend(outcome.value)
        else:
            collect(shard, Done(outcome.value, outcome.reused))

    first = replace(task, may_put_off=not task.echo, is_resumed=is_resumed)
    # What was printed would be printed again by a retry, and out of order.
    run_stage(first, shards, run, sort_out, detail, retry=not task.echo)
    if put_off:
        for key, failure in hard.solve_hard_puzzles(unsolved, run).items():
            collect(put_off.pop(key), failure)
        detail = f"{counted(len(put_off), 'shard')} again"
        run_stage(replace(task, is_resumed=True), list(put_off.values()), run, sort_out, detail)
    if (is_resumed or unsolved) and not run.failures():
        hard.remove_stored_rows(run.output)
