"""The local disk and fsspec's file systems, behind the few calls that a run needs."""

import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import fsspec

from mmpipe.errors import ConfigError

_READ_AHEAD = 8 << 20
_ETAGS = ("ETag", "etag")
_TIMES = ("mtime", "LastModified", "last_modified", "modification_time", "created")


class FileVersion(NamedTuple):
    """Metadata that changes whenever the file does."""

    size: int
    tag: str  # an ETag, or else modification times
    is_etag: bool = False  # only then do equal versions promise equal bytes from run to run


class Entry(NamedTuple):
    """A file or folder, as a listing shows it."""

    path: str
    is_folder: bool
    version: FileVersion | None  # None: a broken link, a pipe or the like

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True)
class Store:
    """A file system. It pickles as its URL and options, so each worker opens its own."""

    url: str = field(default="", repr=False)  # empty for the local disk
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def is_local(self) -> bool:
        return not self.url

    @property
    def fs(self) -> Any:
        return fsspec.url_to_fs(self.url or "file:///", **self.options)[0]

    def show(self, path: str) -> str:
        """Return the path or URL as a user would write it."""
        return path if self.is_local else str(self.fs.unstrip_protocol(path))

    def identity(self, path: str) -> str:
        """Return a text that is equal for every name of one file, such as its links."""
        return os.path.realpath(path) if self.is_local else self.show(path)

    def entry(self, path: str) -> Entry | None:
        """Look up what is at a path now, or return None."""
        try:
            if self.is_local:
                os.lstat(path)
                return _local_entry(path)
            return _remote_entry(self._uncached().info(path))._replace(path=path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def children(self, folder: str) -> list[Entry]:
        """List a folder in order of name. A missing folder is empty."""
        try:
            if self.is_local:
                paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
                return list(map(_local_entry, paths))
            entries = map(_remote_entry, self._uncached().ls(folder, detail=True))
        except FileNotFoundError:
            return []
        # Some tools mark a folder on object storage with an empty object of its own name.
        return sorted({e.path: e for e in entries if e.path != folder.rstrip("/")}.values())

    def open(self, path: str) -> BinaryIO:
        if self.is_local:
            return open(path, "rb")
        return cast(BinaryIO, self._uncached().open(path, "rb", block_size=_READ_AHEAD))

    def read(self, path: str) -> bytes | None:
        try:
            return Path(path).read_bytes() if self.is_local else bytes(self.fs.cat_file(path))
        except FileNotFoundError:
            return None

    def write(self, path: str, data: bytes) -> None:
        if self.is_local:
            Path(path).write_bytes(data)
        else:
            self.fs.pipe_file(path, data)

    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists. Not every store can do that in one step."""
        try:
            if self.is_local:
                with open(path, "xb") as file:
                    file.write(data)
            else:
                self.fs.pipe_file(path, data, mode="create")
        except OSError:
            if self.entry(path):
                return False
            self.write(path, data)
        return True

    def make_folder(self, path: str) -> None:
        if self.is_local:
            os.makedirs(path, exist_ok=True)
        elif not self.fs.async_impl:  # object stores have no folders, and would make a bucket
            self.fs.makedirs(path, exist_ok=True)

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path) if self.is_local else self.fs.rm_file(path)

    def remove_folder(self, path: str) -> None:
        if self.is_local:
            shutil.rmtree(path, ignore_errors=True)
            return
        self.remove(entry.path for entry in self.children(path))
        if not self.fs.async_impl:
            with suppress(OSError):
                self.fs.rmdir(path)

    def sync(self, path: str) -> None:
        """Flush a local file, or a folder's list of names, so that it survives a power cut."""
        if self.is_local:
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

    def _uncached(self) -> Any:
        fs = self.fs
        fs.invalidate_cache()
        return fs


def locate(location: str, options: Mapping[str, Any], key: str) -> tuple[Store, str]:
    """Split a path or URL into (store, path within it). `key` names the setting in errors."""
    if "://" not in location:
        return Store(), os.path.abspath(location)
    try:
        fs, path = fsspec.url_to_fs(location, **options)
    except ImportError as error:
        remedy = "install mmpipe[s3]" if "s3" in str(error).lower() else str(error)
        raise ConfigError(f"{key}: {location} needs another package: {remedy}") from None
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{key}: cannot use {location}: {error}") from None
    is_local = isinstance(fs, fsspec.get_filesystem_class("file"))
    return Store() if is_local else Store(location, options), path.rstrip("/") or path


def _local_entry(path: str) -> Entry:
    try:
        status = os.stat(path)
    except OSError:
        return Entry(path, False, None)
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, stat.S_ISDIR(status.st_mode), None)
    # An editor can put the modification time back, but not the change time.
    return Entry(
        path, False, FileVersion(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")
    )


def _remote_entry(info: Mapping[str, Any]) -> Entry:
    path = info["name"].rstrip("/")
    if info["type"] == "directory" or info["name"].endswith("/"):
        return Entry(path, True, None)
    if info.get("size") is None:
        return Entry(path, False, None)
    key = next((key for key in (*_ETAGS, *_TIMES) if info.get(key)), "")
    return Entry(path, False, FileVersion(info["size"], str(info.get(key, "")), key in _ETAGS))
