"""Divide one input file into its kept and its rejected records, whatever its format."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import IO

import numpy as np
from xopen import xopen

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.export.routing import Records, Route, Router, Routes, Sinks, To, interleaved
from mmpipe.export.tables import copy_arrow, copy_parquet
from mmpipe.parsing.json_text import dump_json, encodable
from mmpipe.read.batch import BATCH_ROWS, Batch, Span
from mmpipe.read.files import read_batches, read_rows, reader
from mmpipe.read.projection import Projection
from mmpipe.read.registry import Compression, FileFormat
from mmpipe.read.streams import decompressed
from mmpipe.read.turn_rows import game_order
from mmpipe.storage.inputs import InputFile
from mmpipe.summary.summary import Exported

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


#: JSON has line breaks only between its tokens.
_LINE_BREAK = re.compile(r"[\r\n]\s*")


def convert(batches: Iterable[Batch], file_format: FileFormat, route: Route, sinks: Sinks) -> None:
    """Write each stored row as a line, where `route` sends its place among them."""
    row = 0
    with compressing(sinks, file_format.compression) as streams:
        for batch in batches:
            lines = _matches(batch) if file_format.name == "text" else _items(batch)
            routes = route(np.arange(row, row := row + len(batch)) + 1)
            for to, sink in streams.items():
                chosen = compress(lines, (routes == to).tolist())
                sink.write(encodable("".join(f"{line}\n" for line in chosen)).encode())


def _matches(batch: Batch) -> list[str]:
    return list(map(dump_json, batch.load(np.arange(len(batch)))))


def _items(batch: Batch) -> list[str]:
    """Return each item's own JSON on one line, with `_document` if the mapping reads that."""
    texts = (_LINE_BREAK.sub(" ", batch.text(at, None).strip()) for at in range(len(batch)))
    if batch.document is None:
        return list(texts)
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


@dataclass(frozen=True)
class Copier:
    """Copies the records of a file, or of a part of it, to where their results send them."""

    file: InputFile
    format: FileFormat
    projection: Projection
    start: Span  # where reading begins, at or before the first record
    stop: int | None  # the last `row` that can belong to the part

    def copy(self, results: Records, sinks: Sinks) -> Exported:
        """Write the records with these `row`s and routes, and count those that were found."""
        with self.file.open() as stream:
            if self.format.interleaved and self.format.name in ("parquet", "arrow", "jsonl"):
                results = self._interleaved(results, by_line=True)
            match self.format.name:
                case "parquet":
                    router = Router(self._until_stop(results))
                    copy_parquet(stream, router, sinks, self.start.start, self.stop)
                case "arrow":
                    copy_arrow(stream, router := Router(results), sinks)
                case "jsonl":
                    router = Router(self._until_stop(results))
                    start = self.start.start, self.start.newlines_before
                    copy_lines(stream, self.format, router, sinks, start, self.stop)
                case "csv":
                    router = self._copy_csv(stream, results, sinks)
                case "json" | "text" | "xlsx":
                    rows = read_rows(stream, self.format, self.projection, None, BATCH_ROWS)
                    convert(rows, self.format, router := Router(self._by_place(results)), sinks)
        return Exported(kept=router.counts[To.KEPT], rejected=router.counts[To.REJECTED])

    def _until_stop(self, results: Records) -> Records:
        yield from results
        if self.stop is not None:
            yield np.array([self.stop + 1]), np.array([To.NEITHER], np.uint8)

    def _copy_csv(self, stream: IO[bytes], results: Records, sinks: Sinks) -> Router:
        """Copy by lines. Both copies get what is above the first record, and any later header."""
        headers: set[int] = set()

        def by_line() -> Records:
            if self.format.interleaved:
                yield from self._interleaved(results, by_line=True, headers=headers)
                return
            for batch, routes in self._reread(results):
                headers.update(batch.header_lines)
                yield batch.lines, routes

        def route(lines: Ints) -> Routes:
            routes = router(lines)
            routes[np.isin(lines, list(headers))] = To.BOTH
            return routes

        router = Router(by_line(), before=To.BOTH)
        copy_lines(stream, self.format, route, sinks)
        return router

    def _by_place(self, results: Records) -> Records:
        """Number records by the place of their first stored row, as a line may hold several."""
        if self.format.interleaved:
            yield from self._interleaved(results, by_line=False)
            return
        place = 1
        for batch, routes in self._reread(results):
            sizes = np.ones(len(batch), np.int64) if batch.sizes is None else batch.sizes
            ends = place + np.cumsum(sizes)
            yield ends - sizes, routes
            place = int(ends[-1])

    def _interleaved(
        self, results: Records, by_line: bool, headers: set[int] | None = None
    ) -> Records:
        """Route every stored row, as those of a game lie apart. Adds to the lines of `headers`."""
        sizes, lines = [], []
        with self.file.open() as stream:
            order = game_order(reader(stream, self.projection), self.format, self.projection)
            for batch in read_batches(stream, self.format, self.projection, None, BATCH_ROWS):
                assert batch.sizes is not None
                sizes.append(batch.sizes)
            for rows in read_rows(stream, self.format, self.projection, None, BATCH_ROWS):
                lines.append(rows.lines)
                if headers is not None:
                    headers.update(rows.header_lines)
        numbers = np.concatenate(lines) if by_line else np.arange(1, len(order) + 1)
        yield from interleaved(results, np.concatenate(sizes), order, numbers)

    def _reread(self, results: Records) -> Iterator[tuple[Batch, Routes]]:
        """Read the records as verifying did, for results that do not say where they are stored."""
        held = np.zeros(0, np.uint8)
        with self.file.open() as stream:
            for batch in read_batches(stream, self.format, self.projection, None, BATCH_ROWS):
                while len(held) < len(batch):
                    if (more := next(results, None)) is None:
                        raise RunError("a record has no result, which is a bug in mmpipe")
                    held = np.append(held, more[1])
                yield batch, held[: len(batch)]
                held = held[len(batch) :]
