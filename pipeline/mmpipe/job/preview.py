"""What a run would do, found without changing anything: `--dry-run`."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from mmpipe.errors import ConfigError
from mmpipe.job.config import Config
from mmpipe.job.failures import Failed, explained, public
from mmpipe.job.generating import Generator, Slice, generator_of
from mmpipe.job.inputs import InputFile, find_input
from mmpipe.job.output import check_output, output_folder
from mmpipe.job.plan import cut
from mmpipe.job.pool import ThisProcess
from mmpipe.job.survey import Survey, Surveyor
from mmpipe.job.surveying import survey_files
from mmpipe.job.watcher import Silent
from mmpipe.records.settings import Recipe

_GENERATED_TO_SHOW = 20


@dataclass(frozen=True)
class PlannedFile:
    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    size: int | None = None  # None: yet to be generated, and `open` gives its first records
    format: str | None = None
    rows: int | None = None  # None: unknown until it is read. In JSON lines, blank ones count
    shards: int = 0  # for a file yet to be generated, at least this many
    error: str | None = None


@dataclass(frozen=True)
class Plan:
    files: list[PlannedFile]
    warnings: list[str]
    recipe: Recipe

    @property
    def shards(self) -> int:
        return sum(file.shards for file in self.files)


def plan_job(config: Config) -> Plan:
    """Surveys the input in this process. Raises ConfigError where a run would."""
    with explained(config):
        recipe, output = config.recipe(), output_folder(config.output)
        generator = generator_of(config, recipe.rules, output)
        check_output(output)
        if generator and not all(map(generator.is_made, generator.slices())):
            if objection := generator.objection(None):
                raise ConfigError(objection)
            return Plan([_unmade(generator, piece) for piece in generator.slices()], [], recipe)
        files, warnings = find_input(config)
        surveyor = Surveyor(recipe, config.cluster.shard_rows)
        surveys = survey_files(files, surveyor, ThisProcess(), Silent())
        return Plan(
            [_planned(file, surveys[file.name], config) for file in files], warnings, recipe
        )


def _planned(file: InputFile, survey: Survey | Failed, config: Config) -> PlannedFile:
    if isinstance(survey, Failed):
        error = public(survey.error, config)
        return PlannedFile(file.name, file.open, file.size, error=error)
    shards = cut(file, survey, by_cost=config.cluster.shard_rows is None)
    rows = sum(shard.piece.rows for shard in shards if shard.piece) if survey.splits else None
    return PlannedFile(file.name, file.open, file.size, survey.format, rows, len(shards))


def _unmade(generator: Generator, piece: Slice) -> PlannedFile:
    first = piece._replace(stop=min(piece.stop, piece.start + _GENERATED_TO_SHOW))
    sample = partial(_sample, generator, first)
    return PlannedFile(piece.name, sample, None, generator.format, piece.stop - piece.start, 1)


def _sample(generator: Generator, piece: Slice) -> BinaryIO:
    sink = io.BytesIO()
    generator.write(piece, sink)
    sink.seek(0)
    return sink
