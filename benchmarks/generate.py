"""How many mastermind puzzles of each kind one core makes in a second."""

import time
from typing import get_args

from benchmarks.table import Row, show
from mmpipe.config.generate import GenerateConfig, Kind
from mmpipe.engine.reference import consistent
from mmpipe.game.record import read_record
from mmpipe.game.rulebook import PRESETS
from mmpipe.generate.tables import generate_table

RULES = PRESETS["mastermind"]
HEADINGS = ("kind", "a puzzle", "", "puzzles a second")
TARGETS = {"minimal": 10_000}


def confirm(kind, table):
    """Hold a few of the timed puzzles to their kind, by the plain reference."""
    for record in map(read_record, table.slice(0, 10).to_pylist()):
        history, codes = record.history, consistent(RULES, record.history)
        right = not codes if kind == "infeasible" else record.secret in codes
        if kind in ("unique", "minimal"):
            right &= len(codes) == 1
        if kind == "minimal":
            shorter = (history[:turn] + history[turn + 1 :] for turn in range(len(history)))
            right &= all(len(consistent(RULES, turns)) > 1 for turns in shorter)
        if not right:
            raise AssertionError(f"puzzle {record.id} is not {kind}")


def measure(quick: bool = False) -> list[Row]:
    rows = []
    for kind in get_args(Kind):
        count = (1_000_000 if kind == "random" else 100_000) // (10 if quick else 1)
        generate_config = GenerateConfig(count=count, seed=1, kind=kind)
        generate_table(RULES, generate_config, 0, 100)  # compiles
        began = time.process_time()
        table = generate_table(RULES, generate_config, 0, count)
        seconds = time.process_time() - began
        confirm(kind, table)
        each, rate = f"{seconds / count * 1e6:.2f} µs", count / seconds
        rows.append(Row(f"`{kind}`", each, "", rate, TARGETS.get(kind), headings=HEADINGS))
    return rows


if __name__ == "__main__":
    show(measure())
