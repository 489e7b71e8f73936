"""The tally of one table of results, column by column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.audit.tally import MOST_GROUPS, NO_VALUE, OTHER_VALUES, VERDICTS, Counts, Tally
from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, strings, to_numpy
from mmpipe.engine.batch import Flags

if TYPE_CHECKING:
    from mmpipe.results.batches import Verified

_LONGEST_GROUP_NAME = 200


def count_batch(verified: Verified) -> Tally:
    tally = count_table(verified.table)
    tally.ran_out = verified.ran_out
    if verified.groups:
        flags = _flags(verified.table)
        tally.groups = {field: _groups(each, flags) for field, each in verified.groups.items()}
    return tally


def count_table(table: pa.Table) -> Tally:
    """All that the result columns themselves can tell."""
    totals = {name: int(np.count_nonzero(flag)) for name, flag in _flags(table).items()}
    is_exact, is_lower_bound = _true_and_false(table, "count_exact")
    bit_lengths = np.minimum(np.frexp(to_numpy(_column(table, "count"))[is_exact])[1], 63)
    history = _column(table, "history")
    errors = _column(table, "error_code").drop_null().value_counts().to_pylist()
    return Tally(
        **dict(_counts(len(table), totals)),
        errors={error["values"]: error["counts"] for error in errors},
        lower_bounds=int(np.count_nonzero(is_lower_bound)),
        solution_counts={(1 << bits) >> 1: n for bits, n in _histogram(bit_lengths).items()},
        turn_counts=_histogram(np.diff(offsets_of(history))[is_valid(history)]),
    )


def _flags(table: pa.Table) -> dict[str, Flags]:
    """For each thing that is counted, the rows that it counts."""
    counts = _column(table, "count")
    is_counted, is_invalid = is_valid(counts), is_valid(_column(table, "error_code"))
    # Numbers are far quicker to compare than the verdict's text, and say the same.
    is_infeasible = is_counted & (to_numpy(counts) == 0)
    is_unique, is_not_unique = _true_and_false(table, "unique")
    right_secret, wrong_secret = _true_and_false(table, "secret_ok")
    right_label, wrong_label = _true_and_false(table, "expected_ok")
    return {
        "feasible": is_counted & ~is_infeasible,
        "infeasible": is_infeasible,
        "invalid": is_invalid,
        "unknown": ~is_counted & ~is_invalid,
        "unique": is_unique,
        "ambiguous": is_not_unique & ~is_infeasible,
        "secrets": right_secret | wrong_secret,
        "wrong_secret": wrong_secret,
        "labels": right_label | wrong_label,
        "wrong_label": wrong_label,
        "faulty": is_invalid | wrong_secret | wrong_label | (is_infeasible & ~right_label),
    }


def _counts(rows: int, totals: dict[str, int]) -> Counts:
    verdicts = {verdict: totals.pop(verdict) for verdict in VERDICTS}
    return Counts(rows=rows, verdicts=verdicts, **totals)


def _groups(values: pa.Array, flags: Mapping[str, Flags]) -> dict[str, Counts]:
    values = pc.utf8_slice_codeunits(decoded(values), 0, _LONGEST_GROUP_NAME)
    values = values.fill_null(strings([NO_VALUE])[0])
    distinct = values.unique()
    first = distinct.take(pc.bottom_k_unstable(distinct, MOST_GROUPS + 2)).to_pylist()
    named = sorted(value for value in first if value not in (NO_VALUE, OTHER_VALUES))
    names = [*named[:MOST_GROUPS], NO_VALUE, OTHER_VALUES]
    places = pc.index_in(values, strings(names))
    group = np.where(is_valid(places), to_numpy(places), len(names) - 1)
    totals = {name: _histogram(group[flag]) for name, flag in flags.items()}
    return {
        names[at]: _counts(rows, {name: each.get(at, 0) for name, each in totals.items()})
        for at, rows in _histogram(group).items()
    }


def _column(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _true_and_false(table: pa.Table, name: str) -> tuple[Flags, Flags]:
    column = _column(table, name)
    values, is_known = to_numpy(column), is_valid(column)
    return is_known & values, is_known & ~values


def _histogram(values: NDArray[np.integer]) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values).tolist()) if n}
