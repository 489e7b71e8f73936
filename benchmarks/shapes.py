"""The same puzzles in the shapes that real datasets have: a whole run against DuckDB's copy.

    python -m benchmarks.shapes [ROWS] [SHAPE...]

Both sides use one core, and are timed in CPU seconds. DuckDB only reads the file and writes it
as zstd Parquet. Every shape must give the C baseline's counts.
"""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import mmpipe
from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, baseline, make_puzzles
from mmpipe.validate.turn_pattern import turn_pattern

HEADINGS = ("shape", "mmpipe, a puzzle", "DuckDB's copy", "ratio")
COLOURS = dict(zip("ABCDEF", ["red", "blue", "green", "yellow", "orange", "purple"], strict=True))
PROMPT = "You are playing Mastermind. Reason step by step, then give one guess. " * 10
CHAT = {
    "fields": {"history": "messages[?role == 'user'].content"},
    "pattern": r"Guess (?P<guess>\w+): (?P<feedback>[^.]+)",
}


def lists(row):
    return row | {"history": [[t["guess"], [t["exact"], t["misplaced"]]] for t in row["history"]]}


def colours(row):
    turns = [[[COLOURS[s] for s in guess], score] for guess, score in lists(row)["history"]]
    game = {"code_length": 4, "possible_colors": list(COLOURS.values())}
    return {"id": row["id"], "game": game, "guess_history": turns}


def ragged(row):
    """Fields that nobody reads, and whose keys and types change from record to record."""
    rng = random.Random(row["id"])
    notes = {f"k{rng.randrange(50)}": rng.choice([1, 0.5, "x", None]) for _ in range(2)}
    return row | {"rewards": [0, 0.5, 1], "notes": notes}


def chat(row):
    rng, messages = random.Random(row["id"]), [{"role": "system", "content": PROMPT}]
    for t in row["history"]:
        thought = " ".join(rng.choices(PROMPT.split()[:12], k=20))
        told = f"Guess {t['guess']}: {t['exact']} black, {t['misplaced']} white."
        messages += [{"role": "assistant", "content": thought}, {"role": "user", "content": told}]
    return {"id": row["id"], "messages": messages}


def lines(shape=lambda row: row, opener=open):
    def write(path, rows):
        with opener(path, "wt") as file:
            file.writelines(json.dumps(shape(row)) + "\n" for row in rows)

    return write


def parquet(shape=lambda row: row):
    return lambda path, rows: pq.write_table(pa.Table.from_pylist(list(map(shape, rows))), path)


def sheet(header, cells):
    def write(path, rows):
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([header, *(line for row in rows for line in cells(row))])

    return write


#: A file's name, how it is written, and the config's `input` keys that read it.
SHAPES = {
    "objects.parquet": (parquet(), {}),
    "objects.jsonl": (lines(), {}),
    "objects.jsonl.gz": (lines(opener=gzip.open), {}),
    "lists.jsonl": (lines(lists), {}),
    "colours.jsonl": (
        lines(colours),
        {
            "fields": {
                "history": "guess_history",
                "rules": "{length: game.code_length, alphabet: game.possible_colors}",
            }
        },
    ),
    "ragged.jsonl": (lines(ragged), {}),
    "chat.jsonl": (lines(chat), CHAT),
    "chat.parquet": (parquet(chat), CHAT),
    "array.json": (lambda path, rows: path.write_text(json.dumps(rows)), {}),
    "turns.csv": (
        sheet(
            ["id", "guess", "exact", "misplaced"],
            lambda row: ([row["id"], *turn.values()] for turn in row["history"]),
        ),
        {},
    ),
    "cells.csv": (
        sheet(["id", "history"], lambda row: [[row["id"], json.dumps(row["history"])]]),
        {},
    ),
}


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def verify(path, keys):
    out, config = Path(tempfile.mkdtemp(dir=path.parent)), path.with_name("job.yaml")
    job = {"input": {"path": str(path), **keys}, "output": {"path": str(out)}}
    config.write_text(json.dumps(job | {"rules": "mastermind", "cluster": {"workers": 0}}))
    turn_pattern.cache_clear()  # it remembers the texts of the last run
    seconds = cpu_seconds(lambda: mmpipe.run(config))
    return seconds, pq.read_table(out, columns=["count"])["count"].to_pylist()


def compare(count, names=()):
    """Yield a row for each shape. Each side's time is the lesser of two runs."""
    work = WORKLOADS["mastermind"]
    puzzles = make_puzzles(work, count)
    table, counts = as_table(work, puzzles), baseline(work, puzzles)[0].tolist()
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    for name in names or SHAPES:
        write, keys = SHAPES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            write(path, table[:1000].to_pylist())
            verify(path, keys)  # loads the code
            write(path, table.to_pylist())
            ours, found = min(verify(path, keys) for _ in range(2))
            assert found == counts, f"{name}: counts differ from the baseline's"
            copy = f"copy (from '{path}') to '{folder}/copy' (format parquet, compression zstd)"
            theirs = min(cpu_seconds(partial(database.execute, copy)) for _ in range(2))
        each = [f"{seconds / count * 1e6:.1f} µs" for seconds in (ours, theirs)]
        yield Row(f"`{name}`", *each, ours / theirs, at_most=3, headings=HEADINGS)


def measure(quick: bool = False) -> list[Row]:
    return list(compare(20_000 if quick else 300_000))


if __name__ == "__main__":
    show(list(compare(int(sys.argv[1]), sys.argv[2:])) if sys.argv[1:] else measure())
