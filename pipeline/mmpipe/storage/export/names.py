"""What the copy of an input file is called."""

import re
from collections import Counter
from collections.abc import Mapping

from mmpipe.read.registry import FileFormat

#: The formats whose records cannot be divided where they lie, and are written as JSON lines.
CONVERTED = ("json", "text", "xlsx")

_EXTENSIONS = re.compile(
    r"(?<=[^/])(\.[A-Za-z]\w*)??(\.(gz|gzip|zst|zstd|bz2|xz))?$", re.IGNORECASE
)


def copy_names(formats: Mapping[str, FileFormat]) -> dict[str, str]:
    """Name each source's copy: by its own name, unless it becomes JSON lines.

    >>> document, lines = FileFormat("json"), FileFormat("jsonl")
    >>> list(copy_names({"a.json": document, "b.json": document, "b.jsonl": lines}).values())
    ['a.jsonl', 'b.json.jsonl', 'b.jsonl']
    """
    names = {source: _name(source, formats[source], in_full=False) for source in formats}
    uses = Counter(names.values())
    return {
        source: _name(source, formats[source], in_full=uses[name] > 1)
        for source, name in names.items()
    }


def piece_name(name: str, number: int, count: int) -> str:
    """Name one of the files into which a large copy is cut. Its stem and extension stay.

    >>> piece_name("day=1/train.parquet", 2, 3), piece_name("train.parquet", 0, 1)
    ('day=1/train.00002-of-00003.parquet', 'train.parquet')
    """
    stem = _stem(name)
    return name if count == 1 else f"{stem}.{number:05d}-of-{count:05d}{name[len(stem) :]}"


def source_stem(name: str) -> str:
    """Return what the names of a source and of all its copies begin with.

    >>> source_stem("./day=1/train.json.gz"), source_stem("day=1/train.00002-of-00003.parquet")
    ('day=1/train', 'day=1/train')
    """
    return re.sub(r"\.[^/]*$", "", _path(name))


def _path(source: str) -> str:
    """Return a source's name as a relative path. Files from several stores go by their URLs."""
    return "/".join(step for step in re.split("://|/", source) if step not in ("", ".", ".."))


def _name(source: str, file_format: FileFormat, in_full: bool) -> str:
    path = _path(source)
    if file_format.name not in CONVERTED:
        return path
    compression = f".{file_format.compression}" if file_format.compression else ""
    return f"{path if in_full else _stem(path)}.jsonl{compression}"


def _stem(name: str) -> str:
    return _EXTENSIONS.sub("", name, count=1)
