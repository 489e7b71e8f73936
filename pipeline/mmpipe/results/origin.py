"""The columns that say where a batch's records came from, whether or not they are valid."""

from dataclasses import dataclass

import pyarrow as pa

from mmpipe.columnar.arrays import repeated, structs, to_arrow
from mmpipe.engine.batch import Ints


@dataclass(frozen=True)
class Origin:
    """A batch's file and rows, and the fields that are carried from input to results."""

    source: str | None
    rows: Ints
    ids: pa.Array
    kept: dict[str, pa.Array]  # each field of `output.keep`, as text
    mapped: dict[str, pa.Array]  # the mapped fields that are no part of a puzzle, such as `split`

    def sources(self) -> pa.Array:
        return repeated(self.source, len(self.rows))

    def row_numbers(self) -> pa.Array:
        return to_arrow(self.rows)

    def kept_fields(self) -> pa.Array:
        return structs(self.kept)
