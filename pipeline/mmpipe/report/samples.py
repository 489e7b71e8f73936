"""Pick a few results with each kind of fault, reading only the parts that hold one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Tally
from mmpipe.engine.batch import Flags
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows

Row = dict[str, Any]

_COLUMNS = (*KIND_COLUMNS, "id", "source", "row", "error", "record", "history", "secret", "rules")
_EXPLAINED = ("conflict", "suspects", "explanation")

#: How many of each kind to show. Each error code is a kind too, of which one is shown.
_QUOTAS = {"infeasible": 4, "wrong_secret": 2, "wrong_label": 2, "unknown": 1}

#: Once there is something to show, the search for rarer kinds stops here.
_MAX_ROWS, _MAX_PARTS = 100_000, 30


def sample_rows(summary: Summary, parts: Sequence[Part]) -> list[Row]:
    """Return the first few rows of each kind, in the order of `_QUOTAS` and then by error code."""
    counts = _count_kinds(summary)
    wanted = {kind: min(count, _QUOTAS.get(kind, 1)) for kind, count in counts.items()}
    found: dict[str, list[Row]] = {kind: [] for kind in wanted}
    columns = _COLUMNS if summary.diagnosis is None else _COLUMNS + _EXPLAINED
    rows_read = parts_read = 0
    for part in parts:
        targets = {
            kind: min(len(found[kind]) + count, wanted[kind])
            for kind, count in _count_kinds(part.tally).items()
            if len(found.get(kind, ())) < wanted.get(kind, 0)
        }
        parts_read += bool(targets)
        for table in part.tables(columns) if targets else ():
            results = ResultRows(table)
            for kind in targets:
                found[kind] += _first(results, kind, wanted[kind] - len(found[kind]))
            rows_read += len(table)
            if any(found.values()) and (rows_read >= _MAX_ROWS or parts_read >= _MAX_PARTS):
                return [row for rows in found.values() for row in rows]
            if all(len(found[kind]) >= target for kind, target in targets.items()):
                break
    return [row for rows in found.values() for row in rows]


def _count_kinds(tally: Tally) -> dict[str, int]:
    """Count the rows of each kind. With labels, the first two are upper bounds."""
    infeasible = tally.verdicts["infeasible"]
    contradictory = tally.faulty - tally.verdicts["invalid"] - tally.wrong_label
    hidden = tally.wrong_secret if tally.labels else contradictory - infeasible
    counts = {
        "infeasible": min(contradictory, infeasible),
        "wrong_secret": min(contradictory, hidden),  # and yet feasible
        "wrong_label": tally.wrong_label,
        "unknown": tally.verdicts["unknown"],
    }
    return {kind: count for kind, count in (counts | tally.errors).items() if count}


def _first(results: ResultRows, kind: str, count: int) -> list[Row]:
    places = np.flatnonzero(_select(results, kind))[:count].tolist()
    return [results.table.slice(place, 1).to_pylist()[0] for place in places]


def _select(results: ResultRows, kind: str) -> Flags:
    """Flag the rows to show for a kind or an error code. No row is shown under two."""
    if kind not in _QUOTAS:
        return results.equal("error_code", kind)
    if kind == "infeasible":
        return results["infeasible"] & results["faulty"] & ~results["wrong_label"]
    if kind == "wrong_secret":
        return results["wrong_secret"] & results["feasible"] & ~results["wrong_label"]
    return results[kind]
