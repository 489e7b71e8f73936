"""Read one input file as batches of raw records."""

from collections.abc import Iterator
from typing import IO

from mmpipe.read.batch import Batch, RowBatch, Span
from mmpipe.read.damage import reporting_damage
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FORMATS, FileFormat
from mmpipe.read.survey import survey
from mmpipe.read.turn_rows import Rows, as_puzzles


def read_batches(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    """Yield the records of a file or a span of it, at most `rows` a batch. Raises Unreadable."""
    if file_format.row_kind is None:
        file_format, _ = survey(reader(file, projection), file_format, projection)
    yield from as_puzzles(reader(file, projection, span), file_format, projection, rows)


def reader(file: IO[bytes], projection: Projection, span: Span | None = None) -> Rows:
    """Return a function that reads the stored rows of a file or a span of it, as often as asked."""
    return lambda file_format, rows: _stored(file, file_format, projection, span, rows)


def read_rows(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    """Yield rows as `read_batches` does, but without joining turns into puzzles."""
    for batch in _stored(file, file_format, projection, span, rows):
        yield from batch.parts(rows)


def _stored(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    read = FORMATS[file_format.name].module.read
    with reporting_damage(file_format):
        yield from filter(len, read(file, file_format, projection, span, rows))


def row_groups(file: IO[bytes], file_format: FileFormat) -> list[int]:
    """The number of rows in each group of a file that splits by rows; none for any other."""
    if file_format.splits != "rows":
        return []
    with reporting_damage(file_format):
        return list(FORMATS[file_format.name].module.row_groups(file))
