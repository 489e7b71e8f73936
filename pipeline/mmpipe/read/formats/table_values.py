"""Arrow's many types, reduced to the few that validation knows, or to Python values."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mmpipe.columnar.arrays import is_valid, strings, structs
from mmpipe.columnar.sizes import dictionaries_in, stored_bytes
from mmpipe.parsing.json_text import from_pairs
from mmpipe.read.query import Tree

_SMALL_DICTIONARY = 1 << 20
_WHOLE_BELOW = {pa.float16(): 2**11, pa.float32(): 2**24}
_TEXT = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _plain_type(kind: pa.DataType, keep_dictionaries: bool) -> pa.DataType:
    def inner(kind: pa.DataType) -> pa.DataType:
        return _plain_type(kind, keep_dictionaries)

    if types.is_dictionary(kind):
        kept = keep_dictionaries and kind.value_type == pa.string()
        return pa.dictionary(pa.int32(), pa.string()) if kept else inner(kind.value_type)
    if kind in _TEXT or types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        return pa.string()
    if isinstance(kind, pa.JsonType):  # unchecked text, like any other cell of JSON
        return pa.string()
    if types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type, False), _plain_type(kind.item_type, False))
    return pa.list_(inner(kind.value_type)) if is_list(kind) else kind


def plain_column(chunks: pa.ChunkedArray, keep_dictionaries: bool = True) -> pa.Array:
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


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_dictionary(array.type) and not types.is_dictionary(kind):
        return array.dictionary.cast(kind).take(array.indices)
    if array.type != kind:
        array = array.cast(kind)
        array.validate()  # the cast can damage a list of nulls
    return array


def with_maps_as_structs(array: pa.Array, wanted: Tree) -> pa.Array:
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


def whole_below(kind: pa.DataType) -> int | None:
    """If a type holds narrow floats, return the size from which they skip whole numbers."""
    inner = (whole_below(kind.field(at).type) for at in range(kind.num_fields))
    return _WHOLE_BELOW.get(kind) or min(filter(None, inner), default=None)


def has_map(kind: pa.DataType) -> bool:
    return types.is_map(kind) or any(has_map(kind.field(at).type) for at in range(kind.num_fields))


def python_values(column: pa.ChunkedArray) -> list[Any]:
    """Return a column's values, with each map as an object."""
    values: list[Any] = column.to_pylist()
    if whole_below(column.type) or has_map(column.type):
        return [_mended(value, column.type) for value in values]
    return values


def _mended(value: Any, kind: pa.DataType) -> Any:
    """Also make text of a float that may have lost digits, so that it cannot pass for a code."""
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


def salvaged(cell: pa.Scalar) -> Any:
    """Return as much of a value as can be shown."""
    cell = cell.value if isinstance(cell, pa.DictionaryScalar) and cell.is_valid else cell
    try:
        return cell.as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        return cell.as_buffer().to_pybytes() if cell.type == pa.string() else f"<{cell.type}>"
