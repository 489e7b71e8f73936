"""The executor that runs work on a Dask cluster, a bounded window of tasks at a time."""

import asyncio
import operator
import pkgutil
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple

from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from mmpipe.errors import RunError, format_error
from mmpipe.executor.base import HEARTBEAT_SECONDS, Failed, Item, Output, Work
from mmpipe.executor.remote import ENTRY_POINT, TOPIC, pack, unpack
from mmpipe.version import __version__

_TASKS_PER_THREAD = 8
_HEARTBEATS_FOR_AN_ANSWER, _HEARTBEATS_BEFORE_A_NOTICE = 2, 15
_KILLS_WORKERS = (
    "it killed every worker that tried it, even alone; the usual cause is memory, "
    "so raise cluster.memory_limit or lower cluster.shard_rows"
)


class DaskExecutor:
    def __init__(
        self,
        client: Client,
        wait_seconds: float,
        notice: Callable[[str], None],
        check: Callable[[float], None] = lambda seconds: None,
        expected_threads: int = 0,
    ) -> None:
        """`check` may wait the given seconds for news of the cluster, and raises if it is lost."""
        self.client = client
        self.notice = notice
        self._wait_seconds = wait_seconds
        self.check = check
        self._expected_threads = expected_threads
        self._threads = 0
        self._idle_heartbeats = 0  # with no worker. A clock would run on while we are suspended

    @property
    def threads(self) -> int:
        return max(self._threads, self._expected_threads, 1)

    def run(self, work: Work[Item, Output]) -> None:
        if work.items:
            if not self._expected_threads:
                self._count(self.client.nthreads())
            _Submission(self, work).run()

    def when_done(self, call: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Make a call in the client's own thread, where it is awaitable and cannot block us."""

        async def wait() -> None:
            try:
                result = await call()
            except (Exception, asyncio.CancelledError) as error:
                result = error
            then(result)

        assert self.client.loop is not None
        self.client.loop.add_callback(wait)

    def watch_workers(self) -> None:
        if self.client.status in ("closing", "closed"):
            raise RunError("lost the connection to the Dask scheduler")
        self._idle_heartbeats += 1
        if (
            self._idle_heartbeats - _HEARTBEATS_FOR_AN_ANSWER
        ) * HEARTBEAT_SECONDS > self._wait_seconds:
            raise RunError(
                f"no worker for {self._wait_seconds:g} seconds, so giving up: "
                "start workers, or raise cluster.wait_seconds"
            )
        if self._idle_heartbeats == _HEARTBEATS_BEFORE_A_NOTICE:
            self.notice(f"waiting up to {self._wait_seconds:g} seconds for a worker")
        self.when_done(self.client.nthreads, self._count)

    def _count(self, threads: dict[str, int] | BaseException) -> None:
        self._threads = 0 if isinstance(threads, BaseException) else sum(threads.values())
        if self._threads:
            self._idle_heartbeats = 0


class _Running(NamedTuple, Generic[Item]):
    future: Future[bytes]
    items: list[Item]
    is_alone: bool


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
        self.running: dict[str, _Running[Item]] = {}
        self.finished: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self.rows_under_way: dict[str, int] = {}
        token = uuid.uuid4().hex
        self.names = (f"mmpipe-{token}-{number}" for number in count())

    def run(self) -> None:
        next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        with self._listening():
            while self._submit():
                with suppress(Empty):
                    self._collect(*self.finished.get(timeout=HEARTBEAT_SECONDS / 4))
                self.executor.check(0)
                if time.monotonic() > next_heartbeat:
                    self.executor.watch_workers()
                    self.work.heartbeat(sum(self.rows_under_way.get(n, 0) for n in self.running))
                    next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS

    def _submit(self) -> bool:
        """Refill the window when it is half empty: each call costs the scheduler. False if done."""
        window = _TASKS_PER_THREAD * self.executor.threads
        if self.waiting and len(self.running) <= window // 2:
            room = min(window - len(self.running), len(self.waiting))
            self._start([self.waiting.popleft() for _ in range(room)], is_alone=False)
        elif self.suspects and not self.running:
            self._start([[self.suspects.popleft()]], is_alone=True)
        return bool(self.running)

    def _start(self, tasks: list[list[Item]], is_alone: bool) -> None:
        named = {next(self.names): items for items in tasks}
        calls = [
            (
                Task(None, pkgutil.resolve_name, ENTRY_POINT),
                __version__,
                name,
                self.function,
                pack(items),
            )
            for name, items in named.items()
        ]
        futures = self.executor.client.map(
            operator.call, *zip(*calls, strict=True), key=list(named)
        )
        for name, future in zip(named, futures, strict=True):
            self.running[name] = _Running(future, named[name], is_alone)
            self.executor.when_done(future.result, partial(self._finish, name))

    def _finish(self, name: str, result: object) -> None:
        self.finished.put((name, result))

    def _collect(self, name: str, result: bytes | BaseException) -> None:
        future, items, is_alone = self.running.pop(name)
        future.release()  # or Dask would run it again if its worker died
        self.rows_under_way.pop(name, None)
        results = unpack(result) if isinstance(result, bytes) else result
        if isinstance(results, list):
            for item, each in zip(items, results, strict=True):
                self.work.done(item, each)
        elif not isinstance(results, KilledWorker):
            self.executor.check(HEARTBEAT_SECONDS / 2)  # it may know a better reason
            raise _lost(results)
        elif is_alone:
            self.work.done(items[0], Failed(_KILLS_WORKERS))
        elif len(items) > 1:
            self.waiting.extend([item] for item in items)
        else:
            self.executor.notice("workers died under a task; it will be tried again, alone")
            self.suspects += items

    @contextmanager
    def _listening(self) -> Iterator[None]:
        def record_rows(event: tuple[float, tuple[str, int]]) -> None:
            name, rows = event[1]
            if name in self.running:
                self.rows_under_way[name] = rows

        self.executor.client.subscribe_topic(TOPIC, record_rows)
        try:
            yield
        finally:
            for task in self.running.values():
                task.future.release()
            with suppress(Exception):  # the connection may be gone
                self.executor.client.unsubscribe_topic(TOPIC)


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
