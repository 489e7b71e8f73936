"""Read a file's content, decompressed and as UTF-8, and divide its lines between two copies."""

import bz2
import codecs
import io
import lzma
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import IntFlag
from functools import partial
from itertools import compress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.parsing.json_text import dump_json, encodable
from mmpipe.parsing.text import UTF_8, without_marks
from mmpipe.parsing.values import shown
from mmpipe.read.batch import Batch, Bookmark, Span
from mmpipe.read.registry import Compression, FileFormat

BLOCK_BYTES = 4 << 20
MAX_WHOLE_BYTES = 1 << 30  # of a text that cannot be streamed
_COMPRESSED_BYTES = 1 << 16  # read at a time

_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor


def numbered_lines(
    file: IO[bytes], file_format: FileFormat, span: Span
) -> Iterator[tuple[list[bytes], Ints, Bookmark]]:
    """Yield blocks of the lines that are not blank, with their numbers. Only LF ends a line."""
    before = span.bookmark.lines
    for offset, block in line_blocks(file, file_format, span.bookmark.offset, span.end):
        lines, bookmark = io.BytesIO(block).readlines(), Bookmark(offset, before)
        numbers = np.arange(len(lines)) + before + 1
        before += len(lines)
        if any(map(bytes.isspace, lines)):
            is_filled = [bool(line.strip(b" \t\r\n")) for line in lines]
            lines, numbers = list(compress(lines, is_filled)), numbers[is_filled]
        yield lines, numbers, bookmark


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


def decompressed(file: IO[bytes], compression: Compression | None) -> IO[bytes]:
    """Return the file's content from its start. Dropping the stream leaves the file open."""
    file.seek(0)
    if compression == "bz2":
        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
    if compression == "xz":
        return io.BufferedReader(_Streams(file, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)))
    return xopen(file, "rb", threads=0, format=compression) if compression else file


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
                data = self._stream.unused_data.lstrip(b"\0")
                while not data and (more := self._file.read(_COMPRESSED_BYTES)):
                    data = more.lstrip(b"\0")
                if not data:
                    return 0
                self._stream = self._new_decompressor()
            elif self._stream.needs_input and not (data := self._file.read(_COMPRESSED_BYTES)):
                raise EOFError("the file ends in the middle of a stream")
            content = self._stream.decompress(data, len(buffer))
        buffer[: len(content)] = content
        return len(content)


# Dividing stored rows between two copies: what the formats' `copy` functions share


class To(IntFlag):
    """The copies that a row goes to."""

    NEITHER = 0
    KEPT = 1
    REJECTED = 2
    BOTH = 3


Routes = NDArray[np.uint8]
#: Says where stored rows go, given their numbers from 1, in ascending order.
Route = Callable[[Ints], Routes]
Sinks = Mapping[To, IO[bytes]]


class Inexact(RunError):
    """A copy would change a column."""

    def __init__(self, column: str, reason: str) -> None:
        super().__init__(f"column {shown(column)}, {reason}")


_COPIED_CHARS = 1 << 20
_JSON_SPACE = " \t\r\n"
_LONGEST_PIECE = 2 * MAX_RECORD_BYTES
#: It gives each byte a character, so text in any encoding that extends ASCII passes unchanged.
_TRANSPARENT = "latin-1"
#: JSON has line breaks only between its tokens.
_LINE_BREAK = re.compile(r"[\r\n]\s*")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: _TRANSPARENT,
}


def copy_lines(
    file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks, newline: str
) -> None:
    """Write each line where `route` sends its number, byte for byte.

    An empty `newline` means any line ending. Otherwise each line is a record, and blank ones go.
    """
    mark, encoding = _mark_and_encoding(file, file_format)
    stream = decompressed(file, file_format.compression)
    if span.bookmark.offset:
        stream.seek(span.bookmark.offset)
    else:
        stream.read(len(mark))
    with _compressing(sinks, file_format.compression) as streams:
        for sink in streams.values():
            sink.write(mark)
        for numbers, lines in _stored_lines(stream, encoding, newline, span.bookmark.lines + 1):
            routes = route(numbers)
            if newline:
                routes[[not line.strip(_JSON_SPACE) for line in lines]] = To.NEITHER
            for to, sink in streams.items():
                sink.write("".join(compress(lines, (routes & to).tolist())).encode(encoding))
            if numbers[-1] > span.stop:
                return


def _mark_and_encoding(file: IO[bytes], file_format: FileFormat) -> tuple[bytes, str]:
    """Return a file's byte-order mark, and a codec that finds its lines and changes no byte."""
    head = decompressed(file, file_format.compression).read(max(map(len, _MARKS)))
    extends_ascii = "\n".encode(file_format.encoding) == b"\n"
    unmarked = b"", _TRANSPARENT if extends_ascii else file_format.encoding
    return next((pair for pair in _MARKS.items() if head.startswith(pair[0])), unmarked)


def _stored_lines(
    stream: IO[bytes], encoding: str, newline: str, line: int
) -> Iterator[tuple[Ints, list[str]]]:
    """Yield lines with their endings. A giant one comes in pieces, which share its number."""
    text = io.TextIOWrapper(stream, encoding, newline=newline)
    lines, size = list[str](), 0
    try:
        for piece in iter(partial(text.readline, _LONGEST_PIECE), ""):
            lines.append(piece)
            if (size := size + len(piece)) >= _COPIED_CHARS:
                yield np.arange(line, line + len(lines)), lines
                line += len(lines) if piece.endswith(tuple(newline or "\r\n")) else len(lines) - 1
                lines, size = [], 0
        if lines:
            yield np.arange(line, line + len(lines)), lines
    finally:
        text.detach()  # or it would close the file


def copy_as_json_lines(
    batches: Iterable[Batch], compression: Compression | None, route: Route, sinks: Sinks
) -> None:
    """Write each stored row as a line of JSON, where `route` sends its place among them."""
    row = 0
    with _compressing(sinks, compression) as streams:
        for batch in batches:
            lines = _json_lines(batch)
            routes = route(np.arange(len(batch)) + row + 1)
            row += len(batch)
            for to, sink in streams.items():
                chosen = compress(lines, (routes == to).tolist())
                sink.write(encodable("".join(f"{line}\n" for line in chosen)).encode())


def _json_lines(batch: Batch) -> list[str]:
    """Return each row's JSON on one line, with `_document` if the mapping reads that."""
    texts = [_LINE_BREAK.sub(" ", text.strip()) for text in batch.decoder.as_json(len(batch))]
    if batch.document is None:
        return texts
    member = f'"_document": {dump_json(batch.document)}'
    return [_with_member(text, member) for text in texts]


def _with_member(text: str, member: str) -> str:
    """Add a member to the JSON of an object.

    >>> [_with_member(text, '"b": 2') for text in ('{"a": 1 }', "{ }", "[]")]
    ['{"a": 1, "b": 2}', '{"b": 2}', '[]']
    """
    if not text.startswith("{"):
        return text
    members = filter(None, [text[1:-1].strip(), member])
    return f"{{{', '.join(members)}}}"


@contextmanager
def _compressing(sinks: Sinks, compression: Compression | None) -> Iterator[Sinks]:
    """Wrap each sink in a compressor, if there is one."""
    streams = dict(sinks)
    with ExitStack() as stack:
        if compression:
            for to, sink in sinks.items():
                streams[to] = stack.enter_context(xopen(sink, "wb", threads=0, format=compression))
        yield streams
