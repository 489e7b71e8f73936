"""A column's distinct values, so that Python parses each of them once, and the way back.

A value of no one Arrow type travels as its JSON text, in Arrow's `json` extension type.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import chosen, decoded, is_valid, lists, strings, to_arrow, to_numpy
from mmpipe.columnar.to_json import json_text
from mmpipe.engine.batch import Ints, starts_of
from mmpipe.parsing.json_text import dump_json, load_json

_MOST_REMEMBERED_BYTES = 4 << 20


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def as_json(texts: pa.Array) -> pa.Array:
    """Label a string array as JSON texts."""
    return pa.ExtensionArray.from_storage(pa.json_(), texts)


def distinct(column: pa.Array) -> tuple[list[Any], Ints]:
    """Return a column's distinct values, null included, and each row's index into them.

    JSON texts are decoded. Raises ValueError if one cannot be.
    """
    values, choices = distinct_array(column)
    found: list[Any] = values.to_pylist()
    if _holds_json(values.type):
        found = [_decoded(value, values.type) for value in found]
    return found, choices


def distinct_array(column: pa.Array) -> tuple[pa.Array, Ints]:
    """Return a column's distinct values as an array, and each row's index into it."""
    choices, count = _numbered(column)
    examples = np.empty(count, np.int64)
    examples[choices] = np.arange(len(column))
    return decoded(column.take(to_arrow(examples))), choices


def _numbered(column: pa.Array) -> tuple[Ints, int]:
    """Number the rows from 0, so that different values differ. Also count the numbers."""
    kind, rows = column.type, len(column)
    if column.null_count == rows:
        return np.zeros(rows, np.int64), min(rows, 1)
    if is_json(kind):
        column = column.storage
    elif pa.types.is_dictionary(kind):
        column = column.indices
    elif pa.types.is_struct(kind):
        keys, bound = is_valid(column).astype(np.int64), 2
        for numbers, count in map(_numbered, column.flatten()):
            if bound * count >= 2**63:
                keys, bound = _numbered(to_arrow(keys))
            keys, bound = keys * count + numbers, bound * count
        column = to_arrow(keys)
    try:
        flat = json_text(column) if column.type.num_fields else column
        encoded = flat.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return np.arange(rows), rows
    return to_numpy(encoded.indices).astype(np.int64), len(encoded.dictionary)


def _holds_json(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_json(kind.value_type)
    return is_json(kind) or any(_holds_json(kind.field(at).type) for at in range(kind.num_fields))


def _decoded(value: Any, kind: pa.DataType) -> Any:
    """Decode the JSON texts within a value of this type."""
    if value is None:
        return None
    if isinstance(kind, pa.DictionaryType):
        return _decoded(value, kind.value_type)
    if isinstance(kind, pa.StructType):
        return {field.name: _decoded(value[field.name], field.type) for field in kind}
    if isinstance(kind, pa.ListType):
        return [_decoded(item, kind.value_type) for item in value]
    return load_json(value) if is_json(kind) else value


def is_plain(value: Any) -> bool:
    """Whether a value is the same after a trip through JSON text and UTF-8."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii() or value.encode(errors="ignore").decode() == value)
    if kind is list:
        return all(map(is_plain, value))
    if kind is dict:
        return all(type(key) is str and is_plain([key, item]) for key, item in value.items())
    return value is None or kind in (bool, int, float)


def from_distinct(values: Sequence[Any], choices: Ints) -> pa.Array:
    """Build the column whose rows are these choices among plain values."""
    present = [value for value in values if value is not None]
    if not present:
        return pa.nulls(len(choices))
    valid = np.array([value is not None for value in values])
    if all(type(value) is list and set(map(type, value)) <= {str} for value in present):
        lengths = np.array([len(value or ()) for value in values])
        items = strings([item for value in present for item in value])
        return lists(items, starts_of(lengths), valid).take(to_arrow(choices))
    if all(type(value) is str for value in present):
        dictionary = strings([value or "" for value in values])
    else:
        dictionary = as_json(strings(list(map(dump_json, values))))
    return chosen(dictionary, choices, None if valid.all() else valid[choices])


class Memo:
    """Wraps a function from an array of strings to an array of results, one for each.

    The function sees only the distinct strings that it has not seen lately.
    """

    def __init__(self, compute: Callable[[pa.Array], pa.Array]) -> None:
        self._compute = compute
        self._known: tuple[pa.Array, pa.Array] | None = None  # replaced whole, so threads may share

    def __call__(self, column: pa.Array) -> pa.Array:
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        texts, results = self._known or (column[:0], self._compute(column[:0]))
        places = pc.index_in(encoded.dictionary, texts)
        if places.null_count:
            new = encoded.dictionary.filter(places.is_null())
            texts = pa.concat_arrays([texts, new])
            results = pa.concat_arrays([results, self._compute(new)])
            places = pc.index_in(encoded.dictionary, texts)
            is_small = texts.nbytes + results.nbytes < _MOST_REMEMBERED_BYTES
            self._known = (texts, results) if is_small else None
        return results.take(places.take(encoded.indices))
