"""What a run would do, found without changing anything: `--dry-run`."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from mmpipe.config.credentials import redact, redacted_errors
from mmpipe.config.run import Config, VerifySpec
from mmpipe.config.sections import ClusterConfig
from mmpipe.executor.base import Failed
from mmpipe.executor.progress import Progress
from mmpipe.executor.stage import RunState
from mmpipe.executor.workers import Workers
from mmpipe.export.folders import export_folders
from mmpipe.generate.stage import GenerateTask, Slice, generator_of
from mmpipe.job.scan import Scan, check_ids, compares_ids, cut, scan_files
from mmpipe.read.wordlist import load_spec
from mmpipe.storage.inputs import InputFile, find_input
from mmpipe.storage.output import output_folder

_GENERATED_TO_SHOW = 20


@dataclass(frozen=True)
class PlannedFile:
    """A file of the input, and how it would be cut."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    size: int | None = None  # None: yet to be generated, and `open` gives its first records
    format: str | None = None
    rows: int | None = None  # None: unknown until it is read. In JSON lines, blank ones count
    shards: int = 0  # for a file yet to be generated, at least this many
    error: str | None = None


@dataclass(frozen=True)
class Preview:
    """The files that a run would read."""

    files: list[PlannedFile]
    left_out: list[str]
    spec: VerifySpec

    @property
    def shards(self) -> int:
        return sum(file.shards for file in self.files)


def preview_job(config: Config) -> Preview:
    """Scan the input in this process. Raises ConfigError where a run would."""
    with redacted_errors(config):
        spec, output = load_spec(config), output_folder(config.output)
        generator = generator_of(config, spec.rules, output)
        output.check(output.files())
        if generator and not all(map(generator.is_made, generator.slices())):
            generator.check()
            return Preview([_unmade(generator, piece) for piece in generator.slices()], [], spec)
        files, left_out = find_input(config)
        run = RunState(config, spec, output, Workers(ClusterConfig(workers=0), print), Progress())
        run.settle([file.name for file in files])
        export_folders(run.config, output, files)
        check_ids(files, scans := scan_files(files, run, compares_ids(files, spec)), spec)
        return Preview([_planned(file, scans[file.name], config) for file in files], left_out, spec)


def _planned(file: InputFile, scan: Scan | Failed, config: Config) -> PlannedFile:
    if isinstance(scan, Failed):
        error = redact(scan.error, config)
        return PlannedFile(file.name, file.open, file.size, error=error)
    shards = cut(file, scan)
    rows = None if shards[0].rows is None else sum(shard.rows or 0 for shard in shards)
    return PlannedFile(file.name, file.open, file.size, scan.format.name, rows, len(shards))


def _unmade(generator: GenerateTask, piece: Slice) -> PlannedFile:
    first = piece._replace(stop=min(piece.stop, piece.start + _GENERATED_TO_SHOW))
    sample = partial(_sample, generator, first)
    return PlannedFile(piece.name, sample, None, generator.format, piece.stop - piece.start, 1)


def _sample(generator: GenerateTask, piece: Slice) -> BinaryIO:
    sink = io.BytesIO()
    generator.write(piece, sink)
    sink.seek(0)
    return sink
