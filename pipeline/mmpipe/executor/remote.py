"""How a task reaches a Dask worker, and what runs there.

Dask's scheduler unpickles every task, so a task that held one of our functions would need mmpipe
there. A task therefore names `run_task` as text, which the worker resolves, and carries its
function and items as bytes.
"""

import logging
import pickle
import socket
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from distributed import get_worker

from mmpipe.errors import Fatal, RunError
from mmpipe.executor.work import attempt, reporting_to
from mmpipe.version import __version__

TOPIC = "mmpipe"  # of the Dask events that carry a task's rows so far, and its log records
ENTRY_POINT = f"{__name__}:run_task"


def pack(value: object) -> bytes:
    """Pickle and compress. Compression also keeps credentials out of any log that quotes a task."""
    return zlib.compress(pickle.dumps(value), 1)


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


_unpack_once = lru_cache(maxsize=2)(unpack)


def run_task(version: str, *task: Any) -> bytes:
    """Run a task that was submitted by this version of mmpipe, and refuse any other.

    Other releases call this to learn that they differ, so its name and first argument stay.
    """
    if version != __version__:
        raise RunError(
            f"a worker on {socket.gethostname()} has mmpipe {__version__}, and this run has "
            f"{version}: install the same version everywhere, and restart the workers"
        )
    return _run_items(*task)


def _run_items(name: str, log_level: int, function: bytes, items: bytes) -> bytes:
    worker = get_worker()

    def send(message: object) -> None:
        worker.log_event(TOPIC, (name, message))

    logger, relay = logging.getLogger("mmpipe"), _Relay(send)
    if logger.getEffectiveLevel() > log_level:
        logger.setLevel(log_level)
    logger.addHandler(relay)
    try:
        with reporting_to(send):
            return pack([attempt(_unpack_once(function), item) for item in unpack(items)])
    except Fatal as fatal:  # returned, as the worker would log it if it were raised
        return pack(fatal)
    finally:
        logger.removeHandler(relay)


class _Relay(logging.Handler):
    """Sends each log record to the client, once however many tasks share this process."""

    def __init__(self, send: Callable[[object], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "relayed", False):
            record.relayed = True
            self._send((record.name, record.levelno, record.getMessage()))
