"""The verifying stage: read each shard, verify it, and publish its results as one part."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, BinaryIO

from mmpipe.audit.summary import Shards
from mmpipe.audit.tally import Tally
from mmpipe.config.output import OutputFormat
from mmpipe.config.spec import VerifySpec
from mmpipe.errors import Fatal, format_error
from mmpipe.executor.base import Failed, report_rows
from mmpipe.job.plan import Shard
from mmpipe.job.scan_stage import ShardPlan
from mmpipe.job.spec import spec_fingerprint
from mmpipe.job.stage import Done, Stage, run_stage
from mmpipe.job.state import RunState
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.folder import Folder
from mmpipe.storage.groups import GroupFile, remove_groups
from mmpipe.storage.inputs import changed_files
from mmpipe.storage.output import part_name, remove_stale
from mmpipe.storage.parts import PartContents, StoredPart

if TYPE_CHECKING:
    import pyarrow as pa


class PipeClosed(Fatal, BrokenPipeError):
    """Nobody reads the results on standard output any more."""


@dataclass(frozen=True)
class ShardTask(Stage[Shard, PartContents]):
    """Verifies a shard into its part, and with `echo` to standard output as well."""

    name = "verifying"

    spec: VerifySpec
    output: Folder
    format: OutputFormat
    echo: bool = False
    keeps_groups: bool = False

    def restore(self, shard: Shard) -> PartContents | None:
        self.output.check_locked()
        checkpoint = self.output.checkpoint(part := self.part(shard), PartContents)
        if checkpoint is None or checkpoint.key != self._key(shard):
            return None
        contents = checkpoint.contents
        if contents.tally.ran_out and self.spec.verify.budget_seconds > contents.budget_seconds:
            return None
        if self.keeps_groups and not GroupFile(self.output, part).has_digest(
            contents.groups_digest
        ):
            return None
        if self.leaves_a_part(contents):
            return contents if self.output.is_intact(part, checkpoint) else None
        self.output.remove([part])
        return contents

    def compute(self, shard: Shard) -> PartContents:
        part = self.part(shard)
        contents = self.output.make(part, self._key(shard), partial(self._verify, shard))
        if not self.leaves_a_part(contents):
            self.output.remove([part])
        return contents

    def weight(self, shard: Shard) -> float:
        return shard.weight

    def cost(self, shard: Shard) -> float:
        return shard.seconds

    def rows(self, shard: Shard, contents: PartContents | None = None) -> int | None:
        if contents is not None:
            return contents.tally.rows
        return shard.piece.rows if shard.piece else None

    def part(self, shard: Shard) -> str:
        """Return the name of a shard's file of results."""
        return part_name(shard.file.name, shard.number, self.format)

    def leaves_a_part(self, contents: PartContents) -> bool:
        """An empty Parquet part shows readers the columns, but an empty JSONL part stops them."""
        return self.format == "parquet" or contents.tally.rows > 0

    def _verify(self, shard: Shard, sink: BinaryIO) -> PartContents:
        # Imported here, as only workers need Arrow's readers and numba.
        from mmpipe.audit.counting import count_batch
        from mmpipe.read.batch import Span
        from mmpipe.results.files import verify_file
        from mmpipe.results.writers import result_writer

        piece, tally, notices = shard.piece, Tally(), set[str]()
        span = Span(piece.start, piece.stop, piece.newlines_before) if piece else None
        groups = GroupFile(self.output, self.part(shard))
        with (
            shard.file.open() as file,
            groups.writing(self.spec.group_by) if self.keeps_groups else nullcontext() as keep,
            result_writer(self.format, sink, self.spec) as write,
        ):
            for results in verify_file(file, shard.file.name, self.spec, span, shard.format):
                write(results.table)
                if keep:
                    keep(results.groups)
                if self.echo:
                    _print(results.table)
                tally.add(count_batch(results))
                notices.update(results.notices)
                if report_rows(tally.rows):
                    self.output.check_locked()  # a cluster runs a task on after its run has ended
        budget = self.spec.verify.budget_seconds
        return PartContents(
            tally=tally, notices=sorted(notices), budget_seconds=budget, groups_digest=groups.digest
        )

    def _key(self, shard: Shard) -> str:
        return fingerprint(self._settings, self.part(shard), shard.content, shard.piece)

    @cached_property
    def _settings(self) -> str:
        return spec_fingerprint(self.spec)


def _print(table: "pa.Table") -> None:
    """Write results to standard output. If that fails, no other shard could do better."""
    from mmpipe.results.writers import write_lines

    try:
        write_lines(table, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise PipeClosed("standard output was closed") from None
    except OSError as error:
        raise Fatal(format_error(error)) from None


@dataclass
class Verified:
    """What the verifying stage leaves: the parts in input order, and their counts."""

    parts: list[StoredPart] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    shards: Shards = field(default_factory=Shards)


def verify_shards(plan: ShardPlan, run: RunState, echo: bool = False) -> Verified:
    """Verify every shard that has no checkpoint, and remove the parts that are not planned."""
    config, shards = run.config, plan.shards
    task = ShardTask(run.spec, run.output, config.output.format, echo, config.keeps_groups)
    verified = Verified(shards=Shards(total=len(shards)))
    parts: dict[str, StoredPart] = {}
    notices: set[str] = set()

    def accept(shard: Shard, done: Done[PartContents]) -> None:
        contents, name = done.value, task.part(shard)
        if task.leaves_a_part(contents):
            run.output.store.sync(run.output.path(name))  # here, so that no worker waits for it
            counts = contents.tally.model_dump_json(exclude={"groups"})
            parts[name] = StoredPart(run.output, name, run.spec, counts, shard.file.name)
        verified.tally.add(contents.tally)
        verified.shards.reused += done.reused
        notices.update(f"{shard.file.name} {notice}" for notice in contents.notices)

    def collect(shard: Shard, outcome: Done[PartContents] | Failed) -> None:
        try:
            if isinstance(outcome, Done):
                return accept(shard, outcome)
        except OSError as error:
            outcome = Failed(format_error(error))
        verified.shards.failed += 1
        return run.fail(shard.file.name, shard.number, outcome.error)

    # A file that cannot be read today may be back tomorrow, so its parts stay.
    remove_stale(run.output, set(map(task.part, shards)), spared=plan.unreadable)
    remove_groups(run.output, list(map(task.part, shards)) if task.keeps_groups else ())
    detail = f"{counted(len(plan.files), 'file')} in {counted(len(shards), 'shard')}"
    run_stage(task, shards, run, collect, detail)
    failed = {failure.source for failure in run.failures()}
    for file in changed_files(file for file in plan.files if file.name not in failed):
        run.fail(file.name, None, f"{file.name} changed during the run")
    run.warn(sorted(notices))
    verified.parts = [parts[name] for name in map(task.part, shards) if name in parts]
    return verified
