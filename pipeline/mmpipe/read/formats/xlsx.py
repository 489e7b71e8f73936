"""Read the sheets of an Excel workbook, each with its header found as in CSV.

A cell may be a number, which gets a code's leading zeros back, or text, which does not. So the
rows go on as JSON, which keeps the two apart.
"""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse
from zipfile import BadZipFile

import numpy as np
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser

from mmpipe.game.history import TURN_NAMES
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import listing, printable, shown
from mmpipe.read.batch import OBJECT_ROWS, Batch, Span, Unreadable
from mmpipe.read.formats.header import (
    HEADER_WITHIN,
    Header,
    find_header,
    holds_a_turn,
    leave_out_title,
    names_a_score,
    unheaded_fault,
)
from mmpipe.read.formats.jsonl import JsonDecoder, keeping_pairs
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_CHUNK_BYTES, _TAG_BYTES = 1 << 20, 100
_KEPT_BY_EXCEL = 10**15  # it writes zeros for a longer number's later digits
_KEPT_BY_A_FLOAT = 2**53


class ErrorValue(str):
    """A cell that shows an error, such as `#N/A`."""


class Uncalculated(str):
    """A formula whose value the file does not hold."""


@dataclass
class Row:
    """The cells of a row that are not blank, by column from 1."""

    line: int
    cells: dict[int, Any]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(str, self.cells.values()))

    def place(self, column: int) -> str:
        """Name a cell as a spreadsheet does, such as `C7`."""
        return f"{get_column_letter(column)}{self.line}"


class _Table(NamedTuple):
    """A sheet's likeliest header, and the rows above and below it."""

    sheet: str
    titles: list[Row]
    header: Row
    has_key: bool
    rows: Iterator[Row]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    for table in _tables_of_games(Workbook(file), projection):
        records = _records(table, projection)
        while some := list(islice(records, min(rows, OBJECT_ROWS))):
            lines, texts, found = zip(*some, strict=True)
            numbers = np.array(lines)
            faults = {at: fault for at, fault in enumerate(found) if fault}
            yield Batch(JsonDecoder(list(texts)), numbers, numbers, faults, table.sheet)


