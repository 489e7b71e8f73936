"""A file's content, decompressed and as UTF-8."""

import bz2
import codecs
import io
import lzma
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress
from typing import IO, Any

import numpy as np
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.parsing.text import UTF_8, without_marks
from mmpipe.read.batch import Span
from mmpipe.read.registry import Compression, FileFormat

BLOCK_BYTES = 4 << 20
MAX_WHOLE_BYTES = 1 << 30  # of a text that cannot be streamed
_COMPRESSED_BYTES = 1 << 16  # read at a time


_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor


class _Streams(io.RawIOBase):
    """Every stream of an xz or bzip2 file, with or without zeros between them.

    Python's own readers take padding, or a later stream that is damaged, for the end of the file.
    """

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], _Decompressor]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._stream = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            data = b""
            if self._stream.eof:
                later = chain([self._stream.unused_data], iter(self._read, b""))
                if not (data := next(filter(None, (each.lstrip(b"\0") for each in later)), b"")):
                    return 0
                self._stream = self._new_decompressor()
            elif self._stream.needs_input and not (data := self._read()):
                raise EOFError("the file ends in the middle of a stream")
            content = self._stream.decompress(data, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _read(self) -> bytes:
        return self._file.read(_COMPRESSED_BYTES)


def decompressed(file: IO[bytes], compression: Compression | None) -> IO[bytes]:
    """Return the file's content from its start. Dropping the stream leaves the file open."""
    file.seek(0)
    if compression == "bz2":
        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
    if compression == "xz":
        return io.BufferedReader(_Streams(file, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)))
    return xopen(file, "rb", threads=0, format=compression) if compression else file


def utf8_chunks(
    file: IO[bytes], file_format: FileFormat, span: Span | None = None
) -> Iterator[bytes]:
    """Return the text of a file or a span as UTF-8, cut anywhere. Raises UnicodeError.

    Stray bytes pass through if the config says that the file is UTF-8.
    """
    chunks: Iterator[bytes]
    if span:
        chunks = _span_chunks(file, span)
    else:
        chunks = iter(partial(decompressed(file, file_format.compression).read, BLOCK_BYTES), b"")
    if file_format.assumed_utf8:
        chunks = _checked_as_utf8(chunks)
    if file_format.encoding != UTF_8:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, file_format.encoding))
    if file_format.lone_returns:
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _checked_as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass the chunks on. A file cut inside its last character loses only its last record."""
    decoder = codecs.getincrementaldecoder(UTF_8)()
    for chunk in chunks:
        if not chunk.isascii() or decoder.getstate()[0]:
            decoder.decode(chunk)
        yield chunk


def line_blocks(
    file: IO[bytes], file_format: FileFormat, span: Span | None = None
) -> Iterator[bytes]:
    """Blocks of whole UTF-8 lines. A line past the size limit is cut a little beyond it."""
    return map(without_marks, _whole_lines(utf8_chunks(file, file_format, span)))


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
