"""Cases for the formats, encodings and shapes in which records and word lists arrive."""

import gzip
import io
import json
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

import mmpipe
from tests.release import observations as see
from tests.release.configs import write_config

RECORDS = [
    {"id": "café", "history": [{"guess": "0456", "exact": 1, "misplaced": 0}], "secret": "0123"},
    {"id": "€2", "history": [{"guess": "0132", "exact": 2, "misplaced": 2}], "secret": "0123"},
]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
ARRAY = json.dumps(RECORDS, ensure_ascii=False, indent=1)
CSV = "id,guess,bulls,cows,secret\ncafé,0456,1,0,0123\ncafé,0132,2,2,\n€2,0456,1,0,\n"
CELLS = 'id,history\na,"[[""0456"", 1, 0]]"\nb,"[(\'0132\', \'2A2B\')]"\n'
WORDS = "crane\nslate\n\nplank\nBLANK\nplant\nplank\n"
MARK = "\ufeff"


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def indexed_parquet():
    pd.DataFrame(RECORDS).set_index("id").to_parquet(sink := io.BytesIO())
    return sink.getvalue()


FILES = {
    "plain.jsonl": JSONL,
    "blank-lines.ndjson": JSONL.replace("\n", "\n\n"),
    "bom.jsonl": MARK + JSONL,
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "utf-16.jsonl": (MARK + JSONL).encode("utf-16-le"),
    "utf-16-be.jsonl": (MARK + JSONL).encode("utf-16-be"),
    "utf-32.jsonl": (MARK + JSONL).encode("utf-32-le"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.jsonl.zst": zstd(JSONL),
    "gzip-unnamed.jsonl": gzip.compress(JSONL.encode()),
    "array.json": ARRAY,
    "array-bom.json": MARK + ARRAY,
    "array-utf-16.json": (MARK + ARRAY).encode("utf-16-le"),
    "array.jsonl": ARRAY,
    "lines.json": JSONL,
    "unknown.dat": JSONL,
    "turns.csv": CSV,
    "bom.csv": MARK + CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "utf-16.tsv": (MARK + CSV.replace(",", "\t")).encode("utf-16-le"),
    "semicolons.csv": CSV.replace(",", ";"),
    "titled.csv": "Games of May\n\n" + CSV,
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.csv.zst": zstd(CSV),
    "cells.csv": CELLS,
    "indexed.pq": indexed_parquet(),
}
WORD_LISTS = {
    "plain": WORDS.encode(),
    "bom and crlf": (MARK + WORDS.replace("\n", "\r\n")).encode(),
    "cr": WORDS.replace("\n", "\r").encode(),
    "utf-16": (MARK + WORDS).encode("utf-16-le"),
}
RECIPES = {
    "agent-log.jsonl": (
        {"fields": {"history": "turns[?parsed]", "rules": "{length: config.num_pegs}"}},
        {"length": 4, "alphabet": "0123456"},
    ),
    "chat.jsonl": (
        {
            "fields": {"history": "messages[?role == 'user'].content"},
            "pattern": r"Submitted \[(?P<guess>[^]]+)\]\. Feedback: (?P<feedback>[^.]+)",
        },
        {"length": 4, "alphabet": "0123456"},
    ),
    "colours.jsonl": (
        {
            "fields": {
                "history": "guess_history",
                "secret": "game.secret_code",
                "rules": "{length: game.code_length, alphabet: game.possible_colors}",
            }
        },
        None,
    ),
    "turn-rows.csv": ({"fields": {"id": "game"}}, "bulls-and-cows"),
}


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(path, rules="bulls-and-cows", keep=None, **keys):
    output = {"path": "out", "keep": keep}
    mmpipe.run(write_config(input={"path": path, **keys}, rules=rules, output=output))
    seen = see.results()["values"]
    names = ("id", "source", "row", "count", "history", "secret", "secret_ok", "extra")
    return {name: seen[name] for name in names if name in seen}


def saved_as(name, content, **keys):
    write(name, content)
    return read(name, **keys)


def word_list(content):
    write("words.txt", content)
    write("clue.jsonl", '{"history": [["crane", "--GG-"]], "secret": "plank"}')
    seen = read("clue.jsonl", {"preset": "wordle", "codes": "words.txt"})
    return seen | {"examples": see.results()["values"]["examples"]}


def tree(path):
    for name in ("day=1/a.jsonl", "day=2/b.jsonl", "day=2/_skipped.jsonl", ".hidden/c.jsonl"):
        write(f"logs/{name}", JSONL)
    return read(path, keep=["day"])


def config_saved_as(encoding):
    text = Path(write_config()).read_text()
    write("job.yaml", f"{MARK}# café\r\n{text}".encode(encoding))
    return {"rows": mmpipe.run("job.yaml").rows}


CASES = {
    **{name: partial(saved_as, name, content) for name, content in FILES.items()},
    **{name: partial(read, name, rules, **keys) for name, (keys, rules) in RECIPES.items()},
    **{f"word list, {name}": partial(word_list, data) for name, data in WORD_LISTS.items()},
    "named encoding": partial(saved_as, "a.jsonl", JSONL.encode("cp1252"), encoding="cp1252"),
    "named format": partial(saved_as, "a.txt", CSV, format="csv"),
    "folder": partial(tree, "logs"),
    "glob": partial(tree, "logs/**/[b-z].jsonl"),
    "list": partial(tree, ["logs/day=2", "logs/day=1/a.jsonl"]),
    "config in utf-8": partial(config_saved_as, "utf-8"),
    "config in utf-16": partial(config_saved_as, "utf-16-le"),
}
