"""Batches of raw records, as every reader yields them, and the spans into which a file is cut."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Flags, Ints
from mmpipe.errors import RunError
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.read.query import Tree

BATCH_BYTES = 16 << 20
BATCH_ROWS = 1 << 16
OBJECT_ROWS = 1 << 13  # Python objects take ten times the memory of their text
_SAMPLED_ROWS = 16
_NO_FIELDS = "it has none of the fields that are read"


class Unreadable(RunError):
    """A file that cannot be read as a whole. Trying again will not help."""


def too_large(hint: str = "") -> Invalid:
    limit = f"{MAX_RECORD_BYTES >> 20} MiB"
    return Invalid(ErrorCode.TOO_LARGE, f"the record is larger than the limit of {limit}{hint}")


class Bookmark(NamedTuple):
    """A place in a file from which its reader can go on. The default is the file's start."""

    offset: int = 0  # in the text, once that is decompressed and in UTF-8
    lines: int = 0  # before it, as `Batch.lines` counts them
    context: tuple[str, ...] = ()  # what else the reader must know, such as a sheet's header


class Refused(dict[str, Any]):
    """A record that its reader refused, with the fields that it could make out."""

    def __init__(self, fields: dict[str, Any], fault: Invalid) -> None:
        super().__init__(fields)
        self.fault = fault


class Columns(NamedTuple):
    """The wanted fields of some records, and those records for which they are not to be used."""

    arrays: dict[str, pa.Array]  # each with a value for every record
    declined: Mapping[str, Flags | bool]  # by the reason why


class Decoder(ABC):
    """Holds records as they are stored, and gives them as columns, Python values or text."""

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """The names of the records' fields, wanted or not."""

    @property
    def nbytes(self) -> int:
        """Roughly the memory that the records take, or 0 if cutting them up would save none."""
        return 0

    def columns(self, wanted: Tree) -> Columns:
        """Return the wanted fields, where Arrow can hold what `load` gives."""
        return Columns({}, {"it is a Python object": True})

    @abstractmethod
    def load(self, positions: Ints) -> Sequence[Any]:
        """Return records as Python values, and an `Invalid` for one that cannot be decoded."""

    def legible_fields(self, position: int) -> dict[str, Any]:
        """Return what can be made out of a record that `load` cannot decode."""
        return {}

    @abstractmethod
    def text(self, position: int, loaded: Any) -> str:
        """Return the whole record as it came, given what `load` made of it."""

    def as_json(self, count: int) -> list[str]:
        """Return all `count` records as JSON, or as they came if they cannot be decoded."""
        return [
            self.text(position, record) if isinstance(record, Invalid) else dump_json(record)
            for position, record in enumerate(self.load(np.arange(count)))
        ]

    @abstractmethod
    def take(self, positions: Ints | slice) -> Self:
        """Return the records at these positions, in this order."""

    @abstractmethod
    def join(self, later: Sequence[Self]) -> Self:
        """Return these records, and then the later ones."""


@dataclass
class ObjectDecoder(Decoder):
    """Records that are Python objects already."""

    records: list[Any]

    @property
    def names(self) -> Collection[str]:
        objects = (record for record in self.records if isinstance(record, dict))
        return dict.fromkeys(name for each in objects for name in each if isinstance(name, str))

    def load(self, positions: Ints) -> Sequence[Any]:
        return items_at(self.records, positions)

    def text(self, position: int, loaded: Any) -> str:
        return dump_json(self.records[position])

    def take(self, positions: Ints | slice) -> Self:
        return type(self)(items_at(self.records, positions))

    def join(self, later: Sequence[Self]) -> Self:
        return type(self)(list(chain(self.records, *(each.records for each in later))))


def items_at(items: list[Any], positions: Ints | slice) -> list[Any]:
    if isinstance(positions, slice):
        return items[positions]
    return list(map(items.__getitem__, positions.tolist()))


