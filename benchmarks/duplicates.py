"""What seeking duplicates adds to `mmpipe run` on two workers, start-up included."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.scaling import MIB, run
from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, make_puzzles

TARGETS = {"exact": 1.6, "renamed": 2.5}
PLANTED = 1000
ROUNDS = 2
STEP = 1_000_000


def puzzles_from(start):
    work = WORKLOADS["mastermind"]
    ids = pa.array(np.arange(start, start + STEP)).cast(pa.string())
    return as_table(work, make_puzzles(work, STEP, start // STEP)).set_column(0, "id", ids)


def make_input(folder, rows):
    """Write puzzles with distinct ids, and a second file that repeats the first few."""
    folder.mkdir()
    pq.write_table(repeated := puzzles_from(0)[:PLANTED], folder / "repeated.parquet")
    with pq.ParquetWriter(folder / "puzzles.parquet", repeated.schema) as writer:
        for start in range(0, rows, STEP):
            writer.write_table(puzzles_from(start))


def run_level(folder, level, *sets):
    usage = run(folder, f"verify.duplicates={level}", *sets)
    if level != "none":
        assert PLANTED <= usage.summary["duplicate"] < usage.summary["rows"] / 100
        assert usage.summary["duplicate_id"] == PLANTED
    return usage


def measure(quick: bool = False) -> list[Row]:
    rows, rounds = (2_000_000, 1) if quick else (20_000_000, ROUNDS)
    levels = ["none", *TARGETS]
    with tempfile.TemporaryDirectory() as name:
        make_input((folder := Path(name)) / "in", rows)
        run(folder, "verify.duplicates=renamed", "input.path=in/repeated.parquet")  # it compiles
        each_round = [{level: run_level(folder, level) for level in levels} for _ in range(rounds)]
    seconds = {level: min(each[level].seconds for each in each_round) for level in levels}
    memory = {level: max(each[level].memory for each in each_round) / MIB for level in levels}

    def compare(figures, unit, level, value, target, *headings):
        ours, plain = (f"{figures[each]:,.{int(unit == 's')}f} {unit}" for each in (level, "none"))
        return Row(f"`{level}`, {rows:,} puzzles", ours, plain, value, None, target, headings)

    times = "duplicates", "time", "a plain run", "ratio"
    peaks = "duplicates", "peak memory of all processes", "a plain run", "GiB"
    return [
        *(
            compare(seconds, "s", level, seconds[level] / seconds["none"], target, *times)
            for level, target in TARGETS.items()
        ),
        *(compare(memory, "MiB", level, memory[level] / 1024, 1.5, *peaks) for level in TARGETS),
    ]


if __name__ == "__main__":
    show(measure())
