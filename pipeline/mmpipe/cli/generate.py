"""`mmpipe generate`: write seeded puzzles to one file, or to a file for each split."""

import filecmp
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BeforeValidator, Field

from mmpipe.config.input import GenerateConfig
from mmpipe.config.run import MOST_SPLITS
from mmpipe.config.sections import DuplicateLevel, OutputFormat
from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules
from mmpipe.generate.records import Dataset, deal, for_splits
from mmpipe.generate.stage import write_tables
from mmpipe.parsing.settings import Section, checked
from mmpipe.parsing.values import counted, printable, shown
from mmpipe.read.registry import writable_format

_SPLIT = re.compile(r"\s*([^\W_][\w-]{0,99})\s*=\s*([1-9][0-9]{0,14})\s*")


def _sizes(text: str) -> dict[str, int]:
    """Read the names and sizes of splits.

    >>> _sizes("train=2000, test=200")
    {'train': 2000, 'test': 200}
    """
    sizes: dict[str, int] = {}
    for item in text.split(","):
        if not (match := _SPLIT.fullmatch(item)):
            raise ValueError(f"{shown(item)} is not a name and a size from 1, as in train=2000")
        if match[1].casefold() in map(str.casefold, sizes):
            raise ValueError(f"{match[1]} is named twice")
        sizes[match[1]] = int(match[2])
    return sizes


class Request(Section):
    """The options that the command has besides those of `input.generate`."""

    splits: Annotated[dict[str, int], Field(max_length=MOST_SPLITS), BeforeValidator(_sizes)] = {}
    distinct: DuplicateLevel | None = None
    options: Annotated[int, Field(ge=2, le=26)] | None = None  # an answer can name one by a letter
    format: OutputFormat | None = None


def write_puzzles(
    rules: Rules, keys: Mapping[str, object], more_keys: Mapping[str, object], path: Path
) -> None:
    """Write puzzles to a file, a folder or, for `-`, standard output. Raises ConfigError.

    `keys` are those of `GenerateConfig`, and `more_keys` those of `Request`.
    """
    request = checked(Request, more_keys)
    if bool(request.splits) == (keys["count"] is not None):
        raise ConfigError("give either --count or --splits")
    if request.splits:
        keys = {**keys, "count": sum(request.splits.values())}
    dataset = Dataset(rules, checked(GenerateConfig, keys), request.options or 0)
    format, level = _format(path, request), request.distinct
    if request.splits:
        dataset = for_splits(dataset, request.splits)
        dealt = deal(dataset, request.splits, level or "reordered")
        numbers = {path / f"{name}.{format}": dealt[name] for name in request.splits}
    else:
        numbers = {path: deal(dataset, {"": dataset.config.count}, level or "none")[""]}
    files = {file: dataset.tables(each) for file, each in numbers.items()}
    if str(path) == "-":
        write_tables(files[path], format, sys.stdout.buffer)
        return
    _write_files(files, format)
    for file, each in numbers.items():
        print(printable(f"wrote {counted(len(each), 'puzzle')} to {file}"), file=sys.stderr)


def _format(path: Path, request: Request) -> OutputFormat:
    named = "jsonl" if str(path) == "-" else writable_format(path.name)
    if request.splits:
        if named:
            raise ConfigError(f"-o: with --splits, it is a folder, not {path}")
        return request.format or "parquet"
    if named is None:
        raise ConfigError(f"-o: {path} must end in .parquet or .jsonl")
    if request.format not in (None, named):
        raise ConfigError(f"--format is {request.format}, but -o {path} means {named}")
    return named


def _write_files(files: Mapping[Path, Iterator[pa.Table]], format: OutputFormat) -> None:
    """Write all these files of one folder, or none. One that exists must hold the same records."""
    temporaries = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in files}
    new_folders = [each for each in next(iter(files)).parents if not os.path.lexists(each)]
    try:
        for path, temporary in temporaries.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                sink = temporary.open("xb")
            except OSError as error:
                raise ConfigError(f"-o: cannot write {path}: {error.strerror}") from None
            with sink:
                write_tables(files[path], format, sink)
        existing = list(filter(os.path.lexists, files))
        for path in existing:
            if not _same_records(temporaries[path], path):
                raise ConfigError(f"-o: {path} exists and holds something else; remove it first")
        for path in files.keys() - existing:
            temporaries[path].replace(path)
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()
        for folder in new_folders:
            with suppress(OSError):  # unless nothing was written, it is not empty
                folder.rmdir()


def _same_records(ours: Path, theirs: Path) -> bool:
    """Whether two files have the same bytes or, as releases may differ in those, Parquet rows."""
    try:
        if filecmp.cmp(ours, theirs, shallow=False):
            return True
        batches = (pq.ParquetFile(path).iter_batches() for path in (ours, theirs))
        return all(a == b for a, b in zip_longest(*batches))
    except (pa.ArrowException, OSError):
        return False
