"""A Dask scheduler and its workers on loopback, each worker under a nanny that restarts it."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask.config
import dask.system
import distributed.system
import psutil
from distributed import Nanny, Scheduler, SchedulerPlugin

from mmpipe.executor.authentication import PROTOCOL, RunKey

Report = Callable[[str, str], None]  # a kind of line, and its text

_BYTES_PER_WORKER = 1536 << 20  # `workers: auto` leaves each at least this much

#: The files that limit memory, by controller. Version 2 of cgroups names no controller.
_CGROUP_LIMITS = {"memory": ["memory.limit_in_bytes"], "": ["memory.max", "memory.high"]}

#: A worker is frozen after this many seconds with no heartbeat and no use of the processor.
_FROZEN_SECONDS = int(os.environ.get("MMPIPE_FROZEN_SECONDS", 20))

_DASK_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.work-stealing-interval": "200ms",
    "distributed.worker.http.routes": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.multiprocessing-method": "forkserver",
    # A worker holds no results to spill, so one that paused near its limit might never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": 1.0,
    # Each of these timers takes the GIL from the task, for the sake of a dashboard.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}
# The dashboard only shows. Dask's other routes, which its config may add, can reach the workers.
_DASHBOARD_ROUTES = [
    f"distributed.http.{name}"
    for name in ("scheduler.prometheus", "scheduler.info", "scheduler.json", "health", "statics")
]
# Without a dashboard address, Dask's HTTP server would take port 8787 on every interface.
_LOOPBACK: dict[str, Any] = {
    "protocol": PROTOCOL,
    "host": "127.0.0.1",
    "port": 0,
    "dashboard_address": "127.0.0.1:0",
}


def serve(workers: str, memory_limit: str, dashboard: str, report: Report) -> None:
    """Run the cluster until its scheduler stops."""
    routes = _DASHBOARD_ROUTES if dashboard else []
    dask.config.set(_DASK_SETTINGS | {"distributed.scheduler.http.routes": routes})
    # Workers import from this folder, so it must be one that no other user can write.
    dask.config.set({"temporary-directory": tempfile.gettempdir()})
    memory = min([distributed.system.MEMORY_LIMIT, *cgroup_memory_limits(Path("/"))])
    fitting = max(min(dask.system.CPU_COUNT, memory // _BYTES_PER_WORKER), 1)
    count = fitting if workers == "auto" else int(workers)
    limit = memory // count if memory_limit == "auto" else int(memory_limit)
    asyncio.run(_serve(count, limit, dashboard, report))


async def _serve(count: int, limit: int, dashboard: str, report: Report) -> None:
    security = RunKey(secrets.token_bytes(32))
    options = {**_LOOPBACK, "dashboard_address": dashboard} if dashboard else _LOOPBACK
    async with Scheduler(security=security, dashboard=bool(dashboard), **options) as scheduler:
        scheduler.add_plugin(_Notices(report, limit))
        if dashboard:  # Dask takes another port if this one is in use
            host, port = dashboard.rpartition(":")[0], scheduler.http_server.port
            report("info", f"dashboard: http://{host}:{port}/status")
        report("ready", f"{scheduler.address} {count} {security.key.hex()}")
        nannies = [_keep_nanny(scheduler, limit, report) for _ in range(count)]
        await asyncio.gather(scheduler.finished(), *nannies)


def cgroup_memory_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control group, and of the groups above it.

    Dask reads only the topmost, which misses SLURM's `--mem` and systemd's `MemoryMax`.
    """
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        for name in _CGROUP_LIMITS.get(controllers, ()):
            for each in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such limit, or `max`
                    yield int((root / f"sys/fs/cgroup/{controllers}/{each}/{name}").read_text())


async def _keep_nanny(scheduler: Scheduler, limit: int, report: Report) -> None:
    """Keep one worker going. A nanny gives up if its worker dies while starting."""
    while True:
        nanny = Nanny(
            scheduler.address,
            nthreads=1,
            memory_limit=limit,
            security=scheduler.security,
            **_LOOPBACK,
        )
        watchdog = asyncio.create_task(_kill_when_frozen(nanny, scheduler, report))
        try:
            async with nanny:
                await nanny.finished()
        except RuntimeError as error:
            report("notice", f"a worker did not start ({error.__cause__ or error}); trying again")
        watchdog.cancel()
        await asyncio.sleep(1)


async def _kill_when_frozen(nanny: Nanny, scheduler: Scheduler, report: Report) -> None:
    """Kill the nanny's worker whenever it freezes, so that the nanny starts another.

    Dask's `worker-ttl` goes by heartbeats alone, so set this low it would also kill a worker that
    is only busy in a call that holds the GIL.
    """
    before, unchanged = None, 0
    while True:
        await asyncio.sleep(1)
        with suppress(psutil.NoSuchProcess):
            if not (pid := nanny.pid):
                continue
            process, known = psutil.Process(pid), scheduler.workers.get(nanny.worker_address)
            signs_of_life = pid, process.cpu_times(), known and known.last_seen
            unchanged = unchanged + 1 if signs_of_life == before else 0
            before = signs_of_life
            if unchanged == _FROZEN_SECONDS:
                report("notice", f"a worker has been frozen for {unchanged} seconds; killing it")
                process.kill()


class _Notices(SchedulerPlugin):
    """Tells the run what becomes of its workers."""

    def __init__(self, report: Report, limit: int) -> None:
        self._report, self._limit = report, limit

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        # The largest child is the fork server, of which an idle worker is a copy.
        idle = max(child.memory_info().rss for child in psutil.Process().children())
        if 0 < self._limit < idle:
            self._report(
                "fatal",
                f"cluster.memory_limit leaves no room: an idle worker takes {idle >> 20} MiB",
            )

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self._report("notice", "a worker ended; starting another")

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == "worker-restart-memory":
            limit = f"{self._limit >> 20:,} MiB"
            self._report("notice", f"a worker went over cluster.memory_limit ({limit})")
