"""Divide a file's stored rows between two copies: what the formats' `copy` functions share."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import IntFlag
from functools import partial
from itertools import compress
from typing import IO

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.parsing.json_text import dump_json, encodable
from mmpipe.parsing.values import shown
from mmpipe.read.batch import Batch, Span
from mmpipe.read.registry import Compression, FileFormat
from mmpipe.read.streams import decompressed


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


_BLOCK = 1 << 20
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
        for numbers, lines in _numbered_lines(stream, encoding, newline, span.bookmark.lines + 1):
            routes = route(numbers)
            if newline:
                routes[_blank(lines)] = To.NEITHER
            for to, sink in streams.items():
                sink.write("".join(compress(lines, (routes & to).tolist())).encode(encoding))
            if numbers[-1] > span.stop:
                return


def copy_as_json_lines(
    batches: Iterable[Batch], compression: Compression | None, route: Route, sinks: Sinks
) -> None:
    """Write each stored row as a line of JSON, where `route` sends its place among them."""
    row = 0
    with _compressing(sinks, compression) as streams:
        for batch in batches:
            lines = _json_lines(batch)
            routes = route(np.arange(row, row := row + len(batch)) + 1)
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
    with ExitStack() as stack:
        yield {
            to: stack.enter_context(xopen(sink, "wb", threads=0, format=compression))
            if compression
            else sink
            for to, sink in sinks.items()
        }


def _mark_and_encoding(file: IO[bytes], file_format: FileFormat) -> tuple[bytes, str]:
    """Return a file's byte-order mark, and a codec that finds its lines and changes no byte."""
    head = decompressed(file, file_format.compression).read(max(map(len, _MARKS)))
    extends_ascii = "\n".encode(file_format.encoding) == b"\n"
    unmarked = b"", _TRANSPARENT if extends_ascii else file_format.encoding
    return next((pair for pair in _MARKS.items() if head.startswith(pair[0])), unmarked)


def _numbered_lines(
    stream: IO[bytes], encoding: str, newline: str, line: int
) -> Iterator[tuple[Ints, list[str]]]:
    """Yield lines with their endings. A giant one comes in pieces, which share its number."""
    text = io.TextIOWrapper(stream, encoding, newline=newline)
    lines, size = list[str](), 0
    try:
        for piece in iter(partial(text.readline, _LONGEST_PIECE), ""):
            lines.append(piece)
            if (size := size + len(piece)) >= _BLOCK:
                yield np.arange(line, line + len(lines)), lines
                line += len(lines) if piece.endswith(tuple(newline or "\r\n")) else len(lines) - 1
                lines, size = [], 0
        if lines:
            yield np.arange(line, line + len(lines)), lines
    finally:
        text.detach()  # or it would close the file


def _blank(lines: list[str]) -> list[int]:
    """Return the positions of the lines that hold nothing but JSON's white space."""
    spaces = compress(range(len(lines)), map(str.isspace, lines))
    return [at for at in spaces if not lines[at].strip(" \t\r\n")]
