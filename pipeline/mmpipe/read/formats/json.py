"""Read JSON documents: an array of records, records one after another, or `input.records`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise, repeat
from typing import IO, Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.expressions import Node, parse_expression
from mmpipe.parsing.json_text import MAX_NESTING, dump_json, encodable
from mmpipe.parsing.values import listing, shown
from mmpipe.read.batch import OBJECT_ROWS, WHOLE_FILE, Batch, Bookmark, Span, Unreadable
from mmpipe.read.formats.header import fold_name, key_names
from mmpipe.read.formats.jsonl import DECODER, JsonDecoder
from mmpipe.read.json_columns import Marks, closes, find_marks, opens
from mmpipe.read.projection import Projection, means_the_secret
from mmpipe.read.query import Query
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import BLOCK_BYTES, MAX_WHOLE_BYTES, utf8_chunks

_OPENERS, _CLOSERS = b"[{", b"]}"
_PADDING = b" \t\r\n"
_BYTE_ORDER_MARK = "\ufeff".encode()
_MOST_ITEM_BYTES = MAX_RECORD_BYTES + (1 << 16)  # with its padding
_GATHERED_BYTES = BLOCK_BYTES * 9 // 8  # a block of records, with their commas and padding
_IF_A_DOCUMENT = "; if it is a document that holds the records, set input.records"
_SYNTAX_ONLY = json.JSONDecoder(parse_int=len)  # so that no number is too long
_BETWEEN_VALUES = " \t\r\n\ufeff"
_PROJECTIONS = ("projection", "filter_projection", "flatten", "as_collection")

Other = TypeVar("Other")


class _NotJson(Exception):
    """A syntax error, at an offset in the stream."""

    def __init__(self, cause: str, offset: int) -> None:
        self.cause, self.offset = cause.removesuffix(" at"), offset


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    """Yield the records of a span. Raises Unreadable, with the place of any syntax error."""
    records, cursor = projection.input.records, _Cursor(file, file_format, projection, span)
    try:
        if records:
            yield from _Selection(records).read(cursor, projection.uses_document, rows)
        else:
            gathered = _gathered(_top_values(cursor), rows)
            batches = (cursor.batch(items, _IF_A_DOCUMENT) for items in gathered)
            yield from _unless_columns(batches, projection) if span == WHOLE_FILE else batches
    except _NotJson as error:
        place = _line_and_column(utf8_chunks(file, file_format), error.offset)
        raise Unreadable(f"not valid JSON at {place}: {error.cause}") from None
    except RecursionError:
        raise Unreadable(f"nested more than {MAX_NESTING} deep") from None


class _Cursor:
    """Numbers the records from a span's bookmark on, and keeps a bookmark for the next.

    A bookmark is the end of a record. Its context is JSON that stands in for all up to there.
    """

    def __init__(
        self, file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span
    ) -> None:
        self._chunks, self._span = partial(utf8_chunks, file, file_format), span
        self._projection, self._only_counts = projection, projection.tree == {}
        self._bookmark, self.row = span.bookmark, span.bookmark.lines + 1

    def split(self, path: Sequence[str] | None, limit: int) -> Iterator[Items | Outline]:
        offset, _, context = self._span.bookmark
        stand_in = "".join(context).encode()
        chunks = chain([stand_in], self._chunks(offset))
        return Splitter(path, limit, self._note_unread).split(chunks, offset - len(stand_in))

    def _note_unread(self, keys: list[str | None], is_list: bool) -> None:
        """Note a field beside the records that is a list too, or whose name means the secret."""
        settings, notes = self._projection.input, self._projection.notes
        if not settings.records or not keys or None in keys:
            return
        name = shown(".".join(map(str, keys)))
        if is_list:
            notes.leave_out(f"the list {name}, as input.records names another")
        elif means_the_secret(str(keys[-1])) and not settings.fields.secret:
            advice = "to check it, point input.fields.secret into _document"
            notes.leave_out(f"the document's field {name}; {advice}")

    def batch(self, items: Items, advice: str = "") -> Batch:
        """Return those of the next records that are in the span."""
        first, last = (max(line + 1 - self.row, 0) for line in (self._span.start, self._span.stop))
        texts, ends, row = items.texts[first:last], items.ends[first:last], self.row + first
        decoder = JsonDecoder(texts, advice)
        if not self._only_counts:
            # A syntax error fails the whole file, as it leaves the bounds of the items in doubt.
            for at in decoder.doubtful().tolist():
                if len(texts[at]) <= MAX_RECORD_BYTES:
                    _parse_item(texts[at], ends[at], _SYNTAX_ONLY)
        batch = Batch.numbered(decoder, row, len(texts))
        batch.bookmark, self.row = self._bookmark, self.row + len(items.texts)
        self._bookmark = Bookmark(items.ends[-1], self.row - 2, (items.context,))
        return batch


def _top_values(cursor: _Cursor) -> Iterator[Items]:
    """Yield each value at the top of the file, or the items of an array there."""
    for piece in cursor.split([], MAX_RECORD_BYTES):
        if isinstance(piece, Items):
            yield piece
        elif piece.lists:
            _parse(piece, _SYNTAX_ONLY)
        else:
            text = bytes(piece.text).strip().removeprefix(_BYTE_ORDER_MARK).lstrip()
            yield Items([text], [piece.start + piece.size], "{}")


def _unless_columns(batches: Iterator[Batch], projection: Projection) -> Iterator[Batch]:
    """Pass the batches on, but for a lone record, which may be a table of columns."""
    first = list(islice(batches, 2))
    if sum(map(len, first)) == 1:
        first = [_transposed(first[0], projection)]
    while first:
        yield first.pop(0)
    yield from batches


def _transposed(batch: Batch, projection: Projection) -> Batch:
    """Read an object of columns, which pandas writes by default, as its rows."""
    is_object = isinstance(batch.load(np.arange(1))[0], dict)
    columns = DECODER.decode(batch.text(0, None)) if is_object else {}
    is_frame = (
        len(columns) > 1
        and not key_names(projection).isdisjoint(map(fold_name, columns))
        and all(isinstance(column, dict) for column in columns.values())
        and len(set(map(tuple, columns.values()))) == 1
    )
    if not is_frame:
        return batch
    rows = zip(*(column.values() for column in columns.values()), strict=True)
    return _batch([_dump(dict(zip(columns, row, strict=True))) for row in rows], 1)


def _batch(texts: list[bytes], row: int) -> Batch:
    return Batch.numbered(JsonDecoder(texts), row, len(texts))


def _parse(outline: Outline, decoder: json.JSONDecoder) -> Any:
    """Decode an outline. Raises _NotJson."""
    whole = outline.text.decode()
    text = whole.lstrip(_BETWEEN_VALUES)
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        before = whole[: len(whole) - len(text) + error.pos]
        raise _NotJson(error.msg, outline.offset(len(before.encode()))) from None
    except ValueError:
        raise Unreadable("it has a number of thousands of digits") from None


def _parse_item(text: bytes, end: int, decoder: json.JSONDecoder) -> Any:
    return _parse(Outline(bytearray(text), end - len(text)), decoder)


def _line_and_column(chunks: Iterator[bytes], offset: int) -> str:
    line, column = 1, 1
    for chunk in chunks:
        before, offset = chunk[:offset], offset - len(chunk)
        _, newline, last = before.rpartition(b"\n")
        line += before.count(b"\n")
        column = (1 if newline else column) + len(last.decode(errors="ignore"))
        if offset <= 0:
            break
    return f"line {line}, column {column}"


class _Selection:
    """The records that a JMESPath expression finds in each document of a file.

    If it begins with the path of a list and treats each item on its own, as `runs[].games[]` does,
    the list is streamed. For any other expression the document is held whole.
    """

    def __init__(self, expression: str) -> None:
        try:
            tree = source = parse_expression(expression)
        except ValueError as error:
            raise Unreadable(f"input.records: {error}") from None
        while source["type"] in _PROJECTIONS:
            source = source["children"][0]
        self._query, self._path = Query(expression), _path_of(source)
        self._takes_items = source is tree

    def read(self, cursor: _Cursor, with_document: bool, rows: int) -> Iterator[Batch]:
        pieces = partial(cursor.split, self._path, MAX_WHOLE_BYTES)
        # The rest of a document may come after its records, so it takes a pass of its own.
        outlines = (piece for piece in pieces() if isinstance(piece, Outline))
        rests = [self._rest(self._load(each)) for each in outlines] if with_document else []
        documents = iter(rests)
        document = next(documents, None)
        for piece in _gathered(pieces(), rows):
            for batch in self._batches(piece, cursor):
                yield replace(batch, document=document, bookmark=None) if with_document else batch
            if isinstance(piece, Outline):
                document = next(documents, None)

    def _batches(self, piece: Items | Outline, cursor: _Cursor) -> Iterator[Batch]:
        if isinstance(piece, Outline):
            document = self._load(piece)
            yield from _dumped([] if piece.lists else self._find(document), cursor)
        elif self._takes_items:
            yield cursor.batch(piece)
        else:
            document = list(map(_parse_item, piece.texts, piece.ends, repeat(DECODER)))
            for key in reversed(self._path or ()):
                document = {key: document}
            yield from _dumped(self._find(document), cursor)

    def _load(self, outline: Outline) -> Any:
        if outline.size > MAX_WHOLE_BYTES:
            limit = f"{MAX_WHOLE_BYTES >> 30} GiB, apart from a list that input.records names"
            raise Unreadable(f"a JSON document is limited to {limit}; save it as JSON lines")
        if outline.lists > 1:
            raise Unreadable(f"input.records ({self._query}): the document has that list twice")
        return _parse(outline, DECODER)

    def _find(self, document: Any) -> list[Any]:
        try:
            records = self._query.find(document)
        except Invalid as error:
            raise Unreadable(f"input.records: {error}") from None
        if not isinstance(records, list):
            has = f"; the document has {listing(document)}" if isinstance(document, dict) else ""
            found = "nothing" if records is None else shown(records)
            raise Unreadable(f"input.records ({self._query}) finds {found}, not a list{has}")
        return records

    def _rest(self, document: Any) -> Any:
        """Drop the emptied list from a document."""
        holder = document
        for key in (self._path or ())[:-1]:
            holder = holder[key] if isinstance(holder, dict) and key in holder else None
        if self._path and isinstance(holder, dict):
            holder.pop(self._path[-1], None)
        return document


def _gathered(pieces: Iterator[Other | Items], rows: int) -> Iterator[Other | Items]:
    """Join consecutive items up to a block, or this many rows, so that each is parsed once."""
    held: list[Items] = []
    try:
        for piece in pieces:
            if not isinstance(piece, Items):
                yield from _released(held)
                yield piece
            elif piece.texts:
                if not held:
                    start, count = piece.ends[0] - len(piece.texts[0]), 0
                held.append(piece)
                count += len(piece.texts)
                if piece.ends[-1] - start > _GATHERED_BYTES or count >= rows:
                    yield from _released(held)
    except Unclosed:
        yield from _released(held)  # a fault among them is the likelier cause
        raise
    yield from _released(held)


def _released(held: list[Items]) -> Iterator[Items]:
    """Empty a list, and yield its items as one piece if it had any."""
    if held:
        texts, ends, contexts = zip(*held, strict=True)
        held.clear()
        yield Items(list(chain(*texts)), list(chain(*ends)), contexts[-1])


def _path_of(node: Node) -> list[str] | None:
    """Return the keys of an expression such as `a.b`, or None if it is not of that kind."""
    if node["type"] in ("identity", "current"):
        return []
    steps = node["children"] if node["type"] == "subexpression" else [node]
    return [step["value"] for step in steps] if all(s["type"] == "field" for s in steps) else None


def _dumped(records: list[Any], cursor: _Cursor) -> Iterator[Batch]:
    """Yield decoded records as batches of JSON texts."""
    for at in range(0, len(records), OBJECT_ROWS):
        batch = _batch(list(map(_dump, records[at : at + OBJECT_ROWS])), cursor.row)
        cursor.row += len(batch)
        yield batch


def _dump(record: Any) -> bytes:
    return encodable(dump_json(record)).encode()


# Cutting a stream into items, without decoding them.


class Items(NamedTuple):
    """Consecutive items of the list. One past the size limit is cut a little beyond it."""

    texts: list[bytes]
    ends: Sequence[int]  # the stream's offset after each, with any padding
    context: str  # JSON that can stand in for the stream up to the last of those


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


class Unclosed(_NotJson):
    """The stream ends within the list."""


class Splitter:
    """Yields the items of the list at `path` in each top value, and then that value's outline.

    An empty path means a list at the top, and None means no list. An outline is cut at `limit`.
    `passing` gets the keys of each field on the way, and again with True if it is another list.
    """

    def __init__(
        self,
        path: Sequence[str] | None,
        limit: int,
        passing: Callable[[list[str | None], bool], None] = lambda keys, is_list: None,
    ) -> None:
        self._path, self._limit, self._passing = path, limit, passing
        self._level = len(path or ()) + 1  # of the list
        self._context = "".join(f"{{{json.dumps(key)}:" for key in path or ()) + "[0"
        self._outline = Outline(bytearray(), 0)
        self._keys: list[str | None] = []  # of the open objects
        self._key_start = 0
        self._item: bytes | None = None  # the start of an item, while within the list
        self._list_is_empty = True

    def split(self, chunks: Iterable[bytes], offset: int = 0) -> Iterator[Items | Outline]:
        """Split a stream that begins at this offset. Raises Unclosed."""
        self._outline.start = offset
        for found in find_marks(chunks):
            yield from self._split_chunk(found, offset)
            offset += len(found.text)
        if self._item is not None:
            if last := self._item.strip(_PADDING):
                yield Items([last], [offset], self._context)
            raise Unclosed("Expecting ',' or ']'", offset)
        if self._outline.text.replace(_BYTE_ORDER_MARK, b"").strip():
            yield self._outline

    def _split_chunk(self, found: Marks, offset: int) -> Iterator[Items | Outline]:
        """Step through the marks outside the list. Within it, only its own commas matter."""
        chunk, places, marks, levels = bytes(found.text), found.places, found.marks, found.levels
        near_top = np.flatnonzero(levels <= self._level)
        places, marks, levels = places[near_top], marks[near_top], levels[near_top]
        commas = places[(levels == self._level) & (marks == ord(","))]
        stops = (levels < self._level) | opens(marks) | closes(marks)
        done = 0
        for place, level in zip(places[stops].tolist(), levels[stops].tolist(), strict=True):
            if self._item is not None:
                yield self._take_items(chunk, done, place, commas, offset, closes=True)
                done = place
            self._keep(chunk[done : place + 1])
            done = place + 1
            self._follow(chunk[place], level)
            if level <= 1 and chunk[place] in _CLOSERS:
                yield self._outline
                self._outline = Outline(bytearray(), offset + done)
        if self._item is None:
            self._keep(chunk[done:])
        else:
            yield self._take_items(chunk, done, len(chunk), commas, offset, closes=False)

    def _keep(self, text: bytes) -> None:
        """Add text to the outline, up to its limit."""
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
            self._passing(self._keys, False)
        elif mark == ord("[") and self._keys[:-1] == self._path:
            self._item, self._list_is_empty = b"", True
            outline.lists, outline.gap_at = outline.lists + 1, len(outline.text)
        elif mark == ord("["):
            self._passing(self._keys[:-1], True)
        self._key_start = len(outline.text)

    def _take_items(
        self,
        chunk: bytes,
        start: int,
        stop: int,
        commas: NDArray[np.int32],
        offset: int,
        closes: bool,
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
        return Items(texts, [offset + end for end in ends[: len(texts)]], self._context)
