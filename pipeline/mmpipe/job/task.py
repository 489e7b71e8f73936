"""The one task: read a shard, verify it and publish its part, unless that is done already."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple

from mmpipe.job.digests import fingerprint, rules_fingerprint
from mmpipe.job.folder import Contents, Folder, Receipt
from mmpipe.job.output import part_name
from mmpipe.job.plan import Shard
from mmpipe.job.pool import report_rows
from mmpipe.job.tally import Tally
from mmpipe.records.settings import OutputFormat, Recipe


class Outcome(NamedTuple):
    contents: Contents
    reused: bool


def recipe_fingerprint(recipe: Recipe) -> str:
    """The budget is left out: it matters only to a shard that ran out of it."""
    verifying = recipe.verifying.model_copy(update={"budget_seconds": None})
    rest = replace(recipe, rules=None, verifying=verifying)
    return fingerprint(rules_fingerprint(recipe.rules), rest)


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    output: Folder
    format: OutputFormat

    def __call__(self, shard: Shard) -> Outcome:
        self.output.check_held()
        name = self.part(shard)
        key = fingerprint(self._settings, name, shard.content, shard.piece)
        receipt = self.output.receipt(name)
        if receipt and self._serves(receipt, key, name):
            outcome = Outcome(receipt.contents, reused=True)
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
        from mmpipe.records.batch import Span
        from mmpipe.records.source import verify_file
        from mmpipe.records.writers import result_writer

        piece, tally, notices = shard.piece, Tally(), set[str]()
        span = Span(piece.start, piece.stop, piece.newlines_before) if piece else None
        with shard.file.open() as file, result_writer(self.format, sink, self.recipe) as write:
            for verified in verify_file(file, shard.file.name, self.recipe, span):
                write(verified.table)
                tally.add(Tally.of(verified))
                notices.update(verified.notices)
                if report_rows(tally.rows):
                    self.output.check_held()  # a cluster runs a task on after its run has ended
        budget = self.recipe.verifying.budget_seconds
        return Contents(tally=tally, notices=sorted(notices), budget_seconds=budget)

    def _serves(self, receipt: Receipt, key: str, name: str) -> bool:
        contents = receipt.contents
        has_more_time = self.recipe.verifying.budget_seconds > contents.budget_seconds
        if receipt.key != key or (contents.tally.ran_out and has_more_time):
            return False
        return not self.leaves_a_part(contents) or self.output.is_intact(name, receipt)

    @cached_property
    def _settings(self) -> str:
        return recipe_fingerprint(self.recipe)
