"""A few results of each sort of fault, read from the first parts whose tallies promise one."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Tally

Row = dict[str, Any]

_PLAIN = "id source row verdict count count_exact secret_ok expected_ok error_code error record"
_COLUMNS = (*_PLAIN.split(), "history", "secret", "rules")
_EXPLAINED = ("conflict", "suspects", "explanation")

#: How many of each sort to show. Each error code is a sort too, of which one is shown.
_QUOTAS = {"infeasible": 4, "wrong_secret": 2, "wrong_label": 2, "unknown": 1}

#: Once there is something to show, the search for rarer sorts stops here.
_MOST_ROWS, _MOST_PARTS = 100_000, 30


def sample_rows(summary: Summary, parts: Sequence[Part]) -> list[Row]:
    promised = _promised(summary)
    wanted = {sort: min(count, _QUOTAS.get(sort, 1)) for sort, count in promised.items()}
    found: dict[str, list[Row]] = {sort: [] for sort in wanted}
    columns = _COLUMNS if summary.diagnosis is None else _COLUMNS + _EXPLAINED
    rows_read = parts_read = 0
    for part in parts:
        aims = {
            sort: min(len(found[sort]) + count, wanted[sort])
            for sort, count in _promised(part.tally).items()
            if len(found.get(sort, ())) < wanted.get(sort, 0)
        }
        parts_read += bool(aims)
        for table in part.tables(columns) if aims else ():
            for sort in aims:
                found[sort] += _first(table, sort, wanted[sort] - len(found[sort]))
            rows_read += len(table)
            if any(found.values()) and (rows_read >= _MOST_ROWS or parts_read >= _MOST_PARTS):
                return [row for rows in found.values() for row in rows]
            if all(len(found[sort]) >= aim for sort, aim in aims.items()):
                break
    return [row for rows in found.values() for row in rows]


def _promised(tally: Tally) -> dict[str, int]:
    """How many rows of each sort there are. With labels, the first two are upper bounds."""
    infeasible = tally.verdicts["infeasible"]
    contradictory = tally.faulty - tally.verdicts["invalid"] - tally.wrong_label
    hidden = tally.wrong_secret if tally.labels else contradictory - infeasible
    counts = {
        "infeasible": min(contradictory, infeasible),
        "wrong_secret": min(contradictory, hidden),  # and yet feasible
        "wrong_label": tally.wrong_label,
        "unknown": tally.verdicts["unknown"],
    }
    return {sort: count for sort, count in (counts | tally.errors).items() if count}


def _first(table: pa.Table, sort: str, count: int) -> list[Row]:
    # No Python value is made into an Arrow one here, as that would import pandas.
    def has(column: str, word: str) -> pa.ChunkedArray:
        return pc.starts_with(table[column], word)

    if not count:
        return []
    wrong_secret = pc.invert(table["secret_ok"])
    if sort == "wrong_label":
        chosen = pc.invert(table["expected_ok"])
    elif sort == "wrong_secret":
        label_fine = pc.or_kleene(pc.is_null(table["expected_ok"]), table["expected_ok"])
        chosen = pc.and_(pc.and_(wrong_secret, label_fine), has("verdict", "feasible"))
    elif sort == "infeasible":
        unlabelled = pc.and_(has("verdict", sort), pc.is_null(table["expected_ok"]))
        chosen = pc.or_kleene(unlabelled, pc.and_(wrong_secret, table["expected_ok"]))
    else:
        chosen = has("verdict" if sort == "unknown" else "error_code", sort)
    places = pc.indices_nonzero(chosen.combine_chunks())[:count].to_pylist()
    return [table.slice(place, 1).to_pylist()[0] for place in places]
