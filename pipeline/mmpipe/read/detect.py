"""Decide a file's format, compression and encoding, from its name and its first bytes."""

import re
from typing import IO

from mmpipe.config.input import InputConfig, InputFormat
from mmpipe.parsing.text import UTF_8, detect_encoding
from mmpipe.read.batch import Unreadable
from mmpipe.read.damage import reporting_damage
from mmpipe.read.formats.names import format_by_name
from mmpipe.read.registry import FORMATS, Compression, FileFormat
from mmpipe.read.streams import decompressed

_COMPRESSIONS: dict[Compression, bytes] = {
    "gz": rb"\x1f\x8b",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_UNSUPPORTED = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb"BZh[1-9]1AY|\xfd7zXZ": "compressed with bzip2 or xz; use gzip or zstd",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}
_HEAD_BYTES = 1 << 16


def detect_format(file: IO[bytes], name: str, config: InputConfig) -> FileFormat:
    """Decide how to read a file. A declared format is taken at its word. Raises Unreadable."""
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    compression = next((c for c, magic in _COMPRESSIONS.items() if re.match(magic, head)), None)
    with reporting_damage(FileFormat("json", compression)):
        head = decompressed(file, compression).read(_HEAD_BYTES) if compression else head
        for magic, what in _UNSUPPORTED.items():
            if re.match(magic, head):
                raise Unreadable(f"it is {what}")
        by_magic = next((key for key, row in FORMATS.items() if head.startswith(row.magic)), None)
        named = config.format or by_magic or format_by_name(name)
        if named and FORMATS[named].magic:
            if compression:
                raise Unreadable("Parquet cannot be read while it is compressed; unpack it")
            return FileFormat(named if head else "json")  # no bytes, no records
        encoding = detect_encoding(head, config.encoding)
        text = head.decode(encoding, errors="replace").strip("\ufeff \t\r\n")
        named = config.format or _text_format(text, named, config)
        if named == "csv" and encoding == UTF_8 and not config.encoding:
            sample = _first_beyond_ascii(decompressed(file, compression))
            encoding = detect_encoding(sample, western=True)
        return FileFormat(named, compression, encoding, "\r" in text and "\n" not in text)


def _first_beyond_ascii(stream: IO[bytes]) -> bytes:
    """The first lines that say anything about the encoding, which may be far into the file."""
    while chunk := stream.read(_HEAD_BYTES):
        if not chunk.isascii():
            return chunk + stream.readline(_HEAD_BYTES)
    return b""


def _text_format(text: str, named: InputFormat | None, config: InputConfig) -> InputFormat:
    """Tell JSON lines from a JSON document, as they often carry each other's extension."""
    if named == "csv" or (named is None and text and text[0] not in "[{"):
        return "csv"
    if config.records:
        return "json"
    first, *rest = (line for line in re.split(r"[\r\n]+", text + "\n\0") if line.strip())
    more_records = sum(line.startswith("{") for line in rest)
    if text.startswith("["):
        lines_after_a_list = more_records and first.rstrip().endswith("]")
        return "jsonl" if lines_after_a_list else "json"
    if first.strip() == "{" and rest and rest[0].lstrip().startswith('"'):
        return "json"
    return "jsonl" if named == "jsonl" or more_records else "json"
