"""Decide how to read a file, from its name and its first bytes."""

import json
import re
from typing import IO

from mmpipe.config.input import InputConfig, InputFormat
from mmpipe.config.spec import VerifySpec
from mmpipe.parsing.text import UTF_8, detect_encoding
from mmpipe.read.batch import Unreadable
from mmpipe.read.damage import reporting_damage
from mmpipe.read.formats.csv_rows import has_header
from mmpipe.read.formats.names import format_by_name, named_as_compressed
from mmpipe.read.projection import Projection
from mmpipe.read.registry import CODECS, FORMATS, Compression, FileFormat
from mmpipe.read.streams import decompressed

_HEAD_BYTES = 1 << 16
_UNSUPPORTED = {
    rb"PK\x03\x04(?!.*(xl/|\[Content_Types\]))": "a zip archive; unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as xlsx, with no password",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
    rb".{257}ustar[\0 ]": "a tar archive; unpack it",
}
_ARRAY_START = re.compile(r'\[\s*([\[\]{"]|$)')


def detect_format(file: IO[bytes], name: str, config: InputConfig) -> FileFormat:
    """Decide how to read a file. A declared format is taken at its word. Raises Unreadable."""
    projection = Projection(VerifySpec(input=config))
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    named = projection.input.format or format_by_name(name)
    if not head and (named_as_compressed(name) or (named and FORMATS[named].magic)):
        raise Unreadable("it has no bytes, so writing it must have failed; remove or remake it")
    compression = next((key for key, row in CODECS.items() if re.match(row.magic, head)), None)
    with reporting_damage(FileFormat("json", compression)):
        head = decompressed(file, compression).read(_HEAD_BYTES) if compression else head
        for magic, what in _UNSUPPORTED.items():
            if re.match(magic, head, re.DOTALL):
                raise Unreadable(f"it is {what}")
        by_magic = next((key for key, row in FORMATS.items() if head.startswith(row.magic)), None)
        named = projection.input.format or by_magic or named
        if not (named and FORMATS[named].magic):
            return _text_storage(file, head, named, compression, projection)
    if compression:
        raise Unreadable(f"{named} cannot be read inside {CODECS[compression].title}; unpack it")
    return FileFormat(named)


def _text_storage(
    file: IO[bytes],
    head: bytes,
    named: InputFormat | None,
    compression: Compression | None,
    projection: Projection,
) -> FileFormat:
    config = projection.input
    encoding = detect_encoding(head, config.encoding)
    text = head.decode(encoding, errors="replace").strip("\ufeff \t\r\n")
    name = config.format or _text_format(text, len(head) < _HEAD_BYTES, named, projection)
    lone_returns = "\r" in text and "\n" not in text
    assumed_utf8 = encoding == UTF_8 and not config.encoding
    return FileFormat(name, compression, encoding, lone_returns, assumed_utf8)


def _text_format(
    text: str, is_whole: bool, named: InputFormat | None, projection: Projection
) -> InputFormat:
    """Tell the text formats apart. JSON lines and documents often carry each other's extension."""
    if named == "csv":
        return named
    first, *rest = [line for line in re.split(r"[\r\n]+", text) if line.strip()] or [""]
    more_records = any(line.lstrip("\ufeff").startswith("{") for line in rest)
    is_array = _ARRAY_START.match(first)
    if named is None and text and not is_array and not text.startswith("{"):
        if has_header([first, *rest], projection):
            return "csv"
        if not more_records:
            cause = "it is not JSON, nor CSV with a history or guess column"
            advice = "set input.format, for example to text, or narrow input.path to leave it out"
            raise Unreadable(f"{cause}; {advice}")
    if projection.input.records or _spans_lines(text, is_whole):
        return "json"
    if is_array:
        return "jsonl" if more_records and first.rstrip().endswith("]") else "json"
    if first.strip() == "{" and rest and rest[0].lstrip().startswith('"'):
        return "json"
    return "jsonl" if named == "jsonl" or more_records else "json"


def _spans_lines(text: str, is_whole: bool) -> bool:
    """Whether the text begins with a JSON value of several lines, valid as far as it goes."""
    text = text if is_whole else text[: text.rfind("\n") + 1]
    try:
        end = json.JSONDecoder(parse_int=len).raw_decode(text)[1]
    except json.JSONDecodeError as error:
        end = error.pos if error.pos == len(text) and not is_whole else 0
    except RecursionError:
        return False
    return text[:end].count("\n") > (0 if is_whole else 2)
