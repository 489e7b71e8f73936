"""The process that holds a local cluster: `python -m mmpipe.executor.supervisor WORKERS MEMORY`.

It imports everything once, then forks a scheduler and the workers, and replaces a worker that dies
or outgrows its memory. Dask's own LocalCluster would import the caller's script again in each
worker, change the caller's environment, and take seconds longer.

It speaks to the run in lines on standard output. When standard input ends the run is gone, and
every process here ends too.
"""

import asyncio
import gc
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import psutil

_LOOK_SECONDS = 0.1
_MEMORY_A_WORKER = 3 << 29

_DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.work-stealing-interval": "200ms",
    "distributed.worker.http.routes": [],
    "distributed.worker.lifetime.duration": None,
    # Each of these timers takes the GIL from the task, for the sake of a dashboard.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}
# Without a dashboard address, Dask's HTTP server would take port 8787 on every interface.
_LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}


class Supervisor:
    def __init__(self) -> None:
        self.run = os.getppid()
        self.children: set[int] = set()
        self.scratch = tempfile.mkdtemp(prefix="mmpipe-")

    def supervise(self, workers: str, memory_limit: str) -> None:
        import dask.config
        import dask.system
        import distributed.system

        dask.config.set({**_DASK_SETTINGS, "temporary-directory": self.scratch})
        memory = distributed.system.MEMORY_LIMIT
        fitting = max(min(dask.system.CPU_COUNT, memory // _MEMORY_A_WORKER), 1)
        count = fitting if workers == "auto" else int(workers)
        limit = memory // count if memory_limit == "auto" else int(memory_limit)
        heard, told = os.pipe()
        scheduler = self.fork(lambda: _schedule(told, count))
        os.close(told)
        _prepare_for_tasks()
        if 0 < limit < (idle := _memory(os.getpid())):
            _say(
                f"fatal cluster.memory_limit leaves no room: an idle worker takes {idle >> 20} MiB"
            )
            return
        address = os.read(heard, 1000).decode()
        while scheduler in self.children:
            while len(self.children) <= count:
                self.fork(lambda: _work(address))
            if select.select([sys.stdin], [], [], _LOOK_SECONDS)[0] or os.getppid() != self.run:
                return
            for pid in list(self.children):
                self.look_at(pid, limit, is_worker=pid != scheduler)

    def fork(self, serve: Callable[[], Coroutine[Any, Any, None]]) -> int:
        gc.freeze()  # the collector need never visit what was imported, nor unshare its pages
        if pid := os.fork():
            self.children.add(pid)
            return pid
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            threading.Thread(target=_end_with_the_run, daemon=True).start()
            gc.enable()
            asyncio.run(serve())
        except Exception as error:
            _say(f"fatal {error.__cause__ or error!r}")
        finally:
            os._exit(1)

    def look_at(self, pid: int, limit: int, is_worker: bool) -> None:
        ended, status = os.waitpid(pid, os.WNOHANG)
        code = os.waitstatus_to_exitcode(status)
        cause = f"died of signal {-code}" if code < 0 else "ended"
        if not ended:
            if not is_worker or not 0 < limit < _memory(pid):
                return
            _kill(pid)
            cause = f"went over cluster.memory_limit ({limit >> 20:,} MiB)"
        self.children.remove(pid)
        _say(
            f"notice a worker {cause}; starting another"
            if is_worker
            else f"fatal its scheduler {cause}"
        )

    def stop(self, *_: object) -> NoReturn:
        for pid in self.children:
            with suppress(OSError):
                _kill(pid)
        shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(0)


def _prepare_for_tasks() -> None:
    """Once here, or else each worker would do it before its first task."""
    for module in ("job.verify_stage", "audit.counting", "results.files", "results.writers"):
        import_module(f"mmpipe.{module}")
    import_module("numba.core.registry").cpu_target.target_context.refresh()


async def _schedule(told: int, workers: int) -> None:
    from distributed import Scheduler, Security

    protocol = "tls" if Security().require_encryption else "tcp"
    async with Scheduler(protocol=protocol, dashboard=False, **_LOOPBACK) as scheduler:
        os.write(told, scheduler.address.encode())
        _say(f"ready {scheduler.address} {workers}")
        await scheduler.finished()


async def _work(address: str) -> None:
    from distributed import Worker
    from distributed.gc import disable_gc_diagnosis

    # With a limit of its own, a worker would pause near it and might never go on.
    async with Worker(address, nthreads=1, memory_limit=0, **_LOOPBACK) as worker:
        disable_gc_diagnosis()
        await worker.finished()


def _end_with_the_run() -> None:
    """In case the supervisor is killed along with the run."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _memory(pid: int) -> int:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).memory_info().rss
    return 0


def _kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _say(line: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


def main() -> None:
    gc.disable()
    supervisor = Supervisor()
    signal.signal(signal.SIGTERM, supervisor.stop)
    try:
        supervisor.supervise(*sys.argv[1:])
    except Exception as error:
        _say(f"fatal {error!r}")
    supervisor.stop()


if __name__ == "__main__":
    main()
