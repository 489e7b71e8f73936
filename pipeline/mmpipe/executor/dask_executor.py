"""Connect to a Dask cluster, and run work on it, a bounded window of tasks at a time."""

import asyncio
import logging
import operator
import os
import pkgutil
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Generic

from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from mmpipe.config.sections import ClusterConfig
from mmpipe.errors import RunError, format_error
from mmpipe.executor.authentication import RunKey
from mmpipe.executor.local_cluster import LocalCluster
from mmpipe.executor.remote import ENTRY_POINT, TOPIC, pack, unpack
from mmpipe.executor.work import HEARTBEAT_SECONDS, Failed, Item, Output, Work
from mmpipe.version import __version__

#: A worker is silent after this many polls with no heartbeat of its own.
POLLS_UNTIL_SILENT = 30
_POLLS_FOR_AN_ANSWER, _POLLS_BEFORE_A_NOTICE = 2, 15
_LONGEST_CONNECT_SECONDS = 30
_TASKS_PER_THREAD = 8
_KILLS_WORKERS = (
    "it killed every worker that tried it, even alone; the usual cause is memory, "
    "so raise cluster.memory_limit or lower cluster.shard_rows"
)

log = logging.getLogger(__name__)


@contextmanager
def connected(cluster: ClusterConfig, local: LocalCluster | None) -> Iterator[Client]:
    """Yield a client of the local cluster, or else of the one in the config. Raises RunError."""
    address, file, security = cluster.address, cluster.scheduler_file, None
    if local:
        address, key = local.wait_until_ready()
        security = RunKey(key)
    give_up = time.monotonic() + cluster.wait_seconds
    while file and not os.path.exists(file):  # Dask would wait for ever
        if time.monotonic() > give_up:
            raise RunError(f"cluster.scheduler_file: {file} did not appear")
        time.sleep(0.1)
    # In two steps, so that one that fails to connect can be closed too. Left to its finaliser,
    # it would print a traceback as Python exits.
    client = Client.__new__(Client)
    try:
        try:
            Client.__init__(
                client,
                address,
                scheduler_file=file,
                security=security,
                timeout=min(cluster.wait_seconds, _LONGEST_CONNECT_SECONDS),
                set_as_default=False,
                name="mmpipe",
            )
        except Exception as error:
            if local:
                local.check(0)  # it may know a better reason
            place = address or file
            raise RunError(f"cannot reach the Dask scheduler at {place}: {error}") from None
        yield client
    finally:
        _close(client)


