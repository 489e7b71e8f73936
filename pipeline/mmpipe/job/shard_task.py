"""The verifying stage's task: read one shard, verify it, and publish its results as one part."""

import math
import sys
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, BinaryIO

from mmpipe.audit.tally import Tally
from mmpipe.config.output import OutputFormat
from mmpipe.config.spec import VerifySpec
from mmpipe.errors import Fatal, format_error
from mmpipe.executor.base import report_rows
from mmpipe.job.hard_stage import AnswerFiles, Backlog, allowance, put_off
from mmpipe.job.plan import Shard
from mmpipe.job.spec import spec_fingerprint
from mmpipe.job.stage import Stage
from mmpipe.read.notes import Notes
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.folder import Folder
from mmpipe.storage.groups import GroupFile
from mmpipe.storage.output import part_name
from mmpipe.storage.parts import PartContents
from mmpipe.validate.observations import Observations

if TYPE_CHECKING:
    import pyarrow as pa

    from mmpipe.read.batch import Span


class PipeClosed(Fatal, BrokenPipeError):
    """Nobody reads the results on standard output any more."""


@dataclass(frozen=True)
class ShardTask(Stage[Shard, PartContents | Backlog]):
    """Verifies a shard into its part, and with `echo` to standard output as well.

    A shard that takes far longer than planned leaves a Backlog instead, if it `may_put_off`.
    """

    name = "verifying"

    spec: VerifySpec
    output: Folder
    format: OutputFormat
    echo: bool = False
    keeps_groups: bool = False
    may_put_off: bool = False

    def restore(self, shard: Shard) -> PartContents | None:
        self.output.check_locked()
        checkpoint = self.output.checkpoint(part := self.part(shard), PartContents)
        if checkpoint is None or checkpoint.key != self.key(shard):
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

    def compute(self, shard: Shard) -> PartContents | Backlog:
        # Imported here and below, as only workers need Arrow's readers and numba.
        from mmpipe.results.pacing import Deferred, Pacer
        from mmpipe.results.questions import ask_questions

        if not (self.may_put_off or shard.answers):
            return self._publish(shard)
        seconds = allowance(shard.seconds) if self.may_put_off else math.inf
        pacer = Pacer(seconds, AnswerFiles(self.output).load(shard.answers))
        with pacer.installed():
            with suppress(Deferred):
                return self._publish(shard)
            with shard.file.open() as file:
                batches = ask_questions(
                    file, shard.file.name, self.spec, _span(shard), shard.format
                )
                return put_off(
                    pacer, batches, self.output, shard.file.name, self.answers_key(shard)
                )

    def describe(self, shard: Shard) -> str:
        return f"{shard.file.name} shard {shard.number}"

    def may_retry(self) -> bool:
        return not self.echo  # what was printed would be printed again, and out of order

    def weight(self, shard: Shard) -> float:
        return shard.weight

    def cost(self, shard: Shard) -> float:
        return shard.seconds

    def rows(self, shard: Shard, value: PartContents | Backlog | None = None) -> int | None:
        if value is not None:
            return 0 if isinstance(value, Backlog) else value.tally.rows
        return shard.piece.rows if shard.piece else None

    def part(self, shard: Shard) -> str:
        """Return the name of a shard's file of results."""
        return part_name(shard.file.name, shard.number, self.format)

    def leaves_a_part(self, contents: PartContents) -> bool:
        """An empty Parquet part shows readers the columns, but an empty JSONL part stops them."""
        return self.format == "parquet" or contents.tally.rows > 0

    def key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on, except the budget."""
        return fingerprint(self._settings, self.part(shard), shard.content, shard.piece)

    def answers_key(self, shard: Shard) -> str:
        """Return the fingerprint of all that a shard's results depend on."""
        return fingerprint(self.key(shard), self.spec.verify.budget_seconds)

    def _publish(self, shard: Shard) -> PartContents:
        part = self.part(shard)
        contents = self.output.make(part, self.key(shard), partial(self._verify, shard))
        if not self.leaves_a_part(contents):
            self.output.remove([part])
        return contents

    def _verify(self, shard: Shard, sink: BinaryIO) -> PartContents:
        from mmpipe.audit.counting import count_batch
        from mmpipe.results.files import verify_file
        from mmpipe.results.writers import result_writer

        tally, notes, span = Tally(), Notes(), _span(shard)
        observations, groups = Observations(), GroupFile(self.output, self.part(shard))
        with (
            shard.file.open() as file,
            groups.writing(self.spec.group_by) if self.keeps_groups else nullcontext() as keep,
            result_writer(self.format, sink, self.spec) as write,
        ):
            for results in verify_file(file, shard.file.name, self.spec, span, shard.format, notes):
                write(results.table)
                if keep:
                    keep(results.groups)
                if self.echo:
                    _print(results.table)
                tally.add(count_batch(results))
                observations.add(results.observations)
                observations.check_splits()
                if report_rows(tally.rows):
                    self.output.check_locked()  # a cluster runs a task on after its run has ended
        budget = self.spec.verify.budget_seconds
        return PartContents(
            tally=tally,
            notes=notes,
            budget_seconds=budget,
            groups_digest=groups.digest,
            observations=observations,
        )

    @cached_property
    def _settings(self) -> str:
        return spec_fingerprint(self.spec)


def _span(shard: Shard) -> "Span | None":
    from mmpipe.read.batch import Span

    piece = shard.piece
    return Span(piece.start, piece.stop, piece.newlines_before) if piece else None


def _print(table: "pa.Table") -> None:
    """Write results to standard output. If that fails, no other shard could do better."""
    from mmpipe.results.writers import write_lines

    try:
        write_lines(table, sys.stdout.buffer, escaped=True)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise PipeClosed("standard output was closed") from None
    except OSError as error:
        raise Fatal(format_error(error)) from None
