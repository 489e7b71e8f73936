"""Any of fsspec's file systems as a store, whose requests are retried or explained if they fail.

Web servers and Hugging Face's Hub need a little more, which is here. S3 needs much more: see `s3`.
"""

import io
import logging
import os
import posixpath
import re
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from http import HTTPStatus
from typing import IO, Any, BinaryIO, NamedTuple, Self, TypeVar, cast

import fsspec
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from mmpipe.config.credentials import redact
from mmpipe.errors import (
    ConfigError,
    Error,
    Fatal,
    StorageError,
    TransientError,
    causes,
    http_status,
    is_transient,
)
from mmpipe.storage.ranges import BlockCache, RangeReader
from mmpipe.storage.stores import Entry, FileVersion, Store, draft_path

Answer = TypeVar("Answer")

RETRY_SECONDS = 45.0
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 5.0
_TRIES_IN_AN_OUTAGE = 2
_OUTAGE_MEMORY_SECONDS = 30.0
_SILENT_SECONDS = 60.0  # after which a web server has timed out

_READ_AHEAD = 8 << 20
_DRAFT_IN_MEMORY = 32 << 20
_REQUESTS_AT_ONCE = 16
_WORTH_A_LISTING = 8  # files of one folder
_ETAGS = ("ETag", "etag", "blob_id")
_TIMES = ("mtime", "LastModified", "Last-Modified", "last_modified", "modification_time", "created")

_UNKNOWN_OPTION = re.compile(r"unexpected keyword argument '(\w+)")
_STATUS_PHRASES = {status.value: status.phrase for status in HTTPStatus}

_log = logging.getLogger("mmpipe")


