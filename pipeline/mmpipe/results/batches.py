"""Verify one batch: validate its records, solve the valid ones, and build the result table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, strings
from mmpipe.config.output import NO_VALUE
from mmpipe.config.spec import VerifySpec
from mmpipe.config.splits import MOST_SPLITS
from mmpipe.game.faults import TooSlow
from mmpipe.read.batch import BATCH_ROWS, Batch
from mmpipe.results.origin import Origin
from mmpipe.results.table import BatchColumns
from mmpipe.validate.batches import Validated, validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations

_EXAMPLES_IN_A_BATCH = 1 << 19
_LONGEST_GROUP_NAME = 200


@dataclass(frozen=True)
class BatchResults:
    """A batch's result table, and what the summary needs besides."""

    table: pa.Table  # categorical columns are dictionary-encoded
    unwritten: dict[str, pa.Array]  # further columns, which only the summary reads
    ran_out: int  # puzzles that a larger budget might have answered more fully
    groups: dict[str, pa.Array]  # for each `group_by` field, the name of each record's group
    observations: Observations


def batch_rows(spec: VerifySpec, most: int = BATCH_ROWS) -> int:
    """Return how many records make a batch: fewer when each has many examples."""
    return min(most, _EXAMPLES_IN_A_BATCH // max(spec.verify.examples, 1))


def verify_batch(
    batch: Batch, mapper: Mapper, spec: VerifySpec, source: str | None, cross_check: int = 0
) -> BatchResults:
    """Return one result for each record. The first `cross_check` are validated both ways."""
    validated = validate_batch(batch, mapper, spec.verify.validation == "fast", cross_check)
    fields, columns = validated.fields, _columns(batch, validated, spec, source)
    if (splits := validated.mapped.get("split")) is not None:
        names = splits.fill_null(strings([NO_VALUE])[0]).unique()
        validated.observations.splits = names[: MOST_SPLITS + 1].to_pylist()
    return BatchResults(
        columns.table(),
        columns.unwritten(),
        sum(int(np.count_nonzero(each.ran_out)) for each in columns.findings)
        + sum(isinstance(each.fault, TooSlow) for each in validated.rejected),
        {name: _group_names(fields[name]) for name in spec.group_by},
        validated.observations,
    )


def _columns(
    batch: Batch, validated: Validated, spec: VerifySpec, source: str | None
) -> BatchColumns:
    kept = {name: validated.fields[name] for name in spec.keep}
    origin = Origin(source, batch.rows, validated.ids, kept, validated.mapped)
    return BatchColumns(validated, origin, spec)


def _group_names(values: pa.Array) -> pa.Array:
    names = pc.utf8_slice_codeunits(decoded(values), 0, _LONGEST_GROUP_NAME)
    return names.fill_null(strings([NO_VALUE])[0])
