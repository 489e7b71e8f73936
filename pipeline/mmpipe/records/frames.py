"""A caller's table, verified in this process."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.errors import ConfigError
from mmpipe.parsing.json_text import from_pairs
from mmpipe.parsing.values import plain
from mmpipe.records.arrays import decoded, nulls, repeated
from mmpipe.records.batch import BATCH_BYTES, BATCH_ROWS, OBJECT_ROWS, Batch, ObjectBatch
from mmpipe.records.formats.tables import TableBatch, rows_that_fit
from mmpipe.records.mapping import Mapper
from mmpipe.records.schema import result_schema
from mmpipe.records.settings import Recipe
from mmpipe.records.verifier import batch_rows, verify_batch


def verify_frame(frame: Any, recipe: Recipe) -> pa.Table:
    mapper, schema = Mapper(recipe), result_schema(recipe)
    tables = [
        _plain_strings(verify_batch(batch, mapper, recipe, None).table, schema)
        for batch in _batches(frame, batch_rows(recipe))
    ]
    return pa.concat_tables(tables) if tables else schema.empty_table()


def _batches(frame: Any, most_rows: int) -> Iterator[Batch]:
    if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
        frame = _from_pandas(frame)
    if isinstance(frame, list):
        rows = min(most_rows, OBJECT_ROWS)
        for at in range(0, len(frame), rows):
            yield ObjectBatch(frame[at : at + rows], at + 1)
        return
    if not hasattr(frame, "__arrow_c_stream__"):
        kind = type(frame).__name__
        raise ConfigError(f"verify_table takes an Arrow, pandas or polars table, not a {kind}")
    try:
        table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except pa.ArrowException as error:
        raise ConfigError(f"verify_table cannot read this as a table: {error}") from None
    rows = rows_that_fit(table.num_rows, table.nbytes, most_rows)
    for at in range(0, table.num_rows, rows):
        yield TableBatch(table.slice(at, rows), at + 1)


def _from_pandas(frame: Any) -> pa.Table | list[Any]:
    """Columns of Python objects stay objects: Arrow would reorder, coerce or refuse odd cells."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    if frame.columns.is_unique and not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        return pa.Table.from_pandas(frame, preserve_index=False)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [from_pairs(list(zip(frame.columns, map(plain, row), strict=True))) for row in cells]


def _plain_strings(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays(
        [_strings(column.chunk(0)) for column in table.columns], schema=schema
    )


def _strings(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    if column.null_count == len(column):
        return nulls(len(column), pa.string())
    words = column.dictionary
    if len(words) == 1 and not column.null_count and words.nbytes * BATCH_ROWS <= BATCH_BYTES:
        return _constant(words[0].as_py(), 1 << (len(column) - 1).bit_length())[: len(column)]
    return decoded(column)


@lru_cache(maxsize=4)
def _constant(text: str, rows: int) -> pa.Array:
    """One array that every batch of a game shares as its `rules` column."""
    return decoded(repeated(text, rows))
