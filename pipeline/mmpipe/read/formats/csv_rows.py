"""The rows of a CSV file as people save it: any delimiter, title rows, cells of many lines."""

import csv
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.read.batch import Unreadable, too_large

_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 100  # lines


@dataclass(frozen=True)
class CsvRow:
    cells: list[str]
    text: str
    line: int
    fault: Invalid | None = None


class Lines:
    """A text's lines, each of bounded length, with a way to put some back."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._lines = (line for block in blocks for line in block.splitlines(keepends=True))
        self.ahead: deque[str] = deque()

    def read(self) -> str:
        """The next line; empty at the end."""
        return self.ahead.popleft() if self.ahead else next(self._lines, b"").decode()

    def peek(self) -> list[str]:
        head: list[str] = []
        size = 0
        while len(head) < _HEADER_WITHIN and size < MAX_RECORD_BYTES and (line := self.read()):
            head.append(line)
            size += len(line)
        self.ahead.extend(head)
        return head


def fold_name(name: str) -> str:
    return name.strip(' \t\u00a0"').lower()


def find_header(head: list[str], wanted: Collection[str]) -> tuple[int, str]:
    """The header's line from 0, and the delimiter.

    It is the first line of several cells that names a wanted column; then one of a single
    such cell; and failing both, the first of the widest lines.
    """
    ranked = []
    for number, line in enumerate(head):
        for preference, delimiter in enumerate(_DELIMITERS):
            cells = next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter), [])
            names = [name for name in map(fold_name, cells) if name]
            if any(name in wanted for name in names):
                rank = (len(names) < 2, number, -len(names))
            else:
                rank = (2, -len(names), number)  # type: ignore[assignment]
            ranked.append((rank, preference, number, delimiter))
    return min(ranked)[2:]


def read_rows(lines: Lines, delimiter: str, first_line: int) -> Iterator[CsvRow]:
    """Every row that is not blank. A broken quote costs only the line where its row began."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    taken: list[str] = []
    line, size = first_line, 0

    def feed() -> str:
        nonlocal size
        taken.append(text := lines.read())
        size += len(text)
        if size > MAX_RECORD_BYTES and len(taken) > 1:
            raise Unreadable(f"line {line}: {too_large()}, or a quote there is never closed")
        return text if size <= MAX_RECORD_BYTES else "\n"

    # Spaces before an opening quote are padding, but tabs and empty cells are not.
    options = {"delimiter": delimiter, "strict": True, "skipinitialspace": True}
    reader = csv.reader(iter(feed, ""), **options)  # type: ignore[arg-type]
    while True:
        taken.clear()
        size, fault = 0, None
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            lines.ahead.extendleft(text for text in reversed(taken[1:]) if text)
            del taken[1:]
            reader = csv.reader(iter(feed, ""), **options)  # type: ignore[arg-type]
            cells = taken[0].split(delimiter, 1000)
            fault = Invalid(ErrorCode.MALFORMED, f"line {line}: a quote is out of place ({error})")
        if size > MAX_RECORD_BYTES:
            cells, fault = taken[0][:100_000].split(delimiter)[:-1], too_large()
        if fault or any(map(str.strip, cells)):
            yield CsvRow(cells, "".join(taken).rstrip("\r\n"), line, fault)
        line += len(taken)
