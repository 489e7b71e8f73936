"""Datasets, configs and real processes for the tests of a run."""

import json
import logging
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe.config.run import config_from
from mmpipe.executor.work import report_rows
from mmpipe.job.run import run_job
from mmpipe.storage.folder import Folder
from mmpipe.storage.output import STATE, part_name
from mmpipe.storage.stores import LocalStore

PATIENCE = 120  # seconds; reached only when a test is about to fail
SHARDS = "cluster.shard_rows=20"  # three shards for each file of the `folder` fixture
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes in /proc")


def puzzles(count, seed=0):
    """Mastermind games, every seventh with its first score spoilt."""
    rng, records = random.Random(seed), []
    for number in range(count):
        secret, *guesses = ("".join(rng.choices("ABCDEF", k=4)) for _ in range(3 + number % 3))
        history = []
        for guess in guesses:
            exact = sum(a == b for a, b in zip(secret, guess, strict=True))
            common = sum(min(secret.count(each), guess.count(each)) for each in "ABCDEF")
            history.append({"guess": guess, "exact": exact, "misplaced": common - exact})
        if number % 7 == 6:
            history[0] |= {"exact": 3, "misplaced": 1}
        level = ["easy", "hard", None][number % 3]
        records.append(
            {"id": f"{seed}-{number}", "history": history, "secret": secret, "level": level}
        )
    return records


def save(path, records, **parquet_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, **parquet_options)
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def save_input(folder):
    """Two files which, with `SHARDS`, make three shards each."""
    save(folder / "in" / "a.jsonl", puzzles(60, seed=1))
    save(folder / "in" / "b.parquet", puzzles(60, seed=2), row_group_size=20)
    return folder


def configured(folder, *overrides):
    """The run of `folder/in` into `folder/out`, in this process unless overridden."""
    settings = {"input": {"path": "in"}, "output": {"path": "out"}, "rules": "mastermind"}
    return config_from(settings | {"cluster": {"workers": 0}}, folder, overrides)


def run(folder, *overrides, **options):
    return run_job(configured(folder, *overrides), **options)


def parts(out):
    return sorted(Path(out).glob("part-*"))


def rows(out):
    """Every result, in the order of the parts' names."""
    found = []
    for part in parts(out):
        if part.suffix == ".parquet":
            found += pq.read_table(part).to_pylist()
        else:
            found += map(json.loads, part.read_bytes().splitlines())
    return found


def undisturbed(folder, *overrides):
    run(folder, *overrides, f"output.path={folder}/reference", "cluster.workers=0", fresh=True)
    return rows(folder / "reference")


def stored_summary(folder):
    return json.loads((folder / "out" / "_summary.json").read_text())


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def wait_for(condition):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, "waited in vain"
        time.sleep(min(0.01 + waited / 10, 0.2))  # a look at the processes is dear
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Command(subprocess.Popen):
    """A real process whose output goes to a file, and which ends with its test."""

    def __init__(self, log, *arguments, env=(), **options):
        self.log, self.seen = log, set()
        with open(log, "wb") as sink:
            super().__init__(
                [sys.executable, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                env=os.environ | dict(env),
                start_new_session=True,
                **options,
            )

    def family(self):
        """It and all that it has started."""
        with suppress(psutil.NoSuchProcess):
            if self.poll() is None:
                me = psutil.Process(self.pid)
                self.seen |= {me, *me.children(recursive=True)}
        return [process for process in self.seen if is_alive(process)]

    def said(self):
        return self.log.read_text()

    def exit_code(self):
        return self.wait(PATIENCE)

    def __exit__(self, *_):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()


def importing_from(folder):
    """The environment of a process that looks for modules here first."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def command(folder, *overrides, name="run", **options):
    """`mmpipe run` for the same config as `run`."""
    config = folder / f"{name}.yaml"
    config.write_text("{input: {path: in}, output: {path: out}, rules: mastermind, fail_on: []}")
    sets = [f"--set={override}" for override in overrides]
    return Command(folder / f"{name}.log", "-m", "mmpipe", "run", config, *sets, **options)


class Gate:
    """Holds whichever process takes up a shard: in place of the checkpoint lies a pipe."""

    def __init__(self, out, source, shard):
        part = part_name(source, shard, "parquet")
        self.path = Path(Folder(LocalStore(), str(out), STATE).checkpoint_path(part))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(self.path)
        self._end = os.open(self.path, os.O_RDWR)  # so that a reader waits in its read

    def holds(self, processes):
        """The process that is waiting here, if any is."""
        for process in processes:
            with suppress(OSError):
                descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
                if any(os.readlink(each) == str(self.path) for each in descriptors):
                    return process
        return None

    def caught(self, started):
        def look():
            assert started.poll() is None, started.said()
            return self.holds(started.family())

        return wait_for(look)

    def open(self):
        if self._end is not None:
            self.path.unlink()
            os.close(self._end)
            self._end = None


@contextmanager
def gate(out, source, shard):
    held = Gate(out, source, shard)
    try:
        yield held
    finally:
        held.open()


def kill(process):
    process.kill()
    wait_for(lambda: not is_alive(process))


class Recorder:
    """A progress that remembers."""

    def __init__(self, on_stage=lambda stage: None, on_progress=lambda stage, progress: None):
        self.stages, self.steps, self.notices = [], [], []
        self._on_stage, self._on_progress = on_stage, on_progress

    def stage(self, stage, detail):
        self.stages.append(stage)
        self._on_stage(stage)

    def progress(self, progress):
        self.steps.append((self.stages[-1], progress))
        self._on_progress(self.stages[-1], progress)

    def notice(self, message):
        self.notices.append(message)


def report_until_there(path):
    """A task that logs, and then stays seven rows in until the path exists."""
    log = logging.getLogger("mmpipe.testing")
    log.info("compiling")
    log.info("compiling")
    log.debug("a detail")
    wait_for(lambda: report_rows(7) and path.exists())
