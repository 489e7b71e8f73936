"""`mmpipe run` on two workers, from S3 to S3: what it fetches, and how it fares with faults."""

import io
import json
import random
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pyarrow.parquet as pq
import s3fs

from benchmarks.s3_proxy import DROP, LOSE, SLOW_DOWN, proxy, s3_server, storage_options
from benchmarks.table import Row, show
from mmpipe.config.input import GenerateConfig
from mmpipe.game.rulebook import PRESETS
from mmpipe.generate.records import Dataset
from mmpipe.results.writers import table_writer

FAULT_SHARE = 1 / 20
BYTES = ("first run on Parquet", "fetched", "stored", "ratio")
REQUESTS = ("first run on small objects", "requests", "objects", "for each")
FAULTS = ("one request in twenty fails", "right, with exit 0", "faults", "share")


def puzzles(rows, seed):
    config = GenerateConfig(count=rows, seed=seed, faults=0.05)
    return Dataset(PRESETS["mastermind"], config).table(range(rows))


def parquet(rows, seed=0, **options):
    pq.write_table(puzzles(rows, seed), sink := io.BytesIO(), **options)
    return sink.getvalue()


def jsonl(rows, seed=0):
    table, sink = puzzles(rows, seed), io.BytesIO()
    with table_writer("jsonl", sink, table.schema) as write:
        write(table)
    return sink.getvalue()


class Bucket:
    """A new bucket with these files under `in/`."""

    def __init__(self, port, files):
        self.port, self.name = port, uuid.uuid4().hex
        self.fs = s3fs.S3FileSystem(**storage_options(port), use_listings_cache=False)
        self.fs.mkdir(self.name)
        for name, data in files.items():
            self.fs.pipe_file(f"{self.name}/in/{name}", data)

    def run(self, output, choose_fault=lambda method, path: None):
        """Return a run's exit code, and the proxy that it went through."""
        with proxy(self.port, choose_fault) as seen, tempfile.TemporaryDirectory() as folder:
            config = {"rules": "mastermind", "fail_on": [], "cluster": {"workers": 2}}
            for side, path in (("input", "in"), ("output", output)):
                config[side] = {"path": f"s3://{self.name}/{path}", "storage_options": seen.options}
            (path := Path(folder, "job.yaml")).write_text(json.dumps(config))
            command = [sys.executable, "-m", "mmpipe", "run", path, "--quiet"]
            ended = subprocess.run(command, capture_output=True, text=True, check=False)
            if ended.returncode:
                print(ended.stderr, file=sys.stderr)
            return ended.returncode, seen

    def undisturbed(self, rows):
        """Run into `out/`, check that no record is missing, and return the proxy."""
        code, seen = self.run("out")
        if code or json.loads(self.fs.cat_file(f"{self.name}/out/_summary.json"))["rows"] != rows:
            raise AssertionError("the undisturbed run failed")
        return seen

    def results(self, output):
        parts = sorted(self.fs.glob(f"{self.name}/{output}/part-*"))
        return [pq.read_table(io.BytesIO(self.fs.cat_file(part))) for part in parts]


def fetched(port, name, count, rows, **options):
    files = {f"{seed}.parquet": parquet(rows, seed, **options) for seed in range(count)}
    seen = Bucket(port, files).undisturbed(count * rows)
    read = sum(size for path, size in seen.fetched.items() if "/in/" in path)
    stored = sum(map(len, files.values()))
    sizes = f"{read / 1e6:.1f} MB", f"{stored / 1e6:.1f} MB"
    return Row(name, *sizes, read / stored, at_most=1.25, headings=BYTES)


def requests(port, write, count):
    files = {f"{seed}.{write.__name__}": write(20, seed) for seed in range(count)}
    made = len(Bucket(port, files).undisturbed(count * 20).requests)
    name = f"`.{write.__name__}` files of 20 records"
    return Row(name, f"{made:,}", f"{count:,}", made / count, at_most=6, headings=REQUESTS)


def faults(port, runs):
    files = {f"{seed}.jsonl": jsonl(50, seed) for seed in range(20)}
    bucket = Bucket(port, files | {"large.parquet": parquet(300_000, row_group_size=100_000)})
    bucket.undisturbed(301_000)
    expected, right, injected = bucket.results("out"), 0, 0
    for seed in range(runs):
        chance = random.Random(seed)

        def choose_fault(method, path, chance=chance):
            return chance.choice([SLOW_DOWN, DROP, LOSE]) if chance.random() < FAULT_SHARE else None

        code, seen = bucket.run(f"out-{seed}", choose_fault)
        right += code == 0 and bucket.results(f"out-{seed}") == expected
        injected += len(seen.faults)
    counts = f"{right} of {runs}", f"{injected:,}"
    return Row("refused, dropped or unanswered", *counts, right / runs, at_least=1, headings=FAULTS)


def measure(quick: bool = False) -> list[Row]:
    rows, objects = (300_000, 100) if quick else (1_000_000, 200)
    with s3_server() as port:
        return [
            fetched(port, "one file, one row group", 1, rows),
            fetched(port, "one file, row groups of 50,000", 1, rows, row_group_size=50_000),
            fetched(port, "20 files", 20, rows // 20),
            requests(port, jsonl, objects),
            requests(port, parquet, objects),
            faults(port, 2 if quick else 20),
        ]


if __name__ == "__main__":
    show(measure("--quick" in sys.argv))
