"""Build the columns of a validated batch, from each game's findings and the invalid records."""

from typing import Any, cast

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import from_python, to_arrow
from mmpipe.config.spec import VerifySpec
from mmpipe.engine.batch import Flags, Ints
from mmpipe.results.column import Column
from mmpipe.results.findings import Findings
from mmpipe.results.kinds import ResultRows
from mmpipe.results.order import BatchOrder
from mmpipe.results.origin import Origin
from mmpipe.results.rejections import Rejection
from mmpipe.results.result import PUZZLE_COLUMNS, UNWRITTEN, columns_for
from mmpipe.results.schema import result_schema
from mmpipe.results.to_arrow import arrow_column
from mmpipe.results.values import Categories, Values, only
from mmpipe.validate.batches import Validated

_GRADED_FIELDS = ("answer", "options", "key")


class BatchColumns:
    """Solves a batch's valid puzzles, and computes any column for all its records, in order."""

    def __init__(self, validated: Validated, origin: Origin, spec: VerifySpec) -> None:
        self._origin, self._spec = origin, spec
        self.findings = [
            Findings(puzzles, spec, _graded_fields(origin, puzzles.positions))
            for puzzles in validated.puzzles
        ]
        self._rejections = [Rejection(each.fault, each.text) for each in validated.rejected]
        positions = [puzzles.positions for puzzles in validated.puzzles]
        if validated.rejected:
            positions.append(np.array([each.position for each in validated.rejected]))
        self._order = BatchOrder(positions, len(origin.rows))

    def table(self) -> pa.Table:
        """Return the results, whose categorical columns are dictionary-encoded."""
        columns, schema = columns_for(self._spec), result_schema(self._spec)
        optional = PUZZLE_COLUMNS if self._spec.puzzles == "faulty" else ()
        arrays = {
            name: self._array(column, schema.field(name).type)
            for name, column in columns.items()
            if name not in optional
        }
        if optional:
            rows = ResultRows(pa.table(arrays))
            kept = rows["faulty"] | rows["unknown"]
            arrays |= {n: self._array(columns[n], schema.field(n).type, kept) for n in optional}
        return pa.Table.from_arrays([arrays[name] for name in columns], list(columns))

    def unwritten(self) -> dict[str, pa.Array]:
        wanted = {name: column for name, column in UNWRITTEN.items() if column.when(self._spec)}
        return {name: self._array(column, pa.int64()) for name, column in wanted.items()}

    def _array(self, column: Column, kind: pa.DataType, kept: Flags | None = None) -> pa.Array:
        """Compute a column. With `kept`, it is null for the other valid records."""
        if column.batch:
            return column.batch(self._origin)
        valid = [_values(column, each, kept) for each in self.findings]
        invalid: list[Any] = list(map(column.invalid, self._rejections)) if column.invalid else []
        if column.categorical:
            groups = [*valid, Categories.of(invalid)] if invalid else valid
            return self._order.merge_categories(cast(list[Categories | None], groups))
        arrays = [None if values is None else arrow_column(values) for values in valid]
        return self._order.merge([*arrays, from_python(invalid, kind)] if invalid else arrays, kind)


def _values(column: Column, findings: Findings, kept: Flags | None) -> Values | None:
    values = column.valid(findings) if column.valid else None
    if values is None or kept is None:
        return values
    return only(values, kept[findings.puzzles.positions])


def _graded_fields(origin: Origin, positions: Ints) -> dict[str, list[str | None]]:
    names = [name for name in _GRADED_FIELDS if name in origin.mapped]
    return {name: origin.mapped[name].take(to_arrow(positions)).to_pylist() for name in names}
