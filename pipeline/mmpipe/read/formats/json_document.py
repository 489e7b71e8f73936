"""JSON documents: an array of records, records one after another, or `input.records`."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import strings
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import DECODER, MAX_NESTING, TooLarge, check_nesting, dump_json
from mmpipe.parsing.values import listing, shown
from mmpipe.read.batch import (
    BATCH_BYTES,
    OBJECT_ROWS,
    Batch,
    Faulty,
    ObjectBatch,
    Span,
    Unreadable,
    too_large,
)
from mmpipe.read.formats.jsonl import TextBatch
from mmpipe.read.projection import Projection
from mmpipe.read.query import Query
from mmpipe.read.registry import FileFormat
from mmpipe.read.streams import utf8_chunks

MAX_DOCUMENT_BYTES = 1 << 30

_GAP = re.compile(r"[ \t\r\n\ufeff]*")
_PLAIN = json.JSONDecoder(parse_int=len)  # only finds where a value ends


def read(
    file: IO[bytes], file_format: FileFormat, projection: Projection, span: Span | None, rows: int
) -> Iterator[Batch]:
    text, records = _whole_text(file, file_format), projection.input.records
    rows = min(rows, OBJECT_ROWS)
    try:
        yield from _selected(text, Query(records), rows) if records else _listed(text, rows)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"not valid JSON at {place}: {error.msg.removesuffix(' at')}") from None
    except RecursionError:
        raise Unreadable(f"nested more than {MAX_NESTING} deep") from None


def _whole_text(file: IO[bytes], file_format: FileFormat) -> str:
    """The document, measured before it is held so that too large a one costs no memory."""
    sizes = accumulate(map(len, utf8_chunks(file, file_format)))
    if any(size > MAX_DOCUMENT_BYTES for size in sizes):
        limit = f"{MAX_DOCUMENT_BYTES >> 30} GiB"
        raise Unreadable(f"a JSON document is limited to {limit}; save it as JSON lines")
    return b"".join(utf8_chunks(file, file_format)).decode()


def _skip(text: str, at: int) -> int:
    return gap.end() if (gap := _GAP.match(text, at)) else at


def _record_texts(text: str) -> Iterator[str]:
    """Each value at the top, or each item of an array there, without holding them all."""
    at = _skip(text, 0)
    while at < len(text):
        if text[at] != "[":
            yield text[at : (at := _PLAIN.raw_decode(text, at)[1])]
        elif text.startswith("]", at := _skip(text, at + 1)):
            at += 1
        else:
            while True:
                yield text[at : (at := _PLAIN.raw_decode(text, at)[1])]
                if not text.startswith(",", at := _skip(text, at)):
                    break
                at = _skip(text, at + 1)
            if not text.startswith("]", at):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            at += 1
        at = _skip(text, at)


def _listed(text: str, most_rows: int) -> Iterator[Batch]:
    held: list[str] = []
    row, size = 1, 0

    def batch() -> Iterator[Batch]:
        if held:
            yield TextBatch(strings(held).view(pa.binary()), np.arange(row - len(held), row))
            held.clear()

    for record in _record_texts(text):
        if _oversize(record):
            yield from batch()
            hint = "; if it is a document that holds the records, set input.records"
            yield ObjectBatch([Faulty(too_large(hint), record[:MAX_RECORD_BYTES])], row)
        else:
            held.append(record + "\n")
        row, size = row + 1, size + len(record)
        if len(held) >= most_rows or size > BATCH_BYTES:
            yield from batch()
            size = 0
    yield from batch()


def _oversize(record: str) -> bool:
    size = len(record) if record.isascii() else len(record.encode(errors="replace"))
    return size > MAX_RECORD_BYTES


def _selected(text: str, query: Query, most_rows: int) -> Iterator[Batch]:
    row, at = 1, _skip(text, 0)
    while at < len(text):
        try:
            document, at = DECODER.raw_decode(text, at)
            records = query.find(document)
        except json.JSONDecodeError:
            raise
        except (Invalid, ValueError) as error:
            raise Unreadable(f"input.records: {error}") from None
        if not isinstance(records, list):
            has = f"; the document has {listing(document)}" if isinstance(document, dict) else ""
            found = "nothing" if records is None else shown(records)
            raise Unreadable(f"input.records ({query}) finds {found}, not a list{has}")
        for first in range(0, len(records), most_rows):
            yield ObjectBatch(
                list(map(_within_limits, records[first : first + most_rows])), row + first
            )
        row, at = row + len(records), _skip(text, at)


def _within_limits(record: Any) -> Any:
    text = dump_json(record)
    if _oversize(text):
        return Faulty(too_large(), text[:MAX_RECORD_BYTES])
    try:
        check_nesting(text)
    except TooLarge as error:
        return Faulty(Invalid(ErrorCode.TOO_LARGE, f"the record is {error}"), text)
    return record
