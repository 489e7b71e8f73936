"""Read and copy Arrow IPC, as a file (Feather) or as a stream (Hugging Face's datasets)."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import IO

import pyarrow as pa

from mmpipe.read.batch import Batch, Span
from mmpipe.read.copying import Route, Sinks
from mmpipe.read.formats.tables import (
    check_can_filter,
    copy_tables,
    table_batches,
    with_range_index,
    with_stored_index,
)
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat

_CODECS = ("lz4", "zstd")


class _Stored:
    """A file's schema and record batches."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self.is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        self.rows: int | None = None  # counted only for the sake of a pandas index
        if self.is_stream:
            batches = reader = pa.ipc.open_stream(file, options=options)
        else:
            reader = pa.ipc.open_file(file, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            self.rows = reader.count_rows() if reader.schema.pandas_metadata else None
        self.schema = reader.schema
        self.tables = (pa.Table.from_batches([batch]) for batch in batches)


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    stored, row = _Stored(file), 0
    for table in with_range_index(stored.tables, 0, stored.rows):
        if row + len(table) > span.start:
            table.validate(full=True)  # IPC holds Arrow's memory: a damaged offset points anywhere
            yield from table_batches([table], row + 1)
        row += len(table)


def check_copy(file: IO[bytes]) -> None:
    check_can_filter(_Stored(file).schema)


def copy(file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks) -> None:
    """Write each row where `route` sends it, in the same form and with the same compression."""
    options = pa.ipc.IpcWriteOptions(compression=_codec(file), use_threads=False)
    stored = _Stored(file)
    schema = with_stored_index(stored.schema, stored.rows)
    new = pa.ipc.new_stream if stored.is_stream else pa.ipc.new_file
    groups, writer = zip(stored.tables), partial(new, schema=schema, options=options)
    copy_tables(groups, range(span.stop), stored.rows, route, sinks, schema, writer)


def _codec(file: IO[bytes]) -> str | None:
    """Return the codec of an IPC file's first batch. pyarrow has no call that tells it."""
    file.seek(0)
    start = file.read(128).find(b"\xff" * 4)  # after any magic and padding
    if start < 0:
        return None  # from before there was compression
    file.seek(start)
    messages = pa.ipc.MessageReader.open_stream(file)
    header = next(each for each in messages if each.type == "record batch").metadata.to_pybytes()

    def member(pointer: int, number: int) -> int:
        """Find a member of the FlatBuffers table that an offset points to. 0 if it is absent."""
        table = pointer + struct.unpack_from("<I", header, pointer)[0]
        places = table - struct.unpack_from("<i", header, table)[0]
        size = struct.unpack_from("<H", header, places)[0]
        offsets = struct.unpack_from(f"<{size // 2 - 2}H", header, places + 4)
        return int(table + offsets[number]) if any(offsets[number : number + 1]) else 0

    # Message.header, RecordBatch.compression, then BodyCompression.codec
    if not (compression := member(member(0, 2), 3)):
        return None
    return _CODECS[header[codec] if (codec := member(compression, 0)) else 0]
