"""Read and copy JSON lines. A blank line is no record, and `row` is the line's number."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import IO, Any, Self

import numpy as np
from pydantic_core import from_json

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import Repeats, TooLarge, load_json
from mmpipe.read.batch import Batch, Columns, Decoder, Span, items_at, too_large
from mmpipe.read.json_columns import JsonRecords
from mmpipe.read.projection import Projection
from mmpipe.read.query import Tree
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import Route, Sinks, copy_lines, numbered_lines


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


@dataclass(eq=False)
class JsonDecoder(Decoder):
    """Records as JSON texts."""

    texts: list[bytes]
    if_too_large: str = ""  # advice

    @cached_property
    def nbytes(self) -> int:
        return sum(map(len, self.texts))

    @cached_property
    def _parsed(self) -> JsonRecords:
        return JsonRecords(self.texts)

    @property
    def names(self) -> Collection[str]:
        return self._parsed.names

    def doubtful(self) -> Ints:
        """Return the positions of the texts that are not known to be valid JSON."""
        return np.flatnonzero(~self._parsed.is_object)

    def columns(self, wanted: Tree) -> Columns:
        return self._parsed.columns(wanted)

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

    def as_json(self, count: int) -> list[str]:
        return [self.text(position, None) for position in range(count)]

    def take(self, positions: Ints | slice) -> Self:
        return replace(self, texts=items_at(self.texts, positions))

    def join(self, later: Sequence[Self]) -> Self:
        return replace(self, texts=list(chain(self.texts, *(each.texts for each in later))))


def _without_line_end(text: bytes) -> bytes:
    return text.removesuffix(b"\n").removesuffix(b"\r")


_IF_A_DOCUMENT = "; if the file is one JSON document, set input.format and input.records"


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span, rows: int
) -> Iterator[Batch]:
    for lines, numbers, bookmark in numbered_lines(file, file_format, span):
        yield Batch(JsonDecoder(lines, _IF_A_DOCUMENT), numbers, numbers, bookmark=bookmark)


def copy(file: IO[bytes], file_format: FileFormat, span: Span, route: Route, sinks: Sinks) -> None:
    copy_lines(file, file_format, span, route, sinks, "\r" if file_format.lone_returns else "\n")
