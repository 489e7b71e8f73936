"""How much memory Arrow data takes once its dictionaries are decoded."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import offsets_of, to_numpy

_SHORT = 16  # bytes; a value this short is no larger decoded than many a number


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
    if np.max(to_numpy(lengths), initial=0) <= _SHORT:
        return 0
    return pc.sum(lengths.take(array.indices)).as_py() or 0
