"""Kill or freeze a run's processes at seeded moments, and look for a row lost, doubled or stale.

The faults take turns through every stage that an undisturbed run logs. Each round changes the
settings, so that every stage has work to do, and the files left from the round before are wrong.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, pairwise
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.hard_puzzles import FAMILIES, save_mixed
from benchmarks.table import Row, show

COMMON = "{rules: mastermind, output: {path: out}, fail_on: [], cluster: {workers: 2}}"
GENERATED_ROWS, MIXED_ROWS = 60_000, 40_000
#: The settings of the two versions of each job.
GENERATED = [
    [
        f"input={{path: in, generate: {{count: {GENERATED_ROWS}, seed: {n}, faults: 0.05}}}}",
        "input.fields.split=secret == 'AAAA'",
        f"verify={{examples: {n}, duplicates: renamed}}",
        "export={path: kept, rejects: rejected, drop: [faulty, duplicate, leak]}",
        "cluster.shard_rows=2500",
    ]
    for n in (1, 2)
]
#: This one begins in its own process, and starts a cluster for its hard puzzles.
MIXED = [["input.path=mixed.jsonl", f"verify.examples={n}", "cluster.workers=auto"] for n in (1, 2)]
SLOW = FAMILIES["12x12"], 6  # turns. Solved well within the budget, so results do not vary

KILLED_RUN, KILLED_WORKER, KILLED_CLUSTER = "run killed", "worker killed", "scheduler killed"
FROZEN_WORKER, FROZEN_RUN = "worker frozen", "run frozen, then continued"
FAULTS = (KILLED_RUN, KILLED_WORKER, FROZEN_WORKER, KILLED_RUN, KILLED_CLUSTER, FROZEN_RUN)
FROZEN_SECONDS = 3  # after which a worker is replaced; less than the default, to save time
PATIENCE = 600


class Run(psutil.Popen):
    """`mmpipe run`, with its log to be read."""

    def __init__(self, folder, sets):
        command = [sys.executable, "-m", "mmpipe", "run", "soak.yaml"]
        super().__init__(
            [*command, *(f"--set={each}" for each in sets)],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"MMPIPE_FROZEN_SECONDS": str(FROZEN_SECONDS)},
        )
        self.said = []

    def stages(self):
        """Yield each stage's name as it begins, until the run has no more to say."""
        for line in self.stderr:
            self.said.append(line)
            stamp, _, text = line.strip().partition(" ")
            stage, _, detail = text.partition(": ")
            is_stage = stage != "warning" and "%" not in detail and "," not in stage
            if stamp[:2].isdigit() and "T" in stamp and is_stage:
                yield stage

    def exit_code(self):
        self.said.append(self.communicate(timeout=PATIENCE)[1])
        return self.returncode

    def workers(self):
        """The children of the local cluster's fork server."""
        return [
            worker
            for cluster in self.children()
            for child in cluster.children()
            for worker in child.children()
        ]


