"""A local cluster, which lives in a child process: this module, run with `python -m`.

In the run's own process, Dask's cluster would need a main guard in the caller's script and would
change the caller's environment. The child reports to the run in lines on standard output:
`ready ADDRESS WORKERS KEY`, or `info`, `notice` or `fatal` and a text. That pipe keeps the key from
other users. It ends, with its workers, when the run writes to its standard input or dies.
"""

from __future__ import annotations

import logging
import multiprocessing.forkserver
import multiprocessing.util
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

from mmpipe.errors import ConfigError, RunError

if TYPE_CHECKING:
    from mmpipe.config.sections import ClusterConfig

_LONGEST_TEMPORARY_PATH = 50  # the fork server's socket lies below it, and has about 100 bytes
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")

log = logging.getLogger(__name__)


class LocalCluster:
    """A context manager for a scheduler and workers on this machine."""

    def __init__(self, cluster: ClusterConfig, notice: Callable[[str], None]) -> None:
        self._cluster, self._notice = cluster, notice
        self._lines: SimpleQueue[str] = SimpleQueue()
        self.workers = 1  # how many it will have, once it is ready

    def __enter__(self) -> Self:
        if self._cluster.dashboard and not find_spec("bokeh"):
            raise ConfigError("cluster.dashboard needs bokeh: pip install 'mmpipe[dashboard]'")
        self._stderr = tempfile.TemporaryFile()
        cluster = self._cluster
        arguments = [str(cluster.workers), str(cluster.memory_limit), cluster.dashboard or ""]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=_environment(),
            start_new_session=True,  # Ctrl-C goes to the run, which stops the cluster
        )
        self._reader = threading.Thread(target=self._read_lines, name="mmpipe-cluster", daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(b"\n")
        self._reader.join(timeout=3)  # the pipe ends when the last of the processes has
        if self._reader.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._stderr.close()

    def wait_until_ready(self) -> tuple[str, bytes]:
        """Return the scheduler's address, and the key that lets a client in."""
        give_up = time.monotonic() + self._cluster.wait_seconds
        while not (ready := self._read_reports(timeout=0.5)):
            if time.monotonic() > give_up:
                raise RunError("the local cluster did not start within cluster.wait_seconds")
        address, workers, key = ready.split()
        self.workers = int(workers)
        return address, bytes.fromhex(key)

    def check(self, seconds: float) -> None:
        """Pass on the cluster's notices. Raises RunError if the cluster has stopped."""
        self._read_reports(timeout=seconds)

    def _read_reports(self, timeout: float) -> str | None:
        with suppress(Empty):
            while True:
                kind, _, text = self._lines.get(timeout=timeout).strip().partition(" ")
                if kind == "ready":
                    return text
                if kind == "fatal":
                    raise RunError(f"the local cluster stopped: {text}")
                if kind == "notice":
                    self._notice(text)
                if kind == "info":
                    log.info(text)
        if self._process.poll() is not None:
            raise RunError(f"the local cluster stopped: {self._cause_of_death()}")
        return None

    def _cause_of_death(self) -> str:
        if self._process.returncode < 0:
            return f"it died of signal {-self._process.returncode}"
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]

    def _read_lines(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line.decode(errors="replace"))


def _environment() -> dict[str, str]:
    here = str(Path(__file__).parents[2])
    search_path = dict.fromkeys([*filter(None, map(str, sys.path)), here])
    return {
        **os.environ,
        **dict.fromkeys(_ONE_THREAD, "1"),
        "PYTHONPATH": os.pathsep.join(search_path),
    }


# The child process


def _main(workers: str, memory_limit: str, dashboard: str) -> None:
    """Hold the cluster, and end with the run."""
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH else "/tmp"
    tempfile.tempdir = tempfile.mkdtemp(prefix="mmpipe-", dir=parent)
    threading.Thread(target=_end_with_the_run, args=(os.getppid(),), daemon=True).start()
    # Python 3.11.0 would give the fork server a socket that any user can reach (CVE-2022-42919).
    multiprocessing.util.abstract_sockets_supported = False  # type: ignore[misc]
    try:
        # First, so that the fork server does its imports while this process imports Dask.
        multiprocessing.set_forkserver_preload(["mmpipe.executor.preload"])
        multiprocessing.forkserver.ensure_running()
        from mmpipe.executor.nannies import serve

        serve(workers, memory_limit, dashboard, _report)
    except Exception as error:
        _report("fatal", str(error.__cause__ or error) or repr(error))
    _end()


def _report(kind: str, text: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{kind} {text}\n".encode())


def _end_with_the_run(run_pid: int) -> None:
    """The parent is checked too, because a process that the run forked can hold the pipe open."""
    while os.getppid() == run_pid and not select.select([sys.stdin], [], [], 0.5)[0]:
        pass
    _end()


def _end() -> None:
    """End this process group. multiprocessing's tracker outlives SIGTERM, to free semaphores."""
    shutil.rmtree(tempfile.gettempdir(), ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGCONT)
    os.killpg(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the run may have ignored it
    _main(*sys.argv[1:])
