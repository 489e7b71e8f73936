"""The cells of an Excel workbook, streamed with openpyxl.

Its parser of rows is used directly. Its read-only sheets fill in every empty cell, know nothing
of merged ones, and give either a cell's formula or its value.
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
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import BadZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser

from mmpipe.parsing.values import printable
from mmpipe.read.batch import Unreadable

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["']""")
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_CHUNK_BYTES, _TAG_BYTES = 1 << 20, 100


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
