"""What a run would do, found without changing anything: `--dry-run`."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from mmpipe.config.credentials import redact
from mmpipe.config.run import Config, VerifySpec
from mmpipe.config.sections import ClusterConfig
from mmpipe.executor.base import Failed
from mmpipe.executor.progress import Progress
from mmpipe.generate.stage import GenerateTask, Slice
from mmpipe.job.run import check_job, started
from mmpipe.job.scan import Scan, check_ids, compares_ids, cut, scan_files
from mmpipe.storage.inputs import InputFile, find_input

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
    here = ClusterConfig(workers=0, shard_rows=config.cluster.shard_rows)
    with started(config.model_copy(update={"cluster": here}), Progress()) as run:
        (generator, found, _), spec = check_job(run), run.spec
        if generator and not all(map(generator.is_made, generator.slices())):
            return Preview([_unmade(generator, piece) for piece in generator.slices()], [], spec)
        files, left_out = found or find_input(config)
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
