"""The tally of one table of results, column by column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.job.tally import MOST_GROUPS, NO_VALUE, OTHER_VALUES, VERDICTS, Counts, Tally

if TYPE_CHECKING:
    from mmpipe.records.verifier import Verified

_LONGEST_GROUP_NAME = 200


def count(verified: Verified) -> Tally:
    tally = count_table(verified.table)
    tally.ran_out = verified.ran_out
    if verified.groups:
        flags = _flags(verified.table)
        tally.groups = {field: _groups(each, flags) for field, each in verified.groups.items()}
    return tally


def count_table(table: pa.Table) -> Tally:
    """All that the result columns themselves can tell."""
    totals = {name: flag.true_count for name, flag in _flags(table).items()}
    exact = _numbers(table["count"].filter(table["count_exact"]))
    bit_lengths = np.minimum(np.frexp(exact)[1], 63)
    errors = table["error_code"].drop_null().value_counts().to_pylist()
    return Tally(
        **dict(_counts(len(table), totals)),
        errors={error["values"]: error["counts"] for error in errors},
        lower_bounds=len(table) - table["count"].null_count - len(exact),
        solution_counts={(1 << bits) >> 1: n for bits, n in _histogram(bit_lengths).items()},
        turn_counts=_histogram(_numbers(pc.list_value_length(table["history"]).drop_null())),
    )


def _flags(table: pa.Table) -> dict[str, pa.BooleanArray]:
    """For each thing that is counted, the rows that it counts. Null is false."""
    flags = {verdict: pc.equal(table["verdict"], verdict) for verdict in VERDICTS} | {
        "unique": table["unique"],
        "ambiguous": pc.greater(table["count"], 1),
        "secrets": table["secret_ok"].is_valid(),
        "wrong_secret": pc.invert(table["secret_ok"]),
        "labels": table["expected_ok"].is_valid(),
        "wrong_label": pc.invert(table["expected_ok"]),
    }
    return {name: flag.combine_chunks() for name, flag in flags.items()}


def _counts(rows: int, totals: dict[str, int]) -> Counts:
    verdicts = {verdict: totals.pop(verdict) for verdict in VERDICTS}
    return Counts(rows=rows, verdicts=verdicts, **totals)


def _groups(values: pa.Array, flags: dict[str, pa.BooleanArray]) -> dict[str, Counts]:
    values = pc.utf8_slice_codeunits(values.cast(pa.string()), 0, _LONGEST_GROUP_NAME)
    values = values.fill_null(NO_VALUE)
    distinct = values.unique()
    first = distinct.take(pc.bottom_k_unstable(distinct, MOST_GROUPS + 2)).to_pylist()
    named = [value for value in first if value not in (NO_VALUE, OTHER_VALUES)]
    names = [*named[:MOST_GROUPS], NO_VALUE, OTHER_VALUES]
    group = pc.index_in(values, pa.array(names)).fill_null(len(names) - 1)

    def sizes(members: pa.Array) -> list[int]:
        return list(map(int, np.bincount(_numbers(members), minlength=len(names))))

    totals = {name: sizes(group.filter(flag)) for name, flag in flags.items()}
    return {
        names[at]: _counts(rows, {name: each[at] for name, each in totals.items()})
        for at, rows in enumerate(sizes(group))
        if rows
    }


def _numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    return np.asarray(column, np.int64)


def _histogram(values: NDArray[np.integer]) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values).tolist()) if n}
