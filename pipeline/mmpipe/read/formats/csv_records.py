"""Read CSV and TSV. Every cell is text, so `0123` keeps its zero."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import bytes_of, offsets_of, strings, strings_from, to_arrow, to_numpy
from mmpipe.engine.batch import Flags
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.values import listing
from mmpipe.read.batch import RowBatch, Span, Unreadable, given_twice
from mmpipe.read.formats.cells import CellBatch
from mmpipe.read.formats.csv_blocks import Grid, parse_block
from mmpipe.read.formats.csv_rows import (
    CsvRow,
    Dialect,
    Lines,
    locate_header,
    plain_rows,
    split_lines,
)
from mmpipe.read.formats.header import Header, leave_out_title
from mmpipe.read.json_checks import pack
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import line_blocks

_KEPT_AS_TEXT = r'^="([^"]*)"$'  # how a spreadsheet export guards leading zeros
_NO_HEADER = "if the file has no header, set input.csv.columns"


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    lines, options = Lines(line_blocks(file, file_format)), projection.input.csv
    if not (head := lines.peek()):
        return
    has_key, titles, delimiter = locate_header(head, projection)
    dialect = Dialect(delimiter, options.escape)
    for line, title in enumerate(split_lines(head[:titles], delimiter), 1):
        leave_out_title(title, f"line {line}", projection)
        lines.take()
    if not (names := options.columns or _header_cells(lines, dialect)):
        return
    sheet = _Sheet(Header(names, projection), projection)
    while block := lines.take_block():
        parsed = parse_block(block, lines.number, dialect, len(sheet.header.names))
        if parsed and (batch := sheet.from_grid(parsed.grid)) is not None:
            lines.number += parsed.line_count
            lines.put_back(parsed.rest)
            yield batch
        else:
            end = lines.number + lines.put_back(block)
            yield from sheet.from_rows(plain_rows(lines, dialect, end))
    if not has_key and not sheet.count:
        cause = f"no history or guess column in the header: {listing(sheet.header.names)}"
        raise Unreadable(f"{cause}; {_NO_HEADER}")


def _header_cells(lines: Lines, dialect: Dialect) -> list[str]:
    header = next(plain_rows(lines, dialect), None)
    if header and header.fault:
        raise Unreadable(f"the header cannot be read: {header.fault}")
    return header.cells if header else []


class _Sheet:
    """Makes batches of the rows under a header, from either parser."""

    def __init__(self, header: Header, projection: Projection) -> None:
        self.header, self._projection = header, projection
        self.count = 0
        self._header_lines: tuple[int, ...] = ()

    def from_grid(self, grid: Grid) -> CellBatch | None:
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

    def from_rows(self, rows: Iterator[CsvRow]) -> Iterator[CellBatch]:
        held: list[CsvRow] = []
        for row in rows:
            if row.fault or not self.header.is_header(row.cells):
                held.append(row)
            elif (header := Header(row.cells, self._projection)).names != self.header.names:
                yield self._rows_batch(held)
                held, self.header = [], header
                self._header_lines += (row.line,)
        yield self._rows_batch(held)

    def _rows_batch(self, rows: list[CsvRow]) -> CellBatch:
        # A spreadsheet leaves off a row's blank last cells.
        columns = [
            _trimmed(strings([row.cells[at] if at < len(row.cells) else "" for row in rows]))
            for at in range(len(self.header.names))
        ]
        texts, lines = pack([row.text for row in rows]), np.array([row.line for row in rows], int)
        faults = {at: fault for at, row in enumerate(rows) if (fault := self._fault(row))}
        return self._batch(Grid(columns, texts, lines), faults)

    def _fault(self, row: CsvRow) -> Invalid | None:
        width = len(self.header.names)
        if row.fault or not any(map(str.strip, row.cells[width:])):
            return row.fault
        cause = f"{len(row.cells)} cells under a header of {width}; is a cell not quoted?"
        return Invalid(ErrorCode.MALFORMED, f"line {row.line}: {cause}")

    def _batch(self, grid: Grid, faults: dict[int, Invalid]) -> CellBatch:
        """Name the columns. `faults` is by position."""
        cells: dict[str, pa.Array] = {}
        for name, column in zip(self.header.names, grid.columns, strict=True):
            if name not in cells:
                cells[name] = column
            elif name in self.header.read_names:
                for at in np.flatnonzero(to_numpy(pc.not_equal(cells[name], column))).tolist():
                    faults.setdefault(at, Invalid(ErrorCode.MALFORMED, given_twice(name)))
        values = [_values(cells[name], name in self.header.blank_is_text) for name in cells]
        first, self.count = self.count + 1, self.count + len(grid.lines)
        return CellBatch(
            pa.Table.from_arrays(values, list(cells)),
            grid.texts,
            np.arange(first, self.count + 1),
            grid.lines,
            {first + at: fault for at, fault in faults.items()},
            self._header_lines,
        )


def _trimmed(cells: pa.Array) -> pa.Array:
    data = bytes_of(cells)
    all_ink = not len(data) or (data.min() > ord(" ") and data.max() < 0x80)
    return cells if all_ink else pc.utf8_trim_whitespace(cells)


def _is_name(cells: pa.Array, name: str) -> Flags:
    found: Flags = np.diff(offsets_of(cells)) == len(name.encode())
    if found.any():
        lowered = pc.utf8_lower(cells.filter(to_arrow(found)))
        found[found.copy()] = to_numpy(pc.equal(lowered, strings([name])[0]))
    return found


def _values(cells: pa.Array, blank_is_text: bool) -> pa.Array:
    """Make blank cells null, and unwrap `="0123"`."""
    valid = None if blank_is_text else np.diff(offsets_of(cells)) > 0
    if to_numpy(pc.starts_with(cells, '="')).any():
        cells = pc.replace_substring_regex(cells, _KEPT_AS_TEXT, r"\1")
    starts = offsets_of(cells)
    return strings_from(bytes_of(cells), starts - starts[0], valid)
