"""The one task: read a shard, verify it and publish its part, unless that is done already."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple

from mmpipe.audit.tally import Tally
from mmpipe.config.output import OutputFormat
from mmpipe.config.spec import VerifySpec
from mmpipe.executor.base import report_rows
from mmpipe.job.plan import Shard
from mmpipe.storage.digests import fingerprint, rules_fingerprint
from mmpipe.storage.folder import Checkpoint, Contents, Folder
from mmpipe.storage.output import part_name


class Outcome(NamedTuple):
    contents: Contents
    reused: bool


def spec_fingerprint(spec: VerifySpec) -> str:
    """The budget is left out: it matters only to a shard that ran out of it."""
    verify_config = spec.verify.model_copy(update={"budget_seconds": None})
    rest = replace(spec, rules=None, verify=verify_config)
    return fingerprint(rules_fingerprint(spec.rules), rest)


@dataclass(frozen=True)
class ShardTask:
    spec: VerifySpec
    output: Folder
    format: OutputFormat

    def __call__(self, shard: Shard) -> Outcome:
        self.output.check_locked()
        name = self.part(shard)
        key = fingerprint(self._settings, name, shard.content, shard.piece)
        checkpoint = self.output.checkpoint(name)
        if checkpoint and self._serves(checkpoint, key, name):
            outcome = Outcome(checkpoint.contents, reused=True)
        else:
            outcome = Outcome(self.output.make(name, key, partial(self._verify, shard)), False)
        if not self.leaves_a_part(outcome.contents):
            self.output.remove([name])
        return outcome

    def leaves_a_part(self, contents: Contents) -> bool:
        """An empty Parquet part shows readers the columns, but an empty JSONL part stops them."""
        return self.format == "parquet" or contents.tally.rows > 0

    def part(self, shard: Shard) -> str:
        return part_name(shard.file.name, shard.number, self.format)

    def _verify(self, shard: Shard, sink: BinaryIO) -> Contents:
        # Imported here, as only workers need Arrow's readers and numba.
        from mmpipe.audit.counting import count_batch
        from mmpipe.read.batch import Span
        from mmpipe.results.files import verify_file
        from mmpipe.results.writers import result_writer

        piece, tally, notices = shard.piece, Tally(), set[str]()
        span = Span(piece.start, piece.stop, piece.newlines_before) if piece else None
        with shard.file.open() as file, result_writer(self.format, sink, self.spec) as write:
            for verified in verify_file(file, shard.file.name, self.spec, span):
                write(verified.table)
                tally.add(count_batch(verified))
                notices.update(verified.notices)
                if report_rows(tally.rows):
                    self.output.check_locked()  # a cluster runs a task on after its run has ended
        budget = self.spec.verify.budget_seconds
        return Contents(tally=tally, notices=sorted(notices), budget_seconds=budget)

    def _serves(self, checkpoint: Checkpoint, key: str, name: str) -> bool:
        contents = checkpoint.contents
        has_more_time = self.spec.verify.budget_seconds > contents.budget_seconds
        if checkpoint.key != key or (contents.tally.ran_out and has_more_time):
            return False
        return not self.leaves_a_part(contents) or self.output.is_intact(name, checkpoint)

    @cached_property
    def _settings(self) -> str:
        return spec_fingerprint(self.spec)
