"""What a file's name says about its format."""

import re

from mmpipe.config.input import InputFormat
from mmpipe.config.output import OutputFormat
from mmpipe.read.registry import CODECS, FORMATS

_EXTENSIONS = {extension: name for name, row in FORMATS.items() for extension in row.extensions}
_COMPRESSED = "|".join(extension for codec in CODECS.values() for extension in codec.extensions)
_COMPRESSED_EXTENSION = re.compile(rf"\.({_COMPRESSED})$")


def named_as_compressed(name: str) -> bool:
    return bool(_COMPRESSED_EXTENSION.search(name.lower()))


def format_by_name(name: str) -> InputFormat | None:
    stem, _, extension = _COMPRESSED_EXTENSION.sub("", name.lower()).rpartition(".")
    return _EXTENSIONS.get(extension) if stem else None


def known_extension(name: str) -> bool:
    return format_by_name(name) is not None


def writable_format(name: str) -> OutputFormat | None:
    format = None if named_as_compressed(name) else format_by_name(name)
    return format if format in ("parquet", "jsonl") else None
