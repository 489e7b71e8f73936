"""Arrow's JSON reader, made safe by feeding it only texts of a known shape.

Left alone, it fails a whole read on one bad line and silently accepts others. So a shape is
learnt from a sample: its keys in order, and their types. A regular expression picks the texts
of exactly that shape, which Arrow cannot misread, and the rest go to the plain JSON parser.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from mmpipe.columnar.arrays import bytes_of, to_arrow, to_numpy
from mmpipe.engine.batch import Ints
from mmpipe.parsing.json_text import load_json

_ATTEMPTS = 6  # shapes tried on one batch
_WORTH_A_SHAPE = 48  # texts; fewer are quicker to parse one by one
_LONGEST_SAMPLE = 1 << 16
_LONGEST_PATTERN = 1 << 15  # well within RE2's memory for one expression

_GAP = r"[ \t\r\n]*"
_HEX = "[0-9a-fA-F]"
_TAIL = r"[\x80-\xbf]"
_CHARACTER = (
    r'[ !#-\[\]-\x7f]|\\["\\/bfnrt]'
    rf"|\\u(?:[0-9a-ce-fA-CE-F]{_HEX}|[dD][0-7]|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}}"
    # Well-formed UTF-8: no overlong form, no surrogate, nothing past U+10FFFF.
    rf"|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef]{_TAIL}"
    rf"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3]{_TAIL}|\xf4[\x80-\x8f]){_TAIL}){_TAIL}"
)
_INTEGER = "-?(?:0|[1-9][0-9]{0,17})"
_EXPONENT = "[eE][+-]?[0-9]{1,2}"
_SCALARS = {
    pa.string(): f'"(?:{_CHARACTER})*"',
    pa.int64(): _INTEGER,
    pa.float64(): rf"{_INTEGER}(?:\.[0-9]+(?:{_EXPONENT})?|{_EXPONENT})",
    pa.bool_(): "true|false",
}
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_SIMPLE_KEY = re.compile(r"[ !#-\[\]-~]*")


class _Shapeless(Exception):
    """A value that no one Arrow type describes."""


def _type_of(value: Any) -> pa.DataType:
    if value is None:
        return pa.null()
    if type(value) is list:
        return pa.list_(reduce(_merge, map(_type_of, value), pa.null()))
    if type(value) is dict and all(map(_SIMPLE_KEY.fullmatch, value)):
        return pa.struct([(key, _type_of(item)) for key, item in value.items()])
    if type(value) not in _TYPES:
        raise _Shapeless
    return _TYPES[type(value)]


def _merge(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The type that fills each one's nulls from the other."""
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(_merge(one.value_type, other.value_type))
    if pa.types.is_struct(one) and pa.types.is_struct(other) and one.names == other.names:
        return pa.struct(
            [(a.name, _merge(a.type, b.type)) for a, b in zip(one, other, strict=True)]
        )
    raise _Shapeless


def _pattern(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        members = (f'"{re.escape(f.name)}"{_GAP}:{_GAP}{_or_null(f.type)}{_GAP}' for f in kind)
        return rf"\{{{_GAP}" + f",{_GAP}".join(members) + r"\}"
    if not pa.types.is_list(kind):
        return _SCALARS[kind]
    if kind.value_type == pa.null():
        return rf"\[{_GAP}\]"
    # Arrow miscounts a list that starts with null, so no item may be null.
    item = f"(?:{_pattern(kind.value_type)}){_GAP}"
    if len(item) > _LONGEST_PATTERN:
        raise _Shapeless
    return rf"\[{_GAP}(?:{item}(?:,{_GAP}{item})*)?\]"


def _or_null(kind: pa.DataType) -> str:
    return "null" if kind == pa.null() else f"(?:{_pattern(kind)}|null)"


@dataclass(frozen=True)
class _Shape:
    kind: pa.StructType
    pattern: str


def _learn(sample: bytes) -> _Shape | None:
    try:
        record = load_json(sample.decode()) if len(sample) <= _LONGEST_SAMPLE else None
        if type(record) is not dict:
            return None
        pattern = _pattern(kind := _type_of(record))
    except (ValueError, _Shapeless):
        return None
    return _Shape(kind, f"^{_GAP}{pattern}{_GAP}$") if len(pattern) <= _LONGEST_PATTERN else None


def shaped_tables(texts: pa.Array, names: Collection[str]) -> Iterator[tuple[Ints, pa.Table]]:
    """Positions in a binary array of JSON texts, and their fields of these names."""
    positions = np.arange(len(texts))
    for attempt in range(_ATTEMPTS):
        if len(texts) < _WORTH_A_SHAPE:
            return
        sample = texts[(attempt * len(texts) * 5 // 13 + attempt) % len(texts)]
        if (shape := _learn(sample.as_py())) is None:
            continue
        fits = to_numpy(pc.match_substring_regex(texts, shape.pattern))
        fields = [field for field in shape.kind if field.name in names]
        if fields and fits.sum() >= _WORTH_A_SHAPE:
            chosen = texts if fits.all() else texts.filter(to_arrow(fits))
            yield positions[fits], _parse(chosen, pa.schema(fields))
        texts, positions = texts.filter(to_arrow(~fits)), positions[~fits]


def _parse(texts: pa.Array, schema: pa.Schema) -> pa.Table:
    data = pa.py_buffer(bytes_of(texts))
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=data.size + 1),
        pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
    )
