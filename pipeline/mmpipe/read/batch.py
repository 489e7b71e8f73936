"""A batch of raw records, as every format's reader yields them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json
from mmpipe.parsing.values import shown
from mmpipe.read.query import Tree

BATCH_BYTES = 16 << 20
BATCH_ROWS = 1 << 16
OBJECT_ROWS = 1 << 13  # Python objects take ten times the memory of their text


class Unreadable(RunError):
    """A file that cannot be read as a whole. Trying again will not help."""


def too_large(hint: str = "") -> Invalid:
    limit = f"{MAX_RECORD_BYTES >> 20} MiB"
    return Invalid(ErrorCode.TOO_LARGE, f"the record is larger than the limit of {limit}{hint}")


def given_twice(name: str) -> str:
    return f"the field {shown(name)} is given twice, with different values"


@dataclass(frozen=True)
class Span:
    """A piece of a file: the lines that begin in these bytes, or these rows of a table."""

    start: int
    stop: int
    newlines_before: int = 0


class Refused(dict[str, Any]):
    """A record that its reader refused, with the fields that it could make out."""

    def __init__(self, fields: dict[str, Any], fault: Invalid) -> None:
        super().__init__(fields)
        self.fault = fault


class Batch(ABC):
    """Consecutive records of one file. A position counts within the batch, from 0."""

    rows: Ints  # each record's `row` in the results
    lines: Ints  # where each is stored, which differs from that in a sheet
    sheet: str | None = None  # the worksheet that holds the records
    document: Any = None  # the rest of the JSON document that holds the records
    turn_rows = False  # each record was joined from rows of turns
    header_lines: tuple[int, ...] = ()  # where a sheet's columns change, before these records
    declined: Mapping[str, int] = {}  # how many records `tables` left out, for each reason

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sizes(self) -> Ints:
        """How many stored rows make each record."""
        return np.ones(len(self), np.int64)

    @property
    @abstractmethod
    def field_names(self) -> Collection[str]:
        """The names of the records' fields, wanted or not."""

    @abstractmethod
    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield positions and their wanted fields, where Arrow can hold what `load` gives."""

    @abstractmethod
    def load(self, positions: Ints) -> Sequence[Any]:
        """Return records as Python values, and an `Invalid` for one that cannot be decoded."""

    @abstractmethod
    def text(self, position: int, loaded: Any) -> str:
        """Return the whole record as it came, given what `load` made of it."""

    @abstractmethod
    def part(self, start: int, stop: int) -> Self:
        """Return the records at these positions."""

    def parts(self, most: int) -> Iterator[Self]:
        """Cut the batch into equal ones of at most this many records."""
        if len(self) <= most:
            yield self
            return
        count = -(-len(self) // most)
        for at in range(count):
            yield self.part(len(self) * at // count, len(self) * (at + 1) // count)


class RowBatch(Batch):
    """Records as they are stored, each of which may be only a turn of a puzzle."""

    @abstractmethod
    def after(self, earlier: Self) -> Self:
        """Return a batch of the earlier records, and then these."""

    @abstractmethod
    def take(self, positions: Ints) -> Self:
        """Return the records at these positions, in this order."""

    def legible_fields(self, position: int) -> dict[str, Any]:
        """Return what can be made out of a record that `load` cannot decode."""
        return {}


class ObjectBatch(RowBatch):
    """A caller's own Python objects."""

    def __init__(self, records: list[Any], rows: Ints) -> None:
        self.rows = self.lines = rows
        self._records = records

    @property
    def field_names(self) -> Collection[str]:
        objects = (record for record in self._records if isinstance(record, dict))
        return dict.fromkeys(name for each in objects for name in each if isinstance(name, str))

    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        self.declined = {"it is a Python object": len(self)}
        return iter(())

    def load(self, positions: Ints) -> Sequence[Any]:
        return list(map(self._records.__getitem__, positions.tolist()))

    def text(self, position: int, loaded: Any) -> str:
        return dump_json(self._records[position])

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self._records[start:stop], self.rows[start:stop])

    def after(self, earlier: Self) -> Self:
        return type(self)(earlier._records + self._records, np.append(earlier.rows, self.rows))

    def take(self, positions: Ints) -> Self:
        return type(self)(list(self.load(positions)), self.rows[positions])
