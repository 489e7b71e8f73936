"""A run in one process, against a copy of the same file to zstd Parquet on one thread, in CPU time.

python -m benchmarks.copying [SHAPE...]      only those of `shapes.SHAPES`
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

import mmpipe
from benchmarks.shapes import SHAPES, write_shape
from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, baseline, make_puzzles
from mmpipe.config.run import load_config
from mmpipe.generate.records import Dataset
from mmpipe.read.wordlist import load_spec

HEADINGS = ("input", "mmpipe", "copy", "ratio")
SHAPE_TARGETS = {"objects.jsonl": 2, "lists.jsonl": 2}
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


DUCKDB = {"DuckDB": duckdb_seconds}
BOTH = DUCKDB | {"polars": polars_seconds}


def run_seconds(path, **reading):
    config = {"input": {"path": path, **reading}, "rules": "mastermind", "cluster": {"workers": 0}}
    start = time.process_time()
    mmpipe.run(config | {"output": {"path": path.with_name("out")}}, fresh=True)
    return time.process_time() - start


def compare(title, path, counts, copiers, target, **reading):
    """Return the row for one file, whose results must have the C filter's `counts`, if given."""
    copy, copier = min((copy(path), name) for name, copy in copiers.items() for _ in range(ROUNDS))
    ours = min(run_seconds(path, **reading) for _ in range(ROUNDS))
    found = pq.read_table(path.with_name("out"), columns=["count"])["count"]
    assert counts is None or list(counts) == found.to_pylist(), "the C filter's counts differ"
    times = f"{ours:.2f} s", f"{copier}, {copy:.2f} s"
    return Row(title, *times, ours / copy, None, target, HEADINGS)


def write_tables(path, tables):
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def plain_parquet(folder, step):
    work, path, counts = WORKLOADS["mastermind"], folder / "plain.parquet", []

    def table(seed):
        puzzles = make_puzzles(work, step, seed)
        counts.extend(baseline(work, puzzles)[0].tolist())
        return as_table(work, puzzles)

    write_tables(path, map(table, range(8)))
    return compare(f"{8 * step:,} puzzles in Parquet", path, counts, BOTH, 1.5)


def as_make_run(folder, rows):
    """The records of `make run`, with their secrets and planted faults."""
    config, path = load_config(Path(__file__).parents[1] / "configs/big.yaml"), folder / "a.parquet"
    write_tables(path, Dataset(load_spec(config).rules, config.input.generate).tables(range(rows)))
    return compare(f"the {rows:,} records of `make run`", path, None, BOTH, 1.9)


def shape(name, rows):
    with tempfile.TemporaryDirectory() as folder:
        counts = write_shape(path := Path(folder, name), rows)
        return compare(
            f"`{name}`", path, counts, DUCKDB, SHAPE_TARGETS.get(name), **SHAPES[name][1]
        )


def measure(quick: bool = False) -> list[Row]:
    million = 100_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        rows = [plain_parquet(Path(folder), million), as_make_run(Path(folder), 5 * million)]
    return [*rows, *(shape(name, 20_000 if quick else 300_000) for name in SHAPES)]


if __name__ == "__main__":
    show([shape(name, 300_000) for name in sys.argv[1:]] or measure())
