"""Find where the values in JSON text begin and end, without decoding them.

A mark is a bracket, comma or colon outside any string, so a value is the text between two marks.
NumPy finds them all at once. Nothing here checks the syntax.

No library does the whole job. Arrow's reader refuses a list of mixed types, such as a guess and its
score. DuckDB and msgspec choose silently between the values of a repeated key.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import bytes_of, offsets_of, strings_from, to_arrow
from mmpipe.engine.batch import Bytes, Flags, Ints, starts_of

_ESCAPE = re.compile(rb'\\[\\"]')
_PIECE_BYTES = 1 << 17  # small enough to stay in the cache


class Marks(NamedTuple):
    """A piece of text, and its marks."""

    text: bytes
    places: Ints
    marks: Bytes
    levels: Ints  # the depth of the list or object that each belongs to, from 1


def find_marks(chunks: Iterable[bytes]) -> Iterator[Marks]:
    """Yield a stream of JSON, which may be cut anywhere, in pieces with their marks.

    >>> [found] = find_marks([b'{"a,": [1, 2]}'])
    >>> found.marks.tobytes(), found.levels.tolist()
    (b'{:[,]}', [1, 1, 2, 2, 2, 1])
    """
    depth, in_string, escaped = 0, False, False
    for chunk in chunks:
        for at in range(0, len(chunk), _PIECE_BYTES):
            text = chunk[at : at + _PIECE_BYTES]
            plain = b"_" + text[1:] if escaped else text
            plain = _ESCAPE.sub(b"__", plain) if b"\\" in plain else plain
            data = np.frombuffer(plain, np.uint8)
            quoted = _running_parity(data == ord('"'), in_string)
            is_mark = opens(data) | closes(data) | (data == ord(",")) | (data == ord(":"))
            places = np.flatnonzero(is_mark > quoted)
            marks = data.take(places)
            steps = opens(marks).view(np.int8) - closes(marks)
            yield Marks(text, places, marks, np.cumsum(steps, dtype=np.int32) + depth + (steps < 0))
            depth += int(steps.sum())
            in_string, escaped = bool(quoted[-1]), plain.endswith(b"\\")


def opens(data: Bytes) -> Flags:
    """Flag each `[` and `{`, which differ in one bit."""
    return np.equal(data | 0x20, ord("{"))


def closes(data: Bytes) -> Flags:
    """Flag each `]` and `}`."""
    return np.equal(data | 0x20, ord("}"))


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
        text, starts = bytes_of(texts).tobytes(), offsets_of(texts) - offsets_of(texts)[0]
        _, places, marks, levels = zip(*find_marks([text or b" "]), strict=True)
        for number, each in enumerate(places):
            each += number * _PIECE_BYTES
        found = Marks(
            text, np.concatenate(places, dtype=np.int32), *map(np.concatenate, (marks, levels))
        )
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
        bare = np.flatnonzero(self.after - self.before == 3)  # no marks but its brackets
        inside = self._replace(before=self.before[bare] + 1, after=self.after[bare] - 1).texts()
        return self._pieces(bare[np.diff(offsets_of(pc.ascii_trim_whitespace(inside))) == 0])

    def members(self) -> tuple[Self, Self, Ints]:
        """Return the keys and values of these objects, and the object that each belongs to."""
        pieces, starts = self._pieces(np.flatnonzero(self.after - self.before == 3))
        owners = np.repeat(np.arange(self.size), np.diff(starts) // 2)
        return pieces.take(slice(0, None, 2)), pieces.take(slice(1, None, 2)), owners

    def _pieces(self, empty: Ints) -> tuple[Self, Ints]:
        """Cut lists or objects at their own marks. Also return where the pieces of each start."""
        own = np.flatnonzero(self.found.levels == self.depth + 1)
        firsts = np.searchsorted(own, self.before + 1)
        counts = np.searchsorted(own, self.after - 1) - firsts
        counts[empty] = 0
        starts = starts_of(counts)
        at = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
        return type(self)(self.found, self.depth + 1, own.take(at), own.take(at + 1)), starts
