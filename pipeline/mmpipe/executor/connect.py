"""Opens the executor that a config asks for: in process, a local cluster or an existing one."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from mmpipe.config.sections import ClusterConfig
from mmpipe.errors import ConfigError, RunError
from mmpipe.executor.base import Executor, InProcess
from mmpipe.executor.local_cluster import LocalCluster

if TYPE_CHECKING:
    from distributed import Client, Security

_LONGEST_CONNECT_SECONDS = 30


@contextmanager
def open_executor(
    cluster: ClusterConfig, client: Client | None, notice: Callable[[str], None]
) -> Iterator[Callable[[], Executor]]:
    """Yield a function that returns the executor, connecting on its first call.

    A local cluster starts at once, so that it comes up while the run lists its input.
    """
    if client is not None and client.asynchronous:
        raise ConfigError("client must be a blocking Dask client, not an asynchronous one")
    with ExitStack() as stack:
        is_local = client is None and not (cluster.address or cluster.scheduler_file)
        if is_local and cluster.workers == 0:
            yield InProcess
            return
        local = stack.enter_context(LocalCluster(cluster, notice)) if is_local else None

        @cache
        def connect() -> Executor:
            from mmpipe.executor.authentication import RunKey
            from mmpipe.executor.dask_executor import DaskExecutor

            wait = cluster.wait_seconds
            if local:
                address, key = local.wait_until_ready()
                try:
                    ours = stack.enter_context(_client(wait, RunKey(key), address=address))
                except RunError:
                    local.check(0)  # it may know a better reason
                    raise
                return DaskExecutor(ours, wait, notice, local)
            return DaskExecutor(
                client or stack.enter_context(_existing_cluster(cluster)), wait, notice
            )

        yield connect


def _existing_cluster(cluster: ClusterConfig) -> AbstractContextManager[Client]:
    if cluster.scheduler_file is None:
        return _client(cluster.wait_seconds, address=cluster.address)
    give_up = time.monotonic() + cluster.wait_seconds
    while not os.path.exists(cluster.scheduler_file):  # Dask would wait for ever
        if time.monotonic() > give_up:
            raise RunError(f"cluster.scheduler_file: {cluster.scheduler_file} did not appear")
        time.sleep(0.1)
    return _client(cluster.wait_seconds, scheduler_file=cluster.scheduler_file)


@contextmanager
def _client(
    wait_seconds: float, security: Security | None = None, **where: str | None
) -> Iterator[Client]:
    from distributed import Client

    timeout = min(wait_seconds, _LONGEST_CONNECT_SECONDS)
    # In two steps, so that one that fails to connect can be closed too. Left to its finaliser,
    # it would print a traceback as Python exits.
    client = Client.__new__(Client)
    try:
        try:
            Client.__init__(
                client,
                **where,
                security=security,
                timeout=timeout,
                set_as_default=False,
                name="mmpipe",
            )
        except Exception as error:
            place = "".join(map(str, where.values()))
            raise RunError(f"cannot reach the Dask scheduler at {place}: {error}") from None
        yield client
    finally:
        _close(client)


def _close(client: Client) -> None:
    """Close quietly: without a scheduler, Dask would log its cancelled reconnection as an error."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))

    log = logging.getLogger("distributed.client")
    log.addFilter(is_worth_logging)
    with suppress(Exception):
        client.close(timeout=2)
    log.removeFilter(is_worth_logging)
