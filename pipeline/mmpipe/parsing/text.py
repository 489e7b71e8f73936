"""Bytes to text, for data, word lists and configs."""

import codecs
import re

UTF_8 = "utf-8"
WESTERN = "cp1252"  # what Excel saves in western Europe and the Americas

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED = ("ascii", "utf-8", "utf-16-le", "utf-16-be")
_LEADING_MARKS = re.compile(b"^(?:%b)+" % codecs.BOM_UTF8, re.MULTILINE)


def detect_encoding(sample: bytes, declared: str | None = None, western: bool = False) -> str:
    """Name the encoding of some text: a form of Unicode or, if `western`, Windows-1252.

    Only a byte-order mark overrules a `declared` encoding.

    >>> detect_encoding("é".encode("utf-16")), detect_encoding(b"caf\\xe9 noir", western=True)
    ('utf-16', 'cp1252')
    """
    import chardet  # here, as most commands decode nothing

    candidates = (*_MARKED, *_UNMARKED, *([WESTERN] if western else []))
    found = chardet.detect(
        sample, include_encodings=candidates, no_match_encoding=UTF_8, prefer_superset=False
    )["encoding"]
    name = codecs.lookup(found or UTF_8).name
    name = codecs.lookup(declared).name if declared and name not in _MARKED else name
    return UTF_8 if name in ("ascii", "utf-8-sig") else name


def decode_text(data: bytes, western: bool = False) -> str:
    """Decode a whole file, less its byte-order marks. Raises UnicodeDecodeError.

    >>> decode_text("crane".encode("utf-16")), decode_text("crane".encode("utf-8-sig"))
    ('crane', 'crane')
    """
    return without_marks(data.decode(detect_encoding(data, western=western)).encode()).decode()


def without_marks(lines: bytes) -> bytes:
    """Drop the byte-order mark from the start of any UTF-8 line: `cat` leaves one for each file."""
    has_marks = codecs.BOM_UTF8[:1] in lines and codecs.BOM_UTF8 in lines  # one byte is quicker
    return _LEADING_MARKS.sub(b"", lines) if has_marks else lines
