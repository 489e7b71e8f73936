"""The generating stage: make the files of `input.generate` that are missing or damaged."""

import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import BinaryIO, NamedTuple

from pydantic import BaseModel

from mmpipe.config.generate import GenerateConfig
from mmpipe.config.output import OutputFormat
from mmpipe.config.run import Config
from mmpipe.errors import ConfigError, LockedError, RunError
from mmpipe.executor.base import Executor, Failed, Work, report_rows
from mmpipe.game.rules import Rules
from mmpipe.generate.tables import generate_tables
from mmpipe.job.stage import Done, Stage, run_stage
from mmpipe.job.state import RunState
from mmpipe.parsing.values import counted
from mmpipe.read.formats.names import known_extension
from mmpipe.report.events import Progress
from mmpipe.storage.digests import fingerprint, rules_fingerprint
from mmpipe.storage.folder import Folder
from mmpipe.storage.output import foreign_files, refuse_foreign
from mmpipe.storage.stores import locate

_STATE = "_mmpipe-generated"
_NAME = re.compile(r"generated-[0-9]{8,}\.(parquet|jsonl)")
_FORMATS: dict[str, OutputFormat] = {"parquet": "parquet", "jsonl": "jsonl"}
_FILES, _LEAST_ROWS, _MOST_ROWS = 32, 1000, 250_000


class Generated(BaseModel):
    """What a generated file's checkpoint holds beyond its digest: nothing."""


class Slice(NamedTuple):
    """A file of the dataset, and the range of records in it."""

    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class GenerateTask(Stage[Slice, Generated]):
    """Writes one file of a generated dataset."""

    name = "generating"

    folder: Folder
    only_file: str | None  # when `input.path` names a file and not a folder
    format: OutputFormat
    rules: Rules
    config: GenerateConfig

    def slices(self) -> list[Slice]:
        total = self.config.count
        if self.only_file:
            return [Slice(self.only_file, 0, total)]
        step = min(max(-(-total // _FILES), _LEAST_ROWS), _MOST_ROWS)
        return [
            Slice(f"generated-{at:08d}.{self.format}", start, min(start + step, total))
            for at, start in enumerate(range(0, total or 1, step))
        ]

    def is_made(self, piece: Slice) -> bool:
        checkpoint = self.folder.checkpoint(piece.name, Generated)
        if checkpoint is None or checkpoint.key != self._key(piece):
            return False
        return self.folder.is_intact(piece.name, checkpoint)

    def restore(self, piece: Slice) -> Generated | None:
        self.folder.check_locked()
        return Generated() if self.is_made(piece) else None

    def compute(self, piece: Slice) -> Generated:
        self.folder.forget_one(piece.name)
        return self.folder.make(piece.name, self._key(piece), lambda sink: self.write(piece, sink))

    def cost(self, piece: Slice) -> float:
        return max(piece.stop - piece.start, 1)

    def rows(self, piece: Slice, contents: Generated | None = None) -> int:
        return piece.stop - piece.start

    def write(self, piece: Slice, sink: BinaryIO) -> Generated:
        from mmpipe.results.writers import table_writer

        tables = generate_tables(self.rules, self.config, piece.start, piece.stop)
        first, rows = next(tables), 0
        with table_writer(self.format, sink, first.schema) as write:
            for table in chain([first], tables):
                write(table)
                if report_rows(rows := rows + len(table)):
                    self.folder.check_locked()
        return Generated()

    def objection(self, _: object) -> str | None:
        """Return why no such dataset can be made, if that is plain at once."""
        try:
            next(generate_tables(self.rules, self.config, 0, 0))
        except ConfigError as error:
            return f"input.generate: {error}"
        return None

    def _key(self, piece: Slice) -> str:
        return fingerprint(rules_fingerprint(self.rules), self.config, piece)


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
    folder = Folder(store, root, f"{_STATE}-{name}") if only_file else Folder(store, path, _STATE)
    if not only_file:
        refuse_foreign(folder, "input.generate", foreign_files(folder, "input.path", _NAME))
    elif store.entry(path) and not _was_generated(folder, name):
        raise ConfigError(
            f"input.generate: will not overwrite {store.show(path)}: it did not make it"
        )
    return GenerateTask(folder, only_file, _FORMATS[wanted], rules, config.input.generate)


def _was_generated(folder: Folder, name: str) -> bool:
    """A damaged copy of our file begins as it did, and a file put in its place does not."""
    if (checkpoint := folder.checkpoint(name, Generated)) is None:
        return folder.store.entry(folder.state) is not None
    head = bytes.fromhex(checkpoint.head)
    with folder.store.open(folder.path(name)) as file:
        return head.startswith(file.read(len(head)))


def check_possible(generator: GenerateTask, executor: Executor) -> None:
    """Raise ConfigError if the dataset cannot be made. A worker decides, as that needs numba."""

    def done(_: None, objection: str | Failed | None) -> None:
        if objection:
            raise (
                RunError(objection.error)
                if isinstance(objection, Failed)
                else ConfigError(objection)
            )

    executor.run(Work(generator.objection, [None], [1.0], done))


def generate_input(generator: GenerateTask, run: RunState) -> None:
    """Make the dataset's files, and remove those of an earlier, larger one. Raises RunError."""
    folder, slices = generator.folder, generator.slices()

    def collect(piece: Slice, outcome: Done[Generated] | Failed) -> None:
        if isinstance(outcome, Failed):
            raise RunError(f"input.generate: cannot make {piece.name}: {outcome.error}")

    with _locked_in_turn(folder, run.progress):
        names = {piece.name for piece in slices}
        if not generator.only_file:
            there = (entry.name for entry in folder.store.children(folder.root))
            folder.remove(name for name in there if _NAME.fullmatch(name) and name not in names)
        folder.forget(lambda name: run.fresh or name not in names)
        run_stage(generator, slices, run, collect, counted(generator.config.count, "record"))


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
