"""A folder's lock: `flock` on a disk, a lease elsewhere. A dead run's lock frees itself."""

import errno
import fcntl
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Self

import psutil
from pydantic import BaseModel, ValidationError

from mmpipe.errors import LockedError
from mmpipe.storage.stores import Store

LEASE_SECONDS = 60
_RENEWALS_PER_LEASE = 6
_LEASE_NAME = re.compile(r"lease-([0-9]+)")
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Holder(BaseModel):
    """The process that has a lock, as stored in the lock's file."""

    version: int = 1
    host: str
    machine: str  # processes can see each other only where this is equal
    pid: int
    born: float  # its start time, which tells it from a later process with the same id
    since: float
    renewed: float
    token: str = ""  # tells our own write from a rival's, when its answer is lost

    @classmethod
    def this_process(cls) -> Self:
        born, now = psutil.Process().create_time(), time.time()
        return cls(
            host=socket.gethostname(),
            machine=_machine(),
            pid=os.getpid(),
            born=born,
            since=now,
            renewed=now,
            token=uuid.uuid4().hex,
        )

    def __str__(self) -> str:
        since = datetime.fromtimestamp(self.since, UTC)
        return f"process {self.pid} on {self.host}, since {since:%Y-%m-%d %H:%M:%S} UTC"

    def is_gone(self) -> bool:
        """Whether the process is known to have died, or has let its lease lapse."""
        has_lapsed = time.time() > self.renewed + LEASE_SECONDS
        if has_lapsed or self.machine != _machine():
            return has_lapsed
        try:
            process = psutil.Process(self.pid)
            return process.status() == "zombie" or abs(process.create_time() - self.born) > 2
        except psutil.NoSuchProcess:
            return True


@contextmanager
def locked(store: Store, state: str, what: str) -> Iterator[None]:
    """Lock the folder whose state is in `state`, or raise LockedError, which calls it `what`."""
    with ExitStack() as stack:
        if not (store.is_local and stack.enter_context(_flock(f"{state}/lock", what))):
            stack.enter_context(_lease(store, state, what))
        yield


@contextmanager
def _flock(path: str, what: str) -> Iterator[bool]:
    """Take a lock that the kernel frees if we die. Yields False if the file system has none."""
    with open(path, "a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise _refusal(what, _parse(file.read())) from None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            is_locked = False
        else:
            is_locked = True
            file.truncate(0)
            file.write(Holder.this_process().model_dump_json().encode())
        yield is_locked


@contextmanager
def _lease(store: Store, state: str, what: str) -> Iterator[None]:
    """Create the next numbered lease, and keep renewing it. Only one creator can succeed."""
    if earlier := _leases(store, state):
        _refuse_if_alive(store, earlier[max(earlier)], what)
    path, me = f"{state}/lease-{max(earlier, default=0) + 1}", Holder.this_process()
    if not store.create(path, me.model_dump_json().encode()):
        raise _refusal(what, _parse(store.read(path)))
    released = threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with suppress(Exception):  # the next try may work, and a lost lease stops the run
                if store.version(path) is None:
                    return
                me.renewed = time.time()
                store.write(path, me.model_dump_json().encode())

    renewer = threading.Thread(target=renew, name="mmpipe-lease", daemon=True)
    renewer.start()
    try:
        # A run that listed the leases at another moment may have chosen another number.
        for rival in _leases(store, state).values():
            if rival != path and rival not in earlier.values():
                _refuse_if_alive(store, rival, what)
        store.remove(earlier.values())
        yield
    finally:
        released.set()
        renewer.join()
        with suppress(Exception):  # then it lapses
            if (last := _parse(store.read(path))) and last.token == me.token:
                store.remove([path])


def _leases(store: Store, state: str) -> dict[int, str]:
    """List the paths of the leases, by their numbers."""
    names = (_LEASE_NAME.fullmatch(entry.name) for entry in store.children(state))
    return {int(name[1]): f"{state}/{name[0]}" for name in names if name}


def _refuse_if_alive(store: Store, lease: str, what: str) -> None:
    if (holder := _parse(store.read(lease))) and not holder.is_gone():
        lapse = f"if that run is dead, its lock lapses within {LEASE_SECONDS} seconds"
        raise _refusal(what, f"{holder}; {lapse}")


def _refusal(what: str, holder: object) -> LockedError:
    return LockedError(f"another run holds {what}: {holder or 'one that is just starting'}")


def _parse(stored: bytes | None) -> Holder | None:
    try:
        return Holder.model_validate_json(stored or b"")
    except ValidationError:
        return None


def _machine() -> str:
    """Identify this process table. Containers may share a host's name but not its processes."""
    marks = [socket.gethostname()]
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        marks += [boot.read().strip(), os.readlink("/proc/self/ns/pid")]
    return " ".join(marks)
