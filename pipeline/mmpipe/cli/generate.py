"""`mmpipe generate`: seeded puzzles into one file."""

import filecmp
import os
import sys
from itertools import chain
from pathlib import Path
from typing import IO

from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules
from mmpipe.parsing.sections import checked
from mmpipe.parsing.values import counted, printable
from mmpipe.records.formats.names import writable_format
from mmpipe.records.generate import Generating, generate_tables
from mmpipe.records.settings import OutputFormat
from mmpipe.records.wordlist import load_rules
from mmpipe.records.writers import table_writer


def write_puzzles(written_rules: str, keys: dict[str, object], path: Path) -> None:
    rules, generating = load_rules(written_rules), checked(Generating, keys)
    if str(path) == "-":
        _write(rules, generating, "jsonl", sys.stdout.buffer)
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
            _write(rules, generating, format, sink)
        if os.path.lexists(path) and not filecmp.cmp(draft, path, shallow=False):
            raise ConfigError(f"-o: {path} exists and holds something else; remove it first")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    print(printable(f"wrote {counted(generating.count, 'puzzle')} to {path}"), file=sys.stderr)


def _write(rules: Rules, generating: Generating, format: OutputFormat, sink: IO[bytes]) -> None:
    tables = generate_tables(rules, generating)
    first = next(tables)
    with table_writer(format, sink, first.schema) as write:
        for table in chain([first], tables):
            write(table)
