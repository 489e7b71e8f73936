"""Existing clusters: a real `dask scheduler`, and real `dask worker`s that come and go."""

import json
import logging
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import fsspec
import pytest
from distributed import Client

import mmpipe
from mmpipe.errors import RunError
from mmpipe.executor.dask_executor import DaskExecutor
from mmpipe.executor.work import Work
from tests.job.runs import (
    LINUX_ONLY,
    PATIENCE,
    SHARDS,
    Command,
    Recorder,
    command,
    gate,
    importing_from,
    kill,
    parts,
    puzzles,
    report_until_there,
    rows,
    run,
    save,
    undisturbed,
    wait_for,
)

pytestmark = LINUX_ONLY

ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def shadowing(folder, **modules):
    """The environment of a process whose mmpipe is a copy with these modules replaced."""
    copy = folder / "site" / "mmpipe"
    shutil.copytree(Path(mmpipe.__file__).parent, copy, ignore=shutil.ignore_patterns("*cache*"))
    for name, text in modules.items():
        (copy / f"{name}.py").write_text(text)
    return importing_from(copy.parent)


def without_mmpipe(folder):
    return shadowing(folder, __init__="raise ModuleNotFoundError(\"No module named 'mmpipe'\")")


class ExistingCluster:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "scheduler.json"
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, timeout=PATIENCE)
        self._workers, self._usual = ExitStack(), None

    def start_worker(self, env=()):
        """Start a worker, and wait for it to join."""
        arguments = [self.address, "--no-nanny", "--nthreads", 1, *LOOPBACK]
        arguments += ["--local-directory", self.folder]
        log, before = self.folder / f"{uuid4()}.log", set(self.client.nthreads())
        started = Command(log, "-m", "dask", "worker", *arguments, env=env or importing_from(ROOT))
        self._workers.enter_context(started)
        wait_for(lambda: set(self.client.nthreads()) - before)
        self._usual = None if env else started
        return started

    def one_worker(self):
        """Return the only worker. It is the last test's if possible, as each costs seconds."""
        if not (self._usual and self._usual.poll() is None and len(self.client.nthreads()) == 1):
            self.stop_workers()
            self.start_worker()
        return self._usual

    def stop_workers(self):
        self._workers.close()
        wait_for(lambda: not self.client.nthreads())

    def tasks(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its scheduler has no mmpipe, and needs none."""
    folder = tmp_path_factory.mktemp("cluster")
    arguments = ["--port", 0, "--scheduler-file", folder / "scheduler.json", *LOOPBACK]
    with Command(folder / "log", "-m", "dask", "scheduler", *arguments, env=without_mmpipe(folder)):
        started = ExistingCluster(folder)
        with started.client:
            yield started
            started.stop_workers()


def test_by_address_by_file_and_by_the_callers_client(folder, cluster):
    cluster.one_worker()
    assert run(folder, SHARDS, f"cluster.address={cluster.address}").shards.reused == 0
    assert run(folder, SHARDS, f"cluster.scheduler_file={cluster.file}").shards.reused == 6
    assert cluster.file.exists()
    assert run(folder, SHARDS, client=cluster.client, fresh=True).shards.reused == 0
    assert cluster.client.submit(abs, -1).result() == 1
    assert rows(folder / "out") == undisturbed(folder)
    generated = "input.generate={count: 9}", f"input.path={folder}/made"
    assert run(folder, *generated, client=cluster.client).rows == 9


def test_the_scheduler_holds_only_a_window_of_tasks(tmp_path, cluster):
    cluster.one_worker()
    save(tmp_path / "in" / "a.jsonl", puzzles(40))
    held = []
    progress = Recorder(on_progress=lambda *_: held.append(cluster.tasks()))
    summary = run(tmp_path, "cluster.shard_rows=1", client=cluster.client, progress=progress)
    wait_for(lambda: cluster.tasks() == 0)
    assert summary.shards.total == 40
    assert 0 < max(held) < 30


def test_a_long_task_reports_its_rows_and_its_log_as_it_goes(tmp_path, cluster, caplog):
    cluster.one_worker()
    caplog.set_level(logging.INFO, "mmpipe")
    heard, results = tmp_path / "heard", []

    def heartbeat(rows):
        if rows == 7:
            heard.touch()

    work = Work(
        report_until_there, [heard], [1], lambda _, result: results.append(result), heartbeat
    )
    DaskExecutor(cluster.client, PATIENCE, print).run(work)
    assert results == [None]
    assert caplog.messages.count("compiling") == 1
    assert "a detail" not in caplog.messages


def test_a_task_that_outlives_its_run_cannot_touch_the_next(folder, cluster):
    overrides = SHARDS, "verify.examples=0", f"cluster.address={cluster.address}"
    worker = cluster.one_worker()
    with gate(folder / "out", "a.jsonl", 0) as held:
        with command(folder, *overrides):
            held.caught(worker)
        held.path.rename(folder / "pipe")
        held.path = folder / "pipe"
        run(folder, SHARDS)
    assert cluster.client.submit(abs, -2).result() == 2  # so its only thread is free again
    assert rows(folder / "out") == undisturbed(folder)


def test_a_worker_with_no_access_to_the_paths_is_named(folder, cluster):
    cluster.one_worker()
    private = fsspec.filesystem("memory")  # seen by this process alone
    private.pipe_file(f"{folder}/a.jsonl", b'{"history": []}\n')
    for override in (f"input.path=memory://{folder}/a.jsonl", f"output.path=memory://{folder}/o"):
        with pytest.raises(RunError, match=f"seen from {socket.gethostname()}.*no access"):
            run(folder, override, client=cluster.client)


def test_workers_leave_and_join_in_mid_run(folder, cluster):
    first = cluster.one_worker()
    with ThreadPoolExecutor(1) as thread, gate(folder / "out", "b.parquet", 1) as held:
        running = thread.submit(run, folder, SHARDS, client=cluster.client)
        kill(held.caught(first))
        held.open()
        finished = {part: part.stat().st_ino for part in parts(folder / "out")}
        cluster.start_worker()
        summary = running.result(PATIENCE)
    assert finished == {part: part.stat().st_ino for part in finished} != {}
    assert summary.rows == 120
    assert rows(folder / "out") == undisturbed(folder)


def test_a_frozen_workers_tasks_run_elsewhere_and_it_is_left_alone(folder, cluster, monkeypatch):
    monkeypatch.setattr("mmpipe.executor.dask_executor.POLLS_UNTIL_SILENT", 2)
    first, progress = cluster.one_worker(), Recorder()
    with ThreadPoolExecutor(1) as thread, gate(folder / "out", "a.jsonl", 1) as held:
        running = thread.submit(run, folder, SHARDS, client=cluster.client, progress=progress)
        held.caught(first).suspend()
        [names] = cluster.client.processing().values()
        held.open()
        cluster.start_worker()
        assert running.result(PATIENCE).rows == 120
        assert len(cluster.client.nthreads()) == 2
    assert any(name.startswith("verifying-a.jsonl-shard-1-") for name in names)
    assert "has stopped responding" in progress.notices[0]
    assert rows(folder / "out") == undisturbed(folder)


def test_a_worker_with_another_version_is_named(folder, cluster):
    cluster.stop_workers()
    cluster.start_worker(shadowing(folder, version='__version__ = "0.0.1"'))
    with pytest.raises(RunError, match=r"has mmpipe 0\.0\.1, and this run"):
        run(folder, client=cluster.client)
    assert not parts(folder / "out")


def test_a_worker_without_mmpipe_is_told_so_and_lives(folder, cluster):
    cluster.stop_workers()
    worker = cluster.start_worker(without_mmpipe(folder))
    with pytest.raises(RunError, match="a worker cannot import mmpipe"):
        run(folder, "output.storage_options.secret=hunter22", client=cluster.client)
    assert cluster.client.submit(abs, -3).result() == 3
    assert "hunter22" not in worker.said()


def test_a_run_gives_up_when_no_worker_arrives(folder, cluster):
    cluster.stop_workers()
    run(folder)
    with pytest.raises(RunError, match=r"no worker for 0\.5 seconds"):
        run(folder, "cluster.wait_seconds=0.5", client=cluster.client)
    assert not (folder / "out" / "_SUCCESS").exists()
    wait_for(lambda: cluster.tasks() == 0)


def test_a_run_gives_up_when_there_is_no_scheduler(folder):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"cluster.address=tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with command(folder, address, "cluster.wait_seconds=0.3") as started:
            assert started.exit_code() == 3
            assert "cannot reach the Dask scheduler" in started.said()
            assert "Traceback" not in started.said()
    with pytest.raises(RunError, match="cannot reach the Dask scheduler"):
        run(folder, "cluster.address=nonsense://127.0.0.1")
    with pytest.raises(RunError, match="did not appear"):
        run(folder, f"cluster.scheduler_file={folder}/absent.json", "cluster.wait_seconds=0.1")
