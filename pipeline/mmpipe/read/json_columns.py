"""Turn JSON texts into Arrow columns, opening only the lists and objects that are wanted.

msgspec checks each text's syntax. NumPy then finds its marks: the brackets, commas and colons
outside any string. A value is the text between two marks. Values of one plain type become strings,
integers or flags. Any others stay JSON text, in a dictionary array, so that each distinct one is
decoded once.

A column holds what Python's parser would give. A text for which that is in doubt is flagged, and
left to that parser.

No library does the whole job. Arrow's reader refuses a list of mixed types, such as a guess and its
score. DuckDB and msgspec choose silently between the values of a repeated key.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import (
    bytes_of,
    chosen,
    decoded,
    is_valid,
    lists,
    offsets_of,
    only,
    pack,
    per_list,
    strings,
    strings_from,
    structs,
    to_arrow,
    to_numpy,
    value_type,
)
from mmpipe.columnar.distinct import as_json, is_json
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Flags, Ints, starts_of
from mmpipe.parsing.json_text import MAX_LITERAL_CHARS, MAX_NESTING
from mmpipe.read.batch import Columns
from mmpipe.read.query import TURNS, Tree, takes_turn_keys, wanted_among

_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode
_REFUSALS = (msgspec.MsgspecError, UnicodeError, RecursionError)
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")  # no part of JSON, but Python writes and reads them
_MOST_DIGITS = 4300  # that Python makes an integer of
_MORE_THAN_QUOTES = r'["\\]|true|false|null|NaN|Infinity'
_ESCAPE = re.compile(rb'\\[\\"]')
_PIECE_BYTES = 1 << 17  # small enough to stay in the cache


class JsonColumn(NamedTuple):
    """Converted values, and which of them are right."""

    values: pa.Array
    ok: Flags  # elsewhere the value is arbitrary, and Python's parser must read it


class JsonRecords:
    """Texts that should each be a JSON object."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        values, ok = _checked(pack(texts), texts)
        #: Flags the texts that are known to be valid objects, within the limits.
        self.is_object = ok & values.begin_with("{")
        self._members = _Members(values.take(self.is_object))
        #: The keys of those objects.
        self.names = self._members.numbers.keys()

    def columns(self, wanted: Tree) -> Columns:
        """Return the wanted fields, and flag the records that they do not hold, for each reason."""
        if wanted is None and not self._members.are_alike():  # a missing key is not a null
            return Columns({}, {"whole records are read, and their keys differ": True})
        columns, ok = self._members.columns(wanted)
        unusual = np.zeros(len(self.is_object), bool)
        unusual[self.is_object] = ~ok
        declined = {
            "it is not a JSON object in UTF-8, or is near a limit": ~self.is_object,
            "a field that is read has an unusual type or NaN, or repeats a key": unusual,
        }
        arrays = {name: _spread(column, self.is_object) for name, column in columns.items()}
        return Columns(arrays, declined)


def holds_text(column: pa.Array) -> bool:
    """Return whether a column holds strings or JSON texts."""
    return is_json(kind := value_type(column)) or kind == pa.string()


def open_cells(column: pa.Array, wanted: Tree) -> JsonColumn:
    """Parse a column of texts that each hold a list, or each an object. Others become null."""
    cells = _texts_of(column)
    if is_json(value_type(column)):  # checked already
        values, ok = Values.of(_filled(cells)), np.ones(len(cells), bool)
    else:
        filled = _filled(_with_double_quotes(cells))
        if wanted == TURNS and (turns := _cut_between_objects(filled)) is not None:
            return JsonColumn(turns, np.ones(len(cells), bool))
        values, ok = _checked(filled, filled.view(pa.binary()).to_pylist())
    ok &= values.begin_with("[") | values.begin_with("{")
    opened, regular = _opened(values.take(ok), wanted)
    opened = _spread(only(opened, regular), ok)
    return JsonColumn(opened, is_valid(opened) | ~is_valid(cells))


def _cut_between_objects(cells: pa.Array) -> pa.Array | None:
    """Return lists of flat objects as lists of JSON texts, or None if any cell is not one.

    Most turns occur many times, and only the distinct pieces are checked: if each is an object, its
    cell is a list of them. That saves a quarter of a run over CSV cells.
    """
    binary = cells.view(pa.binary())
    are_lists = pc.all(pc.and_(pc.starts_with(binary, "[{"), pc.ends_with(binary, "}]"))).as_py()
    if not are_lists or np.diff(offsets_of(cells)).max() > MAX_RECORD_BYTES:
        return None
    separator = "},{" if b"},{" in binary[0].as_py() else "}, {"
    pieces = pc.split_pattern(pc.binary_slice(binary, 2, -2), separator)
    encoded = pieces.values.dictionary_encode()
    opening, closing, nothing = strings(["{", "}", ""])
    members = encoded.dictionary.view(pa.string())
    objects = pc.binary_join_element_wise(opening, members, closing, nothing)
    values, ok = _checked(objects, objects.view(pa.binary()).to_pylist())
    if not ok.all() or values.deeper_than(MAX_NESTING - 1).any():
        return None
    return lists(chosen(as_json(objects), to_numpy(encoded.indices)), offsets_of(pieces))


