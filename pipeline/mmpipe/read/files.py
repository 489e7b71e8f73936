"""Read one input file as batches of raw records."""

from collections.abc import Iterator
from typing import IO

from mmpipe.read.batch import Batch, Span
from mmpipe.read.damage import reporting_damage
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FORMATS, FileFormat


def read_batches(
    file: IO[bytes],
    file_format: FileFormat,
    projection: Projection,
    span: Span | None,
    rows: int,
) -> Iterator[Batch]:
    """Yield the records of a file or a span of it, at most `rows` a batch. Raises Unreadable."""
    with reporting_damage(file_format):
        yield from FORMATS[file_format.name].module.read(file, file_format, projection, span, rows)


def row_groups(file: IO[bytes], file_format: FileFormat) -> list[int]:
    """The number of rows in each group of a file that splits by rows; none for any other."""
    if file_format.splits != "rows":
        return []
    with reporting_damage(file_format):
        return list(FORMATS[file_format.name].module.row_groups(file))
