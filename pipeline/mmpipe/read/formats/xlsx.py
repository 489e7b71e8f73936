"""Read the sheets of an Excel workbook, each with its header found as in CSV.

A cell may be a number, which gets a code's leading zeros back, or text, which does not. So the
rows go on as JSON, which keeps the two apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import to_arrow
from mmpipe.engine.batch import Ints
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import listing, shown
from mmpipe.read.batch import OBJECT_ROWS, Refused, RowBatch, Span, Unreadable
from mmpipe.read.formats.header import (
    HEADER_WITHIN,
    Header,
    find_header,
    holds_a_turn,
    leave_out_title,
    names_a_score,
)
from mmpipe.read.formats.json_batch import JsonBatch
from mmpipe.read.formats.json_pairs import keeping_pairs
from mmpipe.read.formats.workbook import ErrorValue, Row, Uncalculated, Workbook
from mmpipe.read.projection import Projection
from mmpipe.read.query import Tree
from mmpipe.read.registry import FileFormat

_KEPT_BY_EXCEL = 10**15  # it writes zeros for a longer number's later digits
_KEPT_BY_A_FLOAT = 2**53


@dataclass(eq=False)
class SheetBatch(JsonBatch):
    """Rows of one sheet."""

    sheet: str | None = None
    faults: dict[int, Invalid] = field(default_factory=dict)  # by line, for the whole sheet

    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        for positions, table in super().tables(wanted):
            sound = np.array([line not in self.faults for line in self.lines[positions].tolist()])
            if faulty := int(np.count_nonzero(~sound)):
                self.declined = {**self.declined, "a cell has lost its value": faulty}
            if sound.any():
                yield positions[sound], table.filter(to_arrow(sound))

    def load(self, positions: Ints) -> Sequence[Any]:
        faults = map(self.faults.get, self.lines[positions].tolist())
        return [
            Refused(record, fault) if fault and isinstance(record, dict) else record
            for record, fault in zip(super().load(positions), faults, strict=True)
        ]


class _Table(NamedTuple):
    """A sheet's likeliest header, and the rows above and below it."""

    sheet: str
    titles: list[Row]
    header: Row
    has_key: bool
    rows: Iterator[Row]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    row = 1
    for table in _tables_of_games(Workbook(file), projection):
        faults: dict[int, Invalid] = {}
        records = _records(table, projection, faults)
        while some := list(islice(records, min(rows, OBJECT_ROWS))):
            lines, texts = zip(*some, strict=True)
            numbers = np.arange(row, row := row + len(some))
            yield SheetBatch(
                list(texts), numbers, np.array(lines), sheet=table.sheet, faults=faults
            )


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


def _records(
    table: _Table, projection: Projection, faults: dict[int, Invalid]
) -> Iterator[tuple[int, bytes]]:
    """Yield each record's line and its JSON, and add to `faults` those that have a lost value."""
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
        pairs = []
        for column in sorted({*names, *row.cells}):
            name = names.get(column, "")
            cell = row.cells.get(column, "" if name in header.blank_is_text else None)
            if name in deciding and (loss := _loss(cell, name in projection.queries["id"].names)):
                cause = f"{name} in the cell {row.place(column)} of {sheet} {loss}"
                faults.setdefault(row.line, Invalid(ErrorCode.MALFORMED, cause))
            pairs.append((name, cell))
        yield row.line, dump_json(keeping_pairs(pairs)).encode()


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
