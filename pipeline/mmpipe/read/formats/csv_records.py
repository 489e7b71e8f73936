"""CSV and TSV: a puzzle a row, or a turn a row. Every cell is text, so `0123` keeps its zero."""

import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.rules import MAX_TURNS
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.json_text import Repeats, from_pairs
from mmpipe.parsing.text import WESTERN
from mmpipe.parsing.values import listing, shown
from mmpipe.read.batch import (
    BATCH_BYTES,
    OBJECT_ROWS,
    Batch,
    ObjectBatch,
    Refused,
    Span,
    Unreadable,
    too_large,
)
from mmpipe.read.formats.csv_rows import CsvRow, Lines, find_header, fold_name, read_rows
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import line_blocks

_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # how a spreadsheet export guards leading zeros
_GUESSED = "is not UTF-8, and was read as Windows-1252; for another encoding, set input.encoding"

RecordWithText = tuple[dict[str, Any], str]


class _CsvBatch(ObjectBatch):
    def __init__(
        self, entries: Sequence[RecordWithText], first_row: int, notices: tuple[str, ...]
    ) -> None:
        super().__init__([record for record, _ in entries], first_row)
        self._entries = entries
        self.notices = notices

    def text(self, position: int, loaded: Any) -> str:
        return self._entries[position][1]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    lines = Lines(line_blocks(file, file_format))
    guessed = file_format.encoding == WESTERN and not projection.input.encoding
    notices = (_GUESSED,) if guessed else ()
    held: list[RecordWithText] = []
    row, size = 1, 0
    for entry in _entries(lines, projection):
        held.append(entry)
        size += len(entry[1])
        if len(held) >= min(rows, OBJECT_ROWS) or size > BATCH_BYTES:
            yield _CsvBatch(held, row, notices)
            held, row, size = [], row + len(held), 0
    if held:
        yield _CsvBatch(held, row, notices)


def _entries(lines: Lines, projection: Projection) -> Iterator[RecordWithText]:
    if not (head := lines.peek()):
        return
    history_names = {fold_name(name) for name in projection.queries["history"].names}
    titles, delimiter = find_header(head, history_names | {"guess"})
    for _ in range(titles):
        lines.read()
    rows = read_rows(lines, delimiter, titles + 1)
    if (header := next(rows, None)) is None:
        return
    if header.fault:
        raise Unreadable(f"the header cannot be read: {header.fault}")
    sheet = _Header(header, projection)
    rows = (row for row in rows if not sheet.is_header(row))
    if "guess" in sheet.names and "history" not in sheet.names and projection.reads_history:
        yield from _TurnRows(sheet, projection).gather(rows)
        return
    empty = True
    for row in rows:
        empty = False
        record, fault = sheet.record(row), sheet.fault(row)
        yield Refused(record, fault) if fault else record, row.text
    if empty and history_names.isdisjoint(map(fold_name, sheet.names)):
        raise Unreadable(f"no history or guess column in the header: {listing(sheet.names)}")


class _Header:
    """A header, and the rows under it as records."""

    def __init__(self, header: CsvRow, projection: Projection) -> None:
        given = [cell.strip() for cell in header.cells]
        # A header in another case takes the name that the config asks for.
        asked = {fold_name(name): name for name in (*TURN_NAMES, *sorted(projection.names))}
        asked = {folded: name for folded, name in asked.items() if name not in given}
        self.names = [asked.get(fold_name(name), name) for name in given]
        self._folded = list(map(fold_name, given))
        # Blank feedback means no pegs, unless the score has columns of its own.
        others = TURN_NAMES.intersection(self.names) - {"guess", "feedback", "score", "correct"}
        self._blank_is_text = set() if others else {"feedback"}
        if projection.input.empty_ok:
            self._blank_is_text |= projection.queries["history"].names

    def is_header(self, row: CsvRow) -> bool:
        """Files joined end to end repeat their header."""
        cells = row.cells
        starts_alike = bool(cells) and fold_name(cells[0][:1000]) == self._folded[0]
        return starts_alike and list(map(fold_name, cells)) == self._folded

    def fault(self, row: CsvRow) -> Invalid | None:
        if row.fault or not any(map(str.strip, row.cells[len(self.names) :])):
            return row.fault
        cause = f"{len(row.cells)} cells under a header of {len(self.names)}"
        return Invalid(ErrorCode.MALFORMED, f"line {row.line}: {cause}; is a cell not quoted?")

    def record(self, row: CsvRow) -> dict[str, Any]:
        cells = zip(self.names, row.cells, strict=False)
        return from_pairs([(name, self._value(name, cell)) for name, cell in cells])

    def _value(self, name: str, cell: str) -> str | None:
        cell = cell.strip()
        if cell.startswith('="') and (guarded := _KEPT_AS_TEXT.fullmatch(cell)):
            return guarded[1]
        return cell if cell or name in self._blank_is_text else None


