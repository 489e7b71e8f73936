"""`mmpipe generate`: writing seeded puzzles to one file."""

import filecmp
import os
import sys
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from mmpipe.config.input import GenerateConfig
from mmpipe.config.sections import OutputFormat
from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules
from mmpipe.generate.records import generate_tables
from mmpipe.parsing.settings import checked
from mmpipe.parsing.values import counted, printable
from mmpipe.read.registry import writable_format
from mmpipe.read.wordlist import load_rules
from mmpipe.results.writers import table_writer


def write_puzzles(written_rules: str, keys: dict[str, object], path: Path) -> None:
    """Write puzzles to a file, or to standard output for `-`. No other data is overwritten."""
    rules, generate_config = load_rules(written_rules), checked(GenerateConfig, keys)
    if str(path) == "-":
        _write(rules, generate_config, "jsonl", sys.stdout.buffer)
        return
    if (format := writable_format(path.name)) is None:
        raise ConfigError(f"-o: {path} must end in .parquet or .jsonl")
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sink = draft.open("xb")
    except OSError as error:
        raise ConfigError(f"-o: cannot write {path}: {error.strerror}") from None
    try:
        with sink:
            _write(rules, generate_config, format, sink)
        if not os.path.lexists(path) or filecmp.cmp(draft, path, shallow=False):
            draft.replace(path)
        elif format != "parquet" or not _same_rows(draft, path):
            raise ConfigError(f"-o: {path} exists and holds something else; remove it first")
    finally:
        draft.unlink(missing_ok=True)
    print(printable(f"wrote {counted(generate_config.count, 'puzzle')} to {path}"), file=sys.stderr)


def _same_rows(*paths: Path) -> bool:
    """Whether two Parquet files hold one table. Each release may store it in other bytes."""
    try:
        batches = (pq.ParquetFile(path).iter_batches() for path in paths)
        return all(ours == theirs for ours, theirs in zip_longest(*batches))
    except (pa.ArrowException, OSError):
        return False


def _write(
    rules: Rules, generate_config: GenerateConfig, format: OutputFormat, sink: IO[bytes]
) -> None:
    tables = generate_tables(rules, generate_config)
    first = next(tables)
    with table_writer(format, sink, first.schema) as write:
        for table in chain([first], tables):
            write(table)
