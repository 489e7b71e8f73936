"""Pick a few faulty results to show, reading only the parts that hold one."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mmpipe.audit.causes import FirstFault
from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Counts, Tally
from mmpipe.engine.batch import Flags
from mmpipe.report.boards import board
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows

Row = dict[str, Any]

_COLUMNS = (*KIND_COLUMNS, "id", "source", "row", "error", "record", "history", "secret", "rules")
_COUNTED = ("count", "count_exact")
_EXPLAINED = ("conflict", "suspects", "explanation")
_KEYED = ("key_ok", "options_fit")

#: How many of each kind to show. Each error code is a kind too, of which one is shown.
_QUOTAS = {"infeasible": 4, "wrong_secret": 4, "wrong_label": 2, "wrong_key": 2, "unknown": 1}
_FIRST_FAULTS = 3

#: Once there is something to show, the search for rarer kinds stops here.
_MAX_ROWS, _MAX_PARTS = 100_000, 30


def first_faults(summary: Summary, parts: Sequence[Part]) -> list[FirstFault]:
    """Describe the first few faulty records, in the order of the results."""

    def faulty_rows() -> Iterator[Row]:
        for part in (part for part in parts if part.tally.faulty):
            tables = map(ResultRows, part.tables(_columns(summary)))
            rows = (row for results in tables for row in _rows(results, results["faulty"]))
            yield from islice(rows, part.tally.faulty)

    return [
        FirstFault(source=row["source"], row=row["row"], id=row["id"], reason=board(row).note)
        for row in islice(faulty_rows(), min(summary.faulty, _FIRST_FAULTS))
    ]


def sample_rows(summary: Summary, parts: Sequence[Part]) -> list[Row]:
    """Return the first few rows of each kind, from as many files as have that kind."""
    picks = _Picks(summary)
    rows_read = parts_read = 0
    for part in parts:
        wanted = picks.wanted_from(part)
        parts_read += bool(wanted)
        for table in part.tables(_columns(summary)) if wanted else ():
            results = ResultRows(table)
            for kind in wanted:
                for row in islice(_rows(results, _select(results, kind)), wanted[kind]):
                    picks.found[kind].append(row)
                    wanted[kind] -= 1
            rows_read += len(table)
            if picks.rows() and (rows_read >= _MAX_ROWS or parts_read >= _MAX_PARTS):
                return picks.rows()
            if not any(wanted.values()):
                break
    return picks.rows()


class _Picks:
    """The rows found so far. Each kind's quota is shared among the files that have that kind."""

    def __init__(self, summary: Summary) -> None:
        counts = _count_kinds(summary)
        self.found: dict[str, list[Row]] = {kind: [] for kind in counts}
        self._quotas = {kind: min(count, _QUOTAS.get(kind, 1)) for kind, count in counts.items()}
        sources = (summary.sources or {}).values()
        self._files = Counter(kind for each in sources for kind in _count_kinds(each))

    def rows(self) -> list[Row]:
        return [row for rows in self.found.values() for row in rows]

    def wanted_from(self, part: Part) -> dict[str, int]:
        lacking = {k: quota - len(self.found[k]) for k, quota in self._quotas.items()}
        if not any(lacking.values()):
            return {}
        wanted = {
            kind: min(count, lacking[kind], self._room(kind, part.source))
            for kind, count in _count_kinds(part.tally).items()
            if lacking.get(kind)
        }
        return {kind: count for kind, count in wanted.items() if count > 0}

    def _room(self, kind: str, source: str) -> int:
        """Return how many more rows a file may give, leaving room for the files to come."""
        earlier = [row["source"] for row in self.found[kind] if row["source"] != source]
        files_left = max(self._files[kind] - len(set(earlier)), 1)
        share = math.ceil((self._quotas[kind] - len(earlier)) / files_left)
        return share - (len(self.found[kind]) - len(earlier))


def _columns(summary: Summary) -> list[str]:
    explained = () if summary.diagnosis is None else _EXPLAINED
    keyed = () if summary.wrong_key is None else _KEYED
    return [*_COLUMNS, *_COUNTED, *explained, *keyed]


def _count_kinds(counts: Counts) -> dict[str, int]:
    """Count the rows of each kind that `_select` flags. With labels or keys, an upper bound."""
    infeasible = counts.verdicts["infeasible"]
    contradictory = counts.faulty - counts.verdicts["invalid"] - counts.wrong_label
    hidden = counts.wrong_secret if counts.labels else contradictory - infeasible
    kinds = {
        "infeasible": min(contradictory, infeasible),
        "wrong_secret": min(contradictory, hidden, counts.wrong_secret),
        "wrong_label": counts.wrong_label,
        "wrong_key": counts.wrong_key or 0,
        "unknown": counts.verdicts["unknown"],
        **(counts.errors if isinstance(counts, Tally) else {}),
    }
    return {kind: count for kind, count in kinds.items() if count}


def _rows(results: ResultRows, flags: Flags) -> Iterator[Row]:
    return (results.table.slice(int(at), 1).to_pylist()[0] for at in np.flatnonzero(flags))


def _select(results: ResultRows, kind: str) -> Flags:
    """Flag the rows to show for a kind or an error code, leaving out those of an earlier kind."""
    if kind not in _QUOTAS:
        return results.equal("error_code", kind)
    if kind == "infeasible":
        return results["infeasible"] & results["faulty"] & ~results["wrong_label"]
    if kind == "wrong_secret":
        return results["wrong_secret"] & results["feasible"] & ~results["wrong_label"]
    if kind == "wrong_key":
        return (
            results[kind] & results["feasible"] & ~results["wrong_secret"] & ~results["wrong_label"]
        )
    return results[kind]
