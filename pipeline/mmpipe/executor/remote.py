"""How a task reaches a Dask worker, and what runs there.

A task is `pickle.loads` of a parcel whose unpickling calls `perform`. So the scheduler sees only
bytes and needs no mmpipe, and a worker without mmpipe fails the task instead of crashing.
"""

import pickle
import socket
import zlib
from functools import lru_cache
from typing import Any

from mmpipe.errors import RunError
from mmpipe.version import __version__

TOPIC = "mmpipe"


def pack(value: object) -> bytes:
    """Compressed, which also keeps credentials out of any log that quotes a task."""
    return zlib.compress(pickle.dumps(value), 1)


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


class Payload:
    def __init__(self, name: str, function: bytes, items: object) -> None:
        self._arguments = (__version__, name, function, pack(items))

    def __reduce__(self) -> tuple[object, ...]:
        return perform, self._arguments


def perform(version: str, *task: Any) -> bytes:
    """Other releases call this to hear that they differ, so its name and first argument stay."""
    if version != __version__:
        raise RunError(
            f"a worker on {socket.gethostname()} has mmpipe {__version__}, and this run has "
            f"{version}: install the same version everywhere, and restart the workers"
        )
    return _perform(*task)


def _perform(name: str, function: bytes, items: bytes) -> bytes:
    from distributed import get_worker

    from mmpipe.errors import Fatal
    from mmpipe.executor.base import attempt, reporting_to

    with reporting_to(lambda rows: get_worker().log_event(TOPIC, (name, rows))):
        try:
            return pack(attempt(_unpack_once(function), unpack(items)))
        except Fatal as fatal:  # returned, as the worker would log it if it were raised
            return pack(fatal)


_unpack_once = lru_cache(maxsize=2)(unpack)
