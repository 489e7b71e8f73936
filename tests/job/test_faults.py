"""`mmpipe run` as real processes, killed, signalled and starved."""

import gzip
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from mmpipe.errors import LockedError
from tests.cli.commands import mmpipe
from tests.job.runs import (
    LINUX_ONLY,
    SHARDS,
    Command,
    command,
    gate,
    importing_from,
    is_alive,
    kill,
    parts,
    puzzles,
    rows,
    run,
    save,
    save_input,
    stored_summary,
    undisturbed,
    wait_for,
)

pytestmark = LINUX_ONLY

ONE, TWO = "cluster.workers=1", "cluster.workers=2"


def assert_a_rerun_mends(folder, reused=None):
    assert not (folder / "out" / "_SUCCESS").exists()
    summary = run(folder, SHARDS)
    assert rows(folder / "out") == undisturbed(folder)
    assert reused in (None, summary.shards.reused)
    assert not list(folder.glob("out/_mmpipe/run-*"))


def assert_all_end(started):
    wait_for(lambda: not started.family())


def assert_a_signal_stops(folder, number, workers):
    with gate(folder / "out", "b.parquet", 0) as held, command(folder, SHARDS, workers) as started:
        held.caught(started)
        os.killpg(started.pid, number)  # as a terminal does
        assert started.exit_code() == 128 + number
        assert not started.family()
        assert "Traceback" not in started.said()
    assert_a_rerun_mends(folder)


def test_a_run_shares_a_machine_but_not_its_output_and_takes_its_workers_when_killed(folder):
    with gate(folder / "out", "b.parquet", 2) as held, command(folder, SHARDS, TWO) as started:
        held.caught(started)
        wait_for(lambda: parts(folder / "out") and len(started.family()) == 6)
        with pytest.raises(LockedError, match=f"process {started.pid} on "):
            run(folder, SHARDS)
        assert f"process {started.pid} on " in mmpipe("run", folder / "run.yaml", code=4).stderr

        sockets = [each for process in started.family() for each in process.net_connections()]
        listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {"127.0.0.1"}
        assert not {8786, 8787} & {address.port for address in listening}

        # Its neighbour has a cluster of its own, and gets Ctrl-C.
        assert_a_signal_stops(save_input(folder / "neighbour"), signal.SIGINT, ONE)
        assert len(started.family()) == 6
        started.kill()
        assert_all_end(started)
    assert_a_rerun_mends(folder)


WATCH_THE_NETWORK = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else "127.0.0.1"
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open(os.environ["HOSTS_SEEN"], "a") as seen:
        print(host, file=seen)
    if host not in ("127.0.0.1", "::1"):
        raise OSError("not loopback")

