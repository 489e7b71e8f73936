"""Copy the rows of Parquet and Arrow files, with all their columns, types and metadata."""

import io
import json
import re
import struct
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mmpipe.columnar.arrays import stored_bytes, to_arrow
from mmpipe.errors import RunError
from mmpipe.export.routing import Route, Sinks, To
from mmpipe.parsing.values import shown
from mmpipe.read.batch import BATCH_BYTES
from mmpipe.read.formats.parquet import exact_units, int96_leaves
from mmpipe.read.formats.tables import with_range_index

_READ_BUFFER = 1 << 20  # without it, a giant row group is read whole
_SAMPLED_ROWS, _MOST_ROWS = 64, 1 << 14
_ROW_GROUP_BYTES = 2 * BATCH_BYTES
#: What the writer calls a codec, where the footer has another name. Hadoop's LZ4 has none.
_CODECS = {"UNCOMPRESSED": "none", "UNKNOWN": "lz4"}
_PLAIN_INTEGERS = [f"Int(bitWidth={bits}, isSigned=true)" for bits in (32, 64)]
_IPC_CODECS = ("lz4", "zstd")
#: In a printed Parquet schema, a group that has a type of its own, such as VARIANT.
_TYPED_GROUP = re.compile(r" group field_id=\S+ (.*) \((?!List\)|Map\))(.*)\) \{")
_FOR_VIEWS = [(pa.string_view(), pa.large_string()), (pa.binary_view(), pa.large_binary())]

Writer: TypeAlias = pq.ParquetWriter | pa.ipc.RecordBatchStreamWriter | pa.ipc.RecordBatchFileWriter


class _Inexact(RunError):
    """A copy would change a column."""

    def __init__(self, column: str, reason: str) -> None:
        super().__init__(f"column {shown(column)}, {reason}")


def inexact_column(file: IO[bytes], format: str) -> str | None:
    """Name a column that a copy of some of a file's rows would change, and say why."""
    try:
        schema = _ParquetCopy(file).schema if format == "parquet" else _open_arrow(file).schema
        for field in schema:
            try:
                pa.nulls(1, _without_views(field).type).filter(to_arrow(np.ones(1, bool)))
            except pa.ArrowNotImplementedError:
                raise _Inexact(field.name, f"as Arrow cannot filter {field.type}") from None
    except _Inexact as error:
        return str(error)
    return None


def copy_parquet(file: IO[bytes], route: Route, sinks: Sinks, start: int, stop: int | None) -> None:
    """Write each row where `route` sends its number. Only rows `start` to `stop` need be read."""
    copy = _ParquetCopy(file)
    firsts = np.cumsum([0, *copy.sizes]).tolist()
    stop = firsts[-1] if stop is None else stop
    groups = [at for at, (a, b) in enumerate(pairwise(firsts)) if max(a, start) < min(b, stop)]
    rows = range(firsts[groups[0]] if groups else 0, stop)
    _copy(map(copy.tables, groups), rows, firsts[-1], route, sinks, copy.schema, copy.writer)


class _ParquetCopy:
    """Reads a Parquet file, and opens writers that store its rows in the same way.

    Raises _Inexact if what they write would have other types or values.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._footer = footer = pq.read_metadata(file)
        self.sizes = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
        self._parquet = pq.ParquetFile(
            file,
            metadata=footer,
            buffer_size=_READ_BUFFER,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=_int96_unit(file, footer),
        )
        indexed = _with_stored_index(self._parquet.schema_arrow, sum(self.sizes))
        self._notes = footer.metadata
        if len(indexed) > len(self._parquet.schema_arrow):
            self._notes = indexed.metadata | {b"ARROW:schema": b64encode(indexed.serialize())}
        # The writer fails on nested views. Readers restore them from the notes.
        self.schema = pa.schema(map(_without_views, indexed))
        leaves = map(_leaf_type, _leaves(footer))
        self._options: dict[str, Any] = {
            "use_deprecated_int96_timestamps": bool(int96_leaves(footer)),
            "write_time_adjusted_to_utc": any("Time(isAdjustedToUTC=true" in t for t in leaves),
            "use_compliant_nested_type": False,  # which would rename the items of lists
            "store_schema": False,
        }
        self.writer(trial := io.BytesIO()).close()
        written = pq.read_metadata(trial)
        _check_same_types(footer, written)
        if self.sizes:
            codecs = (
                footer.row_group(0).column(at).compression for at in range(footer.num_columns)
            )
            self._options["compression"] = {
                leaf.path: _CODECS.get(codec, codec)
                for leaf, codec in zip(_leaves(written), codecs, strict=False)
            }

    def writer(self, sink: IO[bytes]) -> pq.ParquetWriter:
        writer = pq.ParquetWriter(sink, self.schema, **self._options)
        if self._notes:
            writer.add_key_value_metadata(self._notes)
        return writer

    def tables(self, number: int) -> Iterator[pa.Table]:
        """Read a row group in batches of bounded size."""
        read = partial(self._parquet.iter_batches, row_groups=[number], use_threads=False)
        group, sample = self._footer.row_group(number), next(read(_SAMPLED_ROWS))
        # The footer counts a repeated text once, and a sample each time.
        size = max(stored_bytes(sample) / len(sample), group.total_byte_size / group.num_rows, 1)
        for batch in read(min(max(int(BATCH_BYTES / size), 1), _MOST_ROWS)):
            yield pa.Table.from_batches([batch], self._parquet.schema_arrow)


def _int96_unit(file: IO[bytes], footer: pq.FileMetaData) -> str:
    """Return a unit that holds every INT96 timestamp of a file exactly. Raises _Inexact."""
    units = {"ns", "us"}
    for leaf in int96_leaves(footer):
        if not (units := units & exact_units(file, footer, leaf)):
            reason = "as INT96 timestamps have both nanoseconds and years outside 1677 to 2262"
            raise _Inexact(footer.schema.column(leaf).path, reason)
    return min(units)


def _check_same_types(stored: pq.FileMetaData, written: pq.FileMetaData) -> None:
    """Raise _Inexact unless a Parquet schema has the types of another. It may have more columns."""
    for old, new in zip(_leaves(stored), _leaves(written), strict=False):
        if _leaf_type(old) != _leaf_type(new):
            raise _Inexact(old.path, f"whose type {_leaf_type(old)} would become {_leaf_type(new)}")
    kept = _TYPED_GROUP.findall(str(written.schema))
    for name, kind in _TYPED_GROUP.findall(str(stored.schema)):
        if (name, kind) not in kept:
            raise _Inexact(name, f"whose type {kind} would be lost")


def _leaves(footer: pq.FileMetaData) -> list[pq.ColumnSchema]:
    return [footer.schema.column(at) for at in range(footer.num_columns)]


def _leaf_type(leaf: pq.ColumnSchema) -> str:
    """Describe a leaf column's type, leaving out the choices of storage that no reader shows."""
    logical = leaf.logical_type
    if logical.type == "NONE" or str(logical) in _PLAIN_INTEGERS:
        return str(leaf.physical_type)
    if "is_from_converted_type=true" in str(logical):  # pyarrow sees a time zone, and DuckDB none
        return str(leaf.converted_type)
    return re.sub(r", (is_from|force_set)_converted_type=\w+", "", str(logical))


