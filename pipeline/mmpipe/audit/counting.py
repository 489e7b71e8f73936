"""Count the kinds of record in a table of results."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.audit.tally import MOST_GROUPS, OTHER_VALUES, VERDICTS, Counts, Tally
from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, strings, to_numpy
from mmpipe.config.output import NO_VALUE
from mmpipe.results.kinds import KINDS, ResultRows

if TYPE_CHECKING:
    from mmpipe.results.batches import BatchResults

#: A kind of record is counted if `Counts` has a field of its name.
_COUNTED = [kind for kind in KINDS if kind in (*VERDICTS, *Counts.model_fields)]


def count_batch(results: BatchResults) -> Tally:
    """Return the tally of a batch, with its groups."""
    rows = ResultRows(results.table)
    tally = _count_rows(rows)
    tally.ran_out = results.ran_out
    tally.groups = {field: _groups(values, rows) for field, values in results.groups.items()}
    return tally


def count_table(table: pa.Table) -> Tally:
    """Return all that the columns of stored results can tell."""
    return _count_rows(ResultRows(table))


def _count_rows(rows: ResultRows) -> Tally:
    totals = {kind: int(np.count_nonzero(rows[kind])) for kind in _COUNTED}
    exact_counts = to_numpy(rows.column("count"))[rows.true("count_exact")]
    bit_lengths = np.minimum(np.frexp(exact_counts)[1], 63)
    history = rows.column("history")
    errors = decoded(rows.column("error_code").drop_null()).value_counts().to_pylist()
    return Tally(
        **dict(_counts(len(rows.table), totals)),
        errors={error["values"]: error["counts"] for error in errors},
        lower_bounds=int(np.count_nonzero(rows.false("count_exact"))),
        solution_counts={(1 << bits) >> 1: n for bits, n in _histogram(bit_lengths).items()},
        turn_counts=_histogram(np.diff(offsets_of(history))[is_valid(history)]),
    )


def _counts(rows: int, totals: dict[str, int]) -> Counts:
    verdicts = {verdict: totals.pop(verdict) for verdict in VERDICTS}
    return Counts.model_validate({"rows": rows, "verdicts": verdicts, **totals})


def _groups(values: pa.Array, rows: ResultRows) -> dict[str, Counts]:
    """Count the records of each value of a `group_by` field."""
    distinct = values.unique()
    first = distinct.take(pc.bottom_k_unstable(distinct, MOST_GROUPS + 2)).to_pylist()
    named = sorted(value for value in first if value not in (NO_VALUE, OTHER_VALUES))
    names = [*named[:MOST_GROUPS], NO_VALUE, OTHER_VALUES]
    places = pc.index_in(values, strings(names))
    group = np.where(is_valid(places), to_numpy(places), len(names) - 1)
    totals = {kind: _histogram(group[rows[kind]]) for kind in _COUNTED}
    return {
        names[at]: _counts(size, {name: each.get(at, 0) for name, each in totals.items()})
        for at, size in _histogram(group).items()
    }


def _histogram(values: NDArray[np.integer]) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values).tolist()) if n}
