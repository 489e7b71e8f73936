"""The generating stage: make the files of `input.generate` that are missing or damaged."""

import posixpath
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, filterfalse
from typing import IO, BinaryIO, NamedTuple

import pyarrow as pa

from mmpipe.config.input import GenerateConfig
from mmpipe.config.run import Config
from mmpipe.config.sections import OutputFormat
from mmpipe.errors import ConfigError, LockedError, RunError
from mmpipe.executor.stage import Done, FileStage, RunState, run_stage
from mmpipe.executor.work import Failed, Progress, report_rows
from mmpipe.game.rules import Rules
from mmpipe.generate.records import Dataset
from mmpipe.parsing.values import counted
from mmpipe.read.registry import known_extension
from mmpipe.results.writers import table_writer
from mmpipe.storage.digests import fingerprint, is_start_of, rules_fingerprint
from mmpipe.storage.folder import Folder, NoContents, OwnedFolder, locate

_STATE = "_mmpipe-generated"
_FORMATS: dict[str, OutputFormat] = {"parquet": "parquet", "jsonl": "jsonl"}
_FILES, _LEAST_ROWS, _MOST_ROWS = 32, 1000, 250_000
_LEAST_SECONDS_A_RECORD = 3e-6  # to make it and then verify it


class Slice(NamedTuple):
    """A file of the dataset, and the range of records in it."""

    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class GenerateTask(FileStage[Slice, NoContents]):
    """Writes one file of a generated dataset."""

    name = "generating"

    folder: OwnedFolder
    only_file: str | None  # when `input.path` names a file and not a folder
    format: OutputFormat
    rules: Rules
    config: GenerateConfig

    def slices(self) -> list[Slice]:
        """Cut the dataset into files."""
        total = self.config.count
        if self.only_file:
            return [Slice(self.only_file, 0, total)]
        step = min(max(-(-total // _FILES), _LEAST_ROWS), _MOST_ROWS)
        return [
            Slice(f"generated-{at:08d}.{self.format}", start, min(start + step, total))
            for at, start in enumerate(range(0, total or 1, step))
        ]

    def file(self, piece: Slice) -> str:
        return piece.name

    def key(self, piece: Slice) -> str:
        return fingerprint(rules_fingerprint(self.rules), self.config, piece)

    def rows(self, piece: Slice, contents: NoContents | None = None) -> int:
        return piece.stop - piece.start

    def compute(self, piece: Slice) -> NoContents:
        self.folder.check_locked()
        if self._is_unrecorded(piece):
            self.folder.store.remove([self.folder.path(piece.name)])
        return super().compute(piece)

    def write(self, piece: Slice, sink: BinaryIO) -> NoContents:
        write_tables(self._tables(piece.start, piece.stop), self.format, sink)
        return NoContents()

    def is_made(self, piece: Slice) -> bool:
        return self.folder.reusable(piece.name, self.key(piece), NoContents) is not None

    def check(self) -> None:
        """Raise ConfigError if no such puzzles can be found, or a file in the way is not ours."""
        try:
            next(self._tables(0, 0))
        except ConfigError as error:
            raise ConfigError(f"input.generate: {error}") from None
        self.folder.check(each.name for each in filterfalse(self._is_unrecorded, self.slices()))

    def surplus(self) -> list[str]:
        """List the files in the dataset's folder that are no part of it."""
        wanted = {piece.name for piece in self.slices()}
        return [] if self.only_file else [n for n in self.folder.files() if n not in wanted]

    def _tables(self, start: int, stop: int) -> Iterator[pa.Table]:
        rows = 0
        for table in Dataset(self.rules, self.config).tables(range(start, stop)):
            yield table
            rows += len(table)
            if report_rows(rows):
                self.folder.check_locked()

    def _is_unrecorded(self, piece: Slice) -> bool:
        """Whether a file has lost its checkpoint or its end, but generating gives its bytes."""
        store, path = self.folder.store, self.folder.path(piece.name)
        if (version := store.version(path)) is None or self.folder.may_replace(piece.name):
            return False
        with store.open(path, version) as file:
            return is_start_of(file, partial(self.write, piece))


def generator_of(config: Config, rules: Rules | None, output: Folder) -> GenerateTask | None:
    """Return the task of `input.generate`. Raises ConfigError if it would touch a foreign file."""
    if config.input.generate is None or rules is None:
        return None
    store, path = locate(config.input.path[0], config.input.storage_options, "input.path")
    ours, theirs = store.identity(path) + "/", output.store.identity(output.root) + "/"
    if ours.startswith(theirs) or theirs.startswith(ours):
        raise ConfigError("input.generate needs input.path and output.path apart")
    root, name = posixpath.split(path)
    only_file = name if known_extension(name) else None
    wanted = name.rpartition(".")[2].lower() if only_file else config.input.format or "parquet"
    if wanted not in _FORMATS or config.input.format not in (None, wanted) or "*" in path:
        raise ConfigError("input.generate makes a folder, a .parquet file or a .jsonl file")
    root, state = (root, f"{_STATE}-{name}") if only_file else (path, _STATE)
    folder = OwnedFolder(store, root, state, purpose="input.generate")
    generator = GenerateTask(folder, only_file, _FORMATS[wanted], rules, config.input.generate)
    folder.check(generator.surplus())
    return generator


def write_tables(tables: Iterator[pa.Table], format: OutputFormat, sink: IO[bytes]) -> None:
    """Write one or more tables as one file."""
    first = next(tables)
    with table_writer(format, sink, first.schema) as write:
        for table in chain([first], tables):
            write(table)


def generate_input(generator: GenerateTask, run: RunState) -> None:
    """Make the dataset's files, and remove those of an earlier, larger one. Raises RunError."""
    folder, slices = generator.folder, generator.slices()

    def collect(piece: Slice, outcome: Done[NoContents] | Failed) -> None:
        if isinstance(outcome, Failed):
            raise RunError(f"input.generate: cannot make {piece.name}: {outcome.error}")

    with _locked_in_turn(folder, run.progress):
        run.workers.expect(generator.config.count * _LEAST_SECONDS_A_RECORD)
        folder.claim()
        folder.remove(generator.surplus())
        detail = counted(generator.config.count, "record")
        run_stage(generator, slices, run, collect, detail)
        folder.finish([piece.name for piece in slices])


@contextmanager
def _locked_in_turn(folder: Folder, progress: Progress) -> Iterator[None]:
    """Wait for the folder's lock, as runs with different outputs may share one generated input."""
    with ExitStack() as stack:
        for tries in count():
            try:
                stack.enter_context(folder.locked())
                break
            except LockedError as error:
                if not tries:
                    progress.notice(f"waiting for the input, as {error}")
                time.sleep(0.5)
        yield
