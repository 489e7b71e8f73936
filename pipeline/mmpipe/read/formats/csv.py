"""Read and copy CSV and TSV. Every cell is text, so `0123` keeps its zero.

The plain parser takes a row at a time, and so can isolate a bad one. Arrow's is given only the
blocks that it reads the same way.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mmpipe.columnar.arrays import (
    bytes_of,
    offsets_of,
    pack,
    strings,
    strings_from,
    to_arrow,
    to_numpy,
)
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.values import listing
from mmpipe.read.batch import Batch, Bookmark, Span, Unreadable, too_large
from mmpipe.read.formats.arrow import TableDecoder
from mmpipe.read.formats.header import (
    HEADER_WITHIN,
    Header,
    find_header,
    leave_out_title,
    unheaded_fault,
)
from mmpipe.read.projection import Projection
from mmpipe.read.query import given_twice
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import Route, Sinks, copy_lines, line_blocks

_DELIMITERS = ",\t;|"
_SAMPLED_CHARS = 100_000
_MOST_BROKEN_CELLS = 1000  # into which a row that cannot be parsed is split
_LF, _CR, _QUOTE = b'\n\r"'
_KEPT_AS_TEXT = r'^="([^"]*)"$'  # how a spreadsheet export guards leading zeros


class Dialect(NamedTuple):
    delimiter: str
    escape: str | None = None

    def standard(self, text: bytes) -> bytes:
        """Rewrite escaped quotes as doubled ones. The escape applies only to them and to itself."""
        if self.escape in (None, '"') or (escape := self.escape.encode()) not in text:
            return text
        return escape.join(part.replace(escape + b'"', b'""') for part in text.split(escape * 2))


class _Row(NamedTuple):
    cells: list[str]
    text: bytes
    line: int
    fault: Invalid | None = None


class Grid(NamedTuple):
    """Rows of cells as they are written."""

    columns: list[pa.Array]
    texts: pa.Array
    lines: Ints


class Parsed(NamedTuple):
    grid: Grid
    line_count: int
    rest: bytes  # the start of a row that ends in a later block


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    lines, options = Lines(file, file_format, span), projection.input.csv
    if span.start:
        has_key, (delimiter, *names) = True, span.bookmark.context
    elif head := lines.peek():
        has_key, titles, delimiter = _locate_header(head, projection)
        for line, title in enumerate(_split_lines(head[:titles], delimiter), 1):
            leave_out_title(title, f"line {line}", projection)
            lines.take()
        names = list(options.columns or _header_cells(lines, Dialect(delimiter, options.escape)))
    else:
        return
    if not names:
        return
    sheet = _Sheet(Header(names, projection), projection)
    for batch in filter(len, sheet.batches(lines, Dialect(delimiter, options.escape))):
        has_key, context = True, (delimiter, *sheet.header.cells)
        batch.bookmark = lines.bookmark(batch.lines[0])._replace(context=context)
        yield batch
    if not has_key:
        cause = f"no history or guess column in the header: {listing(sheet.header.names)}"
        raise Unreadable(f"{cause}; if the file has no header, set input.csv.columns")


def copy(file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks) -> None:
    copy_lines(file, file_format, span, route, sinks, newline="")


def has_header(lines: Sequence[str], projection: Projection) -> bool:
    """Whether a text is CSV that this config can read."""
    return _locate_header(lines[:HEADER_WITHIN], projection)[0]


class Lines:
    """A file's lines, to be taken singly or by the block, with a way to put some back."""

    def __init__(self, file: IO[bytes], file_format: FileFormat, span: Span) -> None:
        self._blocks = line_blocks(file, file_format, span.bookmark.offset)
        self._ahead: deque[bytes] = deque()
        self._peeked = b""  # the rest of the first block
        self._bookmarks = [span.bookmark]  # of the blocks so far
        self.number = span.bookmark.lines + 1  # of the next line
        while self.number <= span.start and (block := self.take_block()):
            lines, skipped = block.splitlines(keepends=True), span.start + 1 - self.number
            self._ahead.extend(lines[skipped:])
            self.number += min(skipped, len(lines))

    def _next_block(self) -> bytes:
        block, self._peeked = self._peeked, b""
        if not block:
            offset, block = next(self._blocks, (0, b""))
            if block:
                self._bookmarks.append(Bookmark(offset, self.number + len(self._ahead) - 1))
        return block

    def bookmark(self, line: int) -> Bookmark:
        """Return the start of the block that holds a line which has been taken."""
        return next(each for each in reversed(self._bookmarks) if each.lines < line)

    def take(self) -> bytes:
        """Return the next line, which is empty at the end."""
        if not self._ahead:
            self._ahead.extend(self._next_block().splitlines(keepends=True))
        self.number += bool(self._ahead)
        return self._ahead.popleft() if self._ahead else b""

    def take_block(self) -> bytes:
        """Return many lines, which the caller must add to `number` or put back."""
        block = b"".join([*self._ahead, self._next_block()])
        self._ahead.clear()
        return block

    def put_back(self, text: bytes) -> int:
        """Return how many lines that was, without changing `number`."""
        lines = text.splitlines(keepends=True)
        self._ahead.extendleft(reversed(lines))
        return len(lines)

    def peek(self) -> list[str]:
        """Return the beginnings of the first lines, among which the header is."""
        block = self.take_block()
        end = sum(map(len, islice(io.BytesIO(block), HEADER_WITHIN)))
        self.put_back(block[:end])
        self._peeked = block[end:]
        lines = islice(self._ahead, HEADER_WITHIN)
        return [line[:_SAMPLED_CHARS].decode(errors="replace").rstrip("\r\n") for line in lines]


