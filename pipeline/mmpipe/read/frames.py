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
from mmpipe.read.turn_rows import as_puzzles


def read_frame(frame: Any, projection: Projection, most_rows: int) -> Iterator[Batch]:
    """Yield a table's records, joining any turn rows. Raises ConfigError."""
    try:
        yield from as_puzzles(_stored(frame, most_rows), projection, most_rows, FileFormat("arrow"))
    except Unreadable as error:
        raise ConfigError(str(error)) from None


def _stored(frame: Any, most_rows: int) -> Iterator[RowBatch]:
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        frame = _from_pandas(frame)
    if isinstance(frame, list):
        if frame:
            yield from ObjectBatch(frame, np.arange(1, len(frame) + 1)).parts(OBJECT_ROWS)
        return
    if not hasattr(frame, "__arrow_c_stream__"):
        kind = type(frame).__name__
        raise ConfigError(f"verify_table takes an Arrow, pandas or polars table, not a {kind}")
    try:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except pa.ArrowException as error:
        raise ConfigError(f"verify_table cannot read this as a table: {error}") from None
    yield from table_batches([table], 1, most_rows)


def _from_pandas(frame: Any) -> pa.Table | list[Any]:
    """Columns of Python objects stay objects: Arrow would reorder, coerce or refuse odd cells."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.columns.is_unique and not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return pa.Table.from_pandas(frame, preserve_index=False)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [from_pairs(list(zip(frame.columns, map(plain, row), strict=True))) for row in cells]