@dataclass(frozen=True)
class RemoteStore(Store):
    """The file system of a URL. `setting` is the config's key for it, which errors name."""

    url: str = field(repr=False)
    options: Mapping[str, Any] = field(repr=False)
    setting: str
    cache: BlockCache | None = None

    @property
    def fs(self) -> Any:
        return fsspec.url_to_fs(self.url, **self.options)[0]

    @property
    def system(self) -> object:
        return self.fs

    def show(self, path: str) -> str:
        return str(self.fs.unstrip_protocol(path))

    def cached(self, cache: Callable[[], BlockCache]) -> Self:
        return replace(self, cache=cache())

    def entry(self, path: str) -> Entry | None:
        entry = self._info(path)
        if entry and _may_mark_a_folder(entry) and ("." not in entry.name or self.children(path)):
            return Entry(path, True, None)
        return entry

    def version(self, path: str) -> FileVersion | None:
        return entry.version if (entry := self._info(path)) else None

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        listed: dict[str, FileVersion] = {}
        for folder, count in Counter(map(posixpath.dirname, paths)).items():
            if self.has_folders and count >= _WORTH_A_LISTING:
                with suppress(StorageError):  # files may be readable where listing is denied
                    listed |= {e.path: e.version for e in self.children(folder) if e.version}
        return _at_once(lambda path: listed.get(path) or self.version(path), paths)

    def children(self, folder: str) -> list[Entry]:
        entries: list[Entry] = []
        with suppress(FileNotFoundError):
            entries = self._list(folder)
        folders = {entry.path for entry in entries if entry.is_folder}
        kept = {e for e in entries if not (e.path in folders and _may_mark_a_folder(e))}
        return sorted(kept, key=lambda entry: (entry.path, entry.is_folder))

    def open(self, path: str, version: FileVersion | None = None) -> BinaryIO:
        if not self._is_object_store:
            opening = partial(self.fs.open, path, "rb", block_size=_READ_AHEAD)
            return cast(BinaryIO, self._request("read", path, opening))
        if (version := version or self.version(path)) is None:
            raise FileNotFoundError(f"{self.setting}: {self.show(path)} does not exist")
        fetch, key = partial(self._fetch, path, version), f"{self.show(path)} {version}"
        return io.BufferedReader(RangeReader(fetch, version.size, self.cache, key))

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._request("read", path, lambda: self.fs.cat_file(path)))
        return None

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        def read(path: str, start: int, stop: int) -> bytes:
            return self._fetch(path, None, start, stop) if start < stop else b""

        return _at_once(lambda each: read(*each), ranges)

    def write(self, path: str, data: bytes) -> None:
        self._request("write", path, lambda: self.fs.pipe_file(path, data))

    def create(self, path: str, data: bytes) -> bool:
        def write_unless_there() -> None:
            with suppress(FileExistsError):
                self.fs.pipe_file(path, data, mode="create")

        self._request("write", path, write_unless_there)
        return self.read(path) == data  # a retry may have found our own first try

    @contextmanager
    def draft(self, staging: str) -> Iterator[BinaryIO]:
        """Open a file on this machine, from which an upload can be repeated."""
        with tempfile.SpooledTemporaryFile(_DRAFT_IN_MEMORY) as file:
            yield cast(BinaryIO, file)

    def commit(self, draft: BinaryIO, path: str, staging: str) -> str | None:
        put = self._upload if self._is_object_store else partial(self._write_and_rename, staging)
        self._request("write", path, lambda: put(draft, path))
        return version.etag if (version := self.version(path)) else None

    def make_folder(self, path: str) -> None:
        if not self._is_object_store:  # which has no folders, and would make a bucket
            self._request("write", path, lambda: self.fs.makedirs(path, exist_ok=True))

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._request("delete", path, partial(self.fs.rm_file, path))

    def remove_folder(self, path: str) -> None:
        self.remove(entry.path for entry in self.children(path) if not entry.is_folder)
        if not self._is_object_store:
            with suppress(OSError):
                self.fs.rmdir(path)

    def sync(self, path: str) -> None:
        """Do nothing, as a remote write is durable once it is answered."""

    @property
    def _is_object_store(self) -> bool:
        """Whether files are read by ranges and appear whole, unlike in HDFS or SFTP."""
        return bool(self.fs.async_impl)

    def _request(self, verb: str, path: str, call: Callable[[], Answer]) -> Answer:
        return Request(self.setting, verb, self.show(path), self.url, self.options).send(call)

    def _info(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError):
            info = self._request("read", path, lambda: self._refreshed(path).info(path))
            return _entry(info)._replace(path=path)
        return None

    def _list(self, folder: str) -> list[Entry]:
        found = self._request(
            "list", folder, lambda: self._refreshed(folder).ls(folder, detail=True)
        )
        return [entry for entry in map(_entry, found) if entry.path != folder.rstrip("/")]

    def _refreshed(self, path: str) -> Any:
        """Return the file system, with nothing cached of this path. It keeps the rest."""
        fs = self.fs
        fs.invalidate_cache(path)
        return fs

    def _fetch(self, path: str, version: FileVersion | None, start: int, stop: int) -> bytes:
        def read() -> Any:
            if self._is_object_store:
                return self.fs.cat_file(path, start=start, end=stop)
            with self.fs.open(path, "rb") as file:  # HDFS's `cat_file` cannot seek
                file.seek(start)
                return file.read(stop - start)

        return bytes(self._request("read", path, read))

    def _upload(self, draft: BinaryIO, path: str) -> None:
        # Left to itself, fsspec would commit a short file after an exception.
        file = self.fs.open(path, "wb", autocommit=False)
        try:
            draft.seek(0)
            shutil.copyfileobj(draft, file)
            file.close()
            file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
                file.closed = True  # or its finaliser would try to flush
            raise

    def _write_and_rename(self, staging: str, draft: BinaryIO, path: str) -> None:
        fs, temporary = self.fs, draft_path(staging)
        with fs.open(temporary, "wb") as file:
            draft.seek(0)
            shutil.copyfileobj(draft, file)
        if fs.exists(path):  # HDFS renames nothing onto a file
            fs.rm_file(path)
        fs.mv(temporary, path)


