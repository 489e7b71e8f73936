"""Read plain text: each line that is not blank is a record, or each match of `input.records`."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import strings
from mmpipe.config.input import MAX_RECORD_BYTES, InputConfig
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.patterns import compile_pattern
from mmpipe.read.batch import OBJECT_ROWS, RowBatch, Span, Unreadable, too_large
from mmpipe.read.formats.cells import CellBatch
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import MAX_WHOLE_BYTES, line_blocks, numbered_lines

_SEARCH_SECONDS = 2.0  # for one match, and as much again for each 4 MB of the text


class _Found(NamedTuple):
    line: int
    text: str
    groups: dict[str, str | None]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[RowBatch]:
    config = projection.input
    if config.records is None:
        for lines, numbers in numbered_lines(file, file_format):
            texts = (_decoded(line).rstrip("\r\n") for line in lines)
            yield _batch([_Found(*each, {}) for each in zip(numbers, texts, strict=True)], config)
        return
    matches = _matches(_whole_text(file, file_format), config.records)
    while some := list(islice(matches, OBJECT_ROWS)):
        yield _batch(some, config)


def _decoded(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def _whole_text(file: IO[bytes], file_format: FileFormat) -> str:
    data = bytearray()
    for block in line_blocks(file, file_format):
        data += block.replace(b"\r\n", b"\n")
        if len(data) > MAX_WHOLE_BYTES:
            limit = f"{MAX_WHOLE_BYTES >> 30} GiB"
            raise Unreadable(f"a text searched by input.records is limited to {limit}; split it")
    return _decoded(data)


def _matches(text: str, expression: str) -> Iterator[_Found]:
    """Yield the matches that are not empty. Raises Unreadable if there is none in some text."""
    pattern, seconds = compile_pattern(expression), _SEARCH_SECONDS * (1 + len(text) / 4e6)
    line, start, at, found = 1, 0, 0, False
    try:
        while at <= len(text) and (match := pattern.search(text, at, timeout=seconds)):
            line, start = line + text.count("\n", start, match.start()), match.start()
            at = max(match.end(), start + 1)
            if match[0].strip():
                found = True
                yield _Found(line, match[0], match.groupdict())
    except TimeoutError:
        cause = f"input.records takes more than {seconds:.0f} s to find a record after line {line}"
        raise Unreadable(f"{cause}, so it probably backtracks; make it stricter") from None
    if not found and text.strip():
        raise Unreadable("input.records matches nothing; for ^ and $ at each line, start with (?m)")


def _batch(records: list[_Found], config: InputConfig) -> CellBatch:
    texts = strings([encodable(record.text) for record in records])
    groups = compile_pattern(config.records or "").groupindex
    cells = {"text": texts} | {
        name: strings([encodable(text) if (text := r.groups[name]) else text for r in records])
        for name in groups
    }
    if not config.turn_rows and not ("guess" in groups and config.pattern is None):
        cells.setdefault("history", cells["text"])
    lines = np.array([record.line for record in records], np.int64)
    faults = {int(record.line): fault for record in records if (fault := _fault(record.text))}
    table = pa.Table.from_arrays(list(cells.values()), list(cells))
    return CellBatch(table, texts, lines, lines, faults)


def _fault(text: str) -> Invalid | None:
    if len(text) > MAX_RECORD_BYTES:
        return too_large()
    if encodable(text) != text:
        return Invalid(ErrorCode.MALFORMED, "not UTF-8; for another encoding, set input.encoding")
    return None
