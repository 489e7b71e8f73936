"""A run in one process, against the fastest copy of the same file to zstd Parquet, in CPU time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

import mmpipe
from benchmarks.shapes import SHAPES
from benchmarks.table import Row, show
from benchmarks.throughput import WORK, make
from benchmarks.workloads import as_table, baseline, make_puzzles
from mmpipe.config.run import load_config
from mmpipe.generate.tables import generate_tables
from mmpipe.job.spec import load_spec

HEADINGS = ("input", "mmpipe", "fastest copy", "ratio")
ROUNDS = 3

# polars fixes its threads when it is imported, so it gets a process of its own.
POLARS = """
import sys, time, polars
start = time.process_time()
polars.scan_parquet(sys.argv[1]).sink_parquet(sys.argv[2], compression="zstd")
print(time.process_time() - start)
"""


def polars_seconds(path):
    command = [sys.executable, "-c", POLARS, path, path.with_name("copy")]
    return float(subprocess.check_output(command, env=os.environ | {"POLARS_MAX_THREADS": "1"}))


def duckdb_seconds(path):
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    start = time.process_time()
    database.execute(
        f"copy (from '{path}') to '{path.with_name('copy')}' (format parquet, compression zstd)"
    )
    return time.process_time() - start


def fastest_copy(path, rounds):
    """The seconds of the faster copier, and its name."""
    copiers = {"polars": polars_seconds, "DuckDB": duckdb_seconds}
    return min((copy(path), name) for name, copy in copiers.items() for _ in range(rounds))


def run_seconds(path, feasible, puzzles, **reading):
    config = {"input": {"path": path, **reading}, "rules": "mastermind", "cluster": {"workers": 0}}
    config["output"] = {"path": path.with_name("out"), "puzzles": puzzles}
    start = time.process_time()
    summary = mmpipe.run(config, fresh=True)
    seconds = time.process_time() - start
    assert feasible in (None, summary.verdicts["feasible"]), "the run disagrees with the C baseline"
    return seconds


def make_as_configured(path, rows):
    """Write the first records of `make run`'s dataset, with their secrets and planted faults."""
    config = load_config(Path(__file__).parents[1] / "configs/big.yaml")
    tables = generate_tables(load_spec(config).rules, config.input.generate, 0, rows)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in (first, *tables):
            writer.write_table(table)


def compare(name, path, feasible, targets, **reading):
    copy, copier = fastest_copy(path, ROUNDS)
    for puzzles, target in targets.items():
        ours = min(run_seconds(path, feasible, puzzles, **reading) for _ in range(ROUNDS))
        measure = name if puzzles == "all" else "the same, with `output.puzzles: faulty`"
        yield Row(
            measure, f"{ours:.1f} s", f"{copier}, {copy:.1f} s", ours / copy, None, target, HEADINGS
        )


def measure(quick: bool = False) -> list[Row]:
    million = 100_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.parquet")
        feasible, name = make(path, 8 * million), f"{8 * million:,} `mastermind` puzzles"
        rows = list(compare(name, path, feasible, {"all": 1.5, "faulty": 1}))
        make_as_configured(path, 5 * million)
        name = f"the {5 * million:,} records of `make run`"
        rows += compare(name, path, None, {"all": None})
        puzzles, (write, reading) = make_puzzles(WORK, million // 2), SHAPES["chat.parquet"]
        write(path, as_table(WORK, puzzles).to_pylist())
        feasible, name = (baseline(WORK, puzzles)[0] > 0).sum(), f"{million // 2:,} chats"
        return [*rows, *compare(name, path, feasible, {"all": None}, **reading)]


if __name__ == "__main__":
    show(measure())