def typed(column: pa.Array) -> pa.Array:
    """Return a column of JSON texts as strings, integers or flags, if they are all of one kind."""
    return _leaves(_filled(_texts_of(column))).values if is_json(value_type(column)) else column


def _checked(packed: pa.Array, texts: Sequence[bytes]) -> tuple[Values, Flags]:
    """Return some texts as values, and flag those that are valid and well within the limits."""
    lengths = np.diff(offsets_of(packed))
    ok = lengths <= MAX_RECORD_BYTES
    for at, text in enumerate(texts):
        try:
            _check_syntax(text)
        except _REFUSALS:
            ok[at] &= _is_valid(text)
    try:
        packed.validate(full=True)
    except pa.ArrowInvalid:  # msgspec does not check UTF-8
        ok &= list(map(_is_valid, texts))
    if (long := lengths > _MOST_DIGITS).any():
        binary = packed.filter(to_arrow(long)).view(pa.binary())
        ok[long] &= ~to_numpy(pc.match_substring_regex(binary, "[0-9]{100}"))
    values = Values.of(only(packed, ok))
    return values, ok & ~values.deeper_than(MAX_NESTING)


def _is_valid(text: bytes) -> bool:
    """Return whether a text is JSON in UTF-8, with NaN and Infinity allowed."""
    with suppress(*_REFUSALS):
        _check_syntax(_NOT_FINITE.sub(b"[]", text).decode())
        return True
    return False


def _column(values: Values, wanted: Tree) -> JsonColumn:
    """Convert values, and open them if a part is wanted. A history is opened only if a list."""
    if wanted:
        opening = values.begin_with("[")
        if wanted != TURNS:
            opening |= values.begin_with("{")
        if opening.sum() > np.count_nonzero(~_are_null(values.take(~opening))):
            return _opened(values, wanted)
    return _leaves(values.texts())


def _opened(values: Values, wanted: Tree) -> JsonColumn:
    """Open the lists, or the objects if they are more. Any other value but null is not `ok`."""
    is_list, is_object = values.begin_with("["), values.begin_with("{")
    opener, usual = (_objects, is_object) if is_object.sum() > is_list.sum() else (_lists, is_list)
    ok = np.empty(values.size, bool)
    column, ok[usual] = opener(values.take(usual), wanted)
    ok[~usual] = _are_null(values.take(~usual)) if values.depth else False
    return JsonColumn(_spread(column, usual), ok)


def _lists(values: Values, wanted: Tree) -> JsonColumn:
    items, starts = values.items()
    # A turn stays text, as most occur many times. A filter opens those that are objects.
    are_whole = wanted == TURNS or (takes_turn_keys(wanted) and items.begin_with("[").any())
    column, ok = _column(items, None if are_whole else wanted)
    return JsonColumn(lists(column, starts), per_list(~ok, starts) == 0)


def _objects(values: Values, wanted: Tree) -> JsonColumn:
    columns, ok = _Members(values).columns(wanted)
    return JsonColumn(structs(columns or {"": pa.nulls(values.size)}), ok)


class _Members:
    """The members of some objects, in the order in which they stand."""

    def __init__(self, objects: Values) -> None:
        self._size = objects.size
        keys, self._values, self._owners = objects.members()
        written = keys.texts().dictionary_encode()
        #: Numbers each distinct key.
        self.numbers: dict[str, int] = {}
        names = _decoded_strings(written.dictionary)
        numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
        self._keys = np.array(numbers, np.int32).take(to_numpy(written.indices))

    def columns(self, wanted: Tree) -> tuple[dict[str, pa.Array], Flags]:
        """Return a column for each wanted key, and flag the objects that they all hold rightly."""
        columns, ok = {}, np.ones(self._size, bool)
        for name, inner in wanted_among(self.numbers, wanted).items():
            members = np.flatnonzero(self._keys == self.numbers[name])
            times = np.bincount(self._owners[members], minlength=self._size)
            once = times == 1
            members = members if once.all() else members[once[self._owners[members]]]
            column, regular = _column(self._values.take(members), inner)
            columns[name] = _spread(column, once)
            ok &= times <= 1
            ok[self._owners[members[~regular]]] = False
        return columns, ok

    def are_alike(self) -> bool:
        """Return whether all the objects have the same keys, once each and in the same order."""
        owners, keys = np.divmod(np.arange(len(self._keys)), len(self.numbers) or 1)
        is_full = len(keys) == self._size * len(self.numbers)
        return is_full and bool(((keys == self._keys) & (owners == self._owners)).all())


