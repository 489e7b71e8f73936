"""Verify one batch: validate its records, solve the valid ones, and build the result table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, from_python, strings
from mmpipe.config.output import NO_VALUE
from mmpipe.config.spec import VerifySpec
from mmpipe.read.batch import BATCH_ROWS, Batch
from mmpipe.results.column import Column
from mmpipe.results.findings import Findings
from mmpipe.results.order import BatchOrder
from mmpipe.results.origin import Origin
from mmpipe.results.rejections import Rejection
from mmpipe.results.result import columns_for
from mmpipe.results.schema import result_schema
from mmpipe.results.to_arrow import arrow_column
from mmpipe.results.values import Categories
from mmpipe.validate.batches import validate_batch
from mmpipe.validate.mapping import Mapper

_EXAMPLES_IN_A_BATCH = 1 << 19
_LONGEST_GROUP_NAME = 200


@dataclass(frozen=True)
class BatchResults:
    """A batch's result table, and what the summary needs besides."""

    table: pa.Table  # categorical columns are dictionary-encoded
    ran_out: int  # puzzles that a larger budget might have answered more fully
    groups: dict[str, pa.Array]  # each `group_by` field as text
    notices: tuple[str, ...] = ()  # what the reader had to assume, each to follow the file's name


def batch_rows(spec: VerifySpec, most: int = BATCH_ROWS) -> int:
    """Return how many records make a batch: fewer when each has many examples."""
    return min(most, _EXAMPLES_IN_A_BATCH // max(spec.verify.examples, 1))


def verify_batch(
    batch: Batch, mapper: Mapper, spec: VerifySpec, source: str | None, cross_check: int = 0
) -> BatchResults:
    """Return one result for each record. The first `cross_check` are validated both ways."""
    validated = validate_batch(batch, mapper, spec.verify.validation == "fast", cross_check)
    ids, *carried = validated.texts
    fields = dict(zip(mapper.carried_names, carried, strict=True))
    origin = Origin(source, batch.rows, ids, {name: fields[name] for name in spec.keep})
    findings = [Findings(puzzles, spec) for puzzles in validated.puzzles]
    rejections = [Rejection(each.fault, each.text) for each in validated.rejected]
    positions = [puzzles.positions for puzzles in validated.puzzles]
    if rejections:
        positions.append(np.array([each.position for each in validated.rejected]))
    order, schema = BatchOrder(positions, len(batch)), result_schema(spec)
    arrays = [
        column.batch(origin) if column.batch else _merged(column, kind, findings, rejections, order)
        for column, kind in zip(columns_for(spec).values(), schema.types, strict=True)
    ]
    return BatchResults(
        pa.Table.from_arrays(arrays, schema.names),
        sum(int(np.count_nonzero(each.ran_out)) for each in findings),
        {name: _group_names(fields[name]) for name in spec.group_by},
        batch.notices,
    )


def _group_names(values: pa.Array) -> pa.Array:
    names = pc.utf8_slice_codeunits(decoded(values), 0, _LONGEST_GROUP_NAME)
    return names.fill_null(strings([NO_VALUE])[0])


def _merged(
    column: Column,
    kind: pa.DataType,
    findings: Sequence[Findings],
    rejections: Sequence[Rejection],
    order: BatchOrder,
) -> pa.Array:
    """Compute a column for each game's puzzles and for the invalid records, and join them."""
    valid = [column.valid(each) if column.valid else None for each in findings]
    invalid: list[Any] = list(map(column.invalid, rejections)) if column.invalid else []
    if column.categorical:
        groups = [*valid, Categories.of(invalid)] if invalid else valid
        return order.merge_categories(cast(list[Categories | None], groups))
    arrays = [None if values is None else arrow_column(values) for values in valid]
    return order.merge([*arrays, from_python(invalid, kind)] if invalid else arrays, kind)
