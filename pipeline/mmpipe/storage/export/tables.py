"""Copy the rows of Parquet and Arrow files, with all their columns, types and metadata."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmpipe.columnar.arrays import to_arrow
from mmpipe.columnar.sizes import stored_bytes
from mmpipe.read.batch import BATCH_BYTES
from mmpipe.read.formats.tables import with_range_index
from mmpipe.storage.export.routing import Route, Sinks

_READ_BUFFER = 1 << 20  # without it, a giant row group is read whole
_SAMPLED_ROWS, _MOST_ROWS = 64, 1 << 14
_ROW_GROUP_BYTES = 2 * BATCH_BYTES
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "LZ4": "lz4", "ZSTD": "zstd"}
_FOR_VIEWS = [(pa.string_view(), pa.large_string()), (pa.binary_view(), pa.large_binary())]

Writer: TypeAlias = pq.ParquetWriter | pa.ipc.RecordBatchStreamWriter | pa.ipc.RecordBatchFileWriter


def copy_parquet(file: IO[bytes], route: Route, sinks: Sinks, start: int, stop: int | None) -> None:
    """Write each row where `route` sends its number. Only rows `start` to `stop` need be read."""
    parquet = pq.ParquetFile(
        file, buffer_size=_READ_BUFFER, pre_buffer=False, page_checksum_verification=True
    )
    footer = parquet.metadata
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    firsts = np.cumsum([0, *sizes]).tolist()
    stop = footer.num_rows if stop is None else stop
    groups = [at for at in range(len(sizes)) if max(firsts[at], start) < min(firsts[at + 1], stop)]
    tables = _parquet_tables(parquet, groups) if groups else ()
    first = firsts[groups[0]] if groups else 0
    writer = partial(pq.ParquetWriter, **_parquet_options(footer))
    _copy(parquet.schema_arrow, tables, range(first, stop), footer.num_rows, route, sinks, writer)


def copy_arrow(file: IO[bytes], route: Route, sinks: Sinks) -> None:
    """Write each row of an IPC file or stream where `route` sends it, in the same form."""
    file.seek(0)
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    if is_file:
        reader, writer = pa.ipc.open_file(file), pa.ipc.new_file
        batches = map(reader.get_batch, range(reader.num_record_batches))
        total = reader.count_rows() if reader.schema.pandas_metadata else None
    else:
        batches = reader = pa.ipc.open_stream(file)
        writer, total = pa.ipc.new_stream, None
    tables = (pa.Table.from_batches([batch]) for batch in batches)
    _copy(reader.schema, tables, range(1 << 62), total, route, sinks, writer)


def _parquet_tables(parquet: pq.ParquetFile, groups: list[int]) -> Iterator[pa.Table]:
    """Read in batches of bounded size. The footer counts a repeated text once, and a sample all."""
    sample = next(parquet.iter_batches(_SAMPLED_ROWS, groups[:1], use_threads=False))
    for number in groups:
        group = parquet.metadata.row_group(number)
        row_bytes = max(
            stored_bytes(sample) / len(sample), group.total_byte_size / group.num_rows, 1
        )
        rows = min(max(int(BATCH_BYTES / row_bytes), 1), _MOST_ROWS)
        for batch in parquet.iter_batches(rows, [number], use_threads=False):
            yield pa.Table.from_batches([batch], parquet.schema_arrow)


def _parquet_options(footer: pq.FileMetaData) -> dict[str, Any]:
    """Return the settings that store a copy as the file was stored."""
    codec = footer.row_group(0).column(0).compression if footer.num_row_groups else None
    kinds = (footer.schema.column(at).physical_type for at in range(footer.num_columns))
    return {
        "compression": _CODECS.get(codec or "", "none"),
        "use_deprecated_int96_timestamps": "INT96" in kinds,
    }


def _copy(
    schema: pa.Schema,
    tables: Iterable[pa.Table],
    rows: range,
    total: int | None,
    route: Route,
    sinks: Sinks,
    writer: Callable[[IO[bytes], pa.Schema], Writer],
) -> None:
    """Divide tables that begin with the first of these `rows`, counted from 0, of `total`."""
    schema, row = _with_stored_index(schema, total), rows.start
    without_views = pa.schema(map(_without_views, schema))
    with ExitStack() as stack:
        writes = {to: stack.enter_context(_buffered(writer(sinks[to], schema))) for to in sinks}
        for table in with_range_index(tables, row, total):
            routes = route(np.arange(row, row := row + len(table)) + 1)
            plain = table.cast(without_views)
            for to, write in writes.items():
                write(plain.filter(to_arrow(routes == to)).cast(table.schema))
            if row >= rows.stop:
                return


def _without_views(field: pa.Field) -> pa.Field:
    """Replace the view types, which polars writes and Arrow cannot filter, at any depth."""
    kind = field.type
    inner = [_without_views(kind.field(at)) for at in range(kind.num_fields)]
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(inner))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(*inner[0].type, kind.keys_sorted))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(*inner))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(*inner, getattr(kind, "list_size", -1)))
    return field.with_type(next((plain for view, plain in _FOR_VIEWS if kind == view), kind))


@contextmanager
def _buffered(writer: Writer) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that writes a table, and gathers small ones into row groups."""
    held: list[pa.Table] = []
    size = 0

    def flush() -> None:
        nonlocal size
        if held:
            writer.write_table(pa.concat_tables(held))
        held.clear()
        size = 0

    def write(table: pa.Table) -> None:
        nonlocal size
        if len(table):
            held.append(table)
            size += stored_bytes(table)
        if size >= _ROW_GROUP_BYTES:
            flush()

    with writer:
        yield write
        flush()


def _with_stored_index(schema: pa.Schema, total: int | None) -> pa.Schema:
    """Give a column to the named index that pandas only noted as a range, which has gaps now."""
    empty = pa.Table.from_batches([], schema)
    indexed = next(with_range_index([empty], 0, total)).schema
    if len(indexed) == len(schema):
        return schema
    name, notes = indexed.names[-1], schema.pandas_metadata
    column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
    notes |= {"index_columns": [name], "columns": [*notes["columns"], column | {"metadata": None}]}
    return indexed.with_metadata(schema.metadata | {b"pandas": json.dumps(notes)})