class Workbook:
    """A workbook's sheets. Raises Unreadable, here or when their rows are read."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        with _reporting_damage(), warnings.catch_warnings(action="ignore"):
            self._reader = reader = ExcelReader(file, read_only=True, keep_links=False)
            reader.read_manifest()
            reader.read_strings()
            reader.read_workbook()
            apply_stylesheet(reader.archive, reader.wb)
            sheets = list(reader.parser.find_sheets())
            settings = reader.archive.read(reader.parser.workbook_part_name)
        if not sheets:
            raise Unreadable("it has no sheet that can be read; save it as an ordinary workbook")
        self.is_visible: dict[str, bool] = {
            sheet.name: sheet.state == "visible" for sheet, _ in sheets
        }
        self._parts = {sheet.name: relation.target for sheet, relation in sheets}
        # A library that writes formulas stores 0 for each, and asks for them to be calculated.
        self._placeholder = "0" if _NEVER_CALCULATED.search(settings) else None

    def rows(self, sheet: str) -> Iterator[Row]:
        """Yield the rows that are not blank. A cell that is merged downwards fills each."""
        with _reporting_damage():
            merged = self._merged(sheet)
            filling: dict[int, tuple[int, Any]] = {}  # by column: the last line, and the value
            for line, cells in self._cells(sheet):
                filling = {column: each for column, each in filling.items() if each[0] >= line}
                for column in cells:
                    if (line, column) in merged:
                        filling[column] = merged[line, column], cells[column]
                cells |= {column: value for column, (_, value) in filling.items()}
                yield Row(line, dict(sorted(cells.items())))

    def _merged(self, sheet: str) -> dict[tuple[int, int], int]:
        """Map each merged range's first cell to its last line. They are listed after the rows."""
        ranges, text = set[bytes](), b""
        with self._reader.archive.open(self._parts[sheet]) as source:
            while chunk := source.read(_CHUNK_BYTES):
                ranges.update(_MERGED.findall(text := text[-_TAG_BYTES:] + chunk))
        bounds = (range_boundaries(each.decode()) for each in ranges)
        return {(top, left): bottom for left, top, _, bottom in bounds}

    def _cells(self, sheet: str) -> Iterator[tuple[int, dict[int, Any]]]:
        book = self._reader.wb
        parser = WorkSheetParser(
            None,
            self._reader.shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        with self._reader.archive.open(self._parts[sheet]) as source:
            for _, row in iterparse(source):
                if row.tag == ROW_TAG:
                    line, parsed = parser.parse_row(row)
                    values = zip(parsed, map(self._value, parsed, row), strict=True)
                    if cells := {cell["column"]: value for cell, value in values if value != ""}:
                        yield line, cells
                    row.clear()
                    parser.row_dimensions.clear()

    def _value(self, parsed: dict[str, Any], cell: Element) -> Any:
        """Return a cell's value as JSON can hold it, or "" if it is blank."""
        value = parsed["value"]
        if (formula := cell.findtext(FORMULA_TAG)) is not None:
            stored = cell.findtext(VALUE_TAG)
            if stored in (None, self._placeholder) or (not stored and cell.get("t") != "str"):
                return Uncalculated(f"={formula}")
        if parsed["data_type"] == "e":
            return ErrorValue(value)
        if value is None or isinstance(value, str):
            return (value or "").replace("_x000D_", "\r").strip()
        if isinstance(value, date | time | timedelta):
            is_date = isinstance(value, date)
            return str(value).removesuffix(" 00:00:00") if is_date else str(value)
        if isinstance(value, float) and value.is_integer():
            return int(Decimal(repr(value)))
        return value


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Raise Unreadable in place of openpyxl's errors, which are of Python's own kinds."""
    try:
        yield
    except (BadZipFile, zlib.error, SyntaxError, LookupError, TypeError, ValueError) as error:
        raise Unreadable(f"damaged or truncated xlsx data: {printable(str(error))}") from None


def _tables_of_games(book: Workbook, projection: Projection) -> list[_Table]:
    """Return the sheet that `records` names, or else each visible one that has a header."""
    named = projection.input.records
    if named is not None and named not in book.is_visible:
        has = f"the workbook has {listing(book.is_visible)}"
        raise Unreadable(f"input.records: no sheet is called {shown(named)}; {has}")
    tables = []
    for name, is_visible in book.is_visible.items():
        if named not in (None, name):
            projection.notes.leave_out(f"the sheet {shown(name)}, as input.records names another")
        elif not named and not is_visible:
            projection.notes.leave_out(f"the hidden sheet {shown(name)}")
        elif table := _table(name, book.rows(name), projection):
            tables.append(table)
    # Beside a full header, a lone "guess" or "history" is more likely a word in some notes.
    full = [each for each in tables if each.has_key and _header(each, projection).is_full]
    chosen = full or [each for each in tables if each.has_key]
    others = [each for each in tables if each not in chosen]
    if not chosen and not projection.needs_header:
        return others
    if others and not chosen:
        raise Unreadable(_no_header(others[0]) + "; if it goes by another name, set input.fields")
    for table in others:
        if not _holds_games(table, projection):
            projection.notes.leave_out(f"the sheet {shown(table.sheet)}, which holds no games")
        elif table.has_key:
            chosen.append(_table(table.sheet, book.rows(table.sheet), projection) or table)
        else:
            advice = "mend its header, hide it, or set input.records to the one sheet to read"
            raise Unreadable(f"{_no_header(table)}, yet it seems to hold games; {advice}")
    return sorted(chosen, key=lambda each: list(book.is_visible).index(each.sheet))


def _table(name: str, rows: Iterator[Row], projection: Projection) -> _Table | None:
    if not (head := list(islice(rows, HEADER_WITHIN))):
        return None
    (rank, *_), at = find_header([row.texts for row in head], projection)
    return _Table(name, head[:at], head[at], rank < 2, chain(head[at + 1 :], rows))


def _header(table: _Table, projection: Projection) -> Header:
    return Header(table.header.texts, projection)


def _no_header(table: _Table) -> str:
    found = listing(table.header.texts)
    return f"no history or guess column in the sheet {shown(table.sheet)}, which has {found}"


def _holds_games(table: _Table, projection: Projection) -> bool:
    rows = chain(table.titles, [table.header], table.rows)
    return names_a_score(table.header.texts, projection) or any(
        holds_a_turn(row.texts, projection) for row in rows
    )


def _records(table: _Table, projection: Projection) -> Iterator[tuple[int, bytes, Invalid | None]]:
    """Yield each record's line, its JSON, and a fault if one of its cells has lost its value."""
    sheet = f"the sheet {shown(table.sheet)}"
    for title in table.titles:
        leave_out_title(title.texts, f"row {title.line} of {sheet}", projection)
    header = _header(table, projection)
    names = dict(zip(table.header.cells, header.names, strict=True))
    deciding = _deciding_names(projection)
    for row in table.rows:
        if header.is_header(row.texts):
            header = Header(row.texts, projection)
            names = dict(zip(row.cells, header.names, strict=True))
            continue
        if names.keys().isdisjoint(row.cells) and not holds_a_turn(row.texts, projection):
            first = row.place(min(row.cells))
            projection.notes.leave_out(f"the cell {first} of {sheet}, which is under no heading")
            continue
        pairs, fault = [], None
        if unheaded := [column for column in row.cells if column not in names]:
            texts = [str(row.cells[column]) for column in unheaded]
            fault = unheaded_fault(texts, f"row {row.line} of {sheet}", projection)
            for letter in map(get_column_letter, unheaded):
                projection.notes.leave_out(f"column {letter} of {sheet}, which has no heading")
        for column in sorted({*names, *row.cells}):
            name = names.get(column, "")
            cell = row.cells.get(column, "" if name in header.blank_is_text else None)
            if name in deciding and (loss := _loss(cell, name in projection.queries["id"].names)):
                cause = f"{name} in the cell {row.place(column)} of {sheet} {loss}"
                fault = fault or Invalid(ErrorCode.MALFORMED, cause)
            pairs.append((name, cell))
        yield row.line, dump_json(keeping_pairs(pairs)).encode(), fault


def _deciding_names(projection: Projection) -> set[str]:
    """Return the columns on which a verdict may depend: those that are read, and not just kept."""
    queries = [*projection.queries.values(), *projection.graded.values()]
    return {*TURN_NAMES, *chain.from_iterable(query.names for query in queries)}


def _loss(cell: Any, is_id: bool) -> str | None:
    """Say how a cell has lost its value, or may have. A long id may well end in zeros."""
    if isinstance(cell, ErrorValue):
        return f"is the error {cell}"
    if isinstance(cell, Uncalculated):
        return "is a formula with no stored value; open the workbook in a spreadsheet, and save it"
    if isinstance(cell, int) and abs(cell) >= _KEPT_BY_EXCEL:
        if abs(cell) < _KEPT_BY_A_FLOAT:
            may_be_rounded = cell % 10 == 0 and not is_id
        else:
            may_be_rounded = cell % 10 == 0 or cell == float(cell)
        if may_be_rounded:
            return f"is the number {cell}, whose last digits may be rounded; enter it as text"
    return None
