"""Read a caller's table or list as batches of raw records."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.errors import ConfigError
from mmpipe.parsing.json_text import from_pairs
from mmpipe.parsing.values import plain
from mmpipe.read.batch import OBJECT_ROWS, Batch, ObjectBatch, RowBatch, Unreadable
from mmpipe.read.formats.tables import table_batches
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.survey import check_games, survey
from mmpipe.read.turn_rows import as_puzzles


def read_frame(frame: Any, projection: Projection, most_rows: int) -> Iterator[Batch]:
    """Yield a table's records, joining any turn rows. Raises ConfigError."""
    stored = _stored(frame)

    def read(file_format: FileFormat, rows: int) -> Iterator[RowBatch]:
        if isinstance(stored, pa.Table):
            yield from table_batches([stored], 1, rows)
        elif stored:
            yield from ObjectBatch(stored, np.arange(1, len(stored) + 1)).parts(OBJECT_ROWS)

    try:
        file_format, ids = survey(read, FileFormat("arrow"), projection)
        if ids:
            check_games(len(ids.hashes), ids.rows, projection.input)
        yield from as_puzzles(read, file_format, projection, most_rows)
    except Unreadable as error:
        raise ConfigError(str(error)) from None


def _stored(frame: Any) -> pa.Table | list[Any]:
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        frame = _from_pandas(frame)
    if isinstance(frame, list | pa.Table):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        kind = type(frame).__name__
        raise ConfigError(f"verify_table takes an Arrow, pandas or polars table, not a {kind}")
    try:
        return pa.table(frame)
    except pa.ArrowException as error:
        raise ConfigError(f"verify_table cannot read this as a table: {error}") from None


def _from_pandas(frame: Any) -> pa.Table | list[Any]:
    """Columns of Python objects stay objects: Arrow would reorder, coerce or refuse odd cells."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.columns.is_unique and not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return pa.Table.from_pandas(frame, preserve_index=False)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [from_pairs(list(zip(frame.columns, map(plain, row), strict=True))) for row in cells]
