"""Turn JSON values into Arrow columns, opening only the parts that are wanted.

Values of one plain type become strings, integers, flags, lists or structs. Anything else stays
JSON text, in a dictionary array, so that each distinct value is decoded once.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from msgspec import Raw

from mmpipe.columnar.arrays import (
    bytes_of,
    decoded,
    is_valid,
    lists,
    offsets_of,
    strings,
    strings_from,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.columnar.distinct import as_json, chosen, is_json, only, value_type
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Flags, starts_of
from mmpipe.parsing.json_text import MAX_LITERAL_CHARS, MAX_NESTING
from mmpipe.read.query import TURNS, Tree, takes_turn_keys, wanted_among

Members = dict[str, Raw]  # an object, with its values left as JSON text
JsonTexts = Sequence[bytes] | Sequence[Raw]

decode_members = msgspec.json.Decoder(Members).decode

_REFUSALS = (msgspec.MsgspecError, UnicodeError, RecursionError)
_MOST_DIGITS = 4300  # that Python makes an integer of
_PIECE_BYTES = 1 << 17
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def pack(texts: JsonTexts) -> pa.Array:
    """Return the texts as one Arrow array of strings, whose UTF-8 is not checked."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return strings_from(b"".join(texts), starts_of(lengths))


def decode_each(decode: Callable[[Any], Any], texts: JsonTexts) -> tuple[list[Any], list[int]]:
    """Return each text decoded, or None where that fails, and the positions of the failures."""
    values: list[Any] = []
    failed, remaining = [], iter(texts)
    while len(values) < len(texts):
        try:
            values.extend(map(decode, remaining))
        except _REFUSALS:
            failed.append(len(values))
            values.append(None)
    return values, failed


def not_utf8(texts: pa.Array) -> Flags:
    """Flag the texts that hold a stray byte."""
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        decoded, _ = decode_each(bytes.decode, texts.view(pa.binary()).to_pylist())
        return np.array([text is None for text in decoded])
    return np.zeros(len(texts), bool)


def near_a_limit(texts: pa.Array) -> Flags:
    """Flag the texts that may be too long, too deeply nested, or hold too long a number."""
    data, starts = bytes_of(texts), offsets_of(texts) - offsets_of(texts)[0]
    lengths = np.diff(starts)
    flagged: Flags = lengths > MAX_RECORD_BYTES
    if (long := lengths > _MOST_DIGITS).any():
        digits = pc.match_substring_regex(_binary(texts, long), "[0-9]{100}")
        flagged[long] |= to_numpy(digits)
    if lengths.max(initial=0) > 2 * MAX_NESTING:
        # "[" differs from "{" in that one bit.
        found = [at + np.flatnonzero(piece | 0x20 == ord("{")) for at, piece in _pieces(data)]
        openers = np.concatenate(found)
        many = (np.diff(np.searchsorted(openers, starts)) > MAX_NESTING) & ~flagged
        deep, _ = decode_each(_is_deep, _binary(texts, many).to_pylist())
        flagged[many] = [each is not False for each in deep]
    return flagged


def _binary(texts: pa.Array, chosen: Flags) -> pa.Array:
    return texts.filter(to_arrow(chosen)).view(pa.binary())


def _is_deep(text: bytes) -> bool:
    return b"\n" + b" " * MAX_NESTING in msgspec.json.format(text, indent=1)


def repeat_a_key(
    objects: list[Members], names: Iterable[str], texts: JsonTexts, data: Bytes
) -> Flags:
    """Flag the objects that lost a member in decoding: written again, they have fewer colons.

    `names` are all their keys, and `data` is all their texts.
    """
    hides_colons = any(":" in name for name in names) and _ESCAPED_COLON.search(data.data)
    if not hides_colons and count_byte(msgspec.json.encode(objects), ":") == count_byte(data, ":"):
        return np.zeros(len(objects), bool)
    return np.fromiter(map(_lost_a_member, objects, map(bytes, texts)), bool, len(objects))


def count_byte(data: Any, character: str) -> int:
    """Count a character in some bytes, several times as quickly as `bytes.count`."""
    return sum(int(np.count_nonzero(piece == ord(character))) for _, piece in _pieces(data))


def _pieces(data: Any) -> Iterator[tuple[int, Bytes]]:
    """Yield bytes in pieces that stay in the cache, each with its offset."""
    array = np.frombuffer(data, np.uint8)
    return ((at, array[at : at + _PIECE_BYTES]) for at in range(0, len(array), _PIECE_BYTES))


def _lost_a_member(members: Members, text: bytes) -> bool:
    kept = msgspec.json.encode(members).count(b":")
    return kept != text.count(b":") or bool(_ESCAPED_COLON.search(text))


Item = TypeVar("Item")

