"""Count the kinds of record in a table of results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mmpipe.columnar.arrays import decoded, to_numpy
from mmpipe.columnar.grouping import Grouping, transposed
from mmpipe.game.verdicts import AnswerVerdict
from mmpipe.grading.counts import count_play
from mmpipe.results.kinds import KINDS, ResultRows
from mmpipe.summary.counts import VERDICTS, Counts, Tally

if TYPE_CHECKING:
    from mmpipe.results.verify import BatchResults

#: A kind of record is counted if `Counts` has a field of its name.
_COUNTED = [kind for kind in KINDS if kind in Counts.model_fields]


def count_batch(results: BatchResults) -> Tally:
    """Return the tally of a batch, with its groups."""
    table = results.table
    for name, column in results.unwritten.items():
        table = table.append_column(name, column)
    rows = ResultRows(table)
    tally = _tally(rows, to_numpy(rows.column("turns"))[rows.known("turns")])
    tally.ran_out, tally.slow_path = results.ran_out, results.observations.slow_path
    tally.no_word_list = results.observations.unlisted
    if rows.has("key_fell_back"):
        tally.key_fallbacks = int(np.count_nonzero(rows.true("key_fell_back")))
    for field, names in results.groups.items():
        grouping = Grouping.by_name(names)
        groups = zip(grouping.names, _counts(rows, grouping), strict=True)
        tally.groups[field] = {name: counts for name, counts in groups if counts.rows}
    return tally


def count_table(table: pa.Table) -> Tally:
    """Return all that the columns of stored results can tell."""
    rows = ResultRows(table)
    return _tally(rows, rows.lengths("history")[rows.known("history")])


def _tally(rows: ResultRows, turns: NDArray[Any]) -> Tally:
    exact_counts = to_numpy(rows.column("count"))[rows.true("count_exact")]
    bit_lengths = np.minimum(np.frexp(exact_counts)[1], 63)
    errors = decoded(rows.column("error_code").drop_null()).value_counts().to_pylist()
    (counts,) = _counts(rows, Grouping.whole(len(rows.table)))
    return Tally(
        **dict(counts),
        errors={error["values"]: error["counts"] for error in errors},
        lower_bounds=int(np.count_nonzero(rows.false("count_exact"))),
        solution_counts={(1 << bits) >> 1: n for bits, n in _histogram(bit_lengths).items()},
        turn_counts=_histogram(turns),
    )


def _counts(rows: ResultRows, grouping: Grouping) -> list[Counts]:
    """Return each group's counts. One whose column the run lacks stays None."""

    def by_text(column: str, texts: tuple[str, ...]) -> list[dict[str, int]]:
        return transposed({text: grouping.count(rows.equal(column, text)) for text in texts})

    fields: dict[str, list[Any]] = {kind: grouping.count(rows[kind]) for kind in _COUNTED}
    fields["rows"] = grouping.count(rows.known("verdict"))
    fields["verdicts"] = by_text("verdict", VERDICTS)
    if not rows.has("key_ok"):
        del fields["wrong_key"]
    if rows.has("answer_verdict"):
        fields["answers"] = by_text("answer_verdict", get_args(AnswerVerdict))
    if rows.has("skipped_turns"):
        fields["skipped_turns"] = grouping.sum(rows.lengths("skipped_turns"), rows.known("verdict"))
    if rows.has("initial_bits"):
        fields["play"] = count_play(rows, grouping)
    return [Counts(**each) for each in transposed(fields)]


def _histogram(values: NDArray[np.integer]) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values).tolist()) if n}
