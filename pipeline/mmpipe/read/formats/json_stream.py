"""Cut a stream of JSON into the items of one list and the rest, without holding the list.

No parser that is quick enough can stream. So this only finds the brackets and commas that stand
outside strings, a chunk at a time, and leaves it to a parser to judge the pieces.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Flags, Ints

_OPENERS, _CLOSERS = b"[{", b"]}"
_IS_MARK = bytes(byte in b"[]{},:" for byte in range(256))
_STEP = np.zeros(256, np.int8)
_STEP[list(_OPENERS)], _STEP[list(_CLOSERS)] = 1, -1
_ESCAPE = re.compile(rb'\\[\\"]')
_PADDING = b" \t\r\n"
_MARK = "\ufeff".encode()
_PIECE_BYTES = 1 << 18  # small enough to stay in the cache
_MOST_ITEM_BYTES = MAX_RECORD_BYTES + (1 << 16)  # with its padding


class Items(NamedTuple):
    """Consecutive items of the list. One past the size limit is cut a little beyond it."""

    texts: list[bytes]
    ends: Sequence[int]  # the stream's offset after each, with any padding


@dataclass
class Outline:
    """A value at the top of the stream, less the items of the list in it."""

    text: bytearray
    start: int  # the stream's offset
    lists: int = 0  # that were found at the path
    gap_at: int = 0
    gap: int = 0  # the bytes of items left out there
    size: int = 0  # more than the text has, if that was cut at the limit

    def offset(self, at: int) -> int:
        """Return the stream's offset for a place in the text."""
        return self.start + at + (self.gap if at >= self.gap_at else 0)


class Unclosed(Exception):
    """The stream ends within the list, at this offset."""


class _Marks(NamedTuple):
    """A chunk, and its brackets, commas and colons."""

    chunk: bytes
    places: Ints
    marks: Bytes
    levels: Ints  # the depth of the list or object that each belongs to, from 1


def _find_marks(chunks: Iterable[bytes]) -> Iterator[_Marks]:
    depth, in_string, escaped = 0, False, False
    pieces = (
        each[at : at + _PIECE_BYTES] for each in chunks for at in range(0, len(each), _PIECE_BYTES)
    )
    for chunk in pieces:
        plain = b"_" + chunk[1:] if escaped else chunk
        plain = _ESCAPE.sub(b"__", plain) if b"\\" in plain else plain
        data = np.frombuffer(plain, np.uint8)
        quoted = _running_parity(data == ord('"'), in_string)
        places = np.flatnonzero(np.frombuffer(plain.translate(_IS_MARK), bool) > quoted)
        marks = data.take(places)
        steps = _STEP.take(marks)
        yield _Marks(chunk, places, marks, depth + np.cumsum(steps, dtype=np.int64) + (steps < 0))
        depth, escaped = depth + int(steps.sum()), plain.endswith(b"\\")
        in_string = bool(quoted[-1])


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


class Splitter:
    """Yields the items of the list at `path` in each top value, and then that value's outline.

    An empty path means a list at the top, and None means no list. An outline is cut at `limit`.
    """

    def __init__(self, path: Sequence[str] | None, limit: int) -> None:
        self._path, self._limit = path, limit
        self._level = len(path or ()) + 1  # of the list
        self._outline = Outline(bytearray(), 0)
        self._keys: list[str | None] = []  # of the open objects
        self._key_start = 0
        self._item: bytes | None = None  # the start of an item, while within the list
        self._list_is_empty = True

    def split(self, chunks: Iterable[bytes]) -> Iterator[Items | Outline]:
        """Raises Unclosed."""
        offset = 0
        for found in _find_marks(chunks):
            yield from self._split_chunk(found, offset)
            offset += len(found.chunk)
        if self._item is not None:
            if last := self._item.strip(_PADDING):
                yield Items([last], [offset])
            raise Unclosed(offset)
        if self._outline.text.replace(_MARK, b"").strip():
            yield self._outline

    def _split_chunk(self, found: _Marks, offset: int) -> Iterator[Items | Outline]:
        chunk, places, marks, levels = found
        near_top = np.flatnonzero(levels <= self._level)
        places, marks, levels = places[near_top], marks[near_top], levels[near_top]
        commas = places[(levels == self._level) & (marks == ord(","))]
        stops = (levels < self._level) | (_STEP[marks] != 0)
        done = 0
        for place, level in zip(places[stops].tolist(), levels[stops].tolist(), strict=True):
            if self._item is not None:
                yield self._take_items(chunk, done, place, commas, offset, closes=True)
                done = place
            self._keep(chunk[done : (done := place + 1)])
            self._follow(chunk[place], level)
            if level <= 1 and chunk[place] in _CLOSERS:
                yield self._outline
                self._outline = Outline(bytearray(), offset + done)
        if self._item is None:
            self._keep(chunk[done:])
        else:
            yield self._take_items(chunk, done, len(chunk), commas, offset, closes=False)

    def _keep(self, text: bytes) -> None:
        if self._outline.size <= self._limit:
            self._outline.text += text
        self._outline.size += len(text)

    def _follow(self, mark: int, level: int) -> None:
        """Track the keys that lead to this place, and enter the list if they are the path."""
        outline = self._outline
        if mark in _OPENERS or mark == ord(":"):
            self._keys[level - 1 :] = [None]
        if mark == ord(":"):
            with suppress(msgspec.MsgspecError, UnicodeError):  # the outline's parser will object
                self._keys[-1] = msgspec.json.decode(outline.text[self._key_start : -1], type=str)
        elif mark == ord("[") and self._keys[:-1] == self._path:
            self._item, self._list_is_empty = b"", True
            outline.lists, outline.gap_at = outline.lists + 1, len(outline.text)
        self._key_start = len(outline.text)

    def _take_items(
        self, chunk: bytes, start: int, stop: int, commas: Ints, offset: int, closes: bool
    ) -> Items:
        """Return the items that end in this part of a chunk, and hold any unfinished one."""
        first, last = np.searchsorted(commas, [start, stop])
        ends = [*commas[first:last].tolist(), stop]
        texts = [chunk[before + 1 : end] for before, end in pairwise([start - 1, *ends])]
        held = self._item or b""
        texts[0] = held if len(held) > _MOST_ITEM_BYTES else held + texts[0]
        self._outline.gap += stop - start
        self._list_is_empty &= len(texts) == 1
        self._item = None if closes else texts.pop()
        texts = [text.strip(_PADDING) for text in texts]
        if closes and self._list_is_empty and not texts[0]:
            texts = []
        return Items(texts, [offset + end for end in ends])
