"""Read JSON lines. A blank line is no record, and `row` is the line's number."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import IO, Any, NamedTuple, Self

import msgspec
import numpy as np
from pydantic_core import from_json

from mmpipe.columnar.arrays import bytes_of
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Flags, Ints
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import Repeats, TooLarge, load_json
from mmpipe.read.batch import Batch, Columns, Decoder, Span, items_at, too_large
from mmpipe.read.json_columns import (
    Members,
    decode_each,
    decode_members,
    member_columns,
    near_a_limit,
    not_utf8,
    pack,
    repeat_a_key,
)
from mmpipe.read.projection import Projection
from mmpipe.read.query import Tree, wanted_among
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import numbered_lines


class _AllPairs(Repeats):
    def items(self) -> Any:  # what the JSON encoder writes
        return self.pairs


def keeping_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object that `dump_json` writes with all these members."""
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeats = _AllPairs(plain)
    repeats.pairs = pairs
    return repeats


DECODER = json.JSONDecoder(object_pairs_hook=keeping_pairs)


# Python writes these, and its parser reads them, but they are no part of JSON.
_NOT_FINITE = re.compile(rb"NaN|-?Infinity")
_STAND_IN = b"[-0E-0]"


class _Parsed(NamedTuple):
    objects: list[Members]  # empty for a text that is in doubt
    names: dict[str, None]
    doubts: dict[str, Flags]  # by reason
    with_stand_ins: list[int]


@dataclass(eq=False)
class JsonDecoder(Decoder):
    """Records as JSON texts."""

    texts: list[bytes]
    if_too_large: str = ""  # advice

    @cached_property
    def nbytes(self) -> int:
        return sum(map(len, self.texts))

    @cached_property
    def _parsed(self) -> _Parsed:
        texts = list(self.texts)
        objects, failed = decode_each(decode_members, texts)
        for at in failed:
            texts[at] = _NOT_FINITE.sub(_STAND_IN, texts[at])
        malformed = np.zeros(len(texts), bool)
        retried, _ = decode_each(decode_members, [texts[at] for at in failed])
        for at, members in zip(failed, retried, strict=True):
            malformed[at] = members is None
            objects[at], texts[at] = ({}, b"") if members is None else (members, texts[at])
        packed, names = pack(texts), dict.fromkeys(chain.from_iterable(objects))
        doubts = {
            "it is not a JSON object in UTF-8": malformed | not_utf8(packed),
            "it is near a limit of size or nesting": near_a_limit(packed),
            "it repeats a key": repeat_a_key(objects, names, texts, bytes_of(packed)),
        }
        for at in np.flatnonzero(np.any(list(doubts.values()), axis=0)).tolist():
            objects[at] = {}
        return _Parsed(objects, names, doubts, failed)

    @property
    def names(self) -> Collection[str]:
        return self._parsed.names

    def doubtful(self) -> Ints:
        """Return the positions of the texts that are not known to be valid JSON."""
        return np.flatnonzero(np.any(list(self._parsed.doubts.values()), axis=0))

    def columns(self, wanted: Tree) -> Columns:
        objects, names, doubts, with_stand_ins = self._parsed
        members = wanted_among(names, wanted)
        columns, regular = member_columns(objects, members)
        if not isinstance(wanted, dict):  # a null would then be told from a missing key
            regular &= [list(each) == list(names) for each in objects]
        not_finite = np.zeros(len(self.texts), bool)
        not_finite[with_stand_ins] = [_has_stand_in(objects[at], members) for at in with_stand_ins]
        reasons = doubts | {
            "a field that is read holds NaN or Infinity": not_finite,
            "a field that is read has an unusual type, or repeats a key": ~regular,
        }
        return Columns(columns, reasons)

    def load(self, positions: Ints) -> Sequence[Any]:
        return [self._decode(self.texts[at]) for at in positions.tolist()]

    def _decode(self, text: bytes) -> Any:
        if len(text := _without_line_end(text)) > MAX_RECORD_BYTES:
            return too_large(self.if_too_large)
        try:
            return load_json(text.rstrip().decode())
        except UnicodeDecodeError as error:
            cause = f"not UTF-8 at byte {error.start + 1}; for another encoding, set input.encoding"
        except TooLarge as error:
            return Invalid(ErrorCode.TOO_LARGE, f"the record is {error}")
        except ValueError as error:
            cause = str(error)
        return Invalid(ErrorCode.MALFORMED, cause)

    def legible_fields(self, position: int) -> dict[str, Any]:
        with suppress(ValueError):
            text = self.texts[position].decode(errors="replace").rstrip()
            if isinstance(fields := from_json(text, allow_partial=True), dict):
                return fields
        return {}

    def text(self, position: int, loaded: Any) -> str:
        return _without_line_end(self.texts[position]).decode(errors="backslashreplace")

    def take(self, positions: Ints | slice) -> Self:
        return replace(self, texts=items_at(self.texts, positions))

    def join(self, later: Sequence[Self]) -> Self:
        return replace(self, texts=list(chain(self.texts, *(each.texts for each in later))))


def _without_line_end(text: bytes) -> bytes:
    return text.removesuffix(b"\n").removesuffix(b"\r")


def _has_stand_in(members: Members, wanted: Collection[str]) -> bool:
    """Whether a stand-in has changed a key, or a value that is read."""
    read = {name: value if name in wanted else None for name, value in members.items()}
    return _STAND_IN in msgspec.json.encode(read)


_IF_A_DOCUMENT = "; if the file is one JSON document, set input.format and input.records"


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    for lines, numbers in numbered_lines(file, file_format, span):
        yield Batch(JsonDecoder(lines, _IF_A_DOCUMENT), numbers, numbers)
