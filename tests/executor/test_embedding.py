"""A run inside someone else's program."""

import asyncio
import logging
import operator
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product
from urllib.request import ProxyHandler, build_opener

import dask
import distributed
import psutil
import pytest

from mmpipe.cli.exits import Stopped, stop_on_signals
from mmpipe.config.sections import ClusterConfig
from mmpipe.errors import RunError
from mmpipe.executor.work import Work
from mmpipe.executor.workers import Workers
from tests.job.runs import Command, Recorder, rows, run, undisturbed

SCRIPT = """
import sys
import mmpipe

print("the script begins")
print(mmpipe.run("run.yaml").rows, "rows", sorted({"dask", "pandas"} & set(sys.modules)))
"""


def script_says(folder, workers, env=()):
    config = "{input: {path: in}, output: {path: out}, rules: mastermind, cluster: {workers: %s}}"
    (folder / "run.yaml").write_text(config % workers)
    (folder / "script.py").write_text(SCRIPT)
    with Command(folder / "log", "script.py", cwd=folder, env=env) as started:
        assert started.exit_code() == 0, started.said()
        return started.said()


def test_a_script_needs_no_main_guard_and_dasks_tls_settings_do_not_disturb_it(folder):
    keys, env = distributed.Security.temporary(), {"REQUIRE_ENCRYPTION": "True"}
    (folder / "CERT").write_text(keys.tls_ca_file)
    (folder / "KEY").write_text(keys.tls_client_key)
    env["TLS__CA_FILE"] = folder / "CERT"
    for role, file in product(["SCHEDULER", "WORKER", "CLIENT"], ["CERT", "KEY"]):
        env[f"TLS__{role}__{file}"] = folder / file
    env = {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in env.items()}
    said = script_says(folder, 1, env)
    assert said.count("the script begins") == 1
    assert "120 rows" in said


def test_a_small_job_loads_neither_dask_nor_pandas(folder):
    assert "120 rows []" in script_says(folder, workers="auto")


def test_a_run_from_a_notebook_thread_has_a_dashboard_and_leaves_the_process_as_it_was(
    folder, caplog
):
    caplog.set_level(logging.INFO, "mmpipe")
    dashboard, pages = ["cluster.dashboard=0"] if find_spec("bokeh") else [], []

    def state():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        children = psutil.Process().children()
        return handlers, dict(os.environ), dask.config.serialize(dask.config.config), children

    def look_around(stage):
        with pytest.raises(ValueError, match="No clients found"):
            distributed.default_client()
        if stage == "verifying" and dashboard:
            [link] = re.findall(r"dashboard: (http://127\.0\.0\.1:\S+)", caplog.text)
            with build_opener(ProxyHandler({})).open(link) as page:
                pages.append(page.read())

    async def cell():
        return run(folder, "cluster.workers=1", *dashboard, progress=Recorder(look_around))

    before = state()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, cell()).result().rows == 120
    assert state() == before
    assert [b"embed_items" in page for page in pages] == [True] * len(dashboard)
    assert rows(folder / "out") == undisturbed(folder)


def test_a_worker_past_its_memory_limit_is_replaced_and_its_task_fails_alone():
    cluster, notices, outputs = ClusterConfig(workers=1, memory_limit="450MiB"), [], {}
    work = Work(partial(operator.mul, b"x"), [500 << 20, 2], [1, 1], outputs.__setitem__)
    with Workers(cluster, notices.append) as workers:
        workers.run(work)
    assert "a worker went over cluster.memory_limit (450 MiB)" in notices
    assert "killed every worker" in outputs[500 << 20].error
    assert outputs[2] == b"xx"


def test_a_memory_limit_with_no_room_is_said_at_once(folder):
    with pytest.raises(RunError, match="an idle worker takes"):
        run(folder, "cluster.workers=1", "cluster.memory_limit=10MiB")


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals")
def test_a_swallowed_signal_still_stops_and_handlers_are_put_back():
    def swallow():
        with stop_on_signals(), pytest.raises(Stopped):
            signal.raise_signal(signal.SIGTERM)

    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Stopped, match="SIGTERM"):
        swallow()
    assert signal.getsignal(signal.SIGTERM) is before
