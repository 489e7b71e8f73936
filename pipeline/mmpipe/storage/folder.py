"""A folder that a run holds: files appear in it whole or not at all, each with a receipt."""

import os
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from pydantic import BaseModel, ValidationError

from mmpipe.audit.tally import Tally
from mmpipe.errors import Fatal, RunError
from mmpipe.storage.digests import HashingSink, checksummed, digest_of, verified_bytes
from mmpipe.storage.lock import locked
from mmpipe.storage.stores import Store

_STAGING = "run-"


class Contents(BaseModel):
    """What a file holds."""

    tally: Tally = Tally()
    notices: list[str] = []  # what the reader had to assume
    budget_seconds: float = 0.0


class Checkpoint(BaseModel):
    """Ties a file's bytes to what they were made from."""

    version: int = 1
    key: str  # the fingerprint of the input, the settings and the release
    size: int
    digest: str
    etag: str | None = None
    head: str  # the first bytes, in hex
    contents: Contents


@dataclass(frozen=True)
class Folder:
    store: Store
    root: str
    state_name: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def state(self) -> str:
        return self.path(self.state_name)

    @property
    def staging(self) -> str:
        """This run's own. The next run removes it, which shuts out any task still running."""
        return f"{self.state}/{_STAGING}{self.token}"

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def __str__(self) -> str:
        return self.store.show(self.root)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises LockedError."""
        try:
            self.store.make_folder(self.state)
        except OSError as error:
            raise RunError(f"cannot write to {self}: {error.strerror or error}") from None
        with locked(self.store, self.state, str(self)):
            for entry in self.store.children(self.state):
                if entry.name.startswith(_STAGING):
                    self.store.remove_folder(entry.path)
            try:
                self.store.make_folder(f"{self.state}/receipts")
                self.store.make_folder(self.staging)
                self.store.write(f"{self.staging}/held", b"")
                yield
            finally:
                with suppress(Exception):  # the next run will
                    self.store.remove_folder(self.staging)

    def check_locked(self) -> None:
        if self.store.entry(f"{self.staging}/held") is None:
            raise Fatal(
                f"this run's files in {self} cannot be seen from {socket.gethostname()}: a worker "
                "has no access to the folder under that path, or it was removed or taken over"
            )

    @contextmanager
    def publishing(self, name: str) -> Iterator[HashingSink]:
        """The file appears only if the block ends well."""
        with (self._renamed if self.store.is_local else self._uploaded)(self.path(name)) as file:
            yield HashingSink(file)
            self.check_locked()

    def publish(self, name: str, data: bytes) -> None:
        with self.publishing(name) as sink:
            sink.write(data)
        self.store.sync(self.path(name))

    def make(self, name: str, key: str, write: Callable[[BinaryIO], Contents]) -> Contents:
        """Publish what `write` writes, then its receipt."""
        with self.publishing(name) as sink:
            contents = write(cast(BinaryIO, sink))
        checkpoint = Checkpoint(
            key=key,
            size=sink.size,
            digest=sink.digest(),
            head=sink.head.hex(),
            etag=None if self.store.is_local else self._etag(name),
            contents=contents,
        )
        self.store.write(
            self._checkpoint_path(name), checksummed(checkpoint.model_dump_json().encode())
        )
        return contents

    def checkpoint(self, name: str) -> Checkpoint | None:
        try:
            stored = verified_bytes(self.store.read(self._checkpoint_path(name)))
            return Checkpoint.model_validate_json(stored) if stored else None
        except (OSError, ValidationError):
            return None

    def is_intact(self, name: str, checkpoint: Checkpoint) -> bool:
        if checkpoint.etag and checkpoint.etag == self._etag(name):
            return True
        try:
            with self.store.open(self.path(name)) as file:
                return digest_of(file, checkpoint.size + 1) == checkpoint.digest
        except OSError:
            return False

    def forget(self, is_stale: Callable[[str], bool]) -> None:
        """Remove the receipts of the files with these names."""
        receipts = self.store.children(f"{self.state}/receipts")
        self.store.remove(e.path for e in receipts if is_stale(e.name.removesuffix(".receipt")))

    def forget_one(self, name: str) -> None:
        self.store.remove([self._checkpoint_path(name)])

    def remove(self, names: Iterable[str]) -> None:
        self.store.remove(map(self.path, names))

    def _checkpoint_path(self, name: str) -> str:
        return f"{self.state}/receipts/{name}.receipt"

    def _etag(self, name: str) -> str | None:
        entry = self.store.entry(self.path(name))
        return entry.version.mark if entry and entry.version and entry.version.is_etag else None

    @contextmanager
    def _renamed(self, path: str) -> Iterator[BinaryIO]:
        draft = f"{self.staging}/{uuid.uuid4().hex}.tmp"
        try:
            with open(draft, "wb") as file:
                yield file
            os.replace(draft, path)
        except BaseException:
            self.store.remove([draft])
            raise

    @contextmanager
    def _uploaded(self, path: str) -> Iterator[BinaryIO]:
        # Left to itself, fsspec would commit a short file after an exception.
        file = self.store.fs.open(path, "wb", autocommit=False)
        try:
            yield file
            file.close()
            file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
                file.closed = True  # or its finaliser would try to flush
            raise
