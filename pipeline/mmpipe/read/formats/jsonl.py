"""Read JSON lines. A blank line is no record, and `row` is the line's number."""

from collections.abc import Iterator
from typing import IO

from mmpipe.read.batch import BATCH_BYTES, OBJECT_ROWS, RowBatch, Span
from mmpipe.read.formats.json_batch import JsonBatch
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import BLOCK_BYTES, numbered_lines

_IF_A_DOCUMENT = "; if the file is one JSON document, set input.format and input.records"


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    """Yield a block's lines at a time, or several blocks' if the lines are long."""
    held, size = None, 0
    for lines, numbers in numbered_lines(file, file_format, span):
        batch = JsonBatch(lines, numbers, numbers, _IF_A_DOCUMENT)
        held, size = batch.after(held) if held else batch, size + BLOCK_BYTES
        if len(held) >= min(rows, OBJECT_ROWS) or size >= BATCH_BYTES:
            yield held
            held, size = None, 0
    if held:
        yield held
