"""The table of input formats, and what was found out about one file."""

import re
from collections.abc import Container
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple

from mmpipe.config.input import InputFormat
from mmpipe.config.sections import OutputFormat
from mmpipe.parsing.text import UTF_8

Splits = Literal["lines", "rows"]
Compression = Literal["gz", "zst", "bz2", "xz"]
RowKind = Literal["puzzle", "turn", "one-turn puzzle"]


@dataclass(frozen=True)
class Format:
    """One input format. Its module in `formats/` has `read`, and may have the others.

    `read(file, file_format, projection, span, rows)` yields batches, of which `rows` records are
    needed at a time. The file can be cut at the records of a batch that has a `bookmark`; asked
    for a `span`, the reader goes on from that, and records outside the span are dropped for it.

    `copy(file, file_format, span, route, sinks)` writes each stored row where `route` sends its
    line. Without it, the format is exported as JSON lines.

    `check_copy(file)` raises Inexact if `copy` would change a column. Such a format's file is
    copied byte for byte when it need not be divided.

    `row_groups(file)` returns the size of each group, in a format that splits by rows.
    """

    module_name: str
    extensions: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # how a binary format's files begin; text has none
    splits: Splits | None = None  # how a file can be cut without reading its records
    seconds: float = 5e-6  # to read a record, roughly; it only sizes shards
    unit: Literal["line", "row"] = "row"  # what messages call a place in it
    is_sheet: bool = False  # `row` counts puzzles, as titles and headers lie among them

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.formats.{self.module_name}")

    def has(self, function: Literal["copy", "check_copy"]) -> bool:
        return hasattr(self.module, function)


FORMATS: dict[InputFormat, Format] = {
    "parquet": Format("parquet", ("parquet", "parq", "pq", "pqt"), (b"PAR1",), "rows", 1e-6),
    "arrow": Format("arrow", ("arrow", "feather", "ipc"), (b"ARROW1", b"\xff\xff\xff\xff")),
    "xlsx": Format("xlsx", ("xlsx",), (b"PK\x03\x04",), is_sheet=True),
    "jsonl": Format(
        "jsonl", ("jsonl", "ndjson", "jsonlines", "ldjson", "jl"), (), "lines", 3e-6, "line"
    ),
    "json": Format("json", ("json",)),
    "csv": Format("csv", ("csv", "tsv", "tab"), unit="line", is_sheet=True),
    "text": Format("text", (), unit="line"),
}


class Codec(NamedTuple):
    title: str
    extensions: tuple[str, ...]
    magic: bytes  # a regular expression
    is_quick: bool = False  # to decompress, beside verifying, so a shard can skip the ones before


CODECS: dict[Compression, Codec] = {
    "gz": Codec("gzip", ("gz", "gzip"), rb"\x1f\x8b", True),
    "zst": Codec("zstd", ("zst", "zstd"), rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", True),
    "bz2": Codec("bzip2", ("bz2",), rb"BZh[1-9](1AY|\x17rE)"),
    "xz": Codec("xz", ("xz",), rb"\xfd7zXZ"),
}


@dataclass(frozen=True)
class FileFormat:
    """How to read one file. It is decided once, and travels with the file's shards."""

    name: InputFormat
    compression: Compression | None = None
    encoding: str = UTF_8
    lone_returns: bool = False  # lines end in CR alone
    assumed_utf8: bool = False  # so a stray byte shows another encoding, not one bad record
    row_kind: RowKind | None = None  # None: the rows are yet to be looked at
    interleaved: bool = False  # the turn rows of some game lie apart
    secrets: tuple[str, ...] = ()  # expressions for the fields that were found to hold the secret
    turn: str | None = None  # the field that was found to number a game's turn rows

    @property
    def splits(self) -> Splits | None:
        """How the file can be cut without reading its records. A game must stay whole."""
        is_plain = self.is_seekable and not self.lone_returns and self.row_kind != "turn"
        return FORMATS[self.name].splits if is_plain else None

    @property
    def is_seekable(self) -> bool:
        """Whether the file is stored as it is read, so that reading can begin at any offset."""
        return not self.compression and self.encoding == UTF_8

    @property
    def seconds(self) -> float:
        """The rough time to read one record."""
        return FORMATS[self.name].seconds


_EXTENSIONS = {extension: name for name, row in FORMATS.items() for extension in row.extensions}
_COMPRESSED = "|".join(extension for codec in CODECS.values() for extension in codec.extensions)
_COMPRESSED_EXTENSION = re.compile(rf"\.({_COMPRESSED})$")
_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying|copyright|notice|citation|changelog|changes|authors|contributing)"
    r"([-_.][\w.-]*)?"
)
_DOCUMENTS = re.compile(r".*\.(md|markdown|rst|html?|tex)")
#: The names of files that hold no records, for each rule that leaves them out of a folder.
_NO_RECORDS = {
    "documentation": r".*\.(pdf|docx?|pptx?|cff|bib)",
    "images and other media": r".*\.(png|jpe?g|gif|svg|webp|bmp|tiff?|ico|mp[34]|wav|webm)",
    "scripts and settings": r".*\.(py[ci]?|ipynb|sh|bat|ps1|r|[jt]s|ya?ml|toml|ini|cfg|lock)"
    r"|makefile|dockerfile|requirements.*\.txt",
    "checksums": r".*\.(crc|md5|sha\d+)|(md5|sha\d+|check)sums?(\.txt)?",
    "descriptions of the dataset": r"dataset_(infos?|dict)\.json"
    r"|(croissant|datapackage|dataset-metadata)\.json",
    "files of the desktop": r"~\$.*|thumbs\.db",
}


def named_as_compressed(name: str) -> bool:
    return bool(_COMPRESSED_EXTENSION.search(name.lower()))


def format_by_name(name: str) -> InputFormat | None:
    stem, _, extension = _COMPRESSED_EXTENSION.sub("", name.lower()).rpartition(".")
    return _EXTENSIONS.get(extension) if stem else None


def known_extension(name: str) -> bool:
    return format_by_name(name) is not None


def why_no_records(name: str, beside: Container[str], declared: InputFormat | None) -> str | None:
    """Name the kind of a file that a folder's run leaves out, given its neighbours' names.

    >>> [why_no_records(name, (), None) for name in ("README.md", "part-00001", "notice.csv")]
    ['documentation', None, None]
    """
    name = name.lower()
    if _PAPERS.fullmatch(name) and not known_extension(name):
        return "documentation"
    if _DOCUMENTS.fullmatch(name) and declared != "text":
        return "documentation"
    if name == "state.json" and "dataset_info.json" in beside:  # Hugging Face's save_to_disk
        return "descriptions of the dataset"
    return next((kind for kind, names in _NO_RECORDS.items() if re.fullmatch(names, name)), None)


def writable_format(name: str) -> OutputFormat | None:
    format = None if named_as_compressed(name) else format_by_name(name)
    return format if format in ("parquet", "jsonl") else None
