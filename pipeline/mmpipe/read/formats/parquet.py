"""Parquet, one file at a time: a dataset reader would cast later files to the first's schema."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmpipe.columnar.arrays import to_arrow
from mmpipe.read.batch import Batch, Span
from mmpipe.read.formats.tables import TableBatch, rows_that_fit
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat

_READ_BUFFER = 1 << 20  # without it, a giant row group is read whole


def row_groups(file: IO[bytes]) -> list[int]:
    footer = pq.read_metadata(file)
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    metadata = pq.read_metadata(file)
    # Few rule sets fill many rows, so they are far cheaper left as a dictionary.
    leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    parquet = pq.ParquetFile(
        file,
        metadata=metadata,
        buffer_size=_READ_BUFFER,
        pre_buffer=False,
        read_dictionary=[leaf for leaf in leaves if leaf == "rules"],
    )
    start, stop = (span.start, span.stop) if span else (0, metadata.num_rows)
    group_start = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        row, group_start = group_start, group_start + group.num_rows
        if group_start <= start or row >= stop or not group.num_rows:
            continue
        size = rows_that_fit(group.num_rows, group.total_byte_size, rows)
        for records in parquet.iter_batches(size, [number], use_threads=False):
            first, last = max(row, start), min(row + records.num_rows, stop)
            if first < last:
                table = pa.Table.from_batches([records.slice(first - row, last - first)])
                yield TableBatch(_with_range_index(table, first), first + 1)
            if (row := row + records.num_rows) >= stop:
                return


def _with_range_index(table: pa.Table, first: int) -> pa.Table:
    """pandas stores an index of evenly spaced numbers only as a note in the metadata."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = index["start"] + index["step"] * np.arange(first, first + table.num_rows)
            table = table.append_column(str(index["name"]), to_arrow(values))
    return table
