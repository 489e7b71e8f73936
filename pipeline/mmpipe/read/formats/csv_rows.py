"""The plain CSV parser, which takes a row at a time and so can isolate a bad one."""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.read.batch import Unreadable, too_large
from mmpipe.read.formats.header import HEADER_WITHIN, find_header
from mmpipe.read.projection import Projection

_DELIMITERS = ",\t;|"
_SAMPLED_CHARS = 100_000


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None

    def standard(self, text: bytes) -> bytes:
        """Rewrite escaped quotes as doubled ones. The escape applies only to them and to itself."""
        if self.escape in (None, '"') or (escape := self.escape.encode()) not in text:
            return text
        return escape.join(part.replace(escape + b'"', b'""') for part in text.split(escape * 2))


@dataclass(frozen=True)
class CsvRow:
    cells: list[str]
    text: bytes
    line: int
    fault: Invalid | None = None


class Lines:
    """A file's lines, to be taken singly or by the block, with a way to put some back."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._ahead: deque[bytes] = deque()
        self.number = 1  # of the next line

    def take(self) -> bytes:
        """Return the next line, which is empty at the end."""
        if not self._ahead:
            self._ahead.extend(next(self._blocks, b"").splitlines(keepends=True))
        self.number += bool(self._ahead)
        return self._ahead.popleft() if self._ahead else b""

    def take_block(self) -> bytes:
        """Return many lines, which the caller must add to `number` or put back."""
        block = b"".join([*self._ahead, next(self._blocks, b"")])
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
        self._blocks = chain(filter(None, [block[end:]]), self._blocks)
        lines = islice(self._ahead, HEADER_WITHIN)
        return [line[:_SAMPLED_CHARS].decode(errors="replace").rstrip("\r\n") for line in lines]


def split_lines(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=delimiter), []) for line in lines]


def locate_header(head: Sequence[str], projection: Projection) -> tuple[bool, int, str]:
    """Return whether a key column was found, the header's line from 0, and the delimiter."""
    options = projection.input.csv
    delimiters = options.delimiter or _DELIMITERS
    if options.columns:
        width = len(options.columns)
        fits = {
            each: sum(len(row) == width for row in split_lines(head, each)) for each in delimiters
        }
        return True, 0, max(fits, key=fits.__getitem__)
    found = {each: find_header(split_lines(head, each), projection) for each in delimiters}
    delimiter = min(found, key=found.__getitem__)
    rank, line = found[delimiter]
    return rank[0] < 2, line, delimiter


def has_header(lines: Sequence[str], projection: Projection) -> bool:
    """Whether a text is CSV that this config can read."""
    return locate_header(lines[:HEADER_WITHIN], projection)[0]


def plain_rows(lines: Lines, dialect: Dialect, before: float = float("inf")) -> Iterator[CsvRow]:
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
            cells = _decoded(taken[0]).split(dialect.delimiter, 1000)
            fault = _misquoted(taken[0], line, error, dialect)
        text = b"".join(taken)
        if size > MAX_RECORD_BYTES:
            cells = _decoded(text[:_SAMPLED_CHARS]).split(dialect.delimiter)[:-1]
            fault = too_large()
        if not text.isascii() and (escaped := list(map(encodable, cells))) != cells:
            cause = "not UTF-8; for another encoding, set input.encoding"
            cells, fault = escaped, fault or Invalid(ErrorCode.MALFORMED, f"line {line}: {cause}")
        if fault or any(map(str.strip, cells)):
            yield CsvRow(cells, text, line, fault)


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _misquoted(text: bytes, line: int, error: csv.Error, dialect: Dialect) -> Invalid:
    may_be_escaped = b'\\"' in text and dialect.escape is None
    advice = "; if a backslash escapes it, set input.csv.escape to \\" if may_be_escaped else ""
    return Invalid(ErrorCode.MALFORMED, f"line {line}: a quote is out of place ({error}){advice}")
