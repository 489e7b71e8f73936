"""A batch of records whose fields are all text, as CSV's and a text file's are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import to_arrow
from mmpipe.engine.batch import Ints
from mmpipe.game.verdicts import Invalid
from mmpipe.read.batch import Refused, RowBatch
from mmpipe.read.query import Tree, wanted_among


@dataclass(eq=False)
class CellBatch(RowBatch):
    cells: pa.Table
    texts: pa.Array  # each record's own, whose UTF-8 is not checked
    rows: Ints
    lines: Ints
    faults: dict[int, Invalid]  # by row
    header_lines: tuple[int, ...] = ()

    @property
    def field_names(self) -> Collection[str]:
        return list(self.cells.column_names)

    def tables(self, wanted: Tree) -> Iterator[tuple[Ints, pa.Table]]:
        table = self.cells.select(list(wanted_among(self.field_names, wanted)))
        sound = ~np.isin(self.rows, list(self.faults))
        if not table.num_columns:
            self.declined = {"it has none of the fields that are read": len(self)}
        elif sound.all():
            yield np.arange(len(self)), table
        else:
            self.declined = {"it is malformed": int(np.count_nonzero(~sound))}
            if sound.any():
                yield np.flatnonzero(sound), table.filter(to_arrow(sound))

    def load(self, positions: Ints) -> Sequence[Any]:
        records = self.cells.take(to_arrow(positions)).to_pylist()
        faults = map(self.faults.get, self.rows[positions].tolist())
        return [
            Refused(record, fault) if fault else record
            for record, fault in zip(records, faults, strict=True)
        ]

    def text(self, position: int, loaded: Any) -> str:
        text: bytes = self.texts[position].as_buffer().to_pybytes()
        return text.strip(b"\r\n").decode(errors="backslashreplace")

    def part(self, start: int, stop: int) -> Self:
        at = slice(start, stop)
        cells, texts = self.cells[at], self.texts[at]
        return replace(self, cells=cells, texts=texts, rows=self.rows[at], lines=self.lines[at])

    def take(self, positions: Ints) -> Self:
        cells, texts = (each.take(to_arrow(positions)) for each in (self.cells, self.texts))
        rows, lines = self.rows[positions], self.lines[positions]
        return replace(self, cells=cells, texts=texts, rows=rows, lines=lines)

    def after(self, earlier: Self) -> Self:
        first = earlier.rows.min()
        faults = {row: fault for row, fault in earlier.faults.items() if row >= first}
        return type(self)(
            pa.concat_tables([earlier.cells, self.cells], promote_options="default"),
            pa.concat_arrays([earlier.texts, self.texts]),
            np.append(earlier.rows, self.rows),
            np.append(earlier.lines, self.lines),
            faults | self.faults,
            tuple(sorted({*earlier.header_lines, *self.header_lines})),
        )
