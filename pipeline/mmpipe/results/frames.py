"""Verify a caller's table in this process."""

from functools import lru_cache
from typing import Any

import pyarrow as pa

from mmpipe.columnar.arrays import decoded, nulls, repeated
from mmpipe.config.spec import VerifySpec
from mmpipe.read.batch import BATCH_BYTES, BATCH_ROWS
from mmpipe.read.frames import read_frame
from mmpipe.results.batches import batch_rows, verify_batch
from mmpipe.results.schema import result_schema
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations


def verify_frame(frame: Any, spec: VerifySpec) -> pa.Table:
    """Return a result for each row of an Arrow, pandas or polars table, or a list.

    Raises Misunderstood.
    """
    mapper, schema = Mapper(spec), result_schema(spec)
    tables, observations = [], Observations()
    for batch in read_frame(frame, mapper.projection, batch_rows(spec)):
        results = verify_batch(batch, mapper, spec, None)
        tables.append(_plain_strings(results.table, schema))
        observations.add(results.observations)
    observations.check_file("the table")
    observations.check_dataset(spec)
    return pa.concat_tables(tables) if tables else schema.empty_table()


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
    """Return one text repeated, in an array that every batch of a game can share."""
    return decoded(repeated(text, rows))
