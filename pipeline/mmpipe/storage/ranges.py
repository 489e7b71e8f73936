"""Reading a remote file by byte ranges, so that a run fetches each byte once."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import psutil

from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 256 << 10
_CACHE_BYTES, _PAGE = 512 << 20, 4096
_SMALL_FILE = 2 << 20  # is fetched whole, as a request costs more than its bytes
_MOST_READ_AHEAD = 8 << 20
_CACHE_PREFIX = "mmpipe-blocks-"


@dataclass(frozen=True)
class BlockCache:
    """Blocks of remote files in a temporary folder, shared by the processes of one machine.

    The scan and the shards of a file read some of the same bytes, often in different workers.
    The scan comes first, so a full cache keeps what it has. On a machine that lacks the folder,
    nothing is cached.
    """

    folder: str

    @classmethod
    def create(cls) -> Self:
        """Make a cache that lasts as long as the object, and remove those of killed runs."""
        for left in Path(tempfile.gettempdir()).glob(f"{_CACHE_PREFIX}*-*"):
            owner = left.name.removeprefix(_CACHE_PREFIX).partition("-")[0]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(left, ignore_errors=True)
        cache = cls(tempfile.mkdtemp(prefix=f"{_CACHE_PREFIX}{os.getpid()}-"))
        weakref.finalize(cache, shutil.rmtree, cache.folder, ignore_errors=True)
        return cache

    def get(self, file: str, number: int) -> bytes | None:
        with suppress(OSError):
            return verified_bytes(self._path(file, number).read_bytes())
        return None

    def put(self, file: str, number: int, block: bytes) -> None:
        # The size of `used` counts the pages taken, as appending needs no lock.
        with suppress(OSError), open(f"{self.folder}/used", "ab") as used:
            if used.tell() * _PAGE < _CACHE_BYTES:
                used.write(bytes(len(block) // _PAGE + 1))
                self._path(file, number).write_bytes(checksummed(block))

    def _path(self, file: str, number: int) -> Path:
        return Path(self.folder, fingerprint(file, number))


class RangeReader(io.RawIOBase):
    """A seekable file over `fetch(start, stop)`. `key` names this version of it in the cache."""

    def __init__(
        self, fetch: Callable[[int, int], bytes], size: int, cache: BlockCache | None, key: str
    ) -> None:
        self._fetch, self._size, self._cache, self._key = fetch, size, cache, key
        self._position = 0
        self._streak = 0  # bytes read since the last jump
        self._blocks: dict[int, bytes] = {}  # those loaded last, by number

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + (0, self._position, self._size)[whence]
        if target < 0:
            raise OSError("cannot seek before the start of the file")
        if target != self._position:
            self._position, self._streak = target, 0
        return target

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0)) or b""

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        stop = min(start + len(view), self._size)
        while self._position < stop:
            number, offset = divmod(self._position, _BLOCK)
            if number not in self._blocks:
                self._load(number, stop)
            piece = memoryview(self._blocks[number])[offset : offset + stop - self._position]
            view[self._position - start :][: len(piece)] = piece
            self._position += len(piece)
        self._streak += self._position - start
        return self._position - start

    def _load(self, first: int, stop: int) -> None:
        """Load a block from the cache, or fetch it with the uncached ones that follow it."""
        if block := self._cached(first):
            self._blocks = {first: block}
            return
        if self._size <= _SMALL_FILE:
            first, last = 0, (self._size - 1) // _BLOCK
        else:
            # Only a long sequential read is likely to go on.
            ahead = min(self._streak // 4, _MOST_READ_AHEAD)
            wanted, last = (min(stop + ahead, self._size) - 1) // _BLOCK, first
            while last < wanted and not self._cached(last + 1):
                last += 1
        start, stop = first * _BLOCK, min((last + 1) * _BLOCK, self._size)
        data = self._fetch(start, stop)
        if len(data) != stop - start:
            raise OSError(f"asked for {stop - start:,} bytes, and was sent {len(data):,}")
        offsets = enumerate(range(0, len(data), _BLOCK), first)
        self._blocks = {number: data[offset : offset + _BLOCK] for number, offset in offsets}
        if self._cache:
            for number, block in self._blocks.items():
                self._cache.put(self._key, number, block)

    def _cached(self, number: int) -> bytes | None:
        return self._cache.get(self._key, number) if self._cache else None
