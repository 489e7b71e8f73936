"""Write Arrow values as JSON text, a column at a time. Arrow has no JSON writer of its own."""

import json
import re
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from mmpipe.columnar.arrays import (
    bytes_of,
    is_valid,
    lists,
    offsets_of,
    repeated,
    strings,
    strings_from,
    to_arrow,
)

#: Text that every row shares, or an array of each row's own, with no nulls.
Fragment: TypeAlias = str | pa.Array

# Beyond what JSON demands: whatever steers a terminal, or ends a line for some reader.
_ESCAPED_ANYWAY = re.compile("[\x7f-\x9f\u2028\u2029]")
_NEEDS_ESCAPE = r'[\x00-\x1f"\\\x7f-\x9f\x{2028}\x{2029}]'


def json_text(array: pa.Array, end: str = "") -> pa.Array:
    """Return each value as JSON and then `end`. Raises ArrowNotImplementedError for odd types."""
    return _join([*_fragments(array), end], len(array))


def quoted(text: str) -> str:
    """Return a text as a JSON string."""
    escaped = json.dumps(text, ensure_ascii=False)
    return _ESCAPED_ANYWAY.sub(lambda match: f"\\u{ord(match[0]):04x}", escaped)


def _scalar(text: str) -> pa.Scalar:
    return strings([text])[0]


def _join(fragments: list[Fragment], rows: int) -> pa.Array:
    """Return each row's fragments as one text."""
    merged: list[Fragment] = []
    for fragment in fragments:
        if isinstance(fragment, str) and merged and isinstance(merged[-1], str):
            merged[-1] += fragment
        elif not isinstance(fragment, str) or fragment:
            merged.append(fragment)
    if len(merged) == 1:
        only = merged[0]
        return repeated(only, rows).dictionary_decode() if isinstance(only, str) else only
    if rows and all(isinstance(piece, str) or _has_one_width(piece) for piece in merged):
        return _join_fixed_width(merged, rows)
    pieces = [_scalar(piece) if isinstance(piece, str) else piece for piece in merged]
    return pc.binary_join_element_wise(*pieces, _scalar(""))


def _has_one_width(texts: pa.Array) -> bool:
    widths = np.diff(offsets_of(texts))
    return bool(0 < widths.min() == widths.max())


def _join_fixed_width(fragments: list[Fragment], rows: int) -> pa.Array:
    """Join fragments that each have one width, as those of turns mostly do, into a template.

    This saves a fifth of a run to JSON lines.
    """
    form, blanks = b"", []
    for fragment in fragments:
        if isinstance(fragment, str):
            form += fragment.encode()
        else:
            width = len(data := bytes_of(fragment)) // rows
            blanks.append((len(form), data.view(f"V{width}")))
            form += bytes(width)
    text = bytearray(form) * rows
    for start, values in blanks:
        np.ndarray(rows, values.dtype, text, start, (len(form),))[:] = values
    return strings_from(text, np.arange(rows + 1) * len(form))


def _fragments(array: pa.Array) -> list[Fragment]:
    if array.null_count == len(array):
        return ["null"]
    if not array.null_count:
        return _present(array)
    valid = is_valid(array)
    texts = _join(_present(array.filter(to_arrow(valid))), len(array) - array.null_count)
    choices = np.where(valid, np.cumsum(valid) - 1, len(texts))
    return [pa.concat_arrays([texts, strings(["null"])]).take(to_arrow(choices))]


def _present(array: pa.Array) -> list[Fragment]:
    """Return the fragments of an array with no nulls."""
    kind = array.type
    if types.is_string(kind):
        return ['"', _escaped(array), '"']
    if types.is_dictionary(kind):
        words = json_text(array.dictionary)
        return [words[0].as_py() if len(words) == 1 else words.take(array.indices)]
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return [array.cast(pa.string())]
    if types.is_list(kind):
        starts = offsets_of(array)
        items = json_text(array.values[starts[0] : starts[-1]])
        return ["[", pc.binary_join(lists(items, starts - starts[0]), _scalar(",")), "]"]
    if not types.is_struct(kind):
        raise pa.ArrowNotImplementedError(f"no JSON form for {kind}")
    members: list[Fragment] = ["{"]
    for at, (name, child) in enumerate(zip(kind.names, array.flatten(), strict=True)):
        members += [f"{',' * (at > 0)}{quoted(name)}:", *_fragments(child)]
    return [*members, "}"]


def _escaped(array: pa.Array) -> pa.Array:
    data = bytes_of(array)
    if not ((data - 0x20 >= 0x7F - 0x20) | (data == ord('"')) | (data == ord("\\"))).any():
        return array
    special = pc.match_substring_regex(array, _NEEDS_ESCAPE)
    escaped = [quoted(text)[1:-1] for text in array.filter(special).to_pylist()]
    return pc.replace_with_mask(array, special, strings(escaped)) if escaped else array
