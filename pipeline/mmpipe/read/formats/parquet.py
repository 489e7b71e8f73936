"""Read and copy Parquet, a file at a time: a dataset reader would cast all to the first's schema.

Only the wanted columns are read. The others are fetched for a record that must be shown whole.
"""

import io
import re
from base64 import b64encode
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmpipe.columnar.arrays import decoded_bytes, stored_bytes, strings, to_arrow, to_numpy
from mmpipe.engine.batch import Ints
from mmpipe.read.batch import BATCH_BYTES, BATCH_ROWS, Batch, Span, sized
from mmpipe.read.formats.arrow import (
    check_can_filter,
    copy_tables,
    is_list,
    table_batches,
    with_range_index,
    with_stored_index,
    without_views,
)
from mmpipe.read.projection import Projection
from mmpipe.read.query import Tree, takes_turn_keys, wanted_among
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import Inexact, Route, Sinks
from mmpipe.read.turn_rows import row_tree

_READ_BUFFER = 1 << 20  # without it, a giant row group is read whole
_UNREAD_WEIGHT = 1 / 3  # in a batch's size, as only invalid records keep their unread columns
_SAMPLED_ROWS = 16
_INDEX_BYTES = 4  # at most, for a value that is stored as its place in a dictionary


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    footer = pq.read_metadata(file)
    source = _Source(file, footer, span.start, span.stop)
    schema = source.parquet.schema_arrow
    as_turns = file_format.row_kind in ("turn", "one-turn puzzle")
    tree = row_tree(projection, schema.names) if as_turns else projection.tree
    if file_format.interleaved:  # whole rows could be fetched quickly only in order
        tree = None
    is_wanted = [flag for field in schema for flag in _member_leaves(field, tree)]
    wanted = np.flatnonzero(is_wanted).tolist() or [0]
    unread = sorted(set(range(footer.num_columns)) - set(wanted))
    unread_bytes = int((source.row_bytes(unread) + source.sampled_bytes(unread)) * _UNREAD_WEIGHT)
    row_bytes = max(source.row_bytes(wanted), unread_bytes, 1)
    rows = max(1, min(rows, int(BATCH_BYTES / row_bytes)))
    whole_text = _WholeRows(source, rows).text if unread else None
    tables = source.tables(wanted, span.start, rows)
    for batch in table_batches(tables, span.start + 1, schema.names):
        yield replace(batch, whole_text=whole_text, unread_bytes=unread_bytes)


def row_groups(file: IO[bytes]) -> list[int]:
    return _group_sizes(pq.read_metadata(file))


def _group_sizes(footer: pq.FileMetaData) -> list[int]:
    """Return the rows of each group. Some writers leave the footer's own total at 0."""
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def _open(
    file: IO[bytes], footer: pq.FileMetaData, int96_unit: str, dictionaries: Sequence[int] = ()
) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        metadata=footer,
        read_dictionary=dictionaries,
        buffer_size=_READ_BUFFER,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _member_leaves(field: pa.Field, wanted: Tree) -> list[bool]:
    """Flag the wanted leaf columns of an object's member, given what is wanted of the object."""
    if members := wanted_among([field.name], wanted):
        return _leaves(field.type, members[field.name])
    return [False] * len(_leaves(field.type, None))


def _leaves(kind: pa.DataType, wanted: Tree, in_list: bool = False) -> list[bool]:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    if is_list(kind):
        return _leaves(kind.value_type, wanted, in_list=True)
    if not pa.types.is_struct(kind) or (takes_turn_keys(wanted) and not in_list):
        children = [kind.field(at).type for at in range(kind.num_fields)]
        return [flag for child in children for flag in _leaves(child, None)] or [True]
    flags = [flag for field in kind for flag in _member_leaves(field, wanted)]
    return flags if any(flags) else [True] * len(flags)  # one is needed, to say where it is null


