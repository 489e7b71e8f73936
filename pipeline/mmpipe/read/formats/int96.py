"""Parquet's INT96 timestamps, which Spark and Hive write, and which no Arrow type can hold.

Read as nanoseconds, they wrap round outside the years 1677 to 2262. Read as microseconds, they
lose digits. So they are read in both ways.
"""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmpipe.columnar.arrays import strings, to_arrow, to_numpy
from mmpipe.engine.batch import Ints

_ROWS = 1 << 16


def int96_leaves(footer: pq.FileMetaData) -> list[int]:
    leaves = range(footer.num_columns)
    return [leaf for leaf in leaves if footer.schema.column(leaf).physical_type == "INT96"]


def exact_units(file: IO[bytes], footer: pq.FileMetaData, leaf: int) -> set[str]:
    """Return those of "us" and "ns" in which every value of a leaf column is exact."""
    units = {"us", "ns"}
    for micro, nano in zip(*(_values(file, footer, leaf, u) for u in ("us", "ns")), strict=True):
        if (micro * 1000 != nano).any():  # both wrap round alike
            units.discard("us")
        if (nano // 1000 != micro).any():
            units.discard("ns")
    return units


def with_exact_text(micro: pa.RecordBatch, nano: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch with its INT96 timestamps as text. Those in a map stay as microseconds.

    `nano` is the same rows as nanoseconds, and has only the INT96 leaves.
    """
    return pa.RecordBatch.from_struct_array(
        _as_text(micro.to_struct_array(), nano.to_struct_array())
    )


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


def _values(file: IO[bytes], footer: pq.FileMetaData, leaf: int, unit: str) -> Iterator[Ints]:
    reader = pq.ParquetFile(file, metadata=footer, coerce_int96_timestamp_unit=unit).reader
    for group in range(footer.num_row_groups):
        for batch in reader.iter_batches(_ROWS, [group], [leaf], use_threads=False):
            array = batch.column(0)
            while not pa.types.is_timestamp(array.type):
                array = array.flatten()[0] if pa.types.is_struct(array.type) else array.values
            yield to_numpy(array.drop_null().view(pa.int64()))
