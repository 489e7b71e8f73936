"""Peak memory of a whole run in one process, on files that are easy to read wastefully.

    python -m benchmarks.memory [WORD]      only the cases whose name holds WORD

Each case runs at two sizes, the second with ten times the rows. It needs Linux's /proc.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.table import Row, show
from benchmarks.workloads import WORKLOADS, as_table, make_puzzles

HEADINGS = ("file", "rows", "peak at a tenth of them", "peak, MiB")
MOST_MIB = 600
DISTINCT = 10_000  # puzzles, which are repeated to fill a file
RUN = """
import re, sys, mmpipe
summary = mmpipe.run(sys.argv[1])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(summary.rows, summary.verdicts["invalid"], int(peak) >> 10)
"""


def puzzles():
    work = WORKLOADS["mastermind"]
    return as_table(work, make_puzzles(work, DISTINCT))


def with_prompt(path, rows, size):
    """One prompt in every row, which Parquet stores once."""
    table = pa.concat_tables([puzzles()] * (rows // DISTINCT))
    prompt = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["Think. " * (size // 7)])
    pq.write_table(table.append_column("prompt", prompt), path, store_schema=False)


def turn_rows(path, rows):
    """Consecutive games of two rows each."""
    with path.open("w") as file:
        file.write("id,guess,exact,misplaced\n")
        file.writelines(f"game-{at},AABB,1,0\ngame-{at},CCDD,1,0\n" for at in range(rows))


def as_json(path, rows, before="", between="\n", after="\n"):
    some = between.join(map(json.dumps, puzzles().to_pylist()))
    with path.open("w") as file:
        for at in range(rows // DISTINCT):
            file.write((between if at else before) + some)
        file.write(after)


PROMPT_20, PROMPT_35 = partial(with_prompt, size=20_000), partial(with_prompt, size=35_000)
ARRAY = partial(as_json, before="[", between=", ", after="]")
DOCUMENT = partial(as_json, before='{"games": [', between=", ", after='], "model": "m"}')
WRONG_RULES = {"rules": "bulls-and-cows"}  # under which every record is invalid
IN_HEADER = {"input": {"records": "games"}, "output": {"keep": ["_document.model"]}}

#: What each case is, its file, how that is written, its rows, and settings.
CASES = [
    ("an unread 20 KB prompt", "a.parquet", PROMPT_20, 70_000, {}),
    ("an unread 35 KB prompt", "a.parquet", PROMPT_35, 70_000, {}),
    ("a kept 20 KB prompt", "a.parquet", PROMPT_20, 70_000, {"output": {"keep": ["prompt"]}}),
    ("invalid JSON lines", "a.jsonl", as_json, 70_000, WRONG_RULES),
    ("invalid records with a 20 KB prompt", "a.parquet", PROMPT_20, 10_000, WRONG_RULES),
    ("a JSON array, 106 MiB at first", "a.json", ARRAY, 420_000, {}),
    ("the same inside a document", "a.json", DOCUMENT, 420_000, IN_HEADER),
    ("games of turn rows", "a.csv", turn_rows, 300_000, {}),
]


def peak_mib(name, write, rows, settings):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name), rows)
        job = {"rules": "mastermind", "cluster": {"workers": 0}} | settings
        job["input"] = {"path": name} | job.get("input", {})
        job["output"] = {"path": "out"} | job.get("output", {})
        (config := Path(folder, "job.yaml")).write_text(json.dumps(job))
        told = subprocess.check_output([sys.executable, "-c", RUN, config])
    verified, invalid, peak = map(int, told.split())
    assert (verified, invalid) == (rows, rows if settings is WRONG_RULES else 0), told
    return peak


def measure(quick: bool = False, word: str = "") -> list[Row]:
    peak_mib("a.jsonl", as_json, DISTINCT, {})  # compiles the kernels, if they are not cached
    found = []
    for what, name, write, rows, settings in CASES:
        if word in what:
            rows = DISTINCT if quick else rows
            small = "" if quick else f"{peak_mib(name, write, rows, settings)} MiB"
            rows *= 1 if quick else 10
            peak = peak_mib(name, write, rows, settings)
            found.append(Row(what, f"{rows:,}", small, peak, at_most=MOST_MIB, headings=HEADINGS))
    return found


if __name__ == "__main__":
    show(measure(word="".join(sys.argv[1:])))
