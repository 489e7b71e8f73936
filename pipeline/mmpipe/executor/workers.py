"""Choose where a run's work is done: in this process, on a local cluster or on an existing one."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from mmpipe.config.sections import ClusterConfig
from mmpipe.engine.budget import COMPILE_TIME
from mmpipe.errors import ConfigError
from mmpipe.executor.local_cluster import LocalCluster
from mmpipe.executor.work import Item, Output, Work, attempt, reporting_to

if TYPE_CHECKING:
    from distributed import Client

    from mmpipe.executor.dask_executor import DaskExecutor

#: The least work that repays the start of a local cluster, which takes about two seconds.
CLUSTER_SECONDS = 4.0


class Workers:
    """Runs work as `cluster` says. It is a context manager, which stops what it has started.

    Under `workers: auto`, work is done in this process until enough is left to repay a cluster.
    """

    def __init__(
        self, cluster: ClusterConfig, notice: Callable[[str], None], client: Client | None = None
    ) -> None:
        if client is not None and client.asynchronous:
            raise ConfigError("client must be a blocking Dask client, not an asynchronous one")
        self._cluster, self._notice, self._client = cluster, notice, client
        self._uses_dask = bool(client is not None or cluster.address or cluster.scheduler_file)
        self._stack = ExitStack()
        self._local: LocalCluster | None = None
        self._dask: DaskExecutor | None = None

    def __enter__(self) -> Self:
        cluster = self._cluster
        # Only a cluster has a dashboard, and can hold its workers to a limit.
        if cluster.workers != "auto" or cluster.dashboard or cluster.memory_limit != "auto":
            self._start_cluster()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def expect(self, seconds: float) -> None:
        """Start a local cluster, without waiting for it, if this much coming work repays one."""
        if seconds >= CLUSTER_SECONDS:
            self._start_cluster()

    def run(self, work: Work[Item, Output]) -> None:
        """Call `work.done` once for each item, in any order. Raises RunError if it cannot."""
        done = self._run_here(work)
        if done < len(work.items):
            self._connect().run(replace(work, items=work.items[done:], weights=work.weights[done:]))

    def _start_cluster(self) -> None:
        if not self._uses_dask and self._cluster.workers != 0:
            self._local = self._stack.enter_context(LocalCluster(self._cluster, self._notice))
            self._uses_dask = True

    def _run_here(self, work: Work[Item, Output]) -> int:
        """Run items in order until their pace calls for a cluster, and return how many ran."""
        began, count = _clock(), len(work.items)
        # Only a worker can be held to a memory limit.
        is_starting = self._local and not self._dask and self._cluster.memory_limit == "auto"
        stays_here = is_starting and work.may_run_in_client and count == 1
        with reporting_to(work.heartbeat):
            for done, item in enumerate(work.items):
                # A short start says little of the pace, and one last item cannot be shared.
                if (spent := _clock() - began) >= CLUSTER_SECONDS / 4 and 0 < done < count - 1:
                    self.expect(spent * (count - done) / done)
                if self._uses_dask and not stays_here:
                    return done
                work.done(item, attempt(work.function, item))
        return count

    def _connect(self) -> DaskExecutor:
        from mmpipe.executor.dask_executor import DaskExecutor, connected

        if self._dask is None:
            cluster, local = self._cluster, self._local
            client = self._client or self._stack.enter_context(connected(cluster, local))
            self._dask = DaskExecutor(client, cluster.wait_seconds, self._notice, local)
        return self._dask


def _clock() -> float:
    """Return the time, less that of compiling, which a cluster would not shorten."""
    return time.monotonic() - COMPILE_TIME.seconds
