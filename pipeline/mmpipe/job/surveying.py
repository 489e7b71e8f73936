"""Surveying all the input on a pool. A file with an ETag is surveyed only once."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from mmpipe.job.digests import fingerprint, sealed, unsealed
from mmpipe.job.failures import Failed
from mmpipe.job.folder import Folder
from mmpipe.job.inputs import InputFile
from mmpipe.job.pool import Pool, Work
from mmpipe.job.survey import (
    BLOCK_BYTES,
    Block,
    LaterBlock,
    Survey,
    Surveyor,
    block_count,
    cut_every,
    survey_block,
)
from mmpipe.job.task import recipe_fingerprint
from mmpipe.job.watcher import Progress, Watcher

Surveys = dict[str, Survey | Failed]  # by the file's name

_STORED = TypeAdapter(dict[str, Survey])
_BYTES_TO_OPEN_A_FILE = 1 << 20  # what that costs, for the sake of progress


def survey_files(
    files: Sequence[InputFile], surveyor: Surveyor, pool: Pool, watcher: Watcher
) -> Surveys:
    surveys: Surveys = {}
    total, read = sum(file.size + _BYTES_TO_OPEN_A_FILE for file in files), 0

    def advance(size: int) -> None:
        nonlocal read
        read += size
        watcher.progress(Progress(read / total))

    def first_done(file: InputFile, survey: Survey | Failed) -> None:
        surveys[file.name] = survey
        advance(min(file.size, BLOCK_BYTES) + _BYTES_TO_OPEN_A_FILE)

    def later_done(later: LaterBlock, block: Block | Failed) -> None:
        survey = surveys[later.file.name]
        if isinstance(block, Failed):
            surveys[later.file.name] = block
        elif isinstance(survey, Survey):
            survey.blocks[later.number] = block
        advance(min(later.file.size - later.number * BLOCK_BYTES, BLOCK_BYTES))

    pool.run(Work(surveyor, files, [file.size / BLOCK_BYTES for file in files], first_done))
    rest = []
    for file in files:
        if isinstance(survey := surveys[file.name], Survey):
            survey.blocks *= block_count(file)  # places for the later ones
            rest += [LaterBlock(file, at, cut_every(survey)) for at in range(1, block_count(file))]
    pool.run(Work(survey_block, rest, [1.0] * len(rest), later_done))
    return surveys


def survey_or_recall(
    files: Sequence[InputFile], surveyor: Surveyor, pool: Pool, watcher: Watcher, output: Folder
) -> Surveys:
    settings = recipe_fingerprint(surveyor.recipe), surveyor.shard_rows
    keys = {
        file.name: fingerprint(settings, file.name, file.path, file.stamp)
        for file in files
        if file.stamp and file.stamp.is_etag
    }
    stored = {}
    with suppress(OSError, ValidationError):
        stored = _STORED.validate_json(unsealed(output.store.read(_path(output))) or b"")
    surveys: Surveys = {name: stored[key] for name, key in keys.items() if key in stored}
    surveys |= survey_files([f for f in files if f.name not in surveys], surveyor, pool, watcher)
    kept = {key: s for name, key in keys.items() if isinstance(s := surveys[name], Survey)}
    if kept.keys() != stored.keys():
        with suppress(OSError):  # only a cache
            output.store.write(_path(output), sealed(_STORED.dump_json(kept)))
    return surveys


def forget_surveys(output: Folder) -> None:
    output.store.remove([_path(output)])


def _path(output: Folder) -> str:
    return f"{output.state}/surveys"
