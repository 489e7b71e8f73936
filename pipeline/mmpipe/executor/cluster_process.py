"""The child process that holds a local cluster. It is run with `python -m`.

In the run's own process, Dask's cluster would need a main guard in the caller's script and would
change the caller's environment. This process reports to the run in lines on standard output:
`ready ADDRESS WORKERS KEY`, or `info`, `notice` or `fatal` and a text. That pipe keeps the key from
other users. It ends, with its workers, when the run writes to its standard input or dies.
"""

import asyncio
import multiprocessing.forkserver
import multiprocessing.util
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import suppress

_LONGEST_TEMPORARY_PATH = 50  # the fork server's socket lies below it, and has about 100 bytes


def main(workers: str, memory_limit: str, dashboard: str) -> None:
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

        asyncio.run(serve(workers, memory_limit, dashboard, _report))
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
    main(*sys.argv[1:])
