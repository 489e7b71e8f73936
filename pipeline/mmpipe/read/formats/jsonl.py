"""JSON lines. Only LF ends a line, a blank line is no record, and `row` is the line's number."""

from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import strings_from, to_arrow
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import TooLarge, load_json
from mmpipe.read.batch import Batch, Faulty, ObjectBatch, Span, too_large
from mmpipe.read.formats.json_shapes import shaped_tables
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import line_blocks

_LF, _SPACE = 10, 32
_IF_A_DOCUMENT = "; if the file is one JSON document, set input.format and input.records"


class TextBatch(Batch):
    """Records as a binary array of JSON texts."""

    def __init__(self, texts: pa.Array, rows: Ints) -> None:
        self.rows = rows
        self._texts = texts

    def tables(self, names: Collection[str]) -> Iterator[tuple[Ints, pa.Table]]:
        return shaped_tables(self._texts, names)

    def load(self, positions: Ints) -> Sequence[Any]:
        return list(map(_decode, self._texts.take(to_arrow(positions)).to_pylist()))

    def text(self, position: int, loaded: Any) -> str:
        return _as_it_came(self._texts[position].as_py())


def _as_it_came(line: bytes) -> str:
    return line.removesuffix(b"\n").removesuffix(b"\r").decode(errors="backslashreplace")


def _decode(text: bytes) -> Any:
    try:
        return load_json(text.rstrip().decode())
    except UnicodeDecodeError as error:
        cause = f"not UTF-8 at byte {error.start + 1}; for another encoding, set input.encoding"
        return Invalid(ErrorCode.MALFORMED, cause)
    except TooLarge as error:
        return Invalid(ErrorCode.TOO_LARGE, f"the record is {error}")
    except ValueError as error:
        return Invalid(ErrorCode.MALFORMED, str(error))


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    line = span.newlines_before + 1 if span else 1
    for block in line_blocks(file, file_format, span):
        first = block[: block.find(b"\n") + 1 or None]  # only it can be longer than a block
        if len(first.removesuffix(b"\n").removesuffix(b"\r")) > MAX_RECORD_BYTES:
            yield ObjectBatch([Faulty(too_large(_IF_A_DOCUMENT), _as_it_came(first))], line)
            block, line = block[len(first) :], line + 1
        texts, numbers, line = _split(block, line)
        for at in range(0, len(numbers), rows):
            yield TextBatch(texts[at : at + rows], numbers[at : at + rows])


def _split(block: bytes, first_line: int) -> tuple[pa.Array, Ints, int]:
    """The lines that are not blank, their numbers, and the number of the line after them."""
    data = np.frombuffer(block, np.uint8)
    starts = np.concatenate([[0], np.flatnonzero(data == _LF) + 1])
    if starts[-1] < len(block):
        starts = np.append(starts, len(block))
    lines = strings_from(block, starts).view(pa.binary())
    rows = np.arange(first_line, first_line + len(lines))
    widths = np.diff(starts)
    kept = widths > 0
    if len(doubtful := np.flatnonzero(data[np.minimum(starts[:-1], len(data) - 1)] <= _SPACE)):
        kept[doubtful] = _has_ink(data, starts)[doubtful]
    if not kept.all():
        lines, rows = lines.filter(to_arrow(kept)), rows[kept]
    return lines, rows, first_line + len(widths)


def _has_ink(data: Any, starts: Ints) -> Any:
    ink = (data != _SPACE) & (data != _LF) & (data != ord("\r")) & (data != ord("\t"))
    return np.logical_or.reduceat(ink, starts[:-1])