def _leaves(texts: pa.Array) -> JsonColumn:
    """Convert the texts of values that are wanted whole."""
    texts = pc.ascii_trim_whitespace(texts)
    first = bytes_of(texts).take(offsets_of(texts)[:-1])
    valid, ok = first != ord("n"), first != ord("N")  # the model takes NaN for a missing value
    kinds = set(map(chr, np.flatnonzero(np.bincount(first)).tolist())) - {"n"}
    if not kinds:
        return JsonColumn(pa.nulls(len(texts)), ok)
    if kinds == {'"'} and (bytes_of(texts) == ord("\\")).any():
        return JsonColumn(strings(_decoded_strings(texts)), ok)
    if kinds == {'"'}:
        unquoted = pc.binary_slice(texts.view(pa.binary()), 1, -1)
        return JsonColumn(strings_from(bytes_of(unquoted), offsets_of(unquoted), valid), ok)
    if kinds <= set("tf"):
        return JsonColumn(to_arrow(first == ord("t"), valid), ok)
    if kinds <= set("-0123456789"):
        with suppress(pa.ArrowInvalid):  # a fraction, or too many digits
            return JsonColumn(only(texts, valid).cast(pa.int64()), ok)
    encoded = texts.dictionary_encode()
    return JsonColumn(chosen(as_json(encoded.dictionary), to_numpy(encoded.indices), valid), ok)


def _decoded_strings(texts: pa.Array) -> list[str]:
    found: list[str] = msgspec.json.decode(b"[%b]" % b",".join(texts.view(pa.binary()).to_pylist()))
    return found


def _are_null(values: Values) -> Flags:
    texts = pc.ascii_ltrim_whitespace(values.texts())
    return np.equal(bytes_of(texts).take(offsets_of(texts)[:-1]), ord("n"))


def _spread(column: pa.Array, where: Flags) -> pa.Array:
    """Put a column's values in the flagged rows, and null in the others."""
    return column if where.all() else column.take(to_arrow(np.cumsum(where) - 1, where))


def _texts_of(column: pa.Array) -> pa.Array:
    column = decoded(column)
    return column.storage if is_json(column.type) else column


def _filled(texts: pa.Array) -> pa.Array:
    """Turn Arrow's null into JSON's."""
    return texts.fill_null(strings(["null"])[0]) if texts.null_count else texts


def _with_double_quotes(cells: pa.Array) -> pa.Array:
    """Turn the Python literals that differ from JSON only in their quotes into JSON."""
    sample = b"".join(cells[:8].drop_null().view(pa.binary()).to_pylist())
    if b"'" not in sample or np.diff(offsets_of(cells)).max() > MAX_LITERAL_CHARS:
        return cells
    other = pc.match_substring_regex(cells, _MORE_THAN_QUOTES)
    return pc.if_else(other, cells, pc.replace_substring(cells, "'", '"'))


# Finding where values begin and end. Nothing below checks the syntax.


class Marks(NamedTuple):
    """A piece of text, and its marks."""

    text: bytes | memoryview
    places: NDArray[np.int32]
    marks: Bytes
    levels: NDArray[np.int32]  # the depth of the list or object that each belongs to, from 1


def find_marks(chunks: Iterable[bytes | memoryview]) -> Iterator[Marks]:
    """Yield a stream of JSON, which may be cut anywhere, in pieces with their marks.

    >>> [found] = find_marks([b'{"a,": [1, 2]}'])
    >>> found.marks.tobytes(), found.levels.tolist()
    (b'{:[,]}', [1, 1, 2, 2, 2, 1])
    """
    depth, in_string, escaped = 0, False, False
    for chunk in chunks:
        for at in range(0, len(chunk), _PIECE_BYTES):
            text = bytes(chunk[at : at + _PIECE_BYTES])
            plain = b"_" + text[1:] if escaped else text
            plain = _ESCAPE.sub(b"__", plain) if b"\\" in plain else plain
            data = np.frombuffer(plain, np.uint8)
            quoted = _running_parity(data == ord('"'), in_string)
            is_mark = opens(data) | closes(data) | (data == ord(",")) | (data == ord(":"))
            places = np.flatnonzero(is_mark > quoted)
            marks = data.take(places)
            steps = opens(marks).view(np.int8) - closes(marks)
            levels = np.cumsum(steps, dtype=np.int32) + depth + (steps < 0)
            yield Marks(text, places.astype(np.int32), marks, levels)
            depth += int(steps.sum())
            in_string, escaped = bool(quoted[-1]), plain.endswith(b"\\")