def _close(client: Client) -> None:
    """Close quietly: without a scheduler, Dask would log its cancelled reconnection as an error."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))

    dask_log = logging.getLogger("distributed.client")
    dask_log.addFilter(is_worth_logging)
    with suppress(Exception):
        client.close(timeout=2)
    dask_log.removeFilter(is_worth_logging)


def _when_done(client: Client, call: Callable[[], Any], then: Callable[[Any], None]) -> None:
    """Await a call in the client's own thread, and pass on its result or its exception.

    A blocking call would hang the run for as long as a scheduler or a worker is frozen.
    """

    async def wait() -> None:
        try:
            result = await call()
        except (Exception, asyncio.CancelledError) as error:
            result = error
        then(result)

    assert client.loop is not None
    client.loop.add_callback(wait)


class _WorkerMonitor:
    """Polls the scheduler about its workers.

    It counts polls and reads no clock, which would run on while this process is suspended.
    """

    def __init__(self, client: Client, wait_seconds: float) -> None:
        self._client, self._wait_seconds = client, wait_seconds
        self.threads = 0  # of the responsive workers
        self.responsive: list[str] = []
        self.stuck: dict[str, str] = {}  # the silent worker that has each task or its output
        self._last_seen: dict[str, float] = {}
        self._unchanged = Counter[str]()
        self._polls_with_no_worker = 0
        self._is_asking = False

    def poll(self) -> None:
        """Ask for news, once a heartbeat. Raises RunError if no worker is left to wait for."""
        if self._client.status in ("closing", "closed"):
            raise RunError("lost the connection to the Dask scheduler")
        self._polls_with_no_worker += 1
        waited = (self._polls_with_no_worker - _POLLS_FOR_AN_ANSWER) * HEARTBEAT_SECONDS
        if waited > self._wait_seconds:
            raise RunError(
                f"no worker for {self._wait_seconds:g} seconds, so giving up: "
                "start workers, or raise cluster.wait_seconds"
            )
        if self._polls_with_no_worker == _POLLS_BEFORE_A_NOTICE:
            log.info("waiting up to %g seconds for a worker", self._wait_seconds)
        if not self._is_asking:
            self._is_asking = True
            _when_done(self._client, self._ask, self._answered)

    async def _ask(self) -> None:
        scheduler: Any = self._client.scheduler
        workers = (await scheduler.identity(n_workers=-1))["workers"]
        self._record({address: worker["last_seen"] for address, worker in workers.items()})
        silent = [each for each in workers if self._unchanged[each] >= POLLS_UNTIL_SILENT]
        self.responsive = [each for each in workers if each not in silent]
        self.threads = sum(workers[each]["nthreads"] for each in self.responsive)
        if self.threads:
            self._polls_with_no_worker = 0
        stuck: dict[str, str] = {}
        for ask in (scheduler.processing, scheduler.has_what) if silent else ():
            for address, keys in (await ask(workers=silent)).items():
                stuck |= dict.fromkeys(keys, address)
        self.stuck = stuck

    def _answered(self, _: object) -> None:
        self._is_asking = False

    def _record(self, last_seen: dict[str, float]) -> None:
        """Count, for each worker, the polls since its last heartbeat."""
        for address in self._last_seen.keys() - last_seen.keys():
            log.debug("worker %s left", address)
            del self._unchanged[address]
        for address, moment in last_seen.items():
            if address not in self._last_seen:
                log.debug("worker %s joined", address)
            is_unchanged = moment == self._last_seen.get(address)
            self._unchanged[address] = self._unchanged[address] + 1 if is_unchanged else 0
        self._last_seen = last_seen


class DaskExecutor:
    """Runs work through a Dask client."""

    def __init__(
        self,
        client: Client,
        wait_seconds: float,
        notice: Callable[[str], None],
        local: LocalCluster | None = None,
    ) -> None:
        self.client, self.notice, self.local = client, notice, local
        self.monitor = _WorkerMonitor(client, wait_seconds)
        self._silent: set[str] = set()
        self._relayed: set[str] = set()

    @property
    def threads(self) -> int:
        return max(self.monitor.threads, self.local.workers if self.local else 1)

    def run(self, work: Work[Item, Output]) -> None:
        """Call `work.done` once for each item, in any order. Raises RunError if it cannot."""
        if not self.local:
            self.monitor.threads = sum(self.client.nthreads().values())
        _Submission(self, work).run()

    def check(self, seconds: float) -> None:
        """Wait this long for news of a local cluster. Raises RunError if it has stopped."""
        if self.local:
            self.local.check(seconds)

    def notice_silent(self, worker: str) -> None:
        """Warn of a silent worker, once."""
        if worker not in self._silent:
            self._silent.add(worker)
            self.notice(f"worker {worker} has stopped responding; running its tasks elsewhere")

    def relay(self, logger: str, level: int, message: str) -> None:
        """Log a worker's record here. Every worker says that it compiles, but once is enough."""
        if level == logging.INFO:
            if message in self._relayed:
                return
            self._relayed.add(message)
        logging.getLogger(logger).log(level, "%s", message, extra={"relayed": True})


@dataclass(eq=False)
class _Bundle(Generic[Item]):
    """Items that run as one task. A second task runs them too if the first one's worker freezes."""

    items: list[Item]
    is_alone: bool = False
    futures: dict[str, Future[bytes]] = field(default_factory=dict)  # by the task's name
    rows: int = 0  # so far


