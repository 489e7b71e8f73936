"""Arrow's CSV parser, given only blocks that it reads as the plain parser does.

Arrow forgives a misplaced quote, and says nothing of lines. So the quotes are checked, and the
rows are found, here.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mmpipe.columnar.arrays import strings_from
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Ints
from mmpipe.read.formats.csv_rows import Dialect

_LF, _CR, _QUOTE = b'\n\r"'


class Grid(NamedTuple):
    """Rows of cells as they are written."""

    columns: list[pa.Array]
    texts: pa.Array
    lines: Ints


class Parsed(NamedTuple):
    grid: Grid
    line_count: int
    rest: bytes  # the start of a row that ends in a later block


def parse_block(block: bytes, first_line: int, dialect: Dialect, width: int) -> Parsed | None:
    """Parse the whole rows of a block, or return None unless all are regular and of this width."""
    block = block if block.endswith(b"\n") else block + b"\n"
    standard = dialect.standard(block)
    data = np.frombuffer(standard, np.uint8)
    newlines = np.flatnonzero(data == _LF)
    lone_returns = np.count_nonzero(data == _CR) - np.count_nonzero(data[newlines - 1] == _CR)
    last_lines = (
        _row_ends(data, newlines, dialect) if b'"' in standard else np.arange(len(newlines))
    )
    if lone_returns or last_lines is None or dialect.delimiter == " ":
        return None
    data = data[: newlines[last_lines[-1]] + 1]
    if standard is not block:
        newlines = np.flatnonzero(np.frombuffer(block, np.uint8) == _LF)
    bounds = np.append(0, newlines[last_lines] + 1)
    sizes = np.diff(bounds)
    if sizes.max() > MAX_RECORD_BYTES or (columns := _read(data, dialect, width)) is None:
        return None
    is_empty = sizes == 1 + (np.frombuffer(block, np.uint8)[bounds[:-1]] == _CR)
    rows = np.flatnonzero(~is_empty)  # Arrow skips the others
    texts = strings_from(block, np.append(bounds[rows], bounds[-1]))
    lines = first_line + np.append(0, last_lines + 1)[rows]
    return Parsed(Grid(columns, texts, lines), int(last_lines[-1]) + 1, block[bounds[-1] :])


def _row_ends(data: Bytes, newlines: Ints, dialect: Dialect) -> Ints | None:
    """Return the lines that end a row, or None if a quote is out of place."""
    if _is_well_quoted(data, dialect, r'[^"\n]'):
        return np.arange(len(newlines))
    ends = np.flatnonzero(np.searchsorted(np.flatnonzero(data == _QUOTE), newlines) % 2 == 0)
    whole_rows = data[: newlines[ends[-1]] + 1] if len(ends) else data
    return ends if _is_well_quoted(whole_rows, dialect, '[^"]') else None


def _is_well_quoted(data: Bytes, dialect: Dialect, quotable: str) -> bool:
    """Whether each cell has no quote, or is quoted whole and holds only quotable bytes."""
    delimiter = rf"\x{ord(dialect.delimiter):02x}"
    cell = rf'[^"\n{delimiter}]*|"(?:{quotable}|"")*"\r?'
    text = strings_from(data, np.array([0, len(data)])).view(pa.binary())
    return bool(pc.match_substring_regex(text, rf"^(?:(?:{cell})[\n{delimiter}])*$")[0].as_py())


def _read(data: Bytes, dialect: Dialect, width: int) -> list[pa.Array] | None:
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:  # a row of another width, or a stray byte
        return None
    return [column.combine_chunks() for column in table.columns]