@dataclass(frozen=True)
class HubStore(RemoteStore):
    """Hugging Face's Hub, whose library lists a whole folder to look up one file.

    So a process lists each folder of a run's input once. The input is known by its `cache`, which
    is new for each run. `versions` lists again, and so the end of a run finds what has changed.
    """

    @property
    def fs(self) -> Any:
        fs = super().fs
        if getattr(fs, "listed_for", None) != self.cache:  # fsspec keeps it from run to run
            fs.dircache.clear()
            fs.listed_for = self.cache and replace(self.cache)  # a copy lets the cache be removed
        return fs

    def versions(self, paths: Sequence[str]) -> list[FileVersion | None]:
        self.fs.dircache.clear()
        return list(map(self.version, paths))

    def _refreshed(self, path: str) -> Any:
        return self.fs if self.cache else super()._refreshed(path)


def _at_once(function: Callable[[Any], Answer], items: Sequence[Any]) -> list[Answer]:
    """Map a function that waits for the network over items, several at a time."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def _may_mark_a_folder(entry: Entry) -> bool:
    """Whether it is an empty file. Some tools give a folder such an object of its own name."""
    return entry.version is not None and entry.version.size == 0


def _entry(info: Mapping[str, Any]) -> Entry:
    path = info["name"].rstrip("/")
    if info["type"] == "directory" or info["name"].endswith("/"):
        return Entry(path, True, None)
    if info.get("size") is None:
        return Entry(path, False, None)
    etag = next((str(info[key]) for key in _ETAGS if info.get(key)), "")
    if etag and not etag.startswith("W/"):  # a weak ETag does not promise equal bytes
        return Entry(path, False, FileVersion(info["size"], etag, is_etag=True))
    time = next((str(info[key]) for key in _TIMES if info.get(key)), "")
    return Entry(path, False, FileVersion(info["size"], etag + time))


# Web servers


@dataclass(frozen=True)
class HttpStore(RemoteStore):
    """One URL is one file: `?` starts its query, and there are no folders or globs."""

    has_folders = False

    def __hash__(self) -> int:
        return hash((self.url, self.cache))

    @property
    def fs(self) -> Any:
        from aiohttp import ClientTimeout  # an optional package, which `locate` has found

        # A server that compresses its answers would take ranges of the compressed form.
        headers = {**(self.options.get("headers") or {}), "Accept-Encoding": "identity"}
        # aiohttp's default ends any request after 300 seconds, even a download that is going well.
        timeout = ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        client = {"timeout": timeout, **(self.options.get("client_kwargs") or {})}
        options = {**self.options, "headers": headers, "client_kwargs": client}
        return fsspec.url_to_fs(self.url, **options)[0]

    def without_query(self, path: str) -> str:
        return path.partition("?")[0]

    def entry(self, path: str) -> Entry | None:
        entry = self._info(path)
        if entry and entry.version is None:
            raise StorageError(
                f"{self.setting}: cannot read {path}: the server does not give its size; "
                "download it first"
            )
        return entry

    def _fetch(self, path: str, version: FileVersion | None, start: int, stop: int) -> bytes:
        if (version := version or self.version(path)) is None:
            raise FileNotFoundError(path)
        data = self._request("read", path, partial(self._try_range, path, version, start, stop))
        if data is None:
            return os.pread(_download(self, path, version).fileno(), stop - start, start)
        return data

    def _try_range(self, path: str, version: FileVersion, start: int, stop: int) -> bytes | None:
        """Fetch a range, or return None if the server ignores ranges."""
        if path in _without_ranges:
            return None
        with self.fs.open(path, "rb", size=version.size, cache_type="none") as file:
            file.seek(start)
            try:
                return bytes(file.read(stop - start))
            except ValueError as error:
                if "range requests" not in str(error):
                    raise
        _without_ranges.add(path)
        return None


#: The URLs for which this process has been refused a range.
_without_ranges: set[str] = set()


@lru_cache(maxsize=1)
def _download(store: HttpStore, path: str, version: FileVersion) -> IO[bytes]:
    """Return a copy of a file, which later shards share. Each run's store is a new key."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed when the cache drops it)

    def copy() -> None:
        file.seek(0)
        file.truncate()
        store.fs.get_file(path, file)
        file.flush()

    store._request("read", path, copy)
    return file


