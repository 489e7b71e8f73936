"""Verify one input file, or preview its first records."""

from collections.abc import Iterator
from itertools import islice
from typing import IO

from mmpipe.config.spec import VerifySpec
from mmpipe.engine.solve import estimate_seconds
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Record
from mmpipe.read.batch import Span
from mmpipe.read.detect import detect_format
from mmpipe.read.files import read_batches
from mmpipe.read.notes import Notes
from mmpipe.read.registry import FileFormat
from mmpipe.results.batches import BatchResults, batch_rows, verify_batch
from mmpipe.validate.batches import validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations

_CROSS_CHECKED_ROWS = 100
_SAMPLED_ROWS, _OBSERVED_ROWS = 64, 2000
_MODEL_SECONDS = 3e-5  # for a record, roughly; it only sizes shards
_EXPLAIN_FACTOR = 7  # plain runs that `explain` adds, and `play` too


def verify_file(
    file: IO[bytes],
    name: str,
    spec: VerifySpec,
    span: Span | None = None,
    file_format: FileFormat | None = None,
    notes: Notes | None = None,
) -> Iterator[BatchResults]:
    """Yield each batch's results, in order, and add to `notes`. Raises Unreadable.

    `name` becomes the results' `source`.
    """
    spec = spec.for_file(name)
    mapper = Mapper(spec, name)
    mapper.projection.notes = notes or Notes()
    file_format = file_format or detect_format(file, name, spec.input)
    to_check = _CROSS_CHECKED_ROWS
    for batch in read_batches(file, file_format, mapper.projection, span, batch_rows(spec)):
        yield verify_batch(batch, mapper, spec, name, cross_check=to_check)
        to_check = max(0, to_check - len(batch))


def preview(
    file: IO[bytes], name: str, spec: VerifySpec, count: int, file_format: FileFormat | None = None
) -> list[tuple[int, Record | Invalid]]:
    """Return the first records' rows, and how each was understood. Solves nothing."""
    mapper = Mapper(spec, name)
    file_format = file_format or detect_format(file, name, spec.input)
    records = (
        (int(row), record)
        for batch in read_batches(file, file_format, mapper.projection, None, count)
        for row, record in zip(batch.rows, mapper.understand(batch), strict=True)
    )
    return list(islice(records, count))


def observe_first(file: IO[bytes], name: str, spec: VerifySpec) -> tuple[int, Observations]:
    """Validate the first batch, and return its size and what was noticed. Solves nothing."""
    mapper, file_format = Mapper(spec.for_file(name), name), detect_format(file, name, spec.input)
    for batch in read_batches(file, file_format, mapper.projection, None, _OBSERVED_ROWS):
        validated = validate_batch(batch, mapper, spec.verify.validation == "fast")
        return len(batch), validated.observations
    return 0, Observations()


def sample_cost(file: IO[bytes], name: str, spec: VerifySpec, file_format: FileFormat) -> float:
    """Estimate the seconds that a record takes, from the rules of the first few."""
    slow = spec.verify.validation == "every-row"
    reading = _MODEL_SECONDS if slow else file_format.seconds
    sample = preview(file, name, spec, _SAMPLED_ROWS, file_format)
    games = [record.rules for _, record in sample if isinstance(record, Record)]
    games = games or ([spec.rules] if spec.rules else [])
    solving = sum(map(estimate_seconds, games)) / max(len(games), 1)
    return reading + solving * (1 + _EXPLAIN_FACTOR * (spec.verify.explain + spec.verify.play))
