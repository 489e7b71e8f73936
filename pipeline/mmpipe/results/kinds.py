"""The kinds of record. The summary, the gates, the report and the diagnosis select by these."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import is_valid, offsets_of, strings, to_numpy
from mmpipe.engine.batch import Flags, Ints
from mmpipe.game.verdicts import ErrorCode
from mmpipe.results.result import Result


class ResultRows:
    """A result table, indexed by kind of record: `rows["faulty"]` flags the faulty ones."""

    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self.table = table
        self._names = set(table.column_names)
        self._flags: dict[str, Flags] = {}

    def __getitem__(self, kind: str) -> Flags:
        if kind not in self._flags:
            self._flags[kind] = KINDS[kind](self)
        return self._flags[kind]

    def has(self, name: str) -> bool:
        return name in self._names

    def column(self, name: str) -> pa.Array:
        """Return a column as one array, of nulls if this run does not have the column."""
        if not self.has(name) and Result.model_fields[name].metadata:
            return pa.nulls(len(self.table), pa.bool_())
        column = self.table[name]
        if isinstance(column, pa.ChunkedArray):
            return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return column

    def lengths(self, name: str) -> Ints:
        """Return the length of each list in a column, and 0 for a null."""
        return np.where(self.known(name), np.diff(offsets_of(self.column(name))), 0)

    def known(self, name: str) -> Flags:
        """Flag the rows where a column is not null. `true`, `false` and `equal` flag no null."""
        return is_valid(self.column(name))

    def true(self, name: str) -> Flags:
        return _true(self.column(name))

    def false(self, name: str) -> Flags:
        return self.known(name) & ~self.true(name)

    def equal(self, name: str, text: str) -> Flags:
        column = self.column(name)
        if column.null_count == len(column):
            return np.zeros(len(column), bool)
        if not pa.types.is_dictionary(column.type):
            return _true(pc.equal(column, strings([text])[0]))
        texts = column.dictionary.to_pylist()
        if text not in texts:
            return np.zeros(len(column), bool)
        found: Flags = to_numpy(column.indices) == texts.index(text)
        return found & is_valid(column.indices)


def _true(flags: pa.Array) -> Flags:
    return is_valid(flags) & to_numpy(flags).astype(np.bool_, copy=False)


#: The columns that the kinds read in any run. With `fields.key`, they read `key_ok` too.
KIND_COLUMNS = ("verdict", "unique", "secret_ok", "expected_ok", "error_code")

KINDS: Mapping[str, Callable[[ResultRows], Flags]] = {
    "feasible": lambda r: r.equal("verdict", "feasible"),
    "infeasible": lambda r: r.equal("verdict", "infeasible"),
    "invalid": lambda r: r.equal("verdict", "invalid"),
    "unknown": lambda r: r.equal("verdict", "unknown"),
    "unique": lambda r: r.true("unique"),
    "ambiguous": lambda r: r.false("unique") & r["feasible"],
    "secrets": lambda r: r.known("secret_ok"),
    "wrong_secret": lambda r: r.false("secret_ok"),
    "wrong_key": lambda r: r.false("key_ok"),
    "labels": lambda r: r.known("expected_ok"),
    "wrong_label": lambda r: r.false("expected_ok"),
    # A puzzle that is labelled infeasible, and is so, has no fault.
    "meant_infeasible": lambda r: r["infeasible"] & r.true("expected_ok"),
    "contradictory": lambda r: r["infeasible"] & ~r["meant_infeasible"],
    "faulty": lambda r: (
        r["invalid"] | r["contradictory"] | r["wrong_secret"] | r["wrong_label"] | r["wrong_key"]
    ),
    # The diagnosis compares the records that a wrong scorer may have made with the others.
    "misscored": lambda r: (
        r["contradictory"]
        | (r["wrong_secret"] & ~r["meant_infeasible"])
        | r.equal("error_code", ErrorCode.SCORE_RANGE)
    ),
    "well_scored": lambda r: (r["feasible"] | r.true("secret_ok")) & ~r["misscored"],
}
