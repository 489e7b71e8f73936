"""A batch of raw records, as every format's reader yields them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.parsing.json_text import dump_json

BATCH_BYTES = 16 << 20
BATCH_ROWS = 1 << 16
OBJECT_ROWS = 1 << 13  # Python objects take ten times the memory of their text


class Unreadable(RunError):
    """A file that cannot be read as a whole. Trying again will not help."""


def too_large(hint: str = "") -> Invalid:
    limit = f"{MAX_RECORD_BYTES >> 20} MiB"
    return Invalid(ErrorCode.TOO_LARGE, f"the record is larger than the limit of {limit}{hint}")


@dataclass(frozen=True)
class Span:
    """A piece of a file: the lines that begin in these bytes, or these rows of a table."""

    start: int
    stop: int
    newlines_before: int = 0


class Batch(ABC):
    """Consecutive records. A position counts within the batch, from 0."""

    rows: Ints  # each record's place in its file
    notices: tuple[str, ...] = ()  # what the reader had to assume
    document: Any = None  # the rest of the JSON document that holds the records
    turn_rows = False  # each record was joined from rows of turns
    declined: Mapping[str, int] = {}  # how many records `tables` left out, for each reason

    @property
    def field_names(self) -> Collection[str]:
        """The names of the records' fields, wanted or not."""
        return ()

    def __len__(self) -> int:
        return len(self.rows)

    def tables(self, names: Collection[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Positions, and their records' fields of these names exactly as `load` gives them."""
        return iter(())

    @abstractmethod
    def load(self, positions: Ints) -> Sequence[Any]:
        """Records as Python values; an `Invalid` for one that cannot be decoded."""

    @abstractmethod
    def text(self, position: int, loaded: Any) -> str:
        """A record as it came, given what `load` made of it."""


@dataclass(frozen=True)
class Faulty:
    """A record that its reader refused."""

    fault: Invalid
    text: str


class Refused(dict[str, Any]):
    """A record that its reader refused, with the fields that it could make out."""

    def __init__(self, fields: dict[str, Any], fault: Invalid) -> None:
        super().__init__(fields)
        self.fault = fault


class ObjectBatch(Batch):
    def __init__(self, records: Sequence[Any], first_row: int) -> None:
        self.rows = np.arange(first_row, first_row + len(records))
        self._records = records

    def load(self, positions: Ints) -> Sequence[Any]:
        records = map(self._records.__getitem__, positions.tolist())
        return [record.fault if isinstance(record, Faulty) else record for record in records]

    def text(self, position: int, loaded: Any) -> str:
        record = self._records[position]
        return record.text if isinstance(record, Faulty) else dump_json(record)
