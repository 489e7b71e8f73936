"""Follows a Dask cluster's workers from the client: who is there, and who has gone silent."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

from distributed import Client

from mmpipe.errors import RunError
from mmpipe.executor.base import HEARTBEAT_SECONDS

#: A worker is silent after this many polls with no heartbeat of its own.
POLLS_UNTIL_SILENT = 30
_POLLS_FOR_AN_ANSWER, _POLLS_BEFORE_A_NOTICE = 2, 15

log = logging.getLogger(__name__)


def when_done(client: Client, call: Callable[[], Any], then: Callable[[Any], None]) -> None:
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


class WorkerMonitor:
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
            when_done(self._client, self._ask, self._answered)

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
        for address in last_seen.keys() - self._last_seen.keys():
            log.debug("worker %s joined", address)
        for address in self._last_seen.keys() - last_seen.keys():
            log.debug("worker %s left", address)
        self._unchanged = Counter(
            {
                address: self._unchanged[address] + 1
                for address, moment in last_seen.items()
                if moment == self._last_seen.get(address)
            }
        )
        self._last_seen = last_seen
