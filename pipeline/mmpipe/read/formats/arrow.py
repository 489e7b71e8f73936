"""Read and copy Arrow tables, and IPC: a file (Feather) or a stream (Hugging Face's datasets)."""

import json
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from mmpipe.columnar.arrays import (
    dictionaries_in,
    hidden_bytes,
    is_valid,
    stored_bytes,
    strings,
    structs,
    to_arrow,
)
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Flags, Ints
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json, from_pairs
from mmpipe.read.batch import BATCH_BYTES, Batch, Bookmark, Columns, Decoder, Span, too_large
from mmpipe.read.projection import Projection
from mmpipe.read.query import Tree, wanted_among
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import Inexact, Route, Sinks, To

_CODECS = ("lz4", "zstd")
_SMALL_DICTIONARY = 1 << 20
_ROW_GROUP_BYTES = 2 * BATCH_BYTES
#: The size from which a float skips whole numbers.
_WHOLE_BELOW = {pa.float16(): 2**11, pa.float32(): 2**24}
_TEXT = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
_FOR_VIEWS = [(pa.string_view(), pa.large_string()), (pa.binary_view(), pa.large_binary())]
_UNDECODABLE = (pa.ArrowException, ValueError, OverflowError)
_NOT_READ = "(not read)"

Writer: TypeAlias = pq.ParquetWriter | pa.ipc.RecordBatchStreamWriter | pa.ipc.RecordBatchFileWriter


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    stored, row = _IpcFile(file), 0
    for table in with_range_index(stored.tables, 0, stored.rows):
        if row + len(table) > span.start:
            table.validate(full=True)  # IPC holds Arrow's memory: a damaged offset points anywhere
            yield from table_batches([table], row + 1)
        row += len(table)


def check_copy(file: IO[bytes]) -> None:
    check_can_filter(_IpcFile(file).schema)


def copy(file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks) -> None:
    """Write each row where `route` sends it, in the same form and with the same compression."""
    options = pa.ipc.IpcWriteOptions(compression=_codec(file), use_threads=False)
    stored = _IpcFile(file)
    schema = with_stored_index(stored.schema, stored.rows)
    new = pa.ipc.new_stream if stored.is_stream else pa.ipc.new_file
    groups, writer = zip(stored.tables), partial(new, schema=schema, options=options)
    copy_tables(groups, range(span.stop), stored.rows, route, sinks, schema, writer)


class _IpcFile:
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


# Records in a table, from any format or from a caller


def table_batches(
    tables: Iterable[pa.Table], first_row: int, all_names: Sequence[str] = ()
) -> Iterator[Batch]:
    """Yield a batch for each of some consecutive tables."""
    for table in tables:
        rows = first_row + np.arange(len(table))
        first_row += len(table)
        yield Batch(TableDecoder(table, None, all_names), rows, rows, bookmark=Bookmark())


@dataclass(eq=False)
class TableDecoder(Decoder):
    """Records in an Arrow table."""

    stored: pa.Table
    texts: pa.Array | None = None  # if they came as text, each one's own, with unchecked UTF-8
    all_names: Sequence[str] = ()  # of the file's columns, if some were skipped

    @cached_property
    def _table(self) -> pa.Table:
        return _plain_table(self.stored, keep_dictionaries=True)

    @cached_property
    def _oversize(self) -> set[int]:
        """The positions of the records past the size limit. A reader of text finds its own."""
        return set() if self.texts is not None else set(_find_oversize(self._table, 0))

    @property
    def names(self) -> Collection[str]:
        return dict.fromkeys([*self.all_names, *self.stored.column_names])

    @cached_property
    def nbytes(self) -> int:
        return max(stored_bytes(self.stored), hidden_bytes(self.stored))

    def columns(self, wanted: Tree) -> Columns:
        members = wanted_among(self._table.column_names, wanted)
        stored = zip(self._table.column_names, self._table.columns, strict=True)
        chosen = [(name, column.chunk(0)) for name, column in stored if name in members]
        arrays = {name: _with_maps_as_structs(column, members[name]) for name, column in chosen}
        kinds = [array.type for array in arrays.values()]
        obstacles = {
            "two columns have one name": len(arrays) < len(chosen),
            "a column holds floats of under 64 bits": any(
                _holds(k, _is_narrow_float) for k in kinds
            ),
            "a map is read whole, or repeats a key": any(_holds(k, types.is_map) for k in kinds),
            "a record near it is too large": bool(self._oversize),
        }
        return Columns(arrays, obstacles)

    def load(self, positions: Ints) -> Sequence[Any]:
        if not self._oversize and self._table.num_columns:
            try:
                return self._records(self._table.take(to_arrow(positions)))
            except _UNDECODABLE:
                pass
        return [self._load_one(position) for position in positions.tolist()]

    def _load_one(self, position: int) -> Any:
        if position in self._oversize:
            return too_large()
        try:
            return next(iter(self._records(self._table.slice(position, 1))), {})
        except _UNDECODABLE as error:
            return Invalid(ErrorCode.MALFORMED, f"a value cannot be decoded: {error}")

    def _records(self, table: pa.Table) -> list[Any]:
        """Return rows as objects. A skipped column is there too, for messages that list fields."""
        names = table.column_names
        skipped = [(name, _NOT_READ) for name in self.names if name not in names]
        rows = zip(*map(_python_values, table.columns), strict=True)
        return [from_pairs([*zip(names, row, strict=True), *skipped]) for row in rows]

    def text(self, position: int, loaded: Any) -> str:
        if self.texts is not None:
            text: bytes = self.texts[position].as_buffer().to_pybytes()
            return text.strip(b"\r\n").decode(errors="backslashreplace")
        if not isinstance(loaded, Invalid):
            return dump_json(loaded)
        cells = (column[position] for column in self._table.columns)
        return dump_json(dict(zip(self._table.column_names, map(_legible, cells), strict=True)))

    def take(self, positions: Ints | slice) -> Self:
        if isinstance(positions, slice):
            stored, texts = self.stored[positions], self.texts and self.texts[positions]
        else:  # Arrow cannot take from every stored type
            indices = to_arrow(positions)
            stored, texts = self._table.take(indices), self.texts and self.texts.take(indices)
        return replace(self, stored=stored, texts=texts)

    def join(self, later: Sequence[Self]) -> Self:
        tables = [each.stored for each in (self, *later)]
        if any(table.schema != self.stored.schema for table in tables):
            tables = [_plain_table(table, keep_dictionaries=False) for table in tables]
        same_names = all(table.column_names == self.stored.column_names for table in tables)
        stored = pa.concat_tables(tables, promote_options="none" if same_names else "default")
        texts = [each.texts for each in (self, *later) if each.texts is not None]
        return replace(self, stored=stored, texts=pa.concat_arrays(texts) if texts else None)


