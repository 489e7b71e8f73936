"""Turn JSON values into Arrow columns, opening only the parts that are wanted.

Values of one plain type become strings, integers, flags, lists or structs. Anything else stays
JSON text, in a dictionary array, so that each distinct value is decoded once.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from mmpipe.columnar.arrays import (
    bytes_of,
    is_valid,
    lists,
    offsets_of,
    strings,
    strings_from,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.engine.batch import Flags, starts_of
from mmpipe.game.turns import TURN_NAMES
from mmpipe.read.json_checks import (
    JsonTexts,
    Members,
    decode_each,
    decode_members,
    near_a_limit,
    not_utf8,
    pack,
    repeat_a_key,
)
from mmpipe.read.query import TURNS, Tree

_NULL = Raw(b"null")
_KINDS = ("number", "null", "flag", "string", "list", "object")
_KIND_BY_FIRST_BYTE = np.zeros(256, np.uint8)
_KIND_BY_FIRST_BYTE[list(b'ntf"[{')] = 1, 2, 2, 3, 4, 5
_USUAL_SHARE = 0.9  # with this many values of one kind, the odd ones are left out
_OFTEN = 8  # times that a value occurs, on average, for a dictionary to pay

_decode_value = msgspec.json.Decoder(Raw).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_strings = msgspec.json.Decoder(list[str | None]).decode


class JsonColumn(NamedTuple):
    values: pa.Array
    ok: Flags  # elsewhere the value is arbitrary, and the plain parser must read it


def parse_cells(cells: pa.Array, wanted: Tree) -> JsonColumn:
    """Parse strings that each hold a JSON list or object. A null stays one."""
    values, _ = decode_each(_decode_value, cells.view(pa.binary()).to_pylist())
    ok = ~(not_utf8(cells) | near_a_limit(cells))
    ok &= [value is not None and memoryview(value)[0] in b"[{" for value in values]
    column = _column(_only(values, ok), wanted)
    return JsonColumn(column.values, (ok & column.ok) | ~is_valid(cells))


def member_columns(
    objects: list[Members], wanted: Mapping[str, Tree], in_list: bool = False
) -> tuple[dict[str, pa.Array], Flags]:
    """Return a column for each wanted key, and which objects they all hold rightly."""
    columns, ok = {}, np.ones(len(objects), bool)
    for name, inner in wanted.items():
        column = _column([each.get(name, _NULL) for each in objects], inner, in_list)
        columns[name] = column.values
        ok &= column.ok
    return columns, ok


def _only(values: Sequence[Raw], kept: Flags) -> Sequence[Raw]:
    if kept.all():
        return values
    return [value if keep else _NULL for value, keep in zip(values, kept.tolist(), strict=True)]


def _column(values: Sequence[Raw], wanted: Tree, in_list: bool = False) -> JsonColumn:
    texts = pack(values)
    kinds = _KIND_BY_FIRST_BYTE[bytes_of(texts)[offsets_of(texts)[:-1]]]
    valid = kinds != _KINDS.index("null")
    if not valid.any():
        return JsonColumn(pa.nulls(len(values)), ~valid)
    counts = np.bincount(kinds if valid.all() else kinds[valid])
    kind = _KINDS[counts.argmax()]
    if counts.max() < _USUAL_SHARE * counts.sum() or not _is_typed(kind, wanted, in_list):
        return _as_json(texts, valid)
    if (odd := valid & (kinds != counts.argmax())).any():
        column = _column(_only(values, ~odd), wanted, in_list)
        return JsonColumn(column.values, column.ok & ~odd)
    if kind == "list":
        return _lists(values, valid, wanted)
    if kind == "object":
        return _objects(values, texts, valid, wanted, in_list)
    return _scalars(kind, values, texts, valid)


def _is_typed(kind: str, wanted: Tree, in_list: bool) -> bool:
    """Whether values of this kind get an Arrow type. A turn such as ["AABB", [1, 0]] has none."""
    if isinstance(wanted, Mapping):
        return True
    return {"list": not in_list, "object": in_list}.get(kind, True)


def _as_json(texts: pa.Array, valid: Flags) -> JsonColumn:
    encoded = texts.dictionary_encode()
    distinct = pa.ExtensionArray.from_storage(pa.json_(), encoded.dictionary)
    indices = to_arrow(to_numpy(encoded.indices), valid)
    column = pa.DictionaryArray.from_arrays(indices, distinct, safe=False)
    return JsonColumn(column, np.ones(len(texts), bool))


def _scalars(kind: str, values: Sequence[Raw], texts: pa.Array, valid: Flags) -> JsonColumn:
    data, starts = bytes_of(texts), offsets_of(texts)
    if kind == "flag":
        column = to_arrow(data[starts[:-1]] == ord("t"), valid)
    elif kind == "number":
        try:
            column = strings_from(data, starts, valid).cast(pa.int64())
        except pa.ArrowInvalid:  # a fraction, or too many digits
            return _as_json(texts, valid)
    elif (data == ord("\\")).any():
        column = strings(_decode_strings(msgspec.json.encode(values)))
    else:
        unquoted = pc.binary_slice(texts.view(pa.binary()), 1, -1)
        column = strings_from(bytes_of(unquoted), offsets_of(unquoted), valid)
    return JsonColumn(column, np.ones(len(texts), bool))


def _lists(values: Sequence[Raw], valid: Flags, wanted: Tree) -> JsonColumn:
    present = values if valid.all() else [values[at] for at in np.flatnonzero(valid).tolist()]
    items: list[Raw] = []
    ends = []
    for each in map(_decode_items, present):  # one at a time, to spare the garbage collector
        items += each
        ends.append(len(items))
    lengths = np.zeros(len(values), np.int64)
    lengths[valid] = np.diff(ends, prepend=0)
    starts, column = starts_of(lengths), _column(items, wanted, in_list=True)
    ok = np.ones(len(values), bool)
    ok[np.searchsorted(starts, np.flatnonzero(~column.ok), side="right") - 1] = False
    return JsonColumn(lists(column.values, starts, valid), ok)


def _objects(
    values: JsonTexts, texts: pa.Array, valid: Flags, wanted: Tree, in_list: bool
) -> JsonColumn:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    if not in_list and len(distinct) * _OFTEN <= len(texts):
        return _as_json(texts, valid)
    choices = to_numpy(encoded.indices)
    if repeats := len(distinct) * 2 <= len(texts):
        values = distinct.view(pa.binary()).to_pylist()
    objects, nulls = decode_each(decode_members, values)
    for at in nulls:
        objects[at] = {}
    names = dict.fromkeys(chain.from_iterable(objects))
    if not (members := _wanted_members(objects, names, wanted)):
        return _as_json(texts, valid)
    columns, ok = member_columns(objects, members, in_list)
    ok &= ~repeat_a_key(objects, names, values, bytes_of(distinct if repeats else texts))
    if repeats:
        columns = {name: column.take(encoded.indices) for name, column in columns.items()}
    return JsonColumn(structs(columns, valid), ok[choices] if repeats else ok)


def _wanted_members(
    objects: list[Members], names: Collection[str], wanted: Tree
) -> Mapping[str, Tree]:
    """Choose a struct's fields. There are none if a struct would change what the objects say."""
    if isinstance(wanted, Mapping):
        return wanted
    if wanted == TURNS:
        return dict.fromkeys(name for name in names if name.lower() in TURN_NAMES)
    same_keys = len(set(map(tuple, objects))) == 1
    return dict.fromkeys(names) if same_keys else {}
