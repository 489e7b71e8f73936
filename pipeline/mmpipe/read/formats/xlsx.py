"""Read one sheet of an Excel workbook, with its header found as in CSV.

A cell may be a number, which gets a code's leading zeros back, or text, which does not. So the
rows go on as JSON, which keeps the two apart.
"""

from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import chain, islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook

from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import listing, shown, to_int
from mmpipe.read.batch import OBJECT_ROWS, RowBatch, Span, Unreadable
from mmpipe.read.formats.header import HEADER_WITHIN, Header, find_header
from mmpipe.read.formats.json_batch import JsonBatch
from mmpipe.read.formats.json_pairs import keeping_pairs
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat

_EXACT_BELOW = 10**15  # Excel keeps 15 digits


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    records, row = _records(_sheet(file, projection.input.records), projection), 1
    while some := list(islice(records, min(rows, OBJECT_ROWS))):
        lines, texts = zip(*some, strict=True)
        yield JsonBatch(list(texts), np.arange(row, row := row + len(some)), np.array(lines))


def _sheet(file: IO[bytes], name: str | None) -> CalamineSheet:
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    if name is not None and name not in book.sheet_names:
        has = listing(book.sheet_names)
        raise Unreadable(f"input.records: no sheet is called {shown(name)}; the workbook has {has}")
    return book.get_sheet_by_index(0) if name is None else book.get_sheet_by_name(name)


def _records(sheet: CalamineSheet, projection: Projection) -> Iterator[tuple[int, bytes]]:
    """Yield each record's row in the sheet, and its JSON."""
    rows = _rows(sheet)
    if not (head := list(islice(rows, HEADER_WITHIN))):
        return
    (rank, *_), at = find_header([_texts(cells) for _, cells in head], projection)
    header = Header(_texts(head[at][1]), projection)
    if rank == 2 and len(head) == at + 1:
        cause = f"no history or guess column in the sheet {shown(sheet.name)}"
        raise Unreadable(f"{cause}; for another sheet, set input.records")
    for line, cells in chain(head[at + 1 :], rows):
        if header.is_header(texts := _texts(cells)):
            header = Header(texts, projection)
            continue
        pairs = [
            (name, None if cell == "" and name not in header.blank_is_text else cell)
            for name, cell in zip(header.names, cells, strict=True)
            if name or cell != ""
        ]
        yield line, dump_json(keeping_pairs(pairs)).encode()


def _texts(cells: list[Any]) -> list[str]:
    return list(map(str, cells))


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows that are not blank, with their numbers. A cell merged downwards fills each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    for line, row in enumerate(rows, 1):
        cells = list(map(_value, row))
        if any(cell != "" for cell in cells):
            yield line, cells


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, date | time | timedelta):
        return str(cell)
    if isinstance(cell, bool) or (number := to_int(cell)) is None:
        return cell
    return number if abs(number) < _EXACT_BELOW else f"about {cell:g}"
