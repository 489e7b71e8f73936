"""A column's distinct values, so that Python parses each of them once, and the way back.

A value of no one Arrow type travels as its JSON text, in Arrow's `json` extension type.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import is_valid, lists, strings, to_arrow, to_numpy
from mmpipe.columnar.to_json import json_text
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.parsing.json_text import dump_json, load_json

_DENSE = 1 << 20  # up to this many possible keys, a table is quicker than sorting


def value_type(column: pa.Array) -> pa.DataType:
    """Return the type of a column's values, whether or not it is dictionary-encoded."""
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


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
    if len(column) and column.null_count == len(column):
        examples, choices = np.zeros(1, np.int64), np.zeros(len(column), np.int64)
    else:
        examples, choices = _compacted(*_keys(column))
    values = column.take(to_arrow(examples))
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values, choices


def _keys(column: pa.Array) -> tuple[Ints, int]:
    """Number the rows so that different values differ. Also return a bound on the numbers."""
    kind = column.type
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64), 1
    if is_json(kind):
        return _keys(column.storage)
    if pa.types.is_struct(kind):
        return _struct_keys(column)
    if not pa.types.is_dictionary(kind):
        try:
            column = (json_text(column) if kind.num_fields else column).dictionary_encode()
        except pa.ArrowNotImplementedError:
            return np.arange(len(column)), len(column)
    keys, null = to_numpy(column.indices).astype(np.int64), len(column.dictionary)
    if column.null_count:
        keys[~is_valid(column.indices)] = null
    return keys, null + 1


def _struct_keys(column: pa.Array) -> tuple[Ints, int]:
    parts = [_keys(child) for child in column.flatten()]
    if column.null_count or not parts:
        parts.append((is_valid(column).astype(np.int64), 2))
    keys, bound = parts.pop()
    for more, width in parts:
        if bound > _DENSE:
            examples, keys = _compacted(keys, bound)
            bound = len(examples)
        keys, bound = keys * width + more, bound * width
    return keys, bound


def _compacted(keys: Ints, bound: int) -> tuple[Ints, Ints]:
    """Return a row for each key that occurs, and each row's index into those."""
    if bound > _DENSE:
        _, examples, choices = np.unique(keys, return_index=True, return_inverse=True)
        return examples, choices
    examples = np.full(bound, -1)
    examples[keys] = np.arange(len(keys))
    used = examples >= 0
    count = int(np.count_nonzero(used))
    return examples[used], keys if used[:count].all() else (np.cumsum(used) - 1).take(keys)


def _holds_json(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _holds_json(kind.value_type)
    return is_json(kind) or any(_holds_json(kind.field(at).type) for at in range(kind.num_fields))


def _decoded(value: Any, kind: pa.DataType) -> Any:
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


def only(column: pa.Array, kept: Flags) -> pa.Array:
    """Return a column with nulls in place of the rows that are not kept."""
    return column if kept.all() else column.take(to_arrow(np.arange(len(column)), kept))


def chosen(values: pa.Array, choices: Ints, valid: Flags | None = None) -> pa.Array:
    """Return a dictionary array whose rows are these choices among the values."""
    indices = to_arrow(choices.astype(np.int32), valid)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


_MOST_BYTES = 4 << 20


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
            self._known = (texts, results) if texts.nbytes + results.nbytes < _MOST_BYTES else None
        return results.take(places.take(encoded.indices))
