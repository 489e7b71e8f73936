"""How `mmpipe run` grows: with rows, workers, shards and files."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.hard_puzzles import TOO_HARD, save_mixed
from benchmarks.shapes import write_shape
from benchmarks.table import Row, show

CONFIG = """
input: {path: in}
output: {path: out}
rules: mastermind
cluster: {workers: 2}
fail_on: [invalid]
"""
LINE = '{"history": [{"guess": "ADFE", "exact": 2, "misplaced": 2}]}\n'
MIB = 1 << 20
#: Files that have no index of their records, as Parquet has, and are not plain lines.
LARGE_FILES = ("cells.csv", "turns.csv", "objects.jsonl.gz", "array.json")


@dataclass
class Usage:
    summary: dict
    seconds: float
    memory: int  # the peak of all processes' resident memory, shared pages counted in each
    client_cpu: float
    scheduler_cpu: float
    scheduler_memory: int


def run(folder, *sets):
    """One run into a new output, watched from outside."""
    out = tempfile.mkdtemp(dir=folder)
    (folder / "job.yaml").write_text(CONFIG)
    sets = [f"--set={each}" for each in (*sets, f"output.path={out}")]
    command = [sys.executable, "-m", "mmpipe", "run", "job.yaml", "--quiet", *sets]
    began, peak, cpu, most = time.monotonic(), 0, {}, {}
    client = psutil.Popen(command, cwd=folder, stdin=subprocess.DEVNULL)
    while client.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = {each: each.memory_info().rss for each in (client, *client.children(True))}
            peak = max(peak, sum(sizes.values()))
            for process, size in sizes.items():
                cpu[process] = sum(process.cpu_times()[:2])
                most[process] = max(most.get(process, 0), size)
        time.sleep(0.05)
    seconds = time.monotonic() - began
    assert client.returncode == 0, f"the run exited {client.returncode}"
    summary = json.loads(Path(out, "_summary.json").read_text())
    shutil.rmtree(out)
    _, scheduler, *_ = sorted(cpu, key=lambda each: (each.create_time(), each.pid))
    return Usage(summary, seconds, peak, cpu[client], cpu[scheduler], most[scheduler])


def generated(folder, count, *sets):
    """The setting that names a new dataset. Its first run, which may compile, is not measured."""
    path = f"input.path={tempfile.mkdtemp(dir=folder)}"
    assert run(folder, path, *sets, f"input.generate.count={count}").summary["rows"] == count
    return path


def memory(folder, rows):
    """The peak of all processes together, which must not grow with the rows."""
    small, large = (generated(folder, count) for count in (rows // 10, rows))
    headings = "all processes together", "time", "peak with a tenth of the rows", "peak, MiB"
    for level in ("none", "renamed"):
        few, many = (run(folder, each, f"verify.duplicates={level}") for each in (small, large))
        figures = f"{many.seconds:.1f} s", f"{few.memory / MIB:,.0f} MiB", many.memory / MIB
        title = f"{rows:,} puzzles in Parquet, `duplicates: {level}`"
        yield Row(title, *figures, at_most=1536, headings=headings)


def speed_up(folder, title, target, *sets):
    """Return the row for two workers against one, and the summary."""
    one, two = (run(folder, *sets, f"cluster.workers={workers}") for workers in (1, 2))
    assert one.summary["verdicts"] == two.summary["verdicts"]
    times = f"{two.seconds:.1f} s", f"{one.seconds:.1f} s"
    headings = "dataset", "two workers", "one worker", "speed-up"
    return Row(title, *times, one.seconds / two.seconds, target, None, headings), two.summary


def large_file(folder, name, rows):
    feasible = (write_shape(folder / name, rows) > 0).sum()
    row, summary = speed_up(folder, f"`{name}`, {rows:,} puzzles", 1.4, f"input.path={name}")
    assert summary["verdicts"]["feasible"] == feasible, "the run disagrees with the C filter"
    (folder / name).unlink()
    return row


def searched(folder, rows):
    rules = "rules={length: 10, alphabet: ABCDEFGH}"
    path = generated(folder, rows, rules, "input.generate.turns=9")
    return speed_up(folder, f"{rows:,} puzzles of 10x8", 1.4, rules, path)[0]


def hard_among_easy(folder, rows, budget):
    save_mixed(folder / "mixed.jsonl", rows, TOO_HARD)
    run(folder, path := "input.path=mixed.jsonl", "verify.budget_seconds=0.1")  # compiles
    title = f"{rows:,} puzzles, every hundredth using up a {budget} s budget"
    row, summary = speed_up(folder, title, 1.4, path, f"verify.budget_seconds={budget}")
    assert (summary["rows"], summary["ran_out"]) == (rows, rows // 100)
    return row


def many_shards(folder, shards):
    """Each shard is one row and one task, so nearly all the cost is the task's own."""
    usages = []
    for count in (10, shards):
        (folder / "lines.jsonl").write_text(LINE * count)
        usages.append(run(folder, "input.path=lines.jsonl", "cluster.shard_rows=1"))
        assert usages[-1].summary["shards"]["total"] == usages[-1].summary["rows"] == count
    few, many = usages
    large, small = many.scheduler_memory, few.scheduler_memory
    sizes = (f"{each / MIB:,.0f} MiB" for each in (large, small))
    growth = "the scheduler's memory", "peak", "with 10 shards", "ratio"
    rows = [Row(f"{shards:,} shards", *sizes, large / small, headings=growth)]
    for place in ("scheduler", "client"):
        each = (getattr(many, f"{place}_cpu") - getattr(few, f"{place}_cpu")) / (shards - 10)
        headings = "process", "CPU time a task", "", "tasks a second that it could bear"
        rows.append(Row(place, f"{each * 1e3:.2f} ms", "", 1 / each, headings=headings))
    return [*rows, rate(f"{shards:,} shards of one row", shards, many)]


def rate(name, count, usage):
    headings = "input", "a run", "", "a second"
    return Row(name, f"{usage.seconds:.1f} s", "", count / usage.seconds, headings=headings)


def tiny_files(folder, files):
    (folder / "tiny").mkdir()
    for number in range(files):
        (folder / "tiny" / f"{number}.jsonl").write_text(LINE * 5)
    usage = run(folder, "input.path=tiny")
    assert usage.summary["rows"] == 5 * files
    return [rate(f"{files:,} files of 5 rows", files, usage)]


def measure(quick: bool = False) -> list[Row]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        return [
            *memory(folder, 2_000_000 if quick else 20_000_000),
            *(large_file(folder, name, 300_000 if quick else 3_000_000) for name in LARGE_FILES),
            searched(folder, 20_000 if quick else 500_000),
            hard_among_easy(folder, *((1000, 1) if quick else (3000, 2))),
            *many_shards(folder, 2000 if quick else 10_000),
            *tiny_files(folder, 500 if quick else 5000),
        ]


if __name__ == "__main__":
    show(measure(quick="--quick" in sys.argv))
