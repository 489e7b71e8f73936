"""Copy JSON lines and CSV byte for byte, in their own encoding and compression."""

import codecs
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import compress
from typing import IO

import numpy as np
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.read.registry import Compression, FileFormat
from mmpipe.read.streams import decompressed
from mmpipe.storage.export.routing import Route, Sinks, To

_BLOCK = 1 << 20
_LONGEST_PIECE = 2 * MAX_RECORD_BYTES
#: It gives each byte a character, so text in any encoding that extends ASCII passes unchanged.
_TRANSPARENT = "latin-1"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: _TRANSPARENT,
}


def copy_lines(
    file: IO[bytes],
    file_format: FileFormat,
    route: Route,
    sinks: Sinks,
    start: tuple[int, int] = (0, 0),
    stop: int | None = None,
) -> None:
    """Write each line where `route` sends its number. Blank JSON lines are left out.

    `start` is an offset and the newlines before it. Lines after the first `stop` need not be read.
    """
    mark, encoding = _mark_and_encoding(file, file_format)
    offset, newlines = start
    stream = decompressed(file, file_format.compression)
    if offset:
        stream.seek(offset)
    else:
        stream.read(len(mark))
    is_csv = file_format.name == "csv"
    newline = "" if is_csv else "\r" if file_format.lone_returns else "\n"
    with compressing(sinks, file_format.compression) as streams:
        for sink in streams.values():
            sink.write(mark)
        for numbers, lines in _numbered_lines(stream, encoding, newline, newlines + 1):
            routes = route(numbers)
            if not is_csv:
                routes[_blank(lines)] = To.NEITHER
            for to, sink in streams.items():
                sink.write("".join(compress(lines, (routes & to).tolist())).encode(encoding))
            if stop is not None and numbers[-1] > stop:
                return


@contextmanager
def compressing(sinks: Sinks, compression: Compression | None) -> Iterator[Sinks]:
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