def _locate_header(head: Sequence[str], projection: Projection) -> tuple[bool, int, str]:
    """Return whether a key column was found, the header's line from 0, and the delimiter."""
    options = projection.input.csv
    delimiters = options.delimiter or _DELIMITERS
    if options.columns:
        width = len(options.columns)
        fits = {
            each: sum(len(row) == width for row in _split_lines(head, each)) for each in delimiters
        }
        return True, 0, max(fits, key=fits.__getitem__)
    found = {each: find_header(_split_lines(head, each), projection) for each in delimiters}
    delimiter = min(found, key=found.__getitem__)
    rank, line = found[delimiter]
    return rank[0] < 2, line, delimiter


def _split_lines(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=delimiter), []) for line in lines]


def _header_cells(lines: Lines, dialect: Dialect) -> list[str]:
    header = next(_plain_rows(lines, dialect), None)
    if header and header.fault:
        raise Unreadable(f"the header cannot be read: {header.fault}")
    return header.cells if header else []


class _Sheet:
    """Makes batches of the rows under a header, from either parser."""

    def __init__(self, header: Header, projection: Projection) -> None:
        self.header, self._projection = header, projection
        self._header_lines: tuple[int, ...] = ()

    def batches(self, lines: Lines, dialect: Dialect) -> Iterator[Batch]:
        """Yield the rest of the file. Each batch is under `header` as that is then."""
        while block := lines.take_block():
            parsed = parse_block(block, lines.number, dialect, len(self.header.names))
            if parsed and (batch := self._from_grid(parsed.grid)) is not None:
                lines.number += parsed.line_count
                lines.put_back(parsed.rest)
                yield batch
            else:
                end = lines.number + lines.put_back(block)
                yield from self._from_rows(_plain_rows(lines, dialect, end))

    def _from_grid(self, grid: Grid) -> Batch | None:
        """Return None if a header among the rows changes the columns."""
        columns = list(map(_trimmed, grid.columns))
        kept = np.any([np.diff(offsets_of(column)) > 0 for column in columns], axis=0)
        suspects = np.any([_is_name(column, self.header.anchor) for column in columns], axis=0)
        for at in np.flatnonzero(suspects).tolist():
            if self.header.is_header(cells := [column[at].as_py() for column in columns]):
                if Header(cells, self._projection).names != self.header.names:
                    return None
                kept[at] = False
        if kept.all():
            return self._batch(grid._replace(columns=columns), {})
        texts, *columns = (each.filter(to_arrow(kept)) for each in (grid.texts, *columns))
        return self._batch(Grid(columns, texts, grid.lines[kept]), {})

    def _from_rows(self, rows: Iterator[_Row]) -> Iterator[Batch]:
        held: list[_Row] = []
        for row in rows:
            if row.fault or not self.header.is_header(row.cells):
                held.append(row)
            elif (header := Header(row.cells, self._projection)).names != self.header.names:
                yield self._rows_batch(held)
                held, self.header = [], header
                self._header_lines += (row.line,)
        yield self._rows_batch(held)

    def _rows_batch(self, rows: list[_Row]) -> Batch:
        # A spreadsheet leaves off a row's blank last cells.
        columns = [
            _trimmed(strings([row.cells[at] if at < len(row.cells) else "" for row in rows]))
            for at in range(len(self.header.names))
        ]
        texts, lines = pack([row.text for row in rows]), np.array([row.line for row in rows], int)
        faults = {at: fault for at, row in enumerate(rows) if (fault := self._fault(row))}
        return self._batch(Grid(columns, texts, lines), faults)

    def _fault(self, row: _Row) -> Invalid | None:
        width = len(self.header.names)
        if row.fault or not any(map(str.strip, row.cells[width:])):
            return row.fault
        cause = f"{len(row.cells)} cells under a header of {width}; is a cell not quoted?"
        return Invalid(ErrorCode.MALFORMED, f"line {row.line}: {cause}")

    def _batch(self, grid: Grid, faults: dict[int, Invalid]) -> Batch:
        """Name the columns. `faults` is by position."""
        if "" in self.header.names and "" not in self.header.read_names:
            faults = self._unheaded_faults(grid) | faults
        cells: dict[str, pa.Array] = {}
        for name, column in zip(self.header.names, grid.columns, strict=True):
            if name not in cells:
                cells[name] = column
            elif name in self.header.read_names:
                for at in np.flatnonzero(to_numpy(pc.not_equal(cells[name], column))).tolist():
                    faults.setdefault(at, Invalid(ErrorCode.MALFORMED, given_twice(name)))
        values = [_values(cells[name], name in self.header.blank_is_text) for name in cells]
        decoder = TableDecoder(pa.Table.from_arrays(values, list(cells)), grid.texts)
        return Batch(decoder, grid.lines, grid.lines, faults, header_lines=self._header_lines)

    def _unheaded_faults(self, grid: Grid) -> dict[int, Invalid]:
        """Note the columns that have cells but no heading, and find any turns in them."""
        columns = []
        for number, (name, column) in enumerate(zip(self.header.names, grid.columns, strict=True)):
            if not name and len(bytes_of(column)):
                self._projection.notes.leave_out(f"column {number + 1}, which has no heading")
                columns.append(column)
        if len(columns) < 2:  # the index that pandas writes, which is too common to search
            return {}
        rows = zip(grid.lines, *(column.to_pylist() for column in columns), strict=True)
        found = (unheaded_fault(cells, f"line {line}", self._projection) for line, *cells in rows)
        return {at: fault for at, fault in enumerate(found) if fault}


