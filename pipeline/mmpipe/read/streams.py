"""A file's content, decompressed and as UTF-8."""

import bz2
import codecs
import io
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress
from typing import IO, Any

import numpy as np
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.parsing.text import UTF_8, without_marks
from mmpipe.read.batch import Bookmark, Span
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
    file: IO[bytes], file_format: FileFormat, start: int = 0, stop: int = sys.maxsize
) -> Iterator[bytes]:
    """Yield a file's text as UTF-8, cut anywhere, from an offset in that. Raises UnicodeError.

    Nothing after `stop` is needed. Stray bytes pass if the config says that the file is UTF-8.
    """
    stream = decompressed(file, file_format.compression)
    offset, stop = (stream.seek(start), stop) if file_format.is_seekable else (0, sys.maxsize)
    chunks = _blocks(stream, offset, stop)
    if file_format.assumed_utf8:
        chunks = _checked_as_utf8(chunks)
    if file_format.encoding != UTF_8:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, file_format.encoding))
    for chunk in chunks:
        if wanted := chunk[max(start - offset, 0) :]:
            yield wanted.replace(b"\r", b"\n") if file_format.lone_returns else wanted
        offset += len(chunk)


def _blocks(stream: IO[bytes], offset: int, stop: int) -> Iterator[bytes]:
    """Read blocks that end at the same offsets, wherever the first begins."""
    while block := stream.read(min(BLOCK_BYTES - offset % BLOCK_BYTES, stop - offset)):
        offset += len(block)
        yield block


def _checked_as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass the chunks on. A file cut inside its last character loses only its last record."""
    decoder = codecs.getincrementaldecoder(UTF_8)()
    for chunk in chunks:
        if not chunk.isascii() or decoder.getstate()[0]:
            decoder.decode(chunk)
        yield chunk


def line_blocks(
    file: IO[bytes], file_format: FileFormat, start: int = 0, stop: int = sys.maxsize
) -> Iterator[tuple[int, bytes]]:
    """Yield blocks of whole lines, each after its offset. A giant line is cut past the limit."""
    offset, unfinished = start, b""
    for chunk in utf8_chunks(file, file_format, start, stop):
        if end := chunk.rfind(b"\n") + 1:
            yield start, without_marks(b"".join([unfinished, memoryview(chunk)[:end]]))
            start, unfinished = offset + end, chunk[end:]
        elif len(unfinished) < MAX_RECORD_BYTES + io.DEFAULT_BUFFER_SIZE:
            unfinished += chunk
        offset += len(chunk)
    if unfinished:
        yield start, without_marks(unfinished)


def numbered_lines(
    file: IO[bytes], file_format: FileFormat, span: Span
) -> Iterator[tuple[list[bytes], Ints, Bookmark]]:
    """Yield blocks of the lines that are not blank, with their numbers. Only LF ends a line."""
    before = span.bookmark.lines
    for offset, block in line_blocks(file, file_format, span.bookmark.offset, span.end):
        lines, bookmark = io.BytesIO(block).readlines(), Bookmark(offset, before)
        numbers = np.arange(before + 1, (before := before + len(lines)) + 1)
        if any(map(bytes.isspace, lines)):
            is_filled = [bool(line.strip(b" \t\r\n")) for line in lines]
            lines, numbers = list(compress(lines, is_filled)), numbers[is_filled]
        yield lines, numbers, bookmark
