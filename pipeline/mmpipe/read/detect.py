"""What a file is, from its name and its first bytes."""

import re
from dataclasses import dataclass, replace
from typing import IO, Literal

import pyarrow as pa

from mmpipe.config.input import InputConfig, InputFormat
from mmpipe.read.batch import Unreadable
from mmpipe.read.encoding import marked_encoding
from mmpipe.read.formats.names import format_by_name
from mmpipe.read.streams import unpacked

_CODECS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"}
_UNSUPPORTED = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb"BZh[1-9]1AY|\xfd7zXZ": "compressed with bzip2 or xz; use gzip or zstd",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    format: InputFormat
    compression: str | None = None
    encoding: str | None = None  # None: UTF-8, read as it lies

    @property
    def splits(self) -> Literal["lines", "rows"] | None:
        """How the file can be cut into shards, if it can."""
        if self.format == "parquet":
            return "rows"
        plain = self.format == "jsonl" and not self.compression and not self.encoding
        return "lines" if plain else None


def sniff(file: IO[bytes], name: str, reading: InputConfig) -> Layout:
    """Raises Unreadable. A declared format is taken at its word."""
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    compression = next((codec for codec, magic in _CODECS.items() if re.match(magic, head)), None)
    if compression:
        try:
            head = unpacked(file, compression).read(_HEAD_BYTES)
        except (OSError, pa.ArrowException) as error:
            raise Unreadable(f"damaged or truncated {compression} data: {error}") from None
    file.seek(0)
    for magic, what in _UNSUPPORTED.items():
        if re.match(magic, head):
            raise Unreadable(f"it is {what}")
    named = format_by_name(name)
    if (reading.format or ("parquet" if head.startswith(b"PAR1") else named)) == "parquet":
        if compression:
            raise Unreadable(f"Parquet cannot be read inside {compression}; unpack it")
        return Layout("parquet" if head else "json")  # no bytes, no records
    encoding = marked_encoding(head) or reading.encoding
    text = head.decode(encoding or "utf-8", errors="replace")
    layout = Layout(reading.format or _text_format(text, named, reading), compression, encoding)
    if layout.format == "jsonl" and encoding in (None, "utf-8-sig", "utf-8"):
        # Lines that end in a lone CR need the text reader, which turns that into LF.
        lone_returns = "\r" in text.strip() and "\n" not in text.strip()
        return replace(layout, encoding="utf-8-sig" if lone_returns else None)
    return layout


def _text_format(text: str, named: InputFormat | None, reading: InputConfig) -> InputFormat:
    """JSON lines and JSON documents often carry each other's extension."""
    text = text.lstrip("\ufeff \t\r\n")
    if named == "csv" or (named is None and text and text[0] not in "[{"):
        return "csv"
    if reading.records:
        return "json"
    first, *rest = (line for line in re.split(r"[\r\n]+", text + "\n\0") if line.strip())
    more_records = sum(line.startswith("{") for line in rest)
    if text.startswith("["):
        lines_after_a_list = more_records and first.rstrip().endswith("]")
        return "jsonl" if lines_after_a_list else "json"
    if first.strip() == "{" and rest and rest[0].lstrip().startswith('"'):
        return "json"
    return "jsonl" if named == "jsonl" or more_records else "json"
