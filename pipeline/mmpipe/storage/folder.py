"""A folder that one run writes at a time. Files appear atomically, each with a checkpoint."""

import os
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError

from mmpipe.errors import Fatal, RunError
from mmpipe.storage.digests import HashingSink, checksummed, digest_of, verified_bytes
from mmpipe.storage.lock import locked
from mmpipe.storage.stores import Store

_STAGING = "run-"

ContentsT = TypeVar("ContentsT", bound=BaseModel)


class Checkpoint(BaseModel, Generic[ContentsT]):
    """A record of what a file was made from, which lets a later run reuse it."""

    version: int = 1
    key: str  # the fingerprint of the input, the settings and the release
    size: int
    digest: str
    etag: str | None = None
    head: str  # the first bytes, in hex
    contents: ContentsT  # what the stage needs to know of the file without reading it


@dataclass(frozen=True)
class Folder:
    """A folder of finished files, with a subfolder for its lock, checkpoints and drafts."""

    store: Store
    root: str
    state_name: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def state(self) -> str:
        return self.path(self.state_name)

    @property
    def staging(self) -> str:
        """This run's folder for drafts. The next run removes it, which stops leftover tasks."""
        return f"{self.state}/{_STAGING}{self.token}"

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def __str__(self) -> str:
        return self.store.show(self.root)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder, and remove earlier runs' drafts. Raises LockedError."""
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
                with suppress(Exception):  # the next run removes what is left
                    self.store.remove_folder(self.staging)

    def check_locked(self) -> None:
        """Raise Fatal unless this run still has the folder, as seen from this process."""
        if self.store.entry(f"{self.staging}/held") is None:
            raise Fatal(
                f"this run's files in {self} cannot be seen from {socket.gethostname()}: a worker "
                "has no access to the folder under that path, or it was removed or taken over"
            )

    @contextmanager
    def publishing(self, name: str) -> Iterator[HashingSink]:
        """Open a file for writing. It appears only if the block raises nothing."""
        with (self._renamed if self.store.is_local else self._uploaded)(self.path(name)) as file:
            yield HashingSink(file)
            self.check_locked()

    def publish(self, name: str, data: bytes) -> None:
        with self.publishing(name) as sink:
            sink.write(data)
        self.store.sync(self.path(name))

    def make(self, name: str, key: str, write: Callable[[BinaryIO], ContentsT]) -> ContentsT:
        """Publish the file that `write` writes, then a checkpoint with what `write` returns."""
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

    def checkpoint(self, name: str, contents: type[ContentsT]) -> Checkpoint[ContentsT] | None:
        """Read a file's checkpoint, or return None if it is missing or damaged."""
        model = Checkpoint[contents]  # type: ignore[valid-type]
        try:
            stored = verified_bytes(self.store.read(self._checkpoint_path(name)))
            return model.model_validate_json(stored) if stored else None
        except (OSError, ValidationError):
            return None

    def is_intact(self, name: str, checkpoint: Checkpoint[ContentsT]) -> bool:
        """Whether a file still has the bytes that its checkpoint describes."""
        if checkpoint.etag and checkpoint.etag == self._etag(name):
            return True
        try:
            with self.store.open(self.path(name)) as file:
                return digest_of(file, checkpoint.size + 1) == checkpoint.digest
        except OSError:
            return False

    def forget(self, is_stale: Callable[[str], bool]) -> None:
        """Remove the checkpoints of the files whose names `is_stale` accepts."""
        checkpoints = self.store.children(f"{self.state}/receipts")
        self.store.remove(e.path for e in checkpoints if is_stale(e.name.removesuffix(".receipt")))

    def forget_one(self, name: str) -> None:
        self.store.remove([self._checkpoint_path(name)])

    def remove(self, names: Iterable[str]) -> None:
        self.store.remove(map(self.path, names))

    def _checkpoint_path(self, name: str) -> str:
        return f"{self.state}/receipts/{name}.receipt"

    def _etag(self, name: str) -> str | None:
        entry = self.store.entry(self.path(name))
        return entry.version.tag if entry and entry.version and entry.version.is_etag else None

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
