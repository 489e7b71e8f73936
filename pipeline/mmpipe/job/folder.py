"""A folder that a run holds: files appear in it whole or not at all, each with a receipt."""

import os
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from pydantic import BaseModel, ValidationError

from mmpipe.errors import RunError
from mmpipe.job.digests import HashingSink, digest_of, sealed, unsealed
from mmpipe.job.failures import Fatal
from mmpipe.job.lock import locked
from mmpipe.job.storage import Store
from mmpipe.job.tally import Tally

_STAGING = "run-"


class Contents(BaseModel):
    """What a file holds."""

    tally: Tally = Tally()
    notices: list[str] = []  # what the reader had to assume
    budget_seconds: float = 0.0


class Receipt(BaseModel):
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
    def held(self) -> Iterator[None]:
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

    def check_held(self) -> None:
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
            self.check_held()

    def publish(self, name: str, data: bytes) -> None:
        with self.publishing(name) as sink:
            sink.write(data)
        self.store.sync(self.path(name))

    def make(self, name: str, key: str, write: Callable[[BinaryIO], Contents]) -> Contents:
        """Publish what `write` writes, then its receipt."""
        with self.publishing(name) as sink:
            contents = write(cast(BinaryIO, sink))
        receipt = Receipt(
            key=key,
            size=sink.size,
            digest=sink.digest(),
            head=sink.head.hex(),
            etag=None if self.store.is_local else self._etag(name),
            contents=contents,
        )
        self.store.write(self._receipt_path(name), sealed(receipt.model_dump_json().encode()))
        return contents

    def receipt(self, name: str) -> Receipt | None:
        try:
            stored = unsealed(self.store.read(self._receipt_path(name)))
            return Receipt.model_validate_json(stored) if stored else None
        except (OSError, ValidationError):
            return None

    def is_intact(self, name: str, receipt: Receipt) -> bool:
        if receipt.etag and receipt.etag == self._etag(name):
            return True
        try:
            with self.store.open(self.path(name)) as file:
                return digest_of(file, receipt.size + 1) == receipt.digest
        except OSError:
            return False

    def forget(self, is_stale: Callable[[str], bool]) -> None:
        """Remove the receipts of the files with these names."""
        receipts = self.store.children(f"{self.state}/receipts")
        self.store.remove(e.path for e in receipts if is_stale(e.name.removesuffix(".receipt")))

    def forget_one(self, name: str) -> None:
        self.store.remove([self._receipt_path(name)])

    def remove(self, names: Iterable[str]) -> None:
        self.store.remove(map(self.path, names))

    def _receipt_path(self, name: str) -> str:
        return f"{self.state}/receipts/{name}.receipt"

    def _etag(self, name: str) -> str | None:
        entry = self.store.entry(self.path(name))
        return entry.stamp.mark if entry and entry.stamp and entry.stamp.is_etag else None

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
