"""Read JSON lines. A blank line is no record, and `row` is the line's number."""

from collections.abc import Iterator
from typing import IO

from mmpipe.read.batch import RowBatch, Span
from mmpipe.read.formats.json_batch import JsonBatch
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import numbered_lines

_IF_A_DOCUMENT = "; if the file is one JSON document, set input.format and input.records"


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    for lines, numbers in numbered_lines(file, file_format, span):
        yield JsonBatch(lines, numbers, numbers, _IF_A_DOCUMENT)
