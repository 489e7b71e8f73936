"""What `explain` costs: `verify_table` with it and without, in CPU time."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

import mmpipe
from benchmarks.filters import TARGETS, microseconds, timed
from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, Puzzles, as_table, baseline, make_puzzles

CHECKED = 100  # puzzles whose `remaining` the C baseline counts again


def check_remaining(name, puzzles, redacted_errors):
    work = WORKLOADS[name]
    remaining = pc.list_flatten(redacted_errors["remaining"]).to_numpy().reshape(-1, work.turns)
    for turns in range(1, work.turns + 1):
        columns = puzzles.guesses, puzzles.exact, puzzles.common
        opening = Puzzles(*(column[:CHECKED, :turns].copy() for column in columns))
        counts, _ = baseline(replace(work, turns=turns), opening)
        if not np.array_equal(counts, remaining[:CHECKED, turns - 1]):
            raise AssertionError(f"{name}: `remaining` differs from the baseline's at turn {turns}")


def compare(name, quick):
    work, (_, rows) = WORKLOADS[name], TARGETS[name]
    puzzles = make_puzzles(work, rows // (16 if quick else 2))
    table = as_table(work, puzzles)
    check_remaining(name, puzzles, mmpipe.verify_table(table, rules=work.rules, explain=True))
    seconds = {False: [], True: []}
    for _ in range(1 if quick else 9):
        for explain, rounds in seconds.items():
            _, taken = timed(mmpipe.verify_table, table, rules=work.rules, explain=explain)
            rounds.append(taken / len(table))
    plain, redacted_errors = map(min, seconds.values())
    return Row(
        f"`{name}`: cost of `explain`, in plain runs",
        microseconds(redacted_errors),
        microseconds(plain),
        redacted_errors / plain,
        at_most=10,
    )


def measure(quick: bool = False) -> list[Row]:
    return [compare(name, quick) for name in WORKLOADS]


if __name__ == "__main__":
    show(measure())
