"""How `mmpipe run` grows: with rows, workers, shards and files."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from benchmarks.table import Row, show

CONFIG = "{input: {path: in}, output: {path: out}, rules: mastermind, cluster: {workers: 2}}"
LINE = '{"history": [{"guess": "ADFE", "exact": 2, "misplaced": 2}]}\n'
MIB = 1 << 20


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
    small, large = (run(folder, generated(folder, n)).memory / MIB for n in (rows // 10, rows))
    ours, other = f"{large:,.0f} MiB", f"{small:,.0f} MiB at {rows // 10:,}"
    return [
        Row(
            f"peak memory of all processes at {rows:,} rows, GiB",
            ours,
            "",
            large / 1024,
            at_most=1.5,
        ),
        Row("the same, against a tenth of the rows", ours, other, large / small, at_most=1.3),
    ]


def speed_up(folder, rows):
    rules = "rules={length: 10, alphabet: ABCDEFGH}"
    sets = rules, generated(folder, rows, rules, "input.generate.turns=9")
    one, two = (run(folder, *sets, f"cluster.workers={workers}") for workers in (1, 2))
    assert one.summary["solution_counts"] == two.summary["solution_counts"]
    title = f"two workers against one, on {rows:,} puzzles of 10 by 8"
    ours, other = f"{two.seconds:.1f} s", f"{one.seconds:.1f} s"
    return [Row(title, ours, other, one.seconds / two.seconds, at_least=1.7)]


def many_shards(folder, shards):
    """Each shard is one row and one task, so nearly all the cost is the task's own."""
    usages = []
    for count in (10, shards):
        (folder / "lines.jsonl").write_text(LINE * count)
        usages.append(run(folder, "input.path=lines.jsonl", "cluster.shard_rows=1"))
        assert usages[-1].summary["shards"]["total"] == usages[-1].summary["rows"] == count
    few, many = usages
    sizes = [f"{usage.scheduler_memory / MIB:,.0f} MiB" for usage in usages]
    growth = many.scheduler_memory / few.scheduler_memory
    rows = [
        Row(f"{shards:,} shards, a second", f"{many.seconds:.0f} s", "", shards / many.seconds),
        Row("the scheduler's memory then", sizes[1], f"{sizes[0]} at 10 shards", growth),
    ]
    for place in ("scheduler", "client"):
        each = (getattr(many, f"{place}_cpu") - getattr(few, f"{place}_cpu")) / (shards - 10)
        rows.append(
            Row(
                f"tasks a second that the {place} could bear",
                f"{each * 1e3:.2f} ms of CPU each",
                "",
                1 / each,
            )
        )
    return rows


def tiny_files(folder, files):
    (folder / "tiny").mkdir()
    for number in range(files):
        (folder / "tiny" / f"{number}.jsonl").write_text(LINE * 5)
    usage = run(folder, "input.path=tiny")
    assert usage.summary["rows"] == 5 * files
    return [
        Row(
            f"{files:,} files of 5 rows, a second",
            f"{usage.seconds:.1f} s",
            "",
            files / usage.seconds,
        )
    ]


def measure(quick: bool = False) -> list[Row]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = [
            *memory(folder, 2_000_000 if quick else 20_000_000),
            *speed_up(folder, 20_000 if quick else 500_000),
            *many_shards(folder, 2000 if quick else 10_000),
            *tiny_files(folder, 500 if quick else 5000),
        ]
    return [replace(row, headings=("measure", "mmpipe", "compared with", "figure")) for row in rows]


if __name__ == "__main__":
    show(measure(quick="--quick" in sys.argv))
