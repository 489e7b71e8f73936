"""The few calls that a run needs of a file system, and how the local disk answers them."""

import os
import posixpath
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple, Protocol, Self

from mmpipe.storage.ranges import BlockCache


class FileVersion(NamedTuple):
    """Metadata that changes whenever the file does."""

    size: int
    tag: str  # an ETag, or else modification times
    is_etag: bool = False  # a strong one: only then do equal versions promise equal bytes

    @property
    def etag(self) -> str | None:
        return self.tag if self.is_etag else None


class Entry(NamedTuple):
    """A file or folder, as a listing shows it. On object storage, one name can be both."""

    path: str
    is_folder: bool
    version: FileVersion | None  # None: a folder, a broken link, a pipe or the like

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Store(Protocol):
    """A file system. It can be pickled, and each worker then opens its own connection."""

    is_local: ClassVar[bool] = False
    has_folders: ClassVar[bool] = True
    #: Whether reading fails by itself if the file no longer has the ETag that `open` was given.
    reads_conditionally: ClassVar[bool] = False

    @property
    def system(self) -> object:
        """A value that is equal for two stores in which a path means the same file."""

    def show(self, path: str) -> str:
        """Return the path or URL as a user would write it."""

    def identity(self, path: str) -> str:
        """Return a text that is equal for every name of one file, such as its links."""
        return self.show(path)

    def without_query(self, path: str) -> str:
        """Return the part of a path that names the file, without a URL's query."""
        return path

    def cached(self, cache: Callable[[], BlockCache]) -> Self:
        """Return this store, keeping what it fetches in a cache if it is remote."""
        return self

    def entry(self, path: str) -> Entry | None:
        """Look up the file or folder at a path now, or return None."""

    def version(self, path: str) -> FileVersion | None:
        """Look up the file at a path now, or return None. It can cost less than `entry`."""
        return entry.version if (entry := self.entry(path)) else None

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        return list(map(self.version, paths))

    def children(self, folder: str) -> list[Entry]:
        """List a folder in order of name. A missing folder is empty."""

    def open(self, path: str, version: FileVersion | None = None) -> BinaryIO:
        """Open a file for reading. Giving its version, if known, can save a request."""

    def read(self, path: str) -> bytes | None:
        """Read a whole file, or return None if there is none."""

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Read each (path, start, stop), and no other bytes. An empty range costs no request."""

    def write(self, path: str, data: bytes) -> None:
        """Write a small file, not necessarily atomically."""

    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists, and return whether it was written."""

    def draft(self, staging: str) -> AbstractContextManager[BinaryIO]:
        """Open a temporary file for `commit`. `staging` is a folder for those in this store."""

    def commit(self, draft: BinaryIO, path: str, staging: str) -> str | None:
        """Make a draft appear at a path all at once, and return its ETag if it has one."""

    def make_folder(self, path: str) -> None:
        """Make a folder and its parents, unless they exist."""

    def remove(self, paths: Iterable[str]) -> None:
        """Remove those of these files that exist."""

    def remove_folder(self, path: str) -> None:
        """Remove a folder of files, if it exists."""

    def sync(self, path: str) -> None:
        """See that a file, or a folder's list of names, would survive a power cut."""


@dataclass(frozen=True)
class LocalStore(Store):
    """The local disk, or a network file system that is mounted on it."""

    is_local = True

    @property
    def system(self) -> object:
        return self

    def show(self, path: str) -> str:
        return path

    def identity(self, path: str) -> str:
        return os.path.realpath(path)

    def entry(self, path: str) -> Entry | None:
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _local_entry(path)

    def children(self, folder: str) -> list[Entry]:
        try:
            return [_local_entry(os.path.join(folder, name)) for name in sorted(os.listdir(folder))]
        except FileNotFoundError:
            return []

    def open(self, path: str, version: FileVersion | None = None) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str) -> bytes | None:
        try:
            return Path(path).read_bytes()
        except FileNotFoundError:
            return None

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        pieces = []
        for path, start, stop in ranges:
            with open(path, "rb") as file:
                file.seek(start)
                pieces.append(file.read(stop - start))
        return pieces

    def write(self, path: str, data: bytes) -> None:
        Path(path).write_bytes(data)

    def create(self, path: str, data: bytes) -> bool:
        try:
            with open(path, "xb") as file:
                file.write(data)
        except FileExistsError:
            return False
        return True

    @contextmanager
    def draft(self, staging: str) -> Iterator[BinaryIO]:
        path = draft_path(staging)
        try:
            with open(path, "wb") as file:
                yield file
        except BaseException:
            self.remove([path])
            raise

    def commit(self, draft: BinaryIO, path: str, staging: str) -> None:
        draft.close()
        os.replace(draft.name, path)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def remove_folder(self, path: str) -> None:
        shutil.rmtree(path, ignore_errors=True)

    def sync(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if hasattr(os, "posix_fadvise"):  # the next part reuses its pages, which is quicker
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError:
            if not os.path.isdir(path):  # some network file systems cannot sync a folder
                raise
        finally:
            os.close(descriptor)


def draft_path(staging: str) -> str:
    """Return an unused path in a staging folder."""
    return f"{staging}/{uuid.uuid4().hex}.tmp"


def _local_entry(path: str) -> Entry:
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, False, None)
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, stat.S_ISDIR(status.st_mode), None)
    # An editor can put the modification time back, but not the change time.
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return Entry(path, False, FileVersion(status.st_size, times))
