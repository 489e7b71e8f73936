"""The export's folders: where they may be, and what the copy of each input file is called."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from mmpipe.config.run import Config
from mmpipe.config.sections import ExportConfig
from mmpipe.errors import ConfigError
from mmpipe.read.registry import FORMATS, FileFormat
from mmpipe.storage.digests import name_digest
from mmpipe.storage.folder import SUCCESS, Folder
from mmpipe.storage.inputs import InputFile
from mmpipe.storage.locations import locate
from mmpipe.storage.output import part_prefix
from mmpipe.storage.ownership import OwnedFolder

_EXTENSIONS = re.compile(
    r"(?<=[^/])(\.[A-Za-z]\w*)??(\.(gz|gzip|zst|zstd|bz2|xz))?$", re.IGNORECASE
)


def copy_names(formats: Mapping[str, FileFormat]) -> dict[str, str]:
    """Name each source's copy: by its own name, unless it becomes JSON lines.

    >>> document, lines = FileFormat("json"), FileFormat("jsonl")
    >>> list(copy_names({"a.json": document, "b.json": document, "b.jsonl": lines}).values())
    ['a.jsonl', 'b.json.jsonl', 'b.jsonl']
    """
    names = {source: _name(source, formats[source], in_full=False) for source in formats}
    uses = Counter(names.values())
    return {
        source: _name(source, formats[source], in_full=uses[name] > 1)
        for source, name in names.items()
    }


def piece_name(name: str, number: int, count: int) -> str:
    """Name one of the files into which a large copy is cut. Its stem and extension stay.

    >>> piece_name("day=1/train.parquet", 2, 3), piece_name("train.parquet", 0, 1)
    ('day=1/train.00002-of-00003.parquet', 'train.parquet')
    """
    stem = _stem(name)
    return name if count == 1 else f"{stem}.{number:05d}-of-{count:05d}{name[len(stem) :]}"


def source_stem(name: str) -> str:
    """Return what the names of a source and of all its copies begin with.

    >>> source_stem("./day=1/train.json.gz"), source_stem("day=1/train.00002-of-00003.parquet")
    ('day=1/train', 'day=1/train')
    """
    return re.sub(r"\.[^/]*$", "", _path(name))


def _path(source: str) -> str:
    """Return a source's name as a relative path. Files from several stores go by their URLs."""
    return "/".join(step for step in re.split("://|/", source) if step not in ("", ".", ".."))


def _name(source: str, file_format: FileFormat, in_full: bool) -> str:
    path = _path(source)
    if FORMATS[file_format.name].has("copy"):
        return path
    compression = f".{file_format.compression}" if file_format.compression else ""
    return f"{path if in_full else _stem(path)}.jsonl{compression}"


def _stem(name: str) -> str:
    return _EXTENSIONS.sub("", name, count=1)


STATE = "_mmpipe-export"


def export_folders(config: Config, output: Folder, files: Sequence[InputFile]) -> list[OwnedFolder]:
    """Return the folder of the kept records, then any of the rejected. Raises ConfigError."""
    if (export := config.export) is None:
        return []
    located = (
        locate(each, config.input.storage_options, "input.path") for each in config.input.path
    )
    inputs = [store.identity(path) for store, path in located]
    results = output.store.identity(output.root)
    # A link among the files may lead anywhere.
    read = [*inputs, *(file.store.identity(file.path) for file in files)]
    taken = [("output.path", results), *(("input.path", each) for each in read)]
    folders = []
    for key, given in (("export.path", export.path), ("export.rejects", export.rejects)):
        if given is not None:
            store, root = locate(given, export.storage_options, key)
            place = store.identity(root)
            job = _job(config, export, inputs, results, place)
            folder = OwnedFolder(store, root, STATE, purpose=key, job=job)
            if clash := next((name for name, other in taken if _overlaps(other, place)), None):
                hint = "; to verify a copy, set export=null" if clash == "input.path" else ""
                raise ConfigError(f"{key}: {folder} overlaps {clash}; keep the two apart{hint}")
            taken.append((key, place))
            folders.append(folder)
    for folder in folders:
        folder.check(folder.files())
        if files and (manifest := folder.manifest()) and manifest.version == 1:
            _check_sources(folder, files, output)
    return folders


def _job(
    config: Config, export: ExportConfig, inputs: Sequence[str], results: str, place: str
) -> tuple[str, ...]:
    """Return the hashes by which the export folder at `place` knows this job again.

    A job is the same if its output folder is, or else if it asks for the same copy of the same
    input. Paths count both as they are and as seen from `place`, so that either can move.
    """

    def relative(path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{place}")

    choices = (
        config.input.model_dump_json(exclude={"path", "storage_options"}, exclude_defaults=True),
        config.model_dump_json(include={"rules", "verify"}, exclude_defaults=True),
        sorted(export.drop),
    )
    return (
        name_digest(results),
        name_digest(relative(results)),
        name_digest(sorted(inputs), choices),
        name_digest(sorted(map(relative, inputs)), choices),
    )


def _check_sources(folder: OwnedFolder, files: Sequence[InputFile], output: Folder) -> None:
    """Refuse a folder whose manifest names no job, unless it copies a file that this job read."""
    copies = [name for name in folder.files() if name != SUCCESS]
    parts = [entry.name for entry in output.store.children(output.root)]
    prefixes = tuple(map(part_prefix, copies))
    is_read = {source_stem(file.name) for file in files} & set(map(source_stem, copies))
    if not is_read and not any(part.startswith(prefixes) for part in parts):
        folder.refuse(copies, "copies of files that this job does not read")


def _overlaps(pattern: str, folder: str) -> bool:
    """Whether a path or glob could lead into a folder, or to one of its ancestors.

    >>> [_overlaps(path, "/d/clean") for path in ("/d", "/d/*/a.csv", "/d/**/a.csv", "/d/*.csv")]
    [True, True, True, False]
    """
    for step, name in zip(
        pattern.rstrip("/").split("/"), folder.rstrip("/").split("/"), strict=False
    ):
        if step == "**":
            return True
        if step != name and not fnmatchcase(name, step):
            return False
    return True