class _Source:
    """The row groups that hold the rows from `start` to `stop`."""

    def __init__(self, file: IO[bytes], footer: pq.FileMetaData, start: int, stop: int) -> None:
        self._total, self._stop = sum(_group_sizes(footer)), stop
        self._groups: list[tuple[int, int, pq.RowGroupMetaData]] = []  # number, first row, footer
        first = 0
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            if max(first, start) < min(first + group.num_rows, stop):
                self._groups.append((number, first, group))
            first += group.num_rows
        # The footer counts a repeated text once. Left as a dictionary, it is held once too.
        repeated = [
            leaf
            for leaf, column in enumerate(footer.schema)
            if column.logical_type.type == "STRING"
            and any(_is_all_indices(group.column(leaf)) for *_, group in self._groups)
        ]
        self.parquet = _open(file, footer, "us", repeated)
        self._in_nanoseconds = partial(_open, file, footer, "ns")
        self._int96 = _int96_leaves(footer)

    def row_bytes(self, leaves: Sequence[int]) -> float:
        """Return the most that a row of these columns takes in any group, by the footer."""
        sizes = (
            sum(group.column(leaf).total_uncompressed_size for leaf in leaves) / group.num_rows
            for *_, group in self._groups
        )
        return max(sizes, default=0)

    def sampled_bytes(self, leaves: Sequence[int]) -> float:
        """Return what a row takes in the columns whose dictionary may hide a long text."""
        if not self._groups:
            return 0
        number, _, group = self._groups[0]
        texts = (leaf for leaf in leaves if group.column(leaf).physical_type == "BYTE_ARRAY")
        hiding = [leaf for leaf in texts if _has_dictionary(group.column(leaf))]
        sample = next(self._read(number, hiding, _SAMPLED_ROWS), None) if hiding else None
        return decoded_bytes(sample) / sample.num_rows if sample else 0

    def tables(self, leaves: Sequence[int] | None, start: int, rows: int) -> Iterator[pa.Table]:
        """Yield these columns, or all, from a row on."""
        return with_range_index(self._stored(leaves, start, rows), start, self._total)

    def _stored(self, leaves: Sequence[int] | None, start: int, rows: int) -> Iterator[pa.Table]:
        for number, row, group in self._groups:
            for table in self._read(number, leaves, rows) if row + group.num_rows > start else ():
                first, last = max(row, start), min(row + table.num_rows, self._stop)
                if first < last:
                    yield table.slice(first - row, last - first)
                if (row := row + table.num_rows) >= self._stop:
                    return

    def _read(self, group: int, leaves: Sequence[int] | None, rows: int) -> Iterator[pa.Table]:
        # By number, as a name with a dot in it would be taken for a path.
        reader, notes = self.parquet.reader, self.parquet.schema_arrow.metadata
        batches = reader.iter_batches(rows, [group], leaves, use_threads=False)
        if int96 := [leaf for leaf in self._int96 if leaves is None or leaf in leaves]:
            again = self._in_nanoseconds().reader
            nanos = again.iter_batches(rows, [group], int96, use_threads=False)
            batches = map(_with_exact_text, batches, nanos)
        for records in batches:
            yield pa.Table.from_batches([records]).replace_schema_metadata(notes)

    def group_of(self, row: int) -> int:
        return bisect(self._groups, row, key=lambda group: group[1])


def _has_dictionary(chunk: Any) -> bool:
    return any("DICTIONARY" in encoding for encoding in chunk.encodings)


def _is_all_indices(chunk: Any) -> bool:
    """Return whether a column chunk's pages are small enough to hold only dictionary indices."""
    dictionary = chunk.data_page_offset - (chunk.dictionary_page_offset or chunk.data_page_offset)
    pages = chunk.total_compressed_size - dictionary
    return _has_dictionary(chunk) and pages < _INDEX_BYTES * chunk.num_values


class _WholeRows:
    """Reads all the columns of a few rows, which is quick if they are asked for in order."""

    def __init__(self, source: _Source, rows: int) -> None:
        self._source, self._rows = source, rows
        self._batches: Iterator[Batch] = iter(())
        self._batch: Batch | None = None

    def text(self, row: int) -> str:
        """Return the record with this `row` as JSON."""
        batch, group_of = self._batch, self._source.group_of
        if not batch or row < batch.rows[0] or group_of(row - 1) > group_of(batch.rows[-1]):
            tables = self._source.tables(None, row - 1, self._rows)
            self._batches = sized(table_batches(tables, row), self._rows)
            batch = next(self._batches)
        while row > batch.rows[-1]:
            batch = next(self._batches)
        self._batch, position = batch, int(row - batch.rows[0])
        return batch.text(position, batch.load(np.array([position]))[0])