def copy_arrow(file: IO[bytes], route: Route, sinks: Sinks) -> None:
    """Write each row of an IPC file or stream where `route` sends it, in the same form."""
    options = pa.ipc.IpcWriteOptions(compression=_ipc_codec(file), use_threads=False)
    reader = _open_arrow(file)
    if isinstance(reader, pa.ipc.RecordBatchFileReader):
        batches, new = map(reader.get_batch, range(reader.num_record_batches)), pa.ipc.new_file
        total = reader.count_rows() if reader.schema.pandas_metadata else None
    else:
        batches, new, total = reader, pa.ipc.new_stream, None
    schema = _with_stored_index(reader.schema, total)
    writer = partial(new, schema=schema, options=options)
    groups = ([pa.Table.from_batches([batch])] for batch in batches)
    _copy(groups, range(1 << 62), total, route, sinks, schema, writer)


def _open_arrow(file: IO[bytes]) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    file.seek(0)
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)


def _ipc_codec(file: IO[bytes]) -> str | None:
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
    return _IPC_CODECS[header[codec] if (codec := member(compression, 0)) else 0]


def _copy(
    groups: Iterable[Iterable[pa.Table]],
    rows: range,
    total: int | None,
    route: Route,
    sinks: Sinks,
    schema: pa.Schema,
    writer: Callable[[IO[bytes]], Writer],
) -> None:
    """Divide groups of tables that begin with the first of these `rows`, from 0, of `total`.

    Row groups are never joined, as their dictionaries together might overflow the index's type.
    """
    row = rows.start
    with ExitStack() as stack:
        writers = {to: stack.enter_context(writer(sink)) for to, sink in sinks.items()}
        for group in groups:
            held: dict[To, list[pa.Table]] = {to: [] for to in sinks}
            for table in with_range_index(group, row, total):
                routes = route(np.arange(row, row := row + len(table)) + 1)
                for to, tables in held.items():
                    tables.append(_select(table, routes == to, schema))
                    if sum(map(stored_bytes, tables)) >= _ROW_GROUP_BYTES:
                        _flush(tables, writers[to])
                if row >= rows.stop:
                    break
            for to, tables in held.items():
                _flush(tables, writers[to])


def _flush(tables: list[pa.Table], writer: Writer) -> None:
    if filled := list(filter(len, tables)):
        writer.write_table(pa.concat_tables(filled))
    tables.clear()


def _select(table: pa.Table, chosen: NDArray[np.bool_], schema: pa.Schema) -> pa.Table:
    """Return the chosen rows of a table of one batch, in a schema that may differ in its views."""
    mask, columns = to_arrow(chosen), []
    for column, field in zip(table.columns, schema, strict=True):
        plain = _cast(column.chunk(0), _without_views(field).type)
        columns.append(_cast(plain.filter(mask), field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast only the leaves that differ, as Arrow's own cast damages a list of nulls."""
    if array.type == kind:
        return array
    if not (kind.num_fields and array.type.num_fields):
        return array.cast(kind)
    if pa.types.is_struct(kind):
        members = [_cast(array.field(at), field.type) for at, field in enumerate(kind)]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=array.is_null())
    buffers, items = array.buffers()[: kind.num_buffers], _cast(array.values, kind.field(0).type)
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[items])


def _without_views(field: pa.Field) -> pa.Field:
    """Replace the view types, which polars writes and Arrow cannot filter, at any depth."""
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType):
        plain = _without_views(field.with_type(kind.storage_type))
        return field if plain.type == kind.storage_type else plain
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
