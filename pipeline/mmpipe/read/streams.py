"""A file's content, unpacked and decoded. Closing one of these streams leaves the file open."""

import io
from typing import IO, Any

import pyarrow as pa

from mmpipe.read.batch import Unreadable

MAX_DOCUMENT_BYTES = 1 << 30

_CHUNK = 1 << 16


class _Borrowed(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._stream.seekable())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(self._stream.readinto(buffer))


class _Utf8(io.RawIOBase):
    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        pending = self._pending or self._text.read(_CHUNK).encode(errors="surrogateescape")
        data, self._pending = pending[: len(buffer)], pending[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def unpacked(file: IO[bytes], compression: str | None) -> IO[bytes]:
    file.seek(0)
    stream = _Borrowed(file)
    if compression:
        stream = _Borrowed(pa.CompressedInputStream(pa.PythonFile(stream, "r"), compression))
    return io.BufferedReader(stream, _CHUNK)


def text_stream(
    file: IO[bytes], compression: str | None, encoding: str | None, newline: str | None
) -> IO[str]:
    """With no encoding, UTF-8 in which stray bytes survive as surrogates."""
    errors = "strict" if encoding else "surrogateescape"
    return io.TextIOWrapper(unpacked(file, compression), encoding or "utf-8", errors, newline)


def utf8_stream(file: IO[bytes], compression: str | None, encoding: str | None) -> IO[bytes]:
    if encoding is None:
        return unpacked(file, compression)
    return io.BufferedReader(_Utf8(text_stream(file, compression, encoding, None)), _CHUNK)


def whole_text(file: IO[bytes], compression: str | None, encoding: str | None) -> str:
    """Measured before it is held, so that too large a document costs no memory."""
    size = file.seek(0, io.SEEK_END)
    if compression:
        stream, size = unpacked(file, compression), 0
        while size <= MAX_DOCUMENT_BYTES and (chunk := stream.read(_CHUNK * 16)):
            size += len(chunk)
    if size > MAX_DOCUMENT_BYTES:
        limit = f"{MAX_DOCUMENT_BYTES >> 30} GiB"
        raise Unreadable(f"a JSON document is limited to {limit}; save it as JSON lines")
    return unpacked(file, compression).read(size).decode(encoding or "utf-8")