def _find_oversize(table: pa.Table, first: int) -> Iterator[int]:
    if table.nbytes <= MAX_RECORD_BYTES:
        return
    if half := len(table) // 2:
        yield from _find_oversize(table[:half], first)
        yield from _find_oversize(table[half:], first + half)
    else:
        yield first


def _plain_table(table: pa.Table, keep_dictionaries: bool) -> pa.Table:
    columns = [_plain_column(column, keep_dictionaries) for column in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


def _plain_column(chunks: pa.ChunkedArray, keep_dictionaries: bool = True) -> pa.Array:
    """Return one array with strings, lists and structs in their ordinary form, and dates as text.

    A dictionary of strings is kept if it is small, and shorter than the column.
    """
    found = [each for chunk in chunks.chunks for each in dictionaries_in(chunk)]
    small = sum(stored_bytes(each.dictionary) for each in found) < _SMALL_DICTIONARY
    pays = all(len(each.dictionary) * 2 <= len(each) for each in found)
    kind = _plain_type(chunks.type, keep_dictionaries and small and pays)
    try:
        arrays = [_cast(chunk, kind) for chunk in chunks.chunks]
    except pa.ArrowException:
        arrays = chunks.chunks  # the model reads any type, only more slowly
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays or [pa.nulls(0, kind)])


def _plain_type(kind: pa.DataType, keep_dictionaries: bool) -> pa.DataType:
    def inner(kind: pa.DataType) -> pa.DataType:
        return _plain_type(kind, keep_dictionaries)

    if types.is_dictionary(kind):
        kept = keep_dictionaries and kind.value_type == pa.string()
        return pa.dictionary(pa.int32(), pa.string()) if kept else inner(kind.value_type)
    is_date_or_time = types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind)
    if kind in _TEXT or is_date_or_time or isinstance(kind, pa.JsonType):
        return pa.string()
    if types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type, False), _plain_type(kind.item_type, False))
    return pa.list_(inner(kind.value_type)) if is_list(kind) else kind


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_dictionary(array.type) and not types.is_dictionary(kind):
        return array.dictionary.cast(kind).take(array.indices)
    if array.type != kind:
        array = array.cast(kind)
        array.validate()  # the cast can damage a list of nulls
    return array


def _with_maps_as_structs(array: pa.Array, wanted: Tree) -> pa.Array:
    """Return a map as a struct of its wanted keys, unless one of those is repeated."""
    is_object = types.is_map(array.type) and array.type.key_type == pa.string()
    if not (is_object and isinstance(wanted, Mapping) and wanted):
        return array
    members = {}
    for name, key in zip(wanted, strings(list(wanted)), strict=True):
        members[name] = pc.map_lookup(array, key, "first")
        if not members[name].equals(pc.map_lookup(array, key, "last")):
            return array
    return structs(members, is_valid(array))


def _python_values(column: pa.ChunkedArray) -> list[Any]:
    """Return a column's values, with each map as an object."""
    values: list[Any] = column.to_pylist()
    if _holds(column.type, _is_narrow_float) or _holds(column.type, types.is_map):
        return [_mended(value, column.type) for value in values]
    return values