class Job:
    """A folder, and what an undisturbed run of each version of its settings leaves there."""

    def __init__(self, folder, versions, rows):
        folder.mkdir(exist_ok=True)
        (folder / "soak.yaml").write_text(COMMON)
        self.folder, self.versions, self.expected = folder, versions, []
        for sets in versions:
            run = Run(folder, sets)
            began = [(stage, time.monotonic()) for stage in run.stages()]
            assert run.exit_code() == 0, "".join(run.said)
            results = pq.read_table(folder / "out", columns=["source", "row"])
            assert len(results) == len(results.group_by(["source", "row"]).aggregate([])) == rows
            self.expected.append((self.files(), self.counts()))
        self.seconds = {}  # that each stage took, the first time that it ran
        for (stage, start), (_, stop) in pairwise([*began, ("", time.monotonic())]):
            self.seconds.setdefault(stage, stop - start)
        self.version = len(versions) - 1

    def files(self):
        """The bytes of every data file: generated, results or exported."""
        paths = (path.relative_to(self.folder) for path in self.folder.glob("*/**/*"))
        return {
            path: (self.folder / path).read_bytes()
            for path in paths
            if (self.folder / path).is_file() and not any(p[0] in "_." for p in path.parts)
        }

    def counts(self):
        summary = json.loads((self.folder / "out" / "_summary.json").read_text())
        keys = "rows", "verdicts", "faulty", "duplicate", "leaks", "export", "sources"
        return [summary[key] for key in keys]

    def survives(self, stage, fault, rng):
        """Run the other version with one fault, and check all. False if the fault came too late."""
        self.version = 1 - self.version
        sets, (files, counts) = self.versions[self.version], self.expected[self.version]
        run = Run(self.folder, sets)
        has_struck = stage in run.stages() and strike(run, fault, rng, self.seconds[stage])
        code, left = run.exit_code(), self.files()
        for path, data in left.items():
            assert any(data == each.get(path) for each, _ in self.expected), f"{path} is torn"
        if (self.folder / "out" / "_SUCCESS").exists():
            assert left in [each for each, _ in self.expected], "_SUCCESS marks a mixture"
        if code and has_struck and fault in (KILLED_RUN, KILLED_CLUSTER):
            assert code == (3 if fault == KILLED_CLUSTER else -9), "".join(run.said)
            code = (run := Run(self.folder, sets)).exit_code()
        assert code == 0, f"{fault} while {stage}:\n{''.join(run.said)}"
        assert (self.folder / "out" / "_SUCCESS").exists()
        assert self.files() == files, f"{fault} while {stage}: the files differ"
        assert self.counts() == counts, f"{fault} while {stage}: the summary differs"
        return has_struck


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def strike(run, fault, rng, seconds):
    """Cause the fault within these seconds, and wait for all to end. False if it came too late."""
    time.sleep(rng.uniform(0, seconds))
    try:
        while "worker" in fault and is_alive(run) and not run.workers():
            time.sleep(0.01)
        family = run.children(recursive=True)
        if not is_alive(run):
            return False
        if fault == FROZEN_RUN:
            run.suspend()
            time.sleep(FROZEN_SECONDS)
            run.resume()
        elif fault == FROZEN_WORKER:
            rng.choice(run.workers()).suspend()
        else:
            victims = {KILLED_RUN: lambda: [run], KILLED_CLUSTER: run.children}.get(
                fault, run.workers
            )
            rng.choice(victims()).kill()
    except (psutil.NoSuchProcess, IndexError):
        return False
    give_up = time.monotonic() + PATIENCE
    while any(map(is_alive, [run, *family])):
        assert time.monotonic() < give_up, f"{fault}: the run hangs, or a process outlived it"
        time.sleep(0.02)
    return True


def measure(quick: bool = False, seed: int = 1) -> list[Row]:
    rng, wanted, by_stage, by_fault = random.Random(seed), 4 if quick else 200, Counter(), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        generated = Job(Path(temporary, "generated"), GENERATED, GENERATED_ROWS)
        Path(temporary, "mixed").mkdir()
        save_mixed(Path(temporary, "mixed", "mixed.jsonl"), MIXED_ROWS, SLOW)
        mixed = Job(Path(temporary, "mixed"), MIXED, MIXED_ROWS)
        jobs = dict.fromkeys(generated.seconds, generated) | {"solving hard puzzles": mixed}
        rounds = [(stage, fault) for stage in jobs for fault in FAULTS]
        rng.shuffle(rounds)
        for stage, fault in cycle(rounds):
            if jobs[stage].survives(stage, fault, rng):
                by_stage[stage] += 1
                by_fault[fault] += 1
                print(f"{by_stage.total()}: {fault} while {stage}", file=sys.stderr)
            if by_stage.total() == wanted:
                break
    headings = "faults after which every file was exactly right", "", "", "count"
    tallies = [*by_fault.most_common(), *((f"while {s}", by_stage[s]) for s in jobs)]
    return [
        Row("in all", "", "", wanted, at_least=None if quick else 200, headings=headings),
        *(Row(name, "", "", count, headings=headings) for name, count in tallies),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="four faults, and not 200")
    parser.add_argument("--seed", type=int, default=1)
    show(measure(**vars(parser.parse_args())))