class _TurnRows:
    """Joins consecutive rows of one id into a record whose `history` is those rows."""

    def __init__(self, sheet: _Header, projection: Projection) -> None:
        self._sheet = sheet
        self._id = projection.queries["id"]
        if self._id.names.isdisjoint(sheet.names):
            cause = "a turn a row needs an id column to tell puzzles apart; set input.fields.id"
            raise Unreadable(f"{cause} to one of {listing(sheet.names)}")
        whole_puzzle = (
            projection.queries[field].names for field in ("secret", "expected", "rules")
        )
        self._shared = set().union(*whole_puzzle)
        self._whole_rows = projection.input.fields.history is not None
        self._first_lines: dict[str, int] = {}

    def gather(self, rows: Iterator[CsvRow]) -> Iterator[RecordWithText]:
        run: list[CsvRow] = []
        turns: list[dict[str, Any]] = []
        key, size = None, 0
        for row in rows:
            turn = self._sheet.record(row)
            found = self._key(turn)
            if run and found not in (key, None):
                yield self._entry(run, turns, size)
                run, turns, size = [], [], 0
            key = found or key
            size += len(row.text)
            if not run or (len(run) <= MAX_TURNS and size <= MAX_RECORD_BYTES):
                run.append(row)
                turns.append(turn)
        if run:
            yield self._entry(run, turns, size)

    def _key(self, turn: dict[str, Any]) -> str | None:
        try:
            return None if (found := self._id.find(turn)) is None else str(found)
        except Invalid:
            return None

    def _entry(self, run: list[CsvRow], turns: list[dict[str, Any]], size: int) -> RecordWithText:
        record: dict[str, Any] = {}
        fault = too_large() if size > MAX_RECORD_BYTES else None
        for row, turn in zip(run, turns, strict=True):
            fault = fault or self._sheet.fault(row) or self._id_fault(row, turn, run[0].line)
            for name, value in turn.items():
                differs = value is not None and record.setdefault(name, value) != value
                if differs and name in self._shared:
                    cause = f"{name} is {shown(value)}, but was {shown(record[name])} above"
                    fault = fault or Invalid(ErrorCode.BAD_FIELD, f"line {row.line}: {cause}")
        if (key := self._key(turns[0])) is not None:
            self._first_lines.setdefault(key, run[0].line)
        record = (
            Refused(record, fault)
            if fault
            else record | {"history": [self._turn(turn) for turn in turns]}
        )
        return record, "\n".join(row.text for row in run)

    def _turn(self, row: dict[str, Any]) -> dict[str, Any]:
        """A row less the columns that are no part of a turn, unless a mapping may read them."""
        if self._whole_rows or isinstance(row, Repeats):
            return row
        return {name: cell for name, cell in row.items() if name.lower() in TURN_NAMES}

    def _id_fault(self, row: CsvRow, turn: dict[str, Any], line: int) -> Invalid | None:
        if (key := self._key(turn)) is None:
            return Invalid(ErrorCode.MISSING_FIELD, f"line {row.line}: no id; every turn needs one")
        if key not in self._first_lines:
            return None
        earlier = f"its rows from line {self._first_lines[key]} were verified without these"
        cause = f"id {shown(key)} returns after other puzzles, and {earlier}; sort the file by id"
        return Invalid(ErrorCode.BAD_HISTORY, f"line {line}: {cause}")
