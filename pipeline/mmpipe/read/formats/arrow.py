"""Read Arrow IPC, as a file (Feather) or as a stream (Hugging Face's datasets)."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from mmpipe.read.batch import Batch, Span
from mmpipe.read.formats.tables import table_batches, with_range_index
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    tables = map(_checked, stored_tables(file))
    yield from table_batches(tables, 1)


def stored_tables(file: IO[bytes]) -> Iterator[pa.Table]:
    """Yield a file's record batches, with any pandas index as a column."""
    file.seek(0)
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if is_file:
        reader = pa.ipc.open_file(file, options=options)
        stored = map(reader.get_batch, range(reader.num_record_batches))
        total = reader.count_rows() if reader.schema.pandas_metadata else None
    else:
        stored, total = pa.ipc.open_stream(file, options=options), None
    return with_range_index((pa.Table.from_batches([each]) for each in stored), 0, total)


def _checked(table: pa.Table) -> pa.Table:
    """IPC holds Arrow's memory as it is, so a damaged offset would point anywhere."""
    table.validate(full=True)
    return table
