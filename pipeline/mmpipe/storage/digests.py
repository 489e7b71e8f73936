"""Hashes of bytes and of settings. They guard against accidents, not against forgery."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, BinaryIO, cast

from xxhash import xxh3_128, xxh3_128_hexdigest

from mmpipe.game.rules import Rules
from mmpipe.version import __version__

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_CHUNK = 1 << 20  # stays in the processor's cache from one pass over it to the next


def fingerprint(*settings: object) -> str:
    """Hash values that have a stable `repr`, together with mmpipe's version."""
    return name_digest(__version__, *settings)


def name_digest(*values: object) -> str:
    """Hash values that have a stable `repr`, in the same way in every release."""
    return xxh3_128_hexdigest(ascii(values).encode())


def rules_fingerprint(rules: Rules | None) -> str:
    """Hash rules, including the word list that their `repr` leaves out."""
    values = [getattr(rules, each.name) for each in fields(rules)] if rules else []
    return fingerprint(*(xxh3_128_hexdigest(v) if isinstance(v, bytes) else v for v in values))


def chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Read the next `size` bytes in chunks, or as many as there are."""
    while size > 0 and (chunk := file.read(min(size, _CHUNK))):
        size -= len(chunk)
        yield chunk


def digest_of(file: BinaryIO, size: int) -> str:
    """Hash the next `size` bytes."""
    digest = xxh3_128()
    for chunk in chunks(file, size):
        digest.update(chunk)
    return digest.hexdigest()


def checksummed(data: bytes) -> bytes:
    """Put a line with the data's hash before it."""
    return b"%s\n%s" % (xxh3_128_hexdigest(data).encode(), data)


def verified_bytes(stored: bytes | None) -> bytes | None:
    """Undo `checksummed`, or return None if the data is missing or damaged."""
    data = (stored or b"").partition(b"\n")[2]
    return data if checksummed(data) == stored else None


class HashingSink(io.RawIOBase):
    """Passes bytes on to a function, and remembers their size and digest."""

    def __init__(self, write: Callable[[memoryview], object]) -> None:
        self._write = write
        self._digest = xxh3_128()
        self.size = 0
        self.etag: str | None = None  # once the file is published, if its store gives one

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        view = memoryview(data).cast("B")
        self._write(view)
        self._digest.update(view)
        self.size += len(view)
        return len(view)

    def tell(self) -> int:
        return self.size

    def digest(self) -> str:
        return self._digest.hexdigest()


def is_start_of(file: BinaryIO, write: Callable[[BinaryIO], object]) -> bool:
    """Return whether a file holds what `write` writes, or a start of it. Stops at a difference."""
    agrees = True

    def compare(data: memoryview) -> None:
        nonlocal agrees
        given, stored = bytes(data), file.read(len(data))
        agrees &= given.startswith(stored)
        if stored != given:
            raise _Differs

    with suppress(_Differs):
        write(cast(BinaryIO, HashingSink(compare)))
    return agrees and not file.read(1)


class _Differs(Exception):
    """The compared file has ended, or holds other bytes."""