# Retries and errors


class _GivenUp(NamedTuple):
    """A request that ran out of retries."""

    target: str
    when: float


#: For each store that has not answered since, the last request that this process gave up.
_outages: dict[str, _GivenUp] = {}


@dataclass(frozen=True)
class Request:
    """What is being asked of a store, as errors tell it."""

    setting: str  # such as `input.path`
    verb: str
    target: str  # the URL of the file or folder
    url: str  # the store's own
    options: object

    def send(self, call: Callable[[], Answer]) -> Answer:
        """Make the call, with retries. It must be safe to repeat, as only its answer may be lost.

        Raises TransientError when the retries run out, and Fatal if that has just happened for
        another file too. A missing file is FileNotFoundError, unless it was to be written.
        """
        outage = _outages.get(self.url)
        if outage and time.monotonic() > outage.when + _OUTAGE_MEMORY_SECONDS:
            outage = None
        briefly, usually = stop_after_attempt(_TRIES_IN_AN_OUTAGE), stop_after_delay(RETRY_SECONDS)
        retrying = Retrying(
            retry=retry_if_exception(is_transient),
            wait=wait_random_exponential(_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS),
            stop=briefly if outage else usually,
            before_sleep=self._log_retry,
            reraise=True,
        )
        _outages.pop(self.url, None)
        try:
            return retrying(call)
        except Error:
            raise
        except Exception as error:
            if is_transient(error):
                raise self._give_up(error, outage) from None
            if self.verb != "write" and _is_missing(error):
                raise
            raise option_error(self.setting, error) or StorageError(self._tell(error)) from None

    def _give_up(self, error: Exception, outage: _GivenUp | None) -> Error:
        _outages[self.url] = _GivenUp(self.target, time.monotonic())
        if outage and outage.target != self.target:
            return Fatal(f"{self._tell(error)}; the store has stopped answering")
        return TransientError(f"{self._tell(error)}; retrying did not help")

    def _log_retry(self, state: RetryCallState) -> None:
        if error := state.outcome and state.outcome.exception():
            _log.debug("%s; retrying", self._tell(error))

    def _tell(self, error: BaseException) -> str:
        message = f"{self.setting}: cannot {self.verb} {self.target}: {_cause(error)}"
        return redact(message, {"url": self.url, "storage_options": self.options})


def option_error(setting: str, error: BaseException) -> ConfigError | None:
    """Return the error for a mistyped storage option, if that is what a library raised."""
    for cause in causes(error):
        if isinstance(cause, TypeError) and (found := _UNKNOWN_OPTION.search(str(cause))):
            side = setting.partition(".")[0]
            return ConfigError(f"{side}.storage_options: this store has no option {found[1]!r}")
    return None


def _is_missing(error: Exception) -> bool:
    """Whether a file does not exist. fsspec says so of any HTTP request that fails."""
    if not isinstance(error, FileNotFoundError):
        return False
    if status := http_status(error):
        return status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
    return all(isinstance(cause, FileNotFoundError | KeyError) for cause in causes(error))


def _cause(error: BaseException) -> str:
    """Describe what went wrong, with the HTTP status if there was one."""
    *_, root = causes(error)
    said = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
    text = getattr(error, "strerror", None) or str(said) or type(root).__name__
    if (status := http_status(error)) is None:
        return text
    phrase = _STATUS_PHRASES.get(status, "")
    detail = getattr(root, "message", None) or text
    return f"HTTP {status} {phrase}" if detail == phrase else f"HTTP {status} {phrase} ({detail})"