sys.addaudithook(watch)
"""


def test_a_lost_worker_costs_a_retry_a_deadly_shard_fails_alone_and_all_is_on_loopback(folder):
    (folder / "site").mkdir()
    (folder / "site" / "sitecustomize.py").write_text(WATCH_THE_NETWORK)
    env = {"HOSTS_SEEN": str(folder / "hosts"), "MMPIPE_FROZEN_SECONDS": "2"}
    with (
        gate(folder / "out", "a.jsonl", 0) as killing,
        gate(folder / "out", "a.jsonl", 1) as deadly,
        gate(folder / "out", "b.parquet", 2) as freezing,
        command(folder, SHARDS, ONE, env=env | importing_from(folder / "site")) as started,
    ):
        once = {killing: psutil.Process.kill, freezing: psutil.Process.suspend}

        def has_ended():
            for held in (deadly, *once):
                if worker := held.holds(started.family()):
                    once.pop(held, psutil.Process.kill)(worker)
                    if held is not deadly:
                        held.open()
                    wait_for(lambda worker=worker: not is_alive(worker))
            return started.poll() is not None

        wait_for(has_ended)
        assert (started.returncode, once, started.family()) == (3, {}, []), started.said()
        assert "a worker has been frozen for 2 seconds" in started.said()
    [failure] = stored_summary(folder)["failures"]
    assert (failure["source"], failure["shard"]) == ("a.jsonl", 1)
    assert "killed every worker" in failure["error"]
    assert_a_rerun_mends(folder, reused=5)
    assert set((folder / "hosts").read_text().split()) - {"::1"} == {"127.0.0.1"}


def test_the_loss_of_the_local_cluster_ends_the_run(folder):
    with gate(folder / "out", "a.jsonl", 0) as held, command(folder, SHARDS, ONE) as started:
        fork_server = held.caught(started).parent()
        kill(fork_server.parent())
        assert started.exit_code() == 3
        assert re.search("cluster stopped|lost the connection", started.said())
        assert "Traceback" not in started.said()
        assert_all_end(started)
    assert_a_rerun_mends(folder)


def test_a_signal_stops_a_run_that_has_no_workers(folder):
    assert_a_signal_stops(folder, signal.SIGTERM, "cluster.workers=0")


def test_a_closed_standard_output_is_an_error_only_if_it_is_written_to(folder):
    closed = {"preexec_fn": lambda: os.close(1)}
    with command(folder, "cluster.workers=0", **closed) as started:
        assert started.exit_code() == 0, started.said()
    printing = "-m", "mmpipe", "check", "--rules", "mastermind", "AABB=1,0"
    with Command(folder / "log", *printing, **closed) as started:
        assert started.exit_code() == 3
        assert started.said() == "mmpipe: Bad file descriptor\n"


DEAF = """
import sys, time
from mmpipe.cli import exits
exits.GRACE_SECONDS = float(sys.argv[1])
with exits.stop_on_signals():
    while True:
        try:
            print("ready", flush=True)
            time.sleep(1000)
        except exits.Stopped:
            print("ignored", flush=True)
"""


@pytest.mark.parametrize(("grace", "signals"), [(1000, 2), (0.5, 1)])
def test_a_second_signal_or_the_lapse_of_time_forces_the_stop(tmp_path, grace, signals):
    with Command(tmp_path / "log", "-c", DEAF, grace) as started:
        wait_for(lambda: "ready" in started.said())
        started.terminate()
        if signals == 2:
            wait_for(lambda: "ignored" in started.said())
            time.sleep(0.5)
            assert started.poll() is None
            started.terminate()
        assert started.exit_code() == 128 + signal.SIGTERM


def add_a_large_file(folder):
    records = [{"history": [], "id": os.urandom(100_000).hex()} for _ in range(20)]
    (folder / "in" / "0.jsonl.gz").write_bytes(
        gzip.compress(save(folder / "0", records).read_bytes(), 1)
    )


def test_a_part_that_cannot_be_written_is_named_and_the_rest_finishes(folder):
    undisturbed(folder)  # so that nothing is left to compile and cache
    add_a_large_file(folder)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    with command(folder, SHARDS, "cluster.workers=0", preexec_fn=limit_files) as started:
        assert started.exit_code() == 3
    [failure] = stored_summary(folder)["failures"]
    assert (failure["source"], failure["error"]) == ("0.jsonl.gz", "File too large")
    assert_a_rerun_mends(folder, reused=6)


def test_a_full_disk_still_gets_its_summary(folder):
    (folder / "small").mkdir()
    mount = f"mount -t tmpfs -o size=360k tmpfs {folder}/small"
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, mount], capture_output=True).returncode
    ):
        pytest.skip("cannot make a small file system here")
    save(folder / "in" / "c.jsonl", puzzles(200))
    (folder / "run.yaml").write_text(
        "{input: {path: in}, output: {path: small/out}, rules: mastermind}"
    )
    job = f"{sys.executable} -m mmpipe run run.yaml --set {SHARDS} --set cluster.workers=0"
    script = f"{mount}; {job}; code=$?; cp -r small/out out; exit $code"
    assert subprocess.run([*private, script], cwd=folder, capture_output=True).returncode == 3
    summary = stored_summary(folder)
    assert summary["shards"]["failed"] > 0
    assert all("the disk is full" in failure["error"] for failure in summary["failures"])
    assert_a_rerun_mends(folder, reused=16 - summary["shards"]["failed"])
