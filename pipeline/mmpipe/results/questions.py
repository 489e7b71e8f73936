"""Goes through a file for the sake of the puzzles that a `Pacer` defers."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from mmpipe.config.run import VerifySpec
from mmpipe.read.batch import Span
from mmpipe.read.files import read_batches
from mmpipe.read.registry import FileFormat
from mmpipe.results.findings import Findings
from mmpipe.results.pacing import Deferred
from mmpipe.results.verify import batch_rows
from mmpipe.validate.batches import validate_batch
from mmpipe.validate.mapping import Mapper


def ask_questions(
    file: IO[bytes], name: str, spec: VerifySpec, span: Span | None, file_format: FileFormat
) -> Iterator[None]:
    """Make the engine calls that `verify_file` would, but no results. Yields after each batch."""
    mapper = Mapper(spec, name)
    for batch in read_batches(file, file_format, mapper.projection, span, batch_rows(spec)):
        for puzzles in validate_batch(batch, mapper, spec.verify.validation == "fast", 0).puzzles:
            with suppress(Deferred):
                _ = Findings(puzzles, spec).ran_out  # depends on all that has a budget
        yield
