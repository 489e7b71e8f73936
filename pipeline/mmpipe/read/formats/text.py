"""Read plain text: each line that is not blank is a record, or each match of `input.records`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import regex

from mmpipe.columnar.arrays import strings
from mmpipe.config.input import MAX_RECORD_BYTES, InputConfig
from mmpipe.game.history import Missed
from mmpipe.game.transcript import Transcript, may_hide_a_turn
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.expressions import compile_pattern
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.values import shown
from mmpipe.read.batch import OBJECT_ROWS, Batch, Span, Unreadable, too_large
from mmpipe.read.formats.arrow import TableDecoder
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import MAX_WHOLE_BYTES, line_blocks, numbered_lines

_SEARCH_SECONDS = 2.0  # for one match, and as much again for each 4 MB of the text
_NEAR = 1000


class _Found(NamedTuple):
    line: int
    text: str
    groups: dict[str, str | None]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    config = projection.input
    if config.records is None:
        for lines, numbers, bookmark in numbered_lines(file, file_format, span):
            texts = (_decoded(line).rstrip("\r\n") for line in lines)
            found = (_Found(*each, {}) for each in zip(numbers, texts, strict=True))
            if some := [each for each in found if not _is_ignored(each.text, config)]:
                yield replace(_batch(some, config), bookmark=bookmark)
        return
    matches = _matches(_whole_text(file, file_format), config.records, projection)
    while some := list(islice(matches, OBJECT_ROWS)):
        yield _batch(some, config)


def _decoded(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def _whole_text(file: IO[bytes], file_format: FileFormat) -> str:
    data = bytearray()
    for _, block in line_blocks(file, file_format):
        data += block.replace(b"\r\n", b"\n")
        if len(data) > MAX_WHOLE_BYTES:
            limit = f"{MAX_WHOLE_BYTES >> 30} GiB"
            raise Unreadable(f"a text searched by input.records is limited to {limit}; split it")
    return _decoded(data)


def _is_ignored(line: str, config: InputConfig) -> bool:
    if config.ignore is None:
        return False
    try:
        return bool(compile_pattern(config.ignore).search(line, timeout=_SEARCH_SECONDS))
    except TimeoutError:
        raise Unreadable(f"input.ignore backtracks on {shown(line)}; make it stricter") from None


def _matches(text: str, expression: str, projection: Projection) -> Iterator[_Found]:
    """Yield the matches that are not empty.

    Raises Unreadable if there is none in some text, or if a turn lies between them.
    """
    pattern, seconds = compile_pattern(expression), _SEARCH_SECONDS * (1 + len(text) / 4e6)
    gaps = _Gaps(text, expression, projection, seconds)
    line, start, at = 1, 0, 0
    try:
        while at <= len(text) and (match := pattern.search(text, at, timeout=seconds)):
            line, start = line + text.count("\n", start, match.start()), match.start()
            at = max(match.end(), start + 1)
            if match[0].strip():
                gaps.check_up_to(match)
                if not (gaps.records_are_turns and _is_ignored(_line_at(text, start), gaps.config)):
                    yield _Found(line, match[0], match.groupdict())
        if gaps.previous is None and text.strip():
            advice = "for ^ and $ at each line, start with (?m)"
            raise Unreadable(f"input.records matches nothing; {advice}")
        gaps.check_up_to(None)
    except TimeoutError:
        cause = f"input.records or input.pattern takes more than {seconds:.0f} s after line {line}"
        raise Unreadable(f"{cause}, so it probably backtracks; make it stricter") from None


def _line_at(text: str, at: int) -> str:
    """Return the line that holds a position, or as much of it as is near."""
    before = text[max(at - _NEAR, 0) : at].rpartition("\n")[2]
    return before + text[at : at + _NEAR].partition("\n")[0]


class _Gaps:
    """Checks that the text which `input.records` passes over holds no turn."""

    def __init__(self, text: str, records: str, projection: Projection, seconds: float) -> None:
        self._text, self._rules, self.config = text, projection.rules, projection.input
        has_guess = "guess" in compile_pattern(records).groupindex
        self.records_are_turns = has_guess and self.config.pattern is None
        pattern = records if self.records_are_turns else self.config.pattern
        self._transcript = Transcript(pattern, self.config.ignore, seconds) if pattern else None
        self.previous: regex.Match[str] | None = None
        self._start = 0  # of the previous match's line, or of the gap before it if that is later

    def check_up_to(self, match: regex.Match[str] | None) -> None:
        """Check the text before a match, or before the end. Raises Unreadable or TimeoutError."""
        text, start = self._text, self.previous.end() if self.previous else 0
        stop = match.start() if match else len(text)
        if start < stop and (line := self._turn_in(start, stop, match)):
            number = text.count("\n", 0, max(text.find(line, self._start), start)) + 1
            cause = f"line {number}: input.records does not read all of {shown(line)}"
            raise Unreadable(f"{cause}, which looks like a turn; if it is none, set input.ignore")
        self.previous, self._start = match, max(text.rfind("\n", start, stop) + 1, start)

    def _turn_in(self, start: int, stop: int, match: regex.Match[str] | None) -> str | None:
        transcript, gap, rules = self._transcript, self._text[start:stop], self._rules
        if transcript is None or gap.isspace():
            return None
        if not self.records_are_turns:
            beside = self.previous or match
            return transcript.stray(gap, beside[0] if beside else "", rules)
        if rules is None or not may_hide_a_turn(f"\0{gap}\0", rules):
            return None
        around = transcript.heeded(self._text[self._start : match.end() if match else stop])
        turns = transcript.turns([around], rules)
        if missed := [turn.line for turn in turns if isinstance(turn, Missed)]:
            return missed[0]
        ends_with_a_guess = len(turns) > len(transcript.pattern.findall(around))
        return gap.strip() if ends_with_a_guess else None


def _batch(records: list[_Found], config: InputConfig) -> Batch:
    texts = strings([encodable(record.text) for record in records])
    groups = compile_pattern(config.records or "").groupindex
    cells = {"text": texts} | {
        name: strings([encodable(text) if (text := r.groups[name]) else text for r in records])
        for name in groups
    }
    if not config.turn_rows and not ("guess" in groups and config.pattern is None):
        cells.setdefault("history", cells["text"])
    lines = np.array([record.line for record in records], np.int64)
    faults = {at: fault for at, record in enumerate(records) if (fault := _fault(record.text))}
    table = pa.Table.from_arrays(list(cells.values()), list(cells))
    return Batch(TableDecoder(table, texts), lines, lines, faults)


def _fault(text: str) -> Invalid | None:
    if len(text) > MAX_RECORD_BYTES:
        return too_large()
    if encodable(text) != text:
        return Invalid(ErrorCode.MALFORMED, "not UTF-8; for another encoding, set input.encoding")
    return None
