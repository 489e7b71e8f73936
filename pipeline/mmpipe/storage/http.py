"""Files on a web server, which may or may not send ranges."""

import os
import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

import fsspec

from mmpipe.errors import StorageError
from mmpipe.storage.remote import RemoteStore
from mmpipe.storage.stores import Entry, FileVersion

_SILENT_SECONDS = 60.0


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

    def download(self, path: str, file: IO[bytes]) -> None:
        """Copy a whole file into an open one."""

        def copy() -> None:
            file.seek(0)
            file.truncate()
            self.fs.get_file(path, file)
            file.flush()

        self._request("read", path, copy)


#: The URLs for which this process has been refused a range.
_without_ranges: set[str] = set()


@lru_cache(maxsize=1)
def _download(store: HttpStore, path: str, version: FileVersion) -> IO[bytes]:
    """Return a copy of a file, which later shards share. Each run's store is a new key."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed when the cache drops it)
    store.download(path, file)
    return file
