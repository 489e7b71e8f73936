"""Bytes to text, for data, word lists and configs."""

import codecs
import json
import re

UTF_8 = "utf-8"

_LEADING_MARKS = re.compile(b"^(?:%b)+" % codecs.BOM_UTF8, re.MULTILINE)


def detect_encoding(head: bytes, declared: str | None = None) -> str:
    """Name the form of Unicode that a file's first bytes show.

    Only a byte-order mark overrules a `declared` encoding.

    >>> detect_encoding("é".encode("utf-16"), "cp1252"), detect_encoding(b"caf\\xe9")
    ('utf-16', 'utf-8')
    """
    name: str = json.detect_encoding(head)
    if declared and name not in ("utf-8-sig", "utf-16", "utf-32"):
        name = codecs.lookup(declared).name
    return name.removesuffix("-sig")


def decode_text(data: bytes) -> str:
    """Decode a whole file, less its byte-order marks. Raises UnicodeDecodeError.

    >>> decode_text("crane".encode("utf-16")), decode_text("crane".encode("utf-8-sig"))
    ('crane', 'crane')
    """
    return without_marks(data.decode(detect_encoding(data)).encode()).decode()


def without_marks(lines: bytes) -> bytes:
    """Drop the byte-order mark from the start of any UTF-8 line: `cat` leaves one for each file."""
    has_marks = codecs.BOM_UTF8[:1] in lines and codecs.BOM_UTF8 in lines  # one byte is quicker
    return _LEADING_MARKS.sub(b"", lines) if has_marks else lines
