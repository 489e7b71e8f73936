"""`mmpipe run` on two workers, start-up included, against a copy of the same data by pyarrow."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.json
import pyarrow.parquet as pq

from benchmarks.scaling import CONFIG
from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, baseline, make_puzzles
from mmpipe.results.writers import table_writer

WORK = WORKLOADS["mastermind"]
HEADINGS = ("run", "mmpipe", "compared with", "ratio")
ROUNDS = 3


def make(path, rows):
    """Write the puzzles, and return how many the C baseline finds feasible."""
    feasible, step = 0, min(rows, 1_000_000)
    schema = as_table(WORK, make_puzzles(WORK, 1)).schema
    with path.open("wb") as sink:
        is_parquet = path.suffix == ".parquet"
        writer = (
            pq.ParquetWriter(sink, schema) if is_parquet else table_writer("jsonl", sink, schema)
        )
        with writer as opened:
            for seed in range(rows // step):
                puzzles = make_puzzles(WORK, step, seed)
                (opened.write_table if is_parquet else opened)(as_table(WORK, puzzles))
                feasible += int((baseline(WORK, puzzles)[0] > 0).sum())
    return feasible


def copy_seconds(path):
    """Half of pyarrow's CPU time to read the file and write it as zstd Parquet."""
    start = time.process_time()
    if path.suffix == ".parquet":
        batches = pq.ParquetFile(path).iter_batches(use_threads=False)
    else:
        batches = pyarrow.json.open_json(path, pyarrow.json.ReadOptions(use_threads=False))
    first = next(batches)
    with pq.ParquetWriter(path.with_name("copy"), first.schema, compression="zstd") as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    return (time.process_time() - start) / 2


def run_seconds(path, feasible, *sets, **environment):
    folder = path.parent
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "job.yaml").write_text(CONFIG)
    sets = [f"--set={each}" for each in (f"input.path={path}", *sets)]
    start = time.monotonic()
    subprocess.run(
        [sys.executable, "-m", "mmpipe", "run", folder / "job.yaml", "--quiet", *sets],
        check=True,
        env=os.environ | environment,
    )
    seconds = time.monotonic() - start
    summary = json.loads((folder / "out/_summary.json").read_text())
    assert summary["verdicts"]["feasible"] == feasible, "the run disagrees with the C baseline"
    return seconds


def row(measure, ours, other, at_most):
    return Row(measure, f"{ours:.1f} s", f"{other:.1f} s", ours / other, None, at_most, HEADINGS)


def first_run(folder):
    feasible = make(path := folder / "small.parquet", 1_000_000)
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    cold, warm = (run_seconds(path, feasible, **cache) for _ in range(2))
    measure, headings = "a million puzzles", ("run", "first", "second", "seconds compiling")
    return Row(measure, f"{cold:.1f} s", f"{warm:.1f} s", cold - warm, None, 20, headings)


def against_a_copy(path, rows, rounds, target, with_jsonl_output):
    feasible = make(path, rows)
    times = [(run_seconds(path, feasible), copy_seconds(path)) for _ in range(rounds)]
    ours, copy = map(min, zip(*times, strict=True))
    yield row(f"a run over {rows:,} rows of {path.suffix[1:]}, to a copy", ours, copy, target)
    if with_jsonl_output:
        as_text = min(run_seconds(path, feasible, "output.format=jsonl") for _ in range(rounds))
        yield row("that run with JSONL output, to Parquet output", as_text, ours, 2)


def measure(quick: bool = False) -> list[Row]:
    million, rounds = (100_000, 1) if quick else (1_000_000, ROUNDS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [
            *against_a_copy(folder / "in.parquet", 20 * million, rounds, 1.7, True),
            *against_a_copy(folder / "in.jsonl", 5 * million, rounds, 2.5, False),
            first_run(folder),
        ]


if __name__ == "__main__":
    show(measure())