def _trimmed(cells: pa.Array) -> pa.Array:
    data = bytes_of(cells)
    has_no_space = not len(data) or (data.min() > ord(" ") and data.max() < 0x80)
    return cells if has_no_space else pc.utf8_trim_whitespace(cells)


def _is_name(cells: pa.Array, name: str) -> Flags:
    """Flag the cells that hold this name, in any case."""
    found: Flags = np.diff(offsets_of(cells)) == len(name.encode())
    if found.any():
        lowered = pc.utf8_lower(cells.filter(to_arrow(found)))
        found[found.copy()] = to_numpy(pc.equal(lowered, strings([name])[0]))
    return found


def _values(cells: pa.Array, blank_is_text: bool) -> pa.Array:
    """Make blank cells null, and unwrap `="0123"`."""
    valid = None if blank_is_text else np.diff(offsets_of(cells)) > 0
    if ord("=") in bytes_of(cells) and to_numpy(pc.starts_with(cells, '="')).any():
        cells = pc.replace_substring_regex(cells, _KEPT_AS_TEXT, r"\1")
    starts = offsets_of(cells)
    return strings_from(bytes_of(cells), starts - starts[0], valid)


# The plain parser


def _plain_rows(lines: Lines, dialect: Dialect, before: float = float("inf")) -> Iterator[_Row]:
    """Yield the rows that start before a line and are not blank. Raises Unreadable.

    A broken quote costs only the line where its row began.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    taken: list[bytes] = []
    line, size = 0, 0

    def feed() -> Iterator[str]:
        nonlocal size
        while text := lines.take():
            taken.append(text)
            size += len(text)
            if size > MAX_RECORD_BYTES and len(taken) > 1:
                raise Unreadable(f"line {line}: {too_large()}, or a quote there is never closed")
            yield _decoded(dialect.standard(text)) if size <= MAX_RECORD_BYTES else "\n"

    def new_reader() -> Iterator[list[str]]:
        # Spaces before an opening quote are padding, but tabs and empty cells are not.
        return csv.reader(feed(), delimiter=dialect.delimiter, strict=True, skipinitialspace=True)

    reader = new_reader()
    while lines.number < before:
        taken.clear()
        line, size, fault = lines.number, 0, None
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            lines.put_back(b"".join(taken[1:]))
            del taken[1:]
            lines.number, reader = line + 1, new_reader()
            cells = _decoded(taken[0]).split(dialect.delimiter, _MOST_BROKEN_CELLS)
            fault = _misquoted(taken[0], line, error, dialect)
        text = b"".join(taken)
        if size > MAX_RECORD_BYTES:
            cells = _decoded(text[:_SAMPLED_CHARS]).split(dialect.delimiter)[:-1]
            fault = too_large()
        if not text.isascii() and (escaped := list(map(encodable, cells))) != cells:
            cause = "not UTF-8; for another encoding, set input.encoding"
            cells, fault = escaped, fault or Invalid(ErrorCode.MALFORMED, f"line {line}: {cause}")
        if fault or any(map(str.strip, cells)):
            yield _Row(cells, text, line, fault)


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _misquoted(text: bytes, line: int, error: csv.Error, dialect: Dialect) -> Invalid:
    may_be_escaped = b'\\"' in text and dialect.escape is None
    advice = "; if a backslash escapes it, set input.csv.escape to \\" if may_be_escaped else ""
    return Invalid(ErrorCode.MALFORMED, f"line {line}: a quote is out of place ({error}){advice}")


# Arrow's parser


def parse_block(block: bytes, first_line: int, dialect: Dialect, width: int) -> Parsed | None:
    """Parse the whole rows of a block, or return None unless all are regular and of this width."""
    block = block if block.endswith(b"\n") else block + b"\n"
    standard = dialect.standard(block)
    data = np.frombuffer(standard, np.uint8)
    newlines = np.flatnonzero(data == _LF)
    if dialect.delimiter == " " or (_CR in block and _has_lone_returns(data, newlines)):
        return None
    # Each row's last line. A newline ends a row if an even number of quotes lie before it.
    last_lines = np.arange(len(newlines))
    if _QUOTE in standard:
        last_lines = last_lines[np.searchsorted(np.flatnonzero(data == _QUOTE), newlines) % 2 == 0]
        data = data[: newlines[last_lines[-1]] + 1] if len(last_lines) else data
        if not _is_well_quoted(data, dialect):
            return None
    if standard is not block:
        newlines = np.flatnonzero(np.frombuffer(block, np.uint8) == _LF)
    bounds = np.append(0, newlines[last_lines] + 1)
    sizes, end = np.diff(bounds), bounds[-1]
    if sizes.max() > MAX_RECORD_BYTES or (columns := _read(data, dialect, width)) is None:
        return None
    lines = np.append(0, last_lines[:-1] + 1) + first_line
    if len(columns[0]) < len(sizes):  # Arrow skips empty lines
        is_filled = sizes > 1 + (np.frombuffer(block, np.uint8)[bounds[:-1]] == _CR)
        bounds, lines = bounds[np.append(is_filled, True)], lines[is_filled]
    grid = Grid(columns, strings_from(block, bounds), lines)
    return Parsed(grid, int(last_lines[-1]) + 1, block[end:])


def _has_lone_returns(data: Bytes, newlines: Ints) -> bool:
    return bool(np.count_nonzero(data == _CR) > np.count_nonzero(data[newlines - 1] == _CR))


def _is_well_quoted(data: Bytes, dialect: Dialect) -> bool:
    """Return whether each cell has no quote, or is quoted whole."""
    delimiter = rf"\x{ord(dialect.delimiter):02x}"
    cell = rf'[^"\n{delimiter}]*|"(?:[^"]|"")*"\r?'
    text = strings_from(data, np.array([0, len(data)])).view(pa.binary())
    return bool(pc.match_substring_regex(text, rf"^(?:(?:{cell})[\n{delimiter}])*$")[0].as_py())


def _read(data: Bytes, dialect: Dialect, width: int) -> list[pa.Array] | None:
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:  # a row of another width, or a stray byte
        return None
    return [each.chunk(0) for each in table.combine_chunks().columns]
