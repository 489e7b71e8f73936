"""A file's content, decompressed and as UTF-8."""

import codecs
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from typing import IO

import numpy as np
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.parsing.text import UTF_8, without_marks
from mmpipe.read.batch import Span
from mmpipe.read.registry import Compression, FileFormat

BLOCK_BYTES = 4 << 20
MAX_WHOLE_BYTES = 1 << 30  # of a text that cannot be streamed


def decompressed(file: IO[bytes], compression: Compression | None) -> IO[bytes]:
    """The file's content from its start. Dropping the stream leaves the file open."""
    file.seek(0)
    return xopen(file, "rb", threads=0, format=compression) if compression else file


def utf8_chunks(file: IO[bytes], file_format: FileFormat) -> Iterator[bytes]:
    """The file's text as UTF-8, cut anywhere. Stray bytes in a UTF-8 file pass through."""
    chunks: Iterator[bytes]
    chunks = iter(partial(decompressed(file, file_format.compression).read, BLOCK_BYTES), b"")
    if file_format.encoding != UTF_8:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, file_format.encoding))
    if file_format.lone_returns:
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def line_blocks(
    file: IO[bytes], file_format: FileFormat, span: Span | None = None
) -> Iterator[bytes]:
    """Blocks of whole UTF-8 lines. A line past the size limit is cut a little beyond it."""
    chunks = _span_chunks(file, span) if span else utf8_chunks(file, file_format)
    return map(without_marks, _whole_lines(chunks))


def numbered_lines(
    file: IO[bytes], file_format: FileFormat, span: Span | None = None
) -> Iterator[tuple[list[bytes], Ints]]:
    """Blocks of the lines that are not blank, with their numbers. Only LF ends a line."""
    first = span.newlines_before + 1 if span else 1
    for block in line_blocks(file, file_format, span):
        lines = io.BytesIO(block).readlines()
        numbers = np.arange(first, first := first + len(lines))
        if any(map(bytes.isspace, lines)):
            has_ink = [bool(line.strip(b" \t\r\n")) for line in lines]
            lines, numbers = list(compress(lines, has_ink)), numbers[has_ink]
        yield lines, numbers


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield b"".join([unfinished, memoryview(chunk)[:end]])
            unfinished = chunk[end:]
        elif len(unfinished) < MAX_RECORD_BYTES + io.DEFAULT_BUFFER_SIZE:
            unfinished += chunk
    if unfinished:
        yield unfinished


def _span_chunks(file: IO[bytes], span: Span) -> Iterator[bytes]:
    """The lines that begin in a span. One that began earlier is left as a blank line."""
    file.seek(max(span.start - 1, 0))
    in_earlier_line = span.start > 0 and file.read(1) != b"\n"
    left, chunk = span.stop - span.start, b"\n"
    while left > 0 and (chunk := file.read(min(left, BLOCK_BYTES))):
        left -= len(chunk)
        if not in_earlier_line:
            yield chunk
        elif (end := chunk.find(b"\n")) >= 0:
            in_earlier_line = False
            yield chunk[end:]
    while not in_earlier_line and chunk and not chunk.endswith(b"\n"):
        yield (chunk := file.readline(BLOCK_BYTES))