# Copying


_COPY_SAMPLED_ROWS, _MOST_COPIED_ROWS = 64, 1 << 14
#: What the writer calls a codec, where the footer has another name. Hadoop's LZ4 has none.
_CODECS = {"UNCOMPRESSED": "none", "UNKNOWN": "lz4"}
_PLAIN_INTEGERS = [f"Int(bitWidth={bits}, isSigned=true)" for bits in (32, 64)]
#: In a printed Parquet schema, a group that has a type of its own, such as VARIANT.
_TYPED_GROUP = re.compile(r" group field_id=\S+ (.*) \((?!List\)|Map\))(.*)\) \{")


def check_copy(file: IO[bytes]) -> None:
    check_can_filter(_Copy(file).schema)


def copy(file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks) -> None:
    """Write each row where `route` sends it, with all its columns, their types and the metadata."""
    stored = _Copy(file)
    firsts = np.cumsum([0, *stored.sizes]).tolist()
    bounds = enumerate(pairwise(firsts))
    groups = [at for at, (first, last) in bounds if max(first, span.start) < min(last, span.stop)]
    rows, tables = range(firsts[groups[0]] if groups else 0, span.stop), map(stored.tables, groups)
    copy_tables(tables, rows, firsts[-1], route, sinks, stored.schema, stored.writer)


class _Copy:
    """Reads a Parquet file, and opens writers that store its rows in the same way.

    Raises Inexact if what they write would have other types or values.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._footer = footer = pq.read_metadata(file)
        self.sizes = _group_sizes(footer)
        self._parquet = _open(file, footer, _int96_unit(file, footer))
        indexed = with_stored_index(self._parquet.schema_arrow, sum(self.sizes))
        self._notes = footer.metadata
        if len(indexed) > len(self._parquet.schema_arrow):
            self._notes = indexed.metadata | {b"ARROW:schema": b64encode(indexed.serialize())}
        # The writer fails on nested views. Readers restore them from the notes.
        self.schema = pa.schema(map(without_views, indexed))
        leaves = map(_leaf_type, footer.schema)
        self._options: dict[str, Any] = {
            "use_deprecated_int96_timestamps": bool(_int96_leaves(footer)),
            "write_time_adjusted_to_utc": any("Time(isAdjustedToUTC=true" in t for t in leaves),
            "use_compliant_nested_type": False,  # which would rename the items of lists
            "store_schema": False,
        }
        self.writer(trial := io.BytesIO()).close()
        written = pq.read_metadata(trial)
        _check_same_types(footer, written)
        if self.sizes:
            codecs = [
                footer.row_group(0).column(at).compression for at in range(len(footer.schema))
            ]
            pairs = zip(written.schema, codecs, strict=False)
            self._options["compression"] = {leaf.path: _CODECS.get(c, c) for leaf, c in pairs}

    def writer(self, sink: IO[bytes]) -> pq.ParquetWriter:
        writer = pq.ParquetWriter(sink, self.schema, **self._options)
        if self._notes:
            writer.add_key_value_metadata(self._notes)
        return writer

    def tables(self, number: int) -> Iterator[pa.Table]:
        """Read a row group in batches of bounded size."""
        read = partial(self._parquet.iter_batches, row_groups=[number], use_threads=False)
        group, sample = self._footer.row_group(number), next(read(_COPY_SAMPLED_ROWS))
        # The footer counts a repeated text once, and a sample each time.
        size = max(stored_bytes(sample) / len(sample), group.total_byte_size / group.num_rows, 1)
        for batch in read(min(max(int(BATCH_BYTES / size), 1), _MOST_COPIED_ROWS)):
            yield pa.Table.from_batches([batch], self._parquet.schema_arrow)


def _check_same_types(stored: pq.FileMetaData, written: pq.FileMetaData) -> None:
    """Raise Inexact unless a Parquet schema has the types of another. It may have more columns."""
    for old, new in zip(stored.schema, written.schema, strict=False):
        if _leaf_type(old) != _leaf_type(new):
            raise Inexact(old.path, f"whose type {_leaf_type(old)} would become {_leaf_type(new)}")
    kept = _TYPED_GROUP.findall(str(written.schema))
    for name, kind in _TYPED_GROUP.findall(str(stored.schema)):
        if (name, kind) not in kept:
            raise Inexact(name, f"whose type {kind} would be lost")


def _leaf_type(leaf: pq.ColumnSchema) -> str:
    """Describe a leaf column's type, leaving out the choices of storage that no reader shows."""
    logical = leaf.logical_type
    if logical.type == "NONE" or str(logical) in _PLAIN_INTEGERS:
        return str(leaf.physical_type)
    if "is_from_converted_type=true" in str(logical):  # pyarrow sees a time zone, and DuckDB none
        return str(leaf.converted_type)
    return re.sub(r", (is_from|force_set)_converted_type=\w+", "", str(logical))


