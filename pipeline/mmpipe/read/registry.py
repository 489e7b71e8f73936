"""The table of input formats, and what was found out about one file.

To add a format, write its module in `formats/` and give it a row in `FORMATS`. Modules are
imported on first use, so that a process that only plans a run need not load Arrow.
"""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal

from mmpipe.config.input import InputFormat
from mmpipe.parsing.text import UTF_8

Splits = Literal["lines", "rows"]
Compression = Literal["gz", "zst"]


@dataclass(frozen=True)
class Format:
    """One input format.

    Its module has `read(file, file_format, projection, span, rows)`, which yields batches. One
    that splits by rows also has `row_groups(file)`.
    """

    module_name: str
    extensions: tuple[str, ...]
    magic: tuple[bytes, ...] = ()  # how a binary format's files begin; text has none
    splits: Splits | None = None
    seconds: float = 3e-5  # to read a record, roughly; it only sizes shards

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.formats.{self.module_name}")


FORMATS: dict[InputFormat, Format] = {
    "parquet": Format("parquet", ("parquet", "parq", "pq", "pqt"), (b"PAR1",), "rows", 1e-6),
    "jsonl": Format("jsonl", ("jsonl", "ndjson", "jsonlines", "ldjson", "jl"), (), "lines", 3e-6),
    "json": Format("json_document", ("json",)),
    "csv": Format("csv_records", ("csv", "tsv", "tab")),
}


@dataclass(frozen=True)
class FileFormat:
    """How to read one file. It is decided once, and travels with the file's shards."""

    name: InputFormat
    compression: Compression | None = None
    encoding: str = UTF_8
    lone_returns: bool = False  # lines end in CR alone

    @property
    def splits(self) -> Splits | None:
        """How the file can be cut into shards, if it can."""
        stored_as_read = not self.compression and self.encoding == UTF_8 and not self.lone_returns
        return FORMATS[self.name].splits if stored_as_read else None

    @property
    def seconds(self) -> float:
        """The rough time to read one record."""
        return FORMATS[self.name].seconds