_NULL = Raw(b"null")
_NO_BYTES = strings([""]).view(pa.binary())[0]
_KINDS = ("number", "null", "flag", "string", "list", "object")
_KIND_BY_FIRST_BYTE = np.zeros(256, np.uint8)
_KIND_BY_FIRST_BYTE[list(b'ntf"[{')] = 1, 2, 2, 3, 4, 5
_USUAL_SHARE = 0.9  # with this many values of one kind, the odd ones are left out
_OFTEN = 8  # times that a value occurs, on average, for a dictionary to pay
_SAMPLED, _PROBED = 32, 1000
_ARROW_BLOCK_BYTES = 1 << 18  # small enough to stay in the cache
_FLAT = (pa.string(), pa.int64(), pa.bool_(), pa.null())

_decode_value = msgspec.json.Decoder(Raw).decode
_decode_items = msgspec.json.Decoder(list[Raw]).decode
_decode_strings = msgspec.json.Decoder(list[str | None]).decode


class JsonColumn(NamedTuple):
    values: pa.Array
    ok: Flags  # elsewhere the value is arbitrary, and the plain parser must read it


def parse_cells(cells: pa.Array, wanted: Tree) -> JsonColumn:
    """Parse strings that each hold a JSON list or object. A null stays one."""
    texts = cells.view(pa.binary()).fill_null(_NO_BYTES).to_pylist()
    ok = ~not_utf8(cells)
    # Told to refuse unknown keys, Arrow checks everything itself.
    is_strict = wanted == TURNS and ok.all() and max(map(len, texts), default=0) <= MAX_RECORD_BYTES
    kind = _flat_type(_valid_cells(_sample(texts)), wanted) if is_strict else None
    if kind and (column := _by_arrow(texts, kind, wanted)):
        return column._replace(ok=is_valid(column.values))
    values = _valid_cells(texts)
    ok &= ~near_a_limit(cells) & [value is not _NULL for value in values]
    column = _member_column(_only(values, ok), wanted)
    return JsonColumn(column.values, (ok & column.ok) | ~is_valid(cells))


def _valid_cells(texts: Sequence[bytes]) -> list[Raw]:
    """Return each text that is a JSON list or object, and null in place of any other."""
    values, _ = decode_each(_decode_value, texts)
    return [value if value and memoryview(value)[0] in b"[{" else _NULL for value in values]


def member_columns(
    objects: list[Members], wanted: Mapping[str, Tree], in_list: bool = False
) -> tuple[dict[str, pa.Array], Flags]:
    """Return a column for each wanted key, and which objects they all hold rightly."""
    columns, ok = {}, np.ones(len(objects), bool)
    for name, inner in wanted.items():
        values = list(map(dict.get, objects, repeat(name), repeat(_NULL)))
        if in_list:
            column = _column(values, inner, in_list)
        else:
            column = _unopened(values, inner) or _member_column(values, inner)
        columns[name] = column.values
        ok &= column.ok
    return columns, ok


def _unopened(values: Sequence[Raw], wanted: Tree) -> JsonColumn | None:
    """Leave histories as JSON text if their turns repeat: validation then parses each turn once."""
    if wanted != TURNS or len(values) < _PROBED or not _flat_type(_sample(values), wanted):
        return None
    turns = b"".join(values[:_PROBED]).split(b"{")
    if len(set(turns)) > _USUAL_SHARE * len(turns):
        return None
    texts = pack(values)
    is_list = bytes_of(texts)[offsets_of(texts)[:-1]] == ord("[")
    return JsonColumn(as_json(texts), is_list) if is_list.all() else None


def _only(values: Sequence[Raw], kept: Flags) -> Sequence[Raw]:
    if kept.all():
        return values
    return [value if keep else _NULL for value, keep in zip(values, kept.tolist(), strict=True)]


def _member_column(values: Sequence[Raw], wanted: Tree) -> JsonColumn:
    kind = _flat_type(_sample(values), wanted)
    return (_by_arrow(values, kind, wanted) if kind else None) or _column(values, wanted)


def _sample(values: Sequence[Item]) -> Sequence[Item]:
    """Return a few of the values, or none if all are so few that Arrow would not pay."""
    return values[:: len(values) // _SAMPLED] if len(values) >= 2 * _SAMPLED else []


def _flat_type(sample: Sequence[Raw], wanted: Tree) -> pa.DataType | None:
    """Return the type of a sample if it is of lists of flat objects, such as turns or messages."""
    kind = pa.null() if wanted is None else _column(sample, wanted).values.type
    is_objects = pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)
    return kind if is_objects and all(field.type in _FLAT for field in kind.value_type) else None


def _by_arrow(values: JsonTexts, kind: pa.DataType, wanted: Tree) -> JsonColumn | None:
    """Parse the values in one call, or return None if one has another type or repeats a key."""
    joined = b'}\n{"v":'.join([b"", *values, b""])
    lines = memoryview(joined)[len("}\n") : -len('{"v":')]
    block_bytes = max(_ARROW_BLOCK_BYTES, 2 * max(map(len, values)))
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(lines)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=block_bytes),
            pyarrow.json.ParseOptions(
                pa.schema([("v", kind)]),
                newlines_in_values=b"\r" in joined or count_byte(lines, "\n") > len(values),
                unexpected_field_behavior="error" if takes_turn_keys(wanted) else "ignore",
            ),
        )
    except pa.ArrowInvalid:
        return None
    column = table["v"].combine_chunks()
    return JsonColumn(column, np.ones(len(values), bool)) if len(column) == len(values) else None