def opens(data: Bytes) -> Flags:
    """Flag each `[` and `{`, which differ in one bit."""
    return np.asarray(data | 0x20 == ord("{"))


def closes(data: Bytes) -> Flags:
    """Flag each `]` and `}`."""
    return np.asarray(data | 0x20 == ord("}"))


def _running_parity(flags: Flags, before: bool) -> Flags:
    """Return `np.logical_xor.accumulate(flags) ^ before`, computed eight flags at a time.

    >>> _running_parity(np.array(list("0100000011")) == "1", True).astype(int).tolist()
    [1, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    """
    packed = np.packbits(flags)
    for shift in (1, 2, 4):
        packed ^= packed >> shift
    odd = packed & 1
    packed ^= (np.bitwise_xor.accumulate(odd) ^ odd ^ np.uint8(before)) * np.uint8(255)
    return np.unpackbits(packed, count=len(flags)).view(np.bool_)


class Values(NamedTuple):
    """Some values of one depth in valid JSON texts, in the order in which they stand."""

    found: Marks  # of all the texts, end to end
    depth: int  # how many lists and objects are round each
    before: Ints  # the number of the mark before each
    after: Ints

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        """Return each text as a value. They can be opened, but have no `texts` of their own."""
        text, starts = bytes_of(texts).data, offsets_of(texts) - offsets_of(texts)[0]
        places, marks, levels, offset = [], [], [], 0
        for piece in find_marks([text or b" "]):
            places.append(piece.places + offset)
            marks.append(piece.marks)
            levels.append(piece.levels)
            offset += len(piece.text)
        found = Marks(text, np.concatenate(places), np.concatenate(marks), np.concatenate(levels))
        firsts = np.searchsorted(found.places, starts)
        return cls(found, 0, firsts[:-1] - 1, firsts[1:])

    @property
    def size(self) -> int:
        return len(self.before)

    def take(self, chosen: Ints | Flags | slice) -> Self:
        return self._replace(before=self.before[chosen], after=self.after[chosen])

    def begin_with(self, bracket: str) -> Flags:
        """Flag the lists for "[", and the objects for "{"."""
        flags = self.after - self.before > 1
        flags[flags] = self.found.marks.take(self.before[flags] + 1) == ord(bracket)
        return flags

    def deeper_than(self, most: int) -> Flags:
        """Flag the texts that nest more than this deep."""
        deep = np.flatnonzero(self.found.levels == most + 1)
        return np.searchsorted(deep, self.after) > np.searchsorted(deep, self.before, "right")

    def texts(self) -> pa.Array:
        """Return each value's JSON text, with any white space round it."""
        bounds = np.zeros(2 * self.size + 1, np.int32)
        bounds[1::2] = self.found.places.take(self.before) + 1
        bounds[2::2] = self.found.places.take(self.after)
        return strings_from(self.found.text, bounds).take(to_arrow(np.arange(1, len(bounds), 2)))

    def items(self) -> tuple[Self, Ints]:
        """Return the items of these lists, and where each list's start."""
        bare = self._bare()
        inside = self._replace(before=self.before[bare] + 1, after=self.after[bare] - 1).texts()
        return self._pieces(bare[np.diff(offsets_of(pc.ascii_trim_whitespace(inside))) == 0])

    def members(self) -> tuple[Self, Self, Ints]:
        """Return the keys and values of these objects, and the object that each belongs to."""
        pieces, starts = self._pieces(self._bare())
        owners = np.repeat(np.arange(self.size), np.diff(starts) // 2)
        return pieces.take(slice(0, None, 2)), pieces.take(slice(1, None, 2)), owners

    def _bare(self) -> Ints:
        """Return which values have no marks but their two brackets."""
        return np.flatnonzero(self.after - self.before == 3)

    def _pieces(self, empty: Ints) -> tuple[Self, Ints]:
        """Cut lists or objects at their own marks. Also return where the pieces of each start."""
        own = np.flatnonzero(self.found.levels == self.depth + 1)
        firsts = np.searchsorted(own, self.before + 1)
        counts = np.searchsorted(own, self.after - 1) - firsts
        counts[empty] = 0
        starts = starts_of(counts)
        at = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
        return type(self)(self.found, self.depth + 1, own.take(at), own.take(at + 1)), starts
