"""The same Mastermind puzzles in the shapes that real datasets have."""

import csv
import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.workloads import WORKLOADS, as_table, baseline, make_puzzles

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
            (writer := csv.writer(file)).writerow(header)
            writer.writerows(line for row in rows for line in cells(row))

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
    "array.json": (lambda path, rows: path.write_text(json.dumps(list(rows))), {}),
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


def write_shape(path, count):
    """Write puzzles in the shape that the file's name says. Return the C filter's counts."""
    work = WORKLOADS["mastermind"]
    puzzles = make_puzzles(work, count)
    batches = as_table(work, puzzles).to_batches(100_000)
    SHAPES[path.name][0](path, (row for batch in batches for row in batch.to_pylist()))
    return baseline(work, puzzles)[0]