def _column(values: Sequence[Raw], wanted: Tree, in_list: bool = False) -> JsonColumn:
    texts = pack(values)
    kinds = _KIND_BY_FIRST_BYTE[bytes_of(texts)[offsets_of(texts)[:-1]]]
    valid = kinds != _KINDS.index("null")
    if not valid.any():
        return JsonColumn(pa.nulls(len(values)), ~valid)
    counts = np.bincount(kinds if valid.all() else kinds[valid])
    kind = _KINDS[counts.argmax()]
    if counts.max() < _USUAL_SHARE * counts.sum() or not _is_typed(kind, wanted, in_list):
        return _left_as_text(texts, valid)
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
    if isinstance(wanted, Mapping) and not takes_turn_keys(wanted):
        return True
    return {"list": not in_list, "object": in_list}.get(kind, True)


def _left_as_text(texts: pa.Array, valid: Flags) -> JsonColumn:
    encoded = texts.dictionary_encode()
    distinct = as_json(encoded.dictionary)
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
            return _left_as_text(texts, valid)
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
        return _left_as_text(texts, valid)
    choices = to_numpy(encoded.indices)
    if repeats := len(distinct) < 0.8 * len(texts):
        values = distinct.view(pa.binary()).to_pylist()
    objects, nulls = decode_each(decode_members, values)
    for at in nulls:
        objects[at] = {}
    names = dict.fromkeys(chain.from_iterable(objects))
    if not (members := _wanted_members(objects, names, wanted)):
        return _left_as_text(texts, valid)
    columns, ok = member_columns(objects, members, in_list)
    ok &= ~repeat_a_key(objects, names, values, bytes_of(distinct if repeats else texts))
    if repeats:
        columns = {name: column.take(encoded.indices) for name, column in columns.items()}
    return JsonColumn(structs(columns, valid), ok[choices] if repeats else ok)


def _wanted_members(
    objects: list[Members], names: Collection[str], wanted: Tree
) -> Mapping[str, Tree]:
    """Choose a struct's fields. There are none if a struct would change what the objects say."""
    if takes_turn_keys(wanted):
        return wanted_among(names, wanted)
    if isinstance(wanted, Mapping):
        return wanted
    same_keys = len(set(map(tuple, objects))) == 1
    return dict.fromkeys(names) if same_keys else {}


_EMPTY_CELL = strings([""])[0]
_MOST = 0.9
_MORE_THAN_QUOTES = r'["\\]|true|false|null|NaN|Infinity'


def holds_text(column: pa.Array) -> bool:
    """Whether a column holds strings or JSON texts."""
    return is_json(kind := value_type(column)) or kind == pa.string()


def texts_of(column: pa.Array) -> pa.Array:
    """Return a column of strings or JSON texts as plain strings."""
    column = decoded(column)
    return column.storage if is_json(column.type) else column


def open_cells(column: pa.Array, wanted: Tree) -> JsonColumn:
    """Parse the wanted parts of each cell. A row that is not `ok` is null."""
    texts = _with_double_quotes(texts_of(column))
    present = is_valid(texts)
    values, ok = parse_cells(texts if present.all() else texts.fill_null(_EMPTY_CELL), wanted)
    return JsonColumn(only(values, ok & present), ok | ~present)


def split_objects(column: pa.Array) -> pa.Array | None:
    """Cut lists of flat objects into the objects' JSON texts. None unless most texts repeat.

    Nothing is decoded, so the caller must check that each text is JSON. If all of a cell's are,
    so is the cell, and they are its items. A cell of any other form is null.
    """
    cells = _with_double_quotes(texts_of(column)).view(pa.binary())
    is_list = pc.and_(pc.starts_with(cells, "[{"), pc.ends_with(cells, "}]"))
    ok = to_numpy(is_list) & is_valid(is_list)
    if ok.mean() < _MOST:
        return None
    is_compact = any(b"},{" in cell for cell in cells[:8].drop_null().to_pylist())
    pieces = pc.split_pattern(pc.binary_slice(cells, 2, -2), "},{" if is_compact else "}, {")
    encoded = pieces.values.dictionary_encode()
    members = encoded.dictionary.cast(pa.string())
    nested = to_numpy(pc.match_substring(members, "{"))
    if 2 * len(members) > len(encoded) or 1 - nested.mean() < _MOST:
        return None
    opening, closing, nothing = strings(["{", "}", ""])
    texts = as_json(pc.binary_join_element_wise(opening, members, closing, nothing))
    return lists(chosen(texts, to_numpy(encoded.indices)), offsets_of(pieces), ok)


def _with_double_quotes(cells: pa.Array) -> pa.Array:
    """Turn the Python literals that differ from JSON only in their quotes into JSON."""
    sample = "".join(cells[:8].drop_null().to_pylist())
    if "'" not in sample or np.diff(offsets_of(cells)).max() > MAX_LITERAL_CHARS:
        return cells
    other = pc.match_substring_regex(cells, _MORE_THAN_QUOTES)
    return pc.if_else(other, cells, pc.replace_substring(cells, "'", '"'))
