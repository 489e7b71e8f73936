"""Convert between NumPy and Arrow arrays through their buffers, mostly without a copy.

`pa.array` does the same, but its first call imports pandas, which costs every process 0.26 s.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Ints, starts_of

_LONG_RUN = 128  # rows, which take about as long to pick as one slice takes to make
_SHORT_TEXT = 16  # bytes; a value this short is no larger decoded than many a number
_SHARED_ROWS = 1 << 19  # of the null arrays that results share


def to_arrow(values: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    """Return numbers or flags as an Arrow array, null where they are not `valid`."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [_validity(valid), data])


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Return the values of an integer or boolean array, which are arbitrary where it is null."""
    if pa.types.is_boolean(array.type):
        return _unpack(array.buffers()[1], array) if len(array) else np.zeros(0, bool)
    values = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    dtype = np.dtype(str(array.type))
    return values[array.offset * dtype.itemsize :][: len(array) * dtype.itemsize].view(dtype)


def is_valid(array: pa.Array) -> Flags:
    """Flag the values that are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _unpack(array.buffers()[0], array)


def offsets_of(array: pa.Array) -> NDArray[np.int32]:
    """Return where each value of a string or list array starts, then where the last one ends."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def bytes_of(array: pa.Array) -> Bytes:
    """Return all the text of a string array, end to end."""
    offsets = offsets_of(array)
    return np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def per_list(flags: Flags, starts: Ints) -> Ints:
    """Count each list's flagged items, given where the lists start and the last one ends."""
    owners = np.searchsorted(starts, np.flatnonzero(flags), side="right") - 1
    return np.bincount(owners, minlength=len(starts) - 1)


def strings_from(data: Any, starts: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    """Return the strings `data[starts[n]:starts[n + 1]]`, whose UTF-8 is not checked."""
    buffers = [_validity(valid), _offset_buffer(starts), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(starts) - 1, buffers)


def pack(texts: Sequence[bytes], valid: Flags | None = None) -> pa.Array:
    """Return bytes as an array of strings, whose UTF-8 is not checked."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return strings_from(b"".join(texts), starts_of(lengths), valid)


def strings(texts: Sequence[str | None]) -> pa.Array:
    valid = np.array([text is not None for text in texts], bool)
    return pack([text.encode() if text else b"" for text in texts], valid)


def lists(values: pa.Array, starts: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    """Return the lists `values[starts[n]:starts[n + 1]]`."""
    buffers = [_validity(valid), _offset_buffer(starts)]
    return pa.Array.from_buffers(pa.list_(values.type), len(starts) - 1, buffers, children=[values])


def structs(fields: dict[str, pa.Array], valid: Flags | None = None) -> pa.Array:
    kind = pa.struct([(name, array.type) for name, array in fields.items()])
    children = list(fields.values())
    return pa.Array.from_buffers(kind, len(children[0]), [_validity(valid)], children=children)


def only(column: pa.Array, kept: Flags) -> pa.Array:
    """Return a column with nulls in place of the rows that are not kept."""
    return column if kept.all() else column.take(to_arrow(np.arange(len(column)), kept))


def chosen(values: pa.Array, choices: NDArray[Any], valid: Flags | None = None) -> pa.Array:
    """Return a dictionary array whose rows are these choices among the values."""
    indices = to_arrow(choices.astype(np.int32, copy=False), valid)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


def repeated(text: str | None, rows: int) -> pa.Array:
    """Return a dictionary array that has this text in every row."""
    return chosen(strings([text or ""]), np.zeros(rows, np.int32), np.full(rows, text is not None))


def nulls(rows: int, kind: pa.DataType) -> pa.Array:
    """Return nulls as a slice of a shared array, so that an empty column takes no memory."""
    return _shared_nulls(kind)[:rows] if rows <= _SHARED_ROWS else pa.nulls(rows, kind)


@lru_cache(maxsize=16)
def _shared_nulls(kind: pa.DataType) -> pa.Array:
    return pa.nulls(_SHARED_ROWS, kind)


def from_python(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Return an array of strings or integers, or of lists and structs of them."""
    valid = np.array([value is not None for value in values], bool)
    if not valid.any():
        return nulls(len(values), kind)
    if pa.types.is_string(kind):
        return strings(values)
    if pa.types.is_list(kind):
        items = from_python([item for value in values for item in value or ()], kind.value_type)
        return lists(items, starts_of(np.array([len(value or ()) for value in values])), valid)
    if pa.types.is_struct(kind):
        column = {f.name: [(value or {}).get(f.name) for value in values] for f in kind}
        return structs({f.name: from_python(column[f.name], f.type) for f in kind}, valid)
    return to_arrow(np.array([value or 0 for value in values], str(kind)), valid)


def value_type(column: pa.Array) -> pa.DataType:
    """Return the type of a column's values, whether or not it is dictionary-encoded."""
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def decoded(array: pa.Array) -> pa.Array:
    """Return a dictionary array's values row by row, and any other array as it is."""
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def rows_at(table: pa.Table, positions: Ints) -> pa.Table:
    """Return `table.take(positions)`, with each column in one chunk.

    Long runs of consecutive rows are copied whole, which is far quicker for nested columns.
    """
    starts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
    if len(starts) * _LONG_RUN >= len(positions):
        return table.combine_chunks().take(to_arrow(positions))
    lengths = np.diff(starts, append=len(positions))
    runs = map(table.slice, positions[starts].tolist(), lengths.tolist())
    return pa.concat_tables(runs).combine_chunks()


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(valid: Flags | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else _bits(valid)


def _unpack(bits: pa.Buffer, array: pa.Array) -> Flags:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(bits, np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def _offset_buffer(starts: NDArray[Any]) -> pa.Buffer:
    if starts[-1] >= 2**31:
        raise OverflowError("a column of one batch holds more than 2 GiB")
    return pa.py_buffer(starts.astype(np.int32, copy=False))


# The memory that tables take.


def stored_bytes(data: pa.Table | pa.RecordBatch | pa.Array) -> int:
    try:
        return int(data.nbytes)
    except pa.ArrowTypeError:  # before pyarrow 24, on the view types that polars gives
        return int(data.get_total_buffer_size())


def decoded_bytes(table: pa.Table) -> int:
    return stored_bytes(table) + hidden_bytes(table)


def hidden_bytes(table: pa.Table) -> int:
    """Return the size of the long texts that a table's dictionary indices stand for."""
    arrays = (chunk for column in table.columns for chunk in column.chunks)
    return sum(_text_bytes(each) for array in arrays for each in dictionaries_in(array))


def dictionaries_in(array: pa.Array) -> Iterator[pa.DictionaryArray]:
    """Yield the dictionary arrays within an array, at any depth."""
    if isinstance(array, pa.DictionaryArray):
        yield array
    elif isinstance(array, pa.StructArray):
        for at in range(array.type.num_fields):
            yield from dictionaries_in(array.field(at))
    elif isinstance(array, pa.ListArray):  # a map too
        starts = offsets_of(array)
        yield from dictionaries_in(array.values[starts[0] : starts[-1]])
    elif isinstance(array, pa.LargeListArray | pa.FixedSizeListArray):
        yield from dictionaries_in(array.flatten())


def _text_bytes(array: pa.DictionaryArray) -> int:
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if array.type.value_type not in texts:
        return 0
    lengths = pc.binary_length(array.dictionary)
    if np.max(to_numpy(lengths), initial=0) <= _SHORT_TEXT:
        return 0
    return pc.sum(lengths.take(array.indices)).as_py() or 0