@dataclass(eq=False)
class Batch:
    """Consecutive records of one file. A position counts within the batch, from 0."""

    decoder: Decoder
    rows: Ints  # each record's `row` in the results
    lines: Ints  # where each is stored, which differs from that in a sheet
    faults: Mapping[int, Invalid] = field(default_factory=dict)  # the reader's, by position
    sheet: str | None = None  # the worksheet that holds the records
    document: Any = None  # the rest of the JSON document that holds the records
    bookmark: Bookmark | None = None  # at or before the records, if the file can be cut at them
    header_lines: tuple[int, ...] = ()  # where a sheet's columns change, before these records
    sizes: Ints | None = None  # if records were joined from turn rows, how many make each
    whole_text: Callable[[int], str] | None = None  # of a line, if the decoder lacks some fields
    #: What the unread columns add to a row's size, which invalid records will hold.
    unread_bytes: int = 0

    @classmethod
    def numbered(cls, decoder: Decoder, first: int, count: int) -> Self:
        """Return a batch whose rows count up from `first`."""
        rows = np.arange(first, first + count)
        return cls(decoder, rows, rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def field_names(self) -> Collection[str]:
        return self.decoder.names

    @property
    def turn_rows(self) -> bool:
        return self.sizes is not None

    @property
    def section(self) -> tuple[str | None, int]:
        """Identifies the worksheet, or the JSON document if the mapping reads that."""
        return self.sheet, id(self.document)

    def columns(self, wanted: Tree) -> tuple[dict[str, pa.Array], Flags, str]:
        """Return the wanted fields, the records that they hold, and why most others are not."""
        arrays, declined = self.decoder.columns(wanted)
        malformed = np.zeros(len(self), bool)
        malformed[list(self.faults)] = True
        reasons = {**declined, _NO_FIELDS: not arrays, "it is malformed": malformed}
        flags = {
            why: np.broadcast_to(rows, len(self)) for why, rows in reasons.items() if np.any(rows)
        }
        usable = ~np.any([malformed, *flags.values()], axis=0)
        return arrays, usable, max(flags, key=lambda why: int(flags[why].sum()), default="")

    def load(self, positions: Ints) -> Sequence[Any]:
        """Return records as Python values: `Invalid` or `Refused` for a malformed one."""
        records = self.decoder.load(positions)
        if not self.faults:
            return records
        return [
            Refused(record, fault) if fault and isinstance(record, dict) else record
            for record, fault in zip(records, map(self.faults.get, positions.tolist()), strict=True)
        ]

    def text(self, position: int, loaded: Any) -> str:
        """Return the whole record as it came, given what `load` made of it."""
        if self.whole_text:
            return self.whole_text(int(self.lines[position]))
        return self.decoder.text(position, loaded)

    def row_bytes(self) -> float:
        """Estimate the mean size of a record's text."""
        positions = np.linspace(0, len(self) - 1, _SAMPLED_ROWS).astype(np.int64)
        texts = map(self.text, positions.tolist(), self.load(positions))
        return 1 + sum(map(len, texts)) / _SAMPLED_ROWS

    def part(self, start: int, stop: int) -> Self:
        """Return the records from one position up to another."""
        return self if (start, stop) == (0, len(self)) else self.take(slice(start, stop))

    def take(self, positions: Ints | slice) -> Self:
        """Return the records at these positions, in this order."""
        old = np.arange(len(self))[positions].tolist() if self.faults else []
        return replace(
            self,
            decoder=self.decoder.take(positions),
            rows=self.rows[positions],
            lines=self.lines[positions],
            faults={new: self.faults[at] for new, at in enumerate(old) if at in self.faults},
            sizes=None if self.sizes is None else self.sizes[positions],
        )


def joined(batches: Sequence[Batch]) -> Batch:
    """Return one batch of the stored rows of several, which are of one section."""
    first, *later = batches
    if not later:
        return first
    starts = np.cumsum([0, *map(len, batches)]).tolist()
    return replace(
        later[-1],
        decoder=first.decoder.join([batch.decoder for batch in later]),
        rows=np.concatenate([batch.rows for batch in batches]),
        lines=np.concatenate([batch.lines for batch in batches]),
        bookmark=first.bookmark,
        faults={
            start + at: fault
            for start, batch in zip(starts, batches, strict=False)
            for at, fault in batch.faults.items()
        },
    )


def sized(batches: Iterable[Batch], most_rows: int) -> Iterator[Batch]:
    """Join small batches, as each has a fixed cost, and cut those with too many rows or bytes."""
    held: list[Batch] = []
    rows = size = 0
    for batch in filter(len, batches):
        if held and (held[0].section, held[0].header_lines) != (batch.section, batch.header_lines):
            yield from cut(joined(held), most_rows)
            held, rows, size = [], 0, 0
        held.append(batch)
        rows += len(batch)
        size += batch.decoder.nbytes + len(batch) * batch.unread_bytes
        if rows >= most_rows // 8 or size >= BATCH_BYTES // 4:
            yield from cut(joined(held), most_rows)
            held, rows, size = [], 0, 0
    if held:
        yield from cut(joined(held), most_rows)


def cut(batch: Batch, most_rows: int) -> Iterator[Batch]:
    """Cut a batch into equal parts, until each is within `most_rows` and `BATCH_BYTES`."""
    for part in _equal_parts(batch, ceil(len(batch) / most_rows)):
        size = part.decoder.nbytes
        pieces = list(_equal_parts(part, min(len(part), ceil(size / BATCH_BYTES))))
        # Pieces that share their memory, such as a dictionary, are no smaller than the whole.
        if all(piece.decoder.nbytes >= 0.9 * size for piece in pieces):
            yield part
        else:
            for piece in pieces:
                yield from cut(piece, most_rows)


def _equal_parts(batch: Batch, count: int) -> Iterator[Batch]:
    for number in range(count):
        yield batch.part(len(batch) * number // count, len(batch) * (number + 1) // count)


# Spans. Cuts come from a footer, from counting newlines, or else from reading the file through.


SHARD_SECONDS = 1.0
#: Where cutting has a cost, a shard may take this long.
LONGEST_UNCUT_SECONDS = 4 * SHARD_SECONDS
SLACK = 1.25  # a shard may be this much too large, rather than leave a sliver

# A shard in the middle of a row group or of a compressed file must decode the rows before it.
_PIECES_OF_A_GROUP = 8
_SKIP_SECONDS_A_ROW = 0.25e-6


class Span(NamedTuple):
    """The records of a file whose `Batch.lines` are above `start`, up to and including `stop`."""

    start: int = 0
    stop: int = sys.maxsize
    records_before: int = 0
    bookmark: Bookmark = Bookmark()  # at or before the first record
    end: int = sys.maxsize  # the offset after the line `stop`, if that is known


WHOLE_FILE = Span()


class Cut(NamedTuple):
    """The place before a record. The default is the start of the file."""

    lines: int = 0  # before it, as `Batch.lines` counts them
    records: int = 0
    bookmark: Bookmark = Bookmark()


@dataclass
class Cuts:
    """Counts a file's records as they are read, and keeps a cut after `every` so many."""

    every: int
    found: list[Cut] = field(default_factory=list)
    records: int = 0

    def add(self, lines: Ints, bookmark: Bookmark | None) -> None:
        """Count the records of a batch, which begin at these lines."""
        if bookmark:
            for at in range(-self.records % self.every, len(lines), self.every):
                self.found.append(Cut(int(lines[at]) - 1, self.records + at, bookmark))
        self.records += len(lines)


def cuts_in_groups(
    groups: Sequence[int], shard_rows: int, cost: float, by_cost: bool
) -> Iterator[Cut]:
    """Yield a cut before each row group of these sizes, and within the large ones.

    `by_cost` says that `shard_rows` is only an estimate, so a group that is quick may stay whole.
    """
    start = 0
    for rows in filter(None, groups):
        count = min(ceil(rows / shard_rows), most_pieces(rows, cost))
        is_quick = by_cost and rows * cost <= LONGEST_UNCUT_SECONDS and rows > BATCH_ROWS
        if is_quick or rows <= shard_rows * SLACK:
            count = 1
        for first in (start + rows * at // count for at in range(count)):
            yield Cut(first, first)
        start += rows


def most_pieces(rows: int, cost: float) -> int:
    """Return how many shards may share rows that can be read only from their start.

    `cost` is the seconds that a record takes. Skipping stays a bounded share of the whole time.
    """
    affordable = max(SHARD_SECONDS / max(rows, 1), cost / 10) / _SKIP_SECONDS_A_ROW
    return max(_PIECES_OF_A_GROUP, int(affordable))


def spans(cuts: Sequence[Cut], records: int, shard_rows: float) -> Iterator[tuple[Span, int]]:
    """Yield spans that cover a file, each with its number of records: about `shard_rows`.

    >>> found = spans([Cut(n, n) for n in (2, 4, 6, 8)], 9, 4)
    >>> [(span.start, count) for span, count in found]
    [(0, 4), (4, 5)]
    """
    chosen, end = [Cut()], Cut(sys.maxsize, records)
    for cut, following in pairwise([*cuts, end]):
        last = chosen[-1].records
        if last < cut.records < records and following.records - last > shard_rows * SLACK:
            chosen.append(cut)
    for cut, following in pairwise([*chosen, end]):
        span = Span(cut.lines, following.lines, cut.records, cut.bookmark)
        if following.bookmark.lines == span.stop:
            span = span._replace(end=following.bookmark.offset)
        yield span, following.records - cut.records