def _mended(value: Any, kind: pa.DataType) -> Any:
    """Turn maps into objects, and a float that may have lost digits into text that is no code."""
    if value is None:
        return None
    if types.is_map(kind):
        pairs = [(key, _mended(item, kind.item_type)) for key, item in value]
        return pairs if kind.key_type.num_fields else from_pairs(pairs)
    if types.is_struct(kind):
        return {field.name: _mended(value[field.name], field.type) for field in kind}
    if isinstance(value, list) and kind.num_fields:
        return [_mended(item, kind.value_type) for item in value]
    too_coarse = kind in _WHOLE_BELOW and abs(value) >= _WHOLE_BELOW[kind]
    return f"about {value:g}" if too_coarse else value


def _legible(cell: pa.Scalar) -> Any:
    """Return as much of a value as can be shown."""
    cell = cell.value if isinstance(cell, pa.DictionaryScalar) and cell.is_valid else cell
    try:
        return cell.as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        return cell.as_buffer().to_pybytes() if cell.type == pa.string() else f"<{cell.type}>"


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _holds(kind: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    """Return whether a type passes a test, or any type within it does."""
    return test(kind) or any(_holds(kind.field(at).type, test) for at in range(kind.num_fields))


def _is_narrow_float(kind: pa.DataType) -> bool:
    return kind in _WHOLE_BELOW


# Copying tables, for Parquet too


def check_can_filter(schema: pa.Schema) -> None:
    """Raise Inexact if Arrow cannot select the rows of some column."""
    for field in schema:
        try:
            pa.nulls(1, without_views(field).type).filter(to_arrow(np.ones(1, bool)))
        except pa.ArrowNotImplementedError:
            raise Inexact(field.name, f"as Arrow cannot filter {field.type}") from None


def copy_tables(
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
                routes = route(np.arange(len(table)) + row + 1)
                row += len(table)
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


def _select(table: pa.Table, chosen: Flags, schema: pa.Schema) -> pa.Table:
    """Return the chosen rows of a table of one batch, in a schema that may differ in its views."""
    mask, columns = to_arrow(chosen), []
    for column, field in zip(table.columns, schema, strict=True):
        plain = _cast_leaves(column.chunk(0), without_views(field).type)
        columns.append(_cast_leaves(plain.filter(mask), field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _cast_leaves(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast only the leaves that differ, as Arrow's own cast damages a list of nulls."""
    if array.type == kind:
        return array
    if not (kind.num_fields and array.type.num_fields):
        return array.cast(kind)
    if types.is_struct(kind):
        members = [_cast_leaves(array.field(at), field.type) for at, field in enumerate(kind)]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=array.is_null())
    buffers = array.buffers()[: kind.num_buffers]
    items = _cast_leaves(array.values, kind.field(0).type)
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[items])


def without_views(field: pa.Field) -> pa.Field:
    """Replace the view types, which polars writes and Arrow cannot filter, at any depth."""
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType):
        plain = without_views(field.with_type(kind.storage_type))
        return field if plain.type == kind.storage_type else plain
    inner = [without_views(kind.field(at)) for at in range(kind.num_fields)]
    if types.is_struct(kind):
        return field.with_type(pa.struct(inner))
    if types.is_map(kind):
        return field.with_type(pa.map_(*inner[0].type, kind.keys_sorted))
    if types.is_large_list(kind):
        return field.with_type(pa.large_list(*inner))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(*inner, getattr(kind, "list_size", -1)))
    return field.with_type(next((plain for view, plain in _FOR_VIEWS if kind == view), kind))


# The index that pandas stores as a note


def with_range_index(
    tables: Iterable[pa.Table], first: int, total: int | None
) -> Iterator[pa.Table]:
    """Add the index that pandas stores only as a note, if the note fits a file of `total` rows.

    The note survives filtering, after which it would give the rows the wrong ids.
    """
    for table in tables:
        for note in (table.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(note, dict) and note["name"] not in (None, *table.column_names):
                index = range(note["start"], note["stop"], note["step"])
                if len(index) == total:
                    values = index.start + index.step * np.arange(first, first + table.num_rows)
                    table = table.append_column(str(note["name"]), to_arrow(values))
        first += table.num_rows
        yield table


def with_stored_index(schema: pa.Schema, total: int | None) -> pa.Schema:
    """Give a column to the named index that pandas only noted as a range, which has gaps now."""
    empty = pa.Table.from_batches([], schema)
    indexed = next(with_range_index([empty], 0, total)).schema
    if len(indexed) == len(schema):
        return schema
    name, notes = indexed.names[-1], schema.pandas_metadata
    column = {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64"}
    notes |= {"index_columns": [name], "columns": [*notes["columns"], column | {"metadata": None}]}
    return indexed.with_metadata(schema.metadata | {b"pandas": json.dumps(notes)})