# INT96 timestamps: nanoseconds wrap outside the years 1677 to 2262, and microseconds lose digits.


def _int96_leaves(footer: pq.FileMetaData) -> list[int]:
    return [at for at, leaf in enumerate(footer.schema) if leaf.physical_type == "INT96"]


def _int96_unit(file: IO[bytes], footer: pq.FileMetaData) -> str:
    """Return a unit that holds every INT96 timestamp of a file exactly. Raises Inexact."""
    units = {"ns", "us"}
    for leaf in _int96_leaves(footer):
        micros, nanos = (_timestamps(file, footer, leaf, unit) for unit in ("us", "ns"))
        for micro, nano in zip(micros, nanos, strict=True):
            if (micro * 1000 != nano).any():  # both wrap round alike
                units.discard("us")
            if (nano // 1000 != micro).any():
                units.discard("ns")
        if not units:
            reason = "as INT96 timestamps have both nanoseconds and years outside 1677 to 2262"
            raise Inexact(footer.schema.column(leaf).path, reason)
    return min(units)


def _timestamps(file: IO[bytes], footer: pq.FileMetaData, leaf: int, unit: str) -> Iterator[Ints]:
    reader = _open(file, footer, unit).reader
    for group in range(footer.num_row_groups):
        for batch in reader.iter_batches(BATCH_ROWS, [group], [leaf], use_threads=False):
            array = batch.column(0)
            while not pa.types.is_timestamp(array.type):
                array = array.flatten()[0] if pa.types.is_struct(array.type) else array.values
            yield to_numpy(array.drop_null().view(pa.int64()))


def _with_exact_text(micro: pa.RecordBatch, nano: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch with its INT96 timestamps as text. Those in a map stay as microseconds.

    `nano` is the same rows as nanoseconds, and has only the INT96 leaves.
    """
    members = _as_text(micro.to_struct_array(), nano.to_struct_array())
    return pa.RecordBatch.from_struct_array(members)


def _as_text(micro: pa.Array, nano: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(micro.type):
        rest = to_numpy(nano.view(pa.int64())) - to_numpy(micro.view(pa.int64())) * 1000
        digits = pc.utf8_lpad(to_arrow(rest).cast(pa.string()), 3, "0")
        text = micro.cast(pa.string())
        time = pc.replace_substring_regex(text, r"(\.\d{6}).*", r"\1")
        zone = pc.replace_substring_regex(text, r".*\.\d{6}", "")
        return pc.binary_join_element_wise(time, digits, zone, strings([""])[0])
    if pa.types.is_struct(micro.type):
        names = micro.type.names
        members = [
            _as_text(member, nano.field(name)) if nano.type.get_field_index(name) >= 0 else member
            for name, member in zip(names, micro.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(members, names, mask=micro.is_null())
    if pa.types.is_list(micro.type) or pa.types.is_large_list(micro.type):
        items = _as_text(micro.values, nano.values)
        return type(micro).from_arrays(micro.offsets, items, mask=micro.is_null())
    return micro
