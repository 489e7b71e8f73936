"""Choosing and opening the pool that a config asks for."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from mmpipe.errors import ConfigError, RunError
from mmpipe.job.config import Cluster
from mmpipe.job.pool import Pool, ThisProcess

if TYPE_CHECKING:
    from distributed import Client

Notice = Callable[[str], None]

_LONGEST_CONNECT_SECONDS = 30
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@contextmanager
def open_pool(
    cluster: Cluster, client: Client | None, notice: Notice
) -> Iterator[Callable[[], Pool]]:
    """A way to get the pool. A local cluster starts at once, while the run does other things."""
    if client is not None and client.asynchronous:
        raise ConfigError("client must be a blocking Dask client, not an asynchronous one")
    with ExitStack() as stack:
        is_local = client is None and not (cluster.address or cluster.scheduler_file)
        if is_local and cluster.workers == 0:
            yield ThisProcess
            return
        local = stack.enter_context(_LocalCluster(cluster, notice)) if is_local else None

        @cache
        def connect() -> Pool:
            from mmpipe.job.cluster import DaskPool

            wait = cluster.wait_seconds
            if local:
                address, workers = local.wait_until_ready()
                try:
                    ours = stack.enter_context(_client(wait, address=address))
                except RunError:
                    local.check(0)  # it may know a better reason
                    raise
                return DaskPool(ours, wait, notice, local.check, workers)
            return DaskPool(client or stack.enter_context(_existing(cluster)), wait, notice)

        yield connect


def _existing(cluster: Cluster) -> Any:
    if cluster.scheduler_file is None:
        return _client(cluster.wait_seconds, address=cluster.address)
    give_up = time.monotonic() + cluster.wait_seconds
    while not os.path.exists(cluster.scheduler_file):  # Dask would wait for ever
        if time.monotonic() > give_up:
            raise RunError(f"cluster.scheduler_file: {cluster.scheduler_file} did not appear")
        time.sleep(0.1)
    return _client(cluster.wait_seconds, scheduler_file=cluster.scheduler_file)


@contextmanager
def _client(wait_seconds: float, **where: str | None) -> Iterator[Client]:
    from distributed import Client

    timeout = min(wait_seconds, _LONGEST_CONNECT_SECONDS)
    try:
        client = Client(**where, timeout=timeout, set_as_default=False, name="mmpipe")
    except Exception as error:
        place = "".join(map(str, where.values()))
        raise RunError(f"cannot reach the Dask scheduler at {place}: {error}") from None
    try:
        yield client
    finally:
        with suppress(Exception):  # the scheduler may be gone
            client.close(timeout=2)


class _LocalCluster:
    """The run's end of `supervisor`."""

    def __init__(self, cluster: Cluster, notice: Notice) -> None:
        self._cluster, self._notice = cluster, notice
        self._lines: SimpleQueue[str] = SimpleQueue()

    def __enter__(self) -> _LocalCluster:
        self._log = tempfile.TemporaryFile()
        arguments = [str(self._cluster.workers), str(self._cluster.memory_limit)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mmpipe.job.supervisor", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_environment(),
            start_new_session=True,  # Ctrl-C is for the run to hear, and to pass on
        )
        threading.Thread(target=self._listen, name="mmpipe-cluster", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin is not None
        self._process.terminate()
        try:
            self._process.wait(timeout=3)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        finally:
            self._process.stdin.close()
            self._log.close()

    def wait_until_ready(self) -> tuple[str, int]:
        """The scheduler's address, and how many workers it will have."""
        give_up = time.monotonic() + self._cluster.wait_seconds
        while not (ready := self._hear(timeout=0.5)):
            if time.monotonic() > give_up:
                raise RunError("the local cluster did not start within cluster.wait_seconds")
        address, workers = ready.split()
        return address, int(workers)

    def check(self, seconds: float) -> None:
        """Pass on the supervisor's notices. Raises RunError if the cluster is no more."""
        self._hear(timeout=seconds)

    def _hear(self, timeout: float) -> str | None:
        with suppress(Empty):
            while True:
                kind, _, text = self._lines.get(timeout=timeout).strip().partition(" ")
                if kind == "ready":
                    return text
                if kind == "fatal":
                    raise RunError(f"the local cluster stopped: {text}")
                if kind == "notice":
                    self._notice(text)
        if self._process.poll() is not None:
            raise RunError(f"the local cluster stopped: {self._last_words()}")
        return None

    def _last_words(self) -> str:
        if self._process.returncode < 0:
            return f"it died of signal {-self._process.returncode}"
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line.decode(errors="replace"))


def _environment() -> dict[str, str]:
    here = str(Path(__file__).parents[2])
    search_path = dict.fromkeys([*filter(None, map(str, sys.path)), here])
    environment = {
        **os.environ,
        **dict.fromkeys(_ONE_THREAD, "1"),
        "PYTHONPATH": os.pathsep.join(search_path),
    }
    if dask := sys.modules.get("dask"):  # the caller may have set up TLS in code
        comm = {"distributed": {"comm": dask.config.get("distributed.comm", {})}}
        environment["DASK_INTERNAL_INHERIT_CONFIG"] = dask.config.serialize(comm)
    return environment
