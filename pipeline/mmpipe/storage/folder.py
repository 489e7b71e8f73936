"""A folder that one run writes at a time. Files appear atomically, each with a checkpoint."""

import posixpath
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Generic, Self, TypeVar, cast

from pydantic import BaseModel, ValidationError
from xxhash import xxh3_128_hexdigest

from mmpipe.errors import Fatal, RunError, StorageError
from mmpipe.storage.digests import HashingSink, checksummed, digest_of, verified_bytes
from mmpipe.storage.lock import locked
from mmpipe.storage.stores import Store

_STAGING, _CHECKPOINTS = "run-", "checkpoints"
_TRUST_SECONDS = 5.0  # how long a look at a remote lock holds, except before publishing

ContentsT = TypeVar("ContentsT", bound=BaseModel)

#: When this process last saw each run's lock.
_lock_seen: dict[str, float] = {}


class Checkpoint(BaseModel, Generic[ContentsT]):
    """A record of what a file was made from, which lets a later run reuse it."""

    version: int = 2
    key: str  # the fingerprint of the input, the settings and the release
    size: int
    digest: str
    etag: str | None = None
    contents: ContentsT  # what the stage needs to know of the file without reading it


class NoContents(BaseModel):
    """For a checkpoint that says nothing more of its file, or when the rest is not wanted."""


@dataclass(frozen=True)
class Folder:
    """A folder of finished files, with a subfolder for its lock, checkpoints and drafts."""

    store: Store
    root: str
    state_name: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    scratch_name: str = ""

    @property
    def state(self) -> str:
        return posixpath.dirname(self.root) if self.scratch_name else self.path(self.state_name)

    @property
    def staging(self) -> str:
        """This run's folder for drafts. The next run removes it, which stops leftover tasks."""
        return f"{self.state}/{_STAGING}{self.token}"

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    def __str__(self) -> str:
        return self.store.show(self.root)

    def scratch(self, name: str) -> Self:
        """Return a folder inside the state, under the same lock, for a stage's working files."""
        return replace(self, root=f"{self.state}/{name}", scratch_name=name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder, and remove earlier runs' drafts. Raises LockedError."""
        try:
            self.store.make_folder(self.state)
        except StorageError:
            raise
        except OSError as error:
            raise RunError(f"cannot write to {self}: {error.strerror or error}") from None
        with locked(self.store, self.state, str(self)):
            self._remove_from_state(_STAGING)
            try:
                self.store.make_folder(self.staging)
                self.store.write(f"{self.staging}/held", b"")
                yield
            finally:
                _lock_seen.pop(self.token, None)
                with suppress(Exception):  # the next run removes what is left
                    self.store.remove_folder(self.staging)

    def check_locked(self) -> None:
        """Raise Fatal unless this run still has the folder, as seen from this process."""
        seen = None if self.store.is_local else _lock_seen.get(self.token)
        if seen is None or time.monotonic() > seen + _TRUST_SECONDS:
            self._check_locked_now()

    @contextmanager
    def publishing(self, name: str) -> Iterator[HashingSink]:
        """Open a file for writing. It appears only if the block raises nothing."""
        with self.store.draft(self.staging) as draft:
            yield (sink := HashingSink(draft))
            self._check_locked_now()
            self.store.make_folder(posixpath.dirname(path := self.path(name)))
            sink.etag = self.store.commit(draft, path, self.staging)

    def publish(self, name: str, data: bytes) -> None:
        with self.publishing(name) as sink:
            sink.write(data)
        self.store.sync(self.path(name))

    def make(self, name: str, key: str, write: Callable[[BinaryIO], ContentsT]) -> ContentsT:
        """Publish the file that `write` writes, then a checkpoint with what `write` returns."""
        with self.publishing(name) as sink:
            contents = write(cast(BinaryIO, sink))
        checkpoint = Checkpoint(
            key=key, size=sink.size, digest=sink.digest(), etag=sink.etag, contents=contents
        )
        self.store.make_folder(self._checkpoints)
        stored = checksummed(checkpoint.model_dump_json().encode())
        self.store.write(self.checkpoint_path(name), stored)
        return contents

    def reusable(self, name: str, key: str, contents: type[ContentsT]) -> ContentsT | None:
        """Return what `make` did for a file, if that was under this key and the file is intact."""
        checkpoint = self.checkpoint(name, contents)
        if checkpoint and checkpoint.key == key and self.is_intact(name, checkpoint):
            return checkpoint.contents
        return None

    def checkpoint(self, name: str, contents: type[ContentsT]) -> Checkpoint[ContentsT] | None:
        """Read a file's checkpoint, or return None if it is missing or damaged."""
        return self._read_checkpoint(self.checkpoint_path(name), contents)

    def checkpoint_path(self, name: str) -> str:
        """Name a checkpoint by a hash, as dataset readers go by extensions and words in names."""
        return f"{self._checkpoints}/{xxh3_128_hexdigest(ascii(name).encode())}"

    def is_intact(self, name: str, checkpoint: Checkpoint[ContentsT]) -> bool:
        """Whether a file still has the bytes that its checkpoint describes."""
        try:
            version = self.store.version(self.path(name))
            if version is None or version.size != checkpoint.size:
                return False
            if checkpoint.etag and checkpoint.etag == version.etag:
                return True
            with self.store.open(self.path(name), version) as file:
                return digest_of(file, checkpoint.size + 1) == checkpoint.digest
        except OSError:
            return False

    def forget_one(self, name: str) -> None:
        """Remove a file's checkpoint."""
        self.store.remove([self.checkpoint_path(name)])

    def forget_others(self, names: Iterable[str]) -> None:
        """Remove the checkpoints of all files but these."""
        stored = {entry.path for entry in self.store.children(self._checkpoints)}
        self.store.remove(sorted(stored - set(map(self.checkpoint_path, names))))

    def forget_all(self) -> None:
        """Remove every checkpoint, those of the scratch folders too."""
        self._remove_from_state(_CHECKPOINTS)

    def remove(self, names: Iterable[str]) -> None:
        self.store.remove(map(self.path, names))

    @property
    def _checkpoints(self) -> str:
        suffix = f"-{self.scratch_name}" if self.scratch_name else ""
        return f"{self.state}/{_CHECKPOINTS}{suffix}"

    def _read_checkpoint(
        self, path: str, contents: type[ContentsT]
    ) -> Checkpoint[ContentsT] | None:
        model = Checkpoint[contents]  # type: ignore[valid-type]
        try:
            stored = verified_bytes(self.store.read(path))
            return model.model_validate_json(stored) if stored else None
        except (OSError, ValidationError):
            return None

    def _remove_from_state(self, prefix: str) -> None:
        for entry in self.store.children(self.state):
            if entry.name.startswith(prefix):
                self.store.remove_folder(entry.path)

    def _check_locked_now(self) -> None:
        if self.store.version(f"{self.staging}/held") is None:
            raise Fatal(
                f"this run's files in {self} cannot be seen from {socket.gethostname()}: a worker "
                "has no access to the folder under that path, or it was removed or taken over"
            )
        _lock_seen[self.token] = time.monotonic()
