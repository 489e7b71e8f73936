"""Count the kinds of record. Counts merge in any order, so they do not depend on the shards."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from mmpipe.columnar.arrays import decoded, to_numpy
from mmpipe.columnar.grouping import MOST_GROUPS, OTHER_VALUES, Additive, Grouping, transposed
from mmpipe.config.sections import NO_VALUE
from mmpipe.game.verdicts import AnswerVerdict, Verdict
from mmpipe.grading.counts import PlayCounts, count_play
from mmpipe.results.kinds import KINDS, ResultRows

if TYPE_CHECKING:
    from mmpipe.results.verify import BatchResults

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Counts(Additive):
    """The number of records of each kind, as `results.kinds` defines them."""

    rows: int = 0
    verdicts: dict[Verdict, int] = Field(default_factory=lambda: dict.fromkeys(VERDICTS, 0))
    unique: int = 0
    """Puzzles that exactly one code fits."""
    ambiguous: int = 0
    """Puzzles that more than one code fits."""
    secrets: int = 0
    """Records whose secret was checked."""
    wrong_secret: int = 0
    labels: int = 0
    """Records whose `expected` label was checked."""
    wrong_label: int = 0
    unconfirmed: int = 0
    """Records whose `expected_count` the budget was too short to check."""
    faulty: int = 0
    """Records that are invalid, have a wrong secret, label or key, or are infeasible unlabelled."""
    wrong_key: int | None = None
    """With `fields.key`: records whose key is not the only option that fits."""
    duplicate: int | None = None
    """With `verify.duplicates`: records with the key of an original in their split."""
    duplicate_id: int | None = None
    """With `verify.duplicates`, or a gate on it: records that repeat an id of their split."""
    leak: int | None = None
    """With `verify.duplicates`: records whose key a smaller split has too."""
    skipped_turns: int | None = None
    """With `bad_turns: skip`: turns that could not be read, and were left out."""
    answers: dict[AnswerVerdict, int] | None = None
    """With `fields.answer`: the valid records by `answer_verdict`."""
    play: PlayCounts | None = None
    """With `verify.play`: how the games were played."""

    def count_of(self, kind: str) -> int | None:
        """Return the number of records of a kind, or None if the run did not look for it."""
        number: int | None = (dict(self) | dict(self.verdicts.items()))[kind]
        return number


class Tally(Counts):
    """All that a summary says about the records."""

    errors: dict[str, int] = {}
    """Invalid records, by error code."""
    ran_out: int = 0
    """Puzzles that ran out of budget."""
    slow_path: int | None = None
    """Records that the model read one by one, and not a column at a time."""
    key_fallbacks: int | None = None
    """With `duplicates: renamed`: puzzles too symmetric for the budget, keyed as `reordered`."""
    keyless: int | None = None
    """With `duplicates`: valid records that have no `puzzle_key`, and so were not compared."""
    no_word_list: int | None = None
    """Puzzles of a game of words that has no word list, so that every string was counted."""
    lower_bounds: int = 0
    """Puzzles whose count is only a lower bound."""
    solution_counts: dict[int, int] = {}
    """Puzzles by exact count: 0, 1, 2 to 3, 4 to 7 and so on, each range under its least count."""
    turn_counts: dict[int, int] = {}
    """Puzzles by number of turns."""
    groups: dict[str, dict[str, Counts]] = {}
    """For each field of `output.group_by`, the counts for each of its values."""

    def add(self, other: Additive) -> None:
        super().add(other)
        self.groups = {field: _capped(groups) for field, groups in self.groups.items()}


def _capped(groups: Mapping[str, Counts]) -> dict[str, Counts]:
    """Keep the first groups in sort order, and merge the rest.

    A value that is among the first overall is so in every shard, so its counts stay complete.
    """
    named = sorted(groups.keys() - {NO_VALUE, OTHER_VALUES})
    kept = {value: groups[value] for value in [*named[:MOST_GROUPS], NO_VALUE] if value in groups}
    if rest := [counts for value, counts in groups.items() if value not in kept]:
        kept[OTHER_VALUES] = sum(rest, Counts())
    return kept


def count_batch(results: "BatchResults") -> Tally:
    """Return the tally of a batch, with its groups."""
    rows = ResultRows(results.counted)
    tally = _tally(rows, to_numpy(rows.column("turns"))[rows.known("turns")])
    tally.ran_out = int(np.count_nonzero(rows.true("ran_out")))
    tally.slow_path = results.observations.slow_path
    tally.no_word_list = results.observations.unlisted
    if rows.has("puzzle_key"):
        tally.keyless = int(np.count_nonzero(~rows.known("puzzle_key") & ~rows["invalid"]))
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

    kinds = [kind for kind in KINDS if kind in Counts.model_fields]
    fields: dict[str, list[Any]] = {kind: grouping.count(rows[kind]) for kind in kinds}
    fields["rows"] = grouping.count(rows.known("verdict"))
    fields["verdicts"] = by_text("verdict", VERDICTS)
    if not rows.has("key_ok"):
        del fields["wrong_key"]
    if rows.has("unconfirmed"):
        fields["unconfirmed"] = grouping.count(rows.true("unconfirmed"))
    if rows.has("answer_verdict"):
        fields["answers"] = by_text("answer_verdict", get_args(AnswerVerdict))
    if rows.has("skipped_turns"):
        fields["skipped_turns"] = grouping.sum(rows.lengths("skipped_turns"), rows.known("verdict"))
    if rows.has("initial_bits"):
        fields["play"] = count_play(rows.table, grouping)
    return [Counts(**each) for each in transposed(fields)]


def _histogram(values: NDArray[np.integer]) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values).tolist()) if n}