class _Submission(Generic[Item, Output]):
    """Submits one Work's tasks and collects their outputs.

    Dask blames a worker's death on all its tasks, so each suspect gets a last try alone.
    """

    def __init__(self, executor: DaskExecutor, work: Work[Item, Output]) -> None:
        self.executor, self.work = executor, work
        self.function = pack(work.function)
        self.waiting = deque(
            list(work.items[run]) for run in bundles(work.weights, executor.threads)
        )
        self.suspects: deque[Item] = deque()
        self.running: dict[str, _Bundle[Item]] = {}  # by the task's name
        self.finished: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self.token, self.numbers = uuid.uuid4().hex, count()

    def run(self) -> None:
        next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        self.executor.client.subscribe_topic(TOPIC, self._on_event)
        try:
            while self._submit():
                with suppress(Empty):
                    self._collect(*self.finished.get(timeout=HEARTBEAT_SECONDS / 4))
                self.executor.check(0)
                if time.monotonic() > next_heartbeat:
                    self.executor.monitor.poll()
                    self._copy_stuck_tasks()
                    self.work.heartbeat(sum(each.rows for each in set(self.running.values())))
                    next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        finally:
            for name, bundle in self.running.items():
                bundle.futures[name].release()
            with suppress(Exception):  # the connection may be gone
                self.executor.client.unsubscribe_topic(TOPIC)

    def _submit(self) -> bool:
        """Refill the window when it is half empty: each call costs the scheduler. False if done."""
        window = _TASKS_PER_THREAD * self.executor.threads
        if self.waiting and len(set(self.running.values())) <= window // 2:
            room = min(max(window - len(self.running), 1), len(self.waiting))
            self._start([_Bundle(self.waiting.popleft()) for _ in range(room)])
        elif self.suspects and not self.running:
            self._start([_Bundle([self.suspects.popleft()], is_alone=True)])
        return bool(self.running)

    def _copy_stuck_tasks(self) -> None:
        """Run a silent worker's tasks on the others too, and take whichever ends first.

        The worker is left alone: it may only be busy, and the cluster is not ours. A local
        cluster can tell busy from frozen, and replaces its own.
        """
        stuck, responsive = self.executor.monitor.stuck, self.executor.monitor.responsive
        if self.executor.local or not responsive:
            return
        for name in stuck.keys() & self.running.keys():
            self.executor.notice_silent(stuck[name])
            if (bundle := self.running[name]).futures.keys() <= stuck.keys():
                self._start([bundle], workers=responsive, allow_other_workers=True)

    def _start(self, started: list[_Bundle[Item]], **placement: Any) -> None:
        client, level = self.executor.client, logging.getLogger("mmpipe").getEffectiveLevel()
        named = {self._new_name(bundle): bundle for bundle in started}
        run_task = Task(None, pkgutil.resolve_name, ENTRY_POINT)
        calls = [
            (run_task, __version__, name, level, self.function, pack(bundle.items))
            for name, bundle in named.items()
        ]
        futures = client.map(operator.call, *zip(*calls, strict=True), key=list(named), **placement)
        for (name, bundle), future in zip(named.items(), futures, strict=True):
            self.running[name], bundle.futures[name] = bundle, future
            _when_done(client, future.result, partial(self._finish, name))

    def _new_name(self, bundle: _Bundle[Item]) -> str:
        """Name a task as Dask does, in hyphenated words. Its dashboard groups by the first."""
        words = self.work.label(bundle.items[0]).split()
        return "-".join([*words, self.token, str(next(self.numbers))])

    def _finish(self, name: str, result: object) -> None:
        self.finished.put((name, result))

    def _collect(self, name: str, result: bytes | BaseException) -> None:
        if (bundle := self.running.get(name)) is None:  # its copy ended first
            return
        for each, future in bundle.futures.items():
            del self.running[each]
            future.release()  # or Dask would run it again if its worker died
        items, outputs = bundle.items, unpack(result) if isinstance(result, bytes) else result
        if isinstance(outputs, list):
            for item, output in zip(items, outputs, strict=True):
                self.work.done(item, output)
        elif not isinstance(outputs, KilledWorker):
            self.executor.check(HEARTBEAT_SECONDS / 2)  # it may know a better reason
            raise _lost(outputs)
        elif bundle.is_alone:
            self.work.done(items[0], Failed(_KILLS_WORKERS))
        elif len(items) > 1:
            self.waiting.extend([item] for item in items)
        else:
            self.executor.notice("workers died under a task; it will be tried again, alone")
            self.suspects += items

    def _on_event(self, event: tuple[float, tuple[str, Any]]) -> None:
        """Take a task's rows so far, or one of its log records."""
        name, message = event[1]
        if not isinstance(message, int):
            if self.token in name:
                self.executor.relay(*message)
        elif bundle := self.running.get(name):
            bundle.rows = message


def _lost(error: BaseException) -> RunError:
    if isinstance(error, RunError):
        return error
    if isinstance(error, ImportError):
        return RunError(
            f"a worker cannot import mmpipe ({error}): install it, in this version, on every worker"
        )
    if isinstance(error, CancelledError | asyncio.CancelledError):
        return RunError("lost the connection to the Dask scheduler, or it cancelled the tasks")
    return RunError(f"the cluster could not run a task: {format_error(error)}")


def bundles(weights: Sequence[float], workers: int) -> Iterator[slice]:
    """Group consecutive small items into one task, leaving each worker at least four tasks.

    >>> [(run.start, run.stop) for run in bundles([0.1, 0.1, 0.1, 1, 0.1] + [1] * 7, workers=1)][:3]
    [(0, 3), (3, 4), (4, 5)]
    """
    most = min(len(weights) // (4 * max(workers, 1)), 32)
    start, total = 0, 0.0
    for at, weight in enumerate(weights):
        if at > start and (total + weight > 1 or at - start >= most):
            yield slice(start, at)
            start, total = at, 0.0
        total += weight
    if weights:
        yield slice(start, len(weights))
