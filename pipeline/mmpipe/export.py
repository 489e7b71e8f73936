"""The exporting stage: copy each input file's records to the kept or to the rejected.

Each file is planned as one `Copy`, or a few. Its stored results say where each record goes, a
`Router` extends that to every stored row, and the format's own `copy` writes them.
"""

import posixpath
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from mmpipe.columnar.arrays import to_numpy
from mmpipe.config.run import Config, VerifySpec
from mmpipe.config.sections import ExportConfig
from mmpipe.duplicates import Duplicates, RowFlags, read_flags
from mmpipe.engine.batch import Flags, Ints
from mmpipe.errors import ConfigError, RunError, format_error
from mmpipe.executor.stage import RunState, Stage, map_stage
from mmpipe.executor.work import Failed, report_rows
from mmpipe.parsing.values import counted
from mmpipe.read.batch import BATCH_ROWS, WHOLE_FILE, Span
from mmpipe.read.files import read_batches, read_rows, reader
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FORMATS, FileFormat, Format
from mmpipe.read.streams import Inexact, Routes, Sinks, To, copy_as_json_lines
from mmpipe.read.turn_rows import game_ids, game_numbers
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows
from mmpipe.results.result import columns_for
from mmpipe.storage.digests import fingerprint, name_digest
from mmpipe.storage.folder import SUCCESS, Folder, NoContents, OwnedFolder, locate
from mmpipe.storage.inputs import InputFile, Shard
from mmpipe.storage.output import StoredPart, part_name, part_prefix
from mmpipe.summary.summary import Exported

STATE = "_mmpipe-export"

#: A file of at least twice this size becomes several, if its format lets workers share it.
PIECE_BYTES = 128 << 20

#: It changes when a copy of the same records would, so that the older one is not reused.
_VERSION = 2

_EXTENSIONS = re.compile(
    r"(?<=[^/])(\.[A-Za-z]\w*)??(\.(gz|gzip|zst|zstd|bz2|xz))?$", re.IGNORECASE
)

#: The numbers of the stored rows at which records begin, ascending, and the records' routes.
Records = Iterator[tuple[Ints, Routes]]

# The folders: where they may be, and whose they are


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
    is_read = {_source_stem(file.name) for file in files} & set(map(_source_stem, copies))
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


# The stage


def export_records(
    folders: Sequence[OwnedFolder],
    shards: Sequence[Shard],
    parts: Sequence[StoredPart],
    duplicates: Duplicates | None,
    run: RunState,
) -> Exported | None:
    """Write the export and count its records. Returns None if it is absent or unfinished.

    Raises ConfigError rather than change a column, or lose a file that has been edited meanwhile.
    """
    if run.config.export is None or run.failures():
        return None
    try:
        copies = _plan_copies(shards, parts, duplicates, run)
        check = _CheckCopy(run.spec)
        for objection in map_stage(check, list(filter(check.applies, copies)), run, detail=None):
            if isinstance(objection, str):  # a file that cannot be read fails when it is copied
                raise ConfigError(objection)
        for folder in folders:
            stale = sorted(set(folder.files()) - {copy.name for copy in copies})
            folder.remove(stale)
            folder.remove_empty_folders(stale)
        write, counts = _WriteCopy(run.spec, folders), {}
        outcomes = map_stage(write, copies, run, counted(len(copies), "file"))
        for copy, outcome in zip(copies, outcomes, strict=True):
            if isinstance(outcome, Failed):
                run.fail(copy.first.file.name, None, f"not exported: {outcome.error}")
            else:
                counts[copy.name] = outcome
        if run.failures():
            return None
        total = sum(counts.values(), Exported())
        _check_whole(total.kept + total.rejected, sum(part.tally.rows for part in parts))
        _finish(folders, counts)
    except OSError as error:
        run.fail("export", None, format_error(error))
        return None
    return total


def _finish(folders: Sequence[OwnedFolder], counts: dict[str, Exported]) -> None:
    """Mark each folder as whole, and that of the kept records last."""
    for at, folder in reversed(list(enumerate(folders))):
        written = {name for name, each in counts.items() if _by_folder(each)[at]}
        folder.check(name for name in folder.files() if name not in written)
        folder.remove_empty_folders(counts.keys() - written)
        folder.finish(written)
        folder.publish(SUCCESS, b"")


def _by_folder(exported: Exported) -> tuple[int, int]:
    return exported.kept, exported.rejected


def _check_whole(copied: int, records: int) -> None:
    if copied != records:
        raise RunError(f"{copied:,} of {records:,} records were exported, which is a bug in mmpipe")


@dataclass(frozen=True)
class FlaggedPart:
    """A part, with what the pass over the whole dataset found in it."""

    part: StoredPart
    found: RowFlags | None

    @classmethod
    def of(cls, part: StoredPart, duplicates: Duplicates | None) -> Self:
        return cls(part, duplicates.flags.get(part.name) if duplicates else None)

    def tables(
        self, kinds: Collection[str], columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.Table, dict[str, Flags]]]:
        """Yield tables with at least these columns, and which rows are of each of the kinds."""
        if columns is not None:
            needed = {*columns, *KIND_COLUMNS, "key_ok"}
            columns = [name for name in columns_for(self.part.spec) if name in needed]
        found = read_flags(self.part.folder, self.found) if self.found else {}
        start = 0
        for table in self.part.tables(columns):
            rows, here = ResultRows(table), slice(start, start + len(table))
            flags = {kind: found[kind][here] if kind in found else rows[kind] for kind in kinds}
            start += len(table)
            yield table, flags


class Copy(NamedTuple):
    """One file of the export, which has the same name among the kept and the rejected."""

    name: str
    first: Shard
    span: Span  # of all its shards
    parts: Sequence[FlaggedPart]  # the results of those that have records
    drop: Sequence[str]
    records: int
    weight: float

    @property
    def format(self) -> Format:
        return FORMATS[self.first.format.name]

    def results(self) -> Records:
        """Yield the `row` of each record, and where it goes."""
        for part in self.parts:
            for table, flags in part.tables(self.drop, ["row"]):
                routes = np.full(len(table), To.KEPT, np.uint8)
                for dropped in flags.values():
                    routes[dropped] = To.REJECTED
                yield to_numpy(table["row"].combine_chunks()), routes

    def tally(self) -> tuple[Exported, str]:
        """Return how the records divide, and a hash of where each goes."""
        rows, routes, kept = xxh3_128(), xxh3_128(), 0
        for numbers, ways in self.results():
            rows.update(numbers.tobytes())
            routes.update(ways.tobytes())
            kept += int((ways == To.KEPT).sum())
        counts = Exported(kept=kept, rejected=self.records - kept)
        return counts, rows.hexdigest() + routes.hexdigest()

    def is_whole_table(self, counts: Exported) -> bool:
        """Whether it is all of a table, whose records all go the same way."""
        is_divided = counts.kept and counts.rejected
        return self.format.has("check_copy") and self.span == WHOLE_FILE and not is_divided


def _plan_copies(
    shards: Sequence[Shard],
    parts: Sequence[StoredPart],
    duplicates: Duplicates | None,
    run: RunState,
) -> list[Copy]:
    """Return a copy for each input file, or several for a large one. Raises RunError."""
    assert run.config.export
    drop, records = run.config.export.drop, {part.name: part.tally.rows for part in parts}
    flagged = {part.name: FlaggedPart.of(part, duplicates) for part in parts}
    names = _copy_names({shard.file.name: shard.format for shard in shards})

    def copy(name: str, own: Sequence[Shard]) -> Copy:
        stored = (part_name(each.file.name, each.number, run.config.output.format) for each in own)
        filled = [each for each in stored if records.get(each)]
        span = Span(own[0].span.start, own[-1].span.stop, bookmark=own[0].span.bookmark)
        count, weight = sum(records[each] for each in filled), sum(each.weight for each in own)
        return Copy(name, own[0], span, [flagged[each] for each in filled], drop, count, weight)

    copies = []
    for source, group in groupby(shards, lambda shard: shard.file.name):
        pieces = _pieces(list(group))
        for number, piece in enumerate(pieces):
            copies.append(copy(_piece_name(names[source], number, len(pieces)), piece))
    for name, count in Counter(copy.name for copy in copies).items():
        if count > 1:
            raise RunError(f"export: {count} files would be called {name}; rename an input file")
    return copies


def _pieces(shards: Sequence[Shard]) -> list[Sequence[Shard]]:
    """Divide a file's shards into runs of about `PIECE_BYTES`, if its format can be copied so."""
    count = shards[0].file.size // PIECE_BYTES if shards[0].format.splits else 1
    count = min(max(count, 1), len(shards))
    bounds = pairwise(len(shards) * at // count for at in range(count + 1))
    return [shards[start:stop] for start, stop in bounds]


@dataclass(frozen=True)
class _CheckCopy(Stage[Copy, str | None]):
    """Returns why a file's copy would differ from it, if it would."""

    name = "exporting"

    spec: VerifySpec

    def applies(self, copy: Copy) -> bool:
        """Return whether it is a table, or turn rows whose sheets could share an id."""
        ids_repeat = copy.first.format.row_kind == "turn" and self.spec.input.id_scope == "file"
        return copy.format.has("check_copy") or (ids_repeat and not copy.format.has("copy"))

    def compute(self, copy: Copy) -> str | None:
        file, projection = copy.first.file, Projection(self.spec, copy.first.file.name)
        with file.open() as stream:
            if not copy.format.has("check_copy"):
                hashes = game_ids(reader(stream, projection), copy.first.format, projection).hashes
                if len(np.unique(hashes)) == len(hashes):
                    return None
                cause = f"{file.name} has one id in two sheets or documents"
                advice = "give each game an id of its own, or set export=null"
                return f"export: {cause}, whose games would merge in one copy; {advice}"
            try:
                copy.format.module.check_copy(stream)
            except Inexact as change:
                if not copy.is_whole_table(copy.tally()[0]):
                    cause = f"cannot divide {file.name} without changing {change}"
                    return f"export: {cause}; cast or drop that column, or set export=null"
        return None

    def weight(self, copy: Copy) -> float:
        return copy.weight


@dataclass(frozen=True)
class _WriteCopy(Stage[Copy, Exported]):
    """Writes the kept records of one copy and, if there is a folder for them, the rejected."""

    name = "exporting"

    spec: VerifySpec
    folders: Sequence[OwnedFolder]  # of the kept, then of the rejected

    def restore(self, copy: Copy) -> Exported | None:
        counts, key = self._counts_and_key(copy)
        for folder, records in zip(self.folders, _by_folder(counts), strict=False):
            if records and folder.reusable(copy.name, key, NoContents) is None:
                return None
            if not records and folder.store.entry(folder.path(copy.name)):
                return None
        return counts

    def compute(self, copy: Copy) -> Exported:
        counts, key = self._counts_and_key(copy)
        sides = zip([To.KEPT, To.REJECTED], self.folders, _by_folder(counts), strict=False)
        with ExitStack() as stack:
            sinks = {}
            for to, folder, records in sides:
                if records:
                    sinks[to] = stack.enter_context(folder.making(copy.name, key))
                else:  # a file with no records stops readers such as `datasets`
                    folder.remove([copy.name])
            if sinks:
                self._divide(copy, counts, sinks)
        return counts

    def describe(self, copy: Copy) -> str:
        return copy.name

    def weight(self, copy: Copy) -> float:
        return copy.weight

    def rows(self, copy: Copy, exported: Exported | None = None) -> int:
        return copy.records

    def _counts_and_key(self, copy: Copy) -> tuple[Exported, str]:
        """Return how the records divide, and a hash of all that decides the copy's bytes."""
        for folder in self.folders:
            folder.check_locked()
        (counts, routes), first, spec = copy.tally(), copy.first, self.spec
        reading = first.content, first.format, spec.input, spec.keep, spec.group_by
        return counts, fingerprint(_VERSION, reading, routes, copy.span.stop)

    def _divide(self, copy: Copy, counts: Exported, sinks: Sinks) -> None:
        file, file_format = copy.first.file, copy.first.format
        projection = Projection(self.spec, file.name)
        with file.open() as stream:
            if copy.is_whole_table(counts):
                shutil.copyfileobj(stream, next(iter(sinks.values())))
                return
            router = Router(copy, projection, self._reporting(copy.results()))
            if copy.format.has("copy"):
                copy.format.module.copy(stream, file_format, copy.span, router, sinks)
            else:
                rows = read_rows(stream, file_format, projection, None, BATCH_ROWS)
                copy_as_json_lines(rows, file_format.compression, router, sinks)
        _check_whole(router.reached, router.expected)

    def _reporting(self, results: Records) -> Records:
        done = 0
        for rows, routes in results:
            yield rows, routes
            done += len(rows)
            if report_rows(done):
                self.folders[0].check_locked()  # a cluster runs a task on after its run has ended


class Router:
    """Gives a stored row the route of the last record that begins at or before it.

    So a game keeps all its rows. A sheet's titles and headers go both ways. Rows are numbered by
    their line or, if they are to become JSON lines, by their place, as a line may hold several.
    They must be asked for in order, and only a batch is held.
    """

    def __init__(self, copy: Copy, projection: Projection, results: Records) -> None:
        self._copy, self._by_line = copy, copy.format.has("copy")
        self._headers: set[int] = set()
        if copy.first.format.interleaved or copy.format.is_sheet or not self._by_line:
            results = self._renumbered((routes for _, routes in results), projection)
        self._records, self._starts = results, np.zeros(1, np.int64)
        self._routes = np.array([To.BOTH if copy.format.is_sheet else To.NEITHER], np.uint8)
        #: How many records have been given their route, and how many should be.
        self.reached, self.expected = 0, copy.records

    def __call__(self, rows: Ints) -> Routes:
        if not len(rows):
            return self._routes[:0]
        while self._starts[-1] <= rows[-1] and (more := next(self._records, None)):
            self._starts = np.append(self._starts, more[0])
            self._routes = np.append(self._routes, more[1])
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        routes, last = self._routes[owners], owners[-1]
        routes[rows > self._copy.span.stop] = To.NEITHER
        if self._headers:
            routes[np.isin(rows, list(self._headers))] = To.BOTH
        self.reached += int(np.count_nonzero(np.diff(owners, prepend=0)))  # 0 was counted before
        self._starts, self._routes = self._starts[last:], self._routes[last:]
        return routes

    def _renumbered(self, routes: Iterator[Routes], projection: Projection) -> Records:
        """Read the records as verifying did, as their results do not say where they are stored."""
        file_format, read = self._copy.first.format, read_batches
        held, place = np.zeros(0, np.uint8), 1
        with self._copy.first.file.open() as stream:
            if file_format.interleaved:  # so each row is routed as a record of its own
                games = game_numbers(reader(stream, projection), file_format, projection)
                _check_whole(int(games.max()) + 1, self.expected)
                held, read, self.expected = np.concatenate([*routes])[games], read_rows, len(games)
            for batch in read(stream, file_format, projection, None, BATCH_ROWS):
                while len(held) < len(batch):
                    if (more := next(routes, None)) is None:
                        raise RunError("a record has no result, which is a bug in mmpipe")
                    held = np.append(held, more)
                sizes = np.ones(len(batch), np.int64) if batch.sizes is None else batch.sizes
                ends = place + np.cumsum(sizes)
                self._headers.update(batch.header_lines)
                yield batch.lines if self._by_line else ends - sizes, held[: len(batch)]
                held, place = held[len(batch) :], int(ends[-1])


# The names of the copies


def _copy_names(formats: Mapping[str, FileFormat]) -> dict[str, str]:
    """Name each source's copy: by its own name, unless it becomes JSON lines.

    >>> document, lines = FileFormat("json"), FileFormat("jsonl")
    >>> list(_copy_names({"a.json": document, "b.json": document, "b.jsonl": lines}).values())
    ['a.jsonl', 'b.json.jsonl', 'b.jsonl']
    """
    names = {source: _name(source, formats[source], in_full=False) for source in formats}
    uses = Counter(names.values())
    return {
        source: _name(source, formats[source], in_full=uses[name] > 1)
        for source, name in names.items()
    }


def _name(source: str, file_format: FileFormat, in_full: bool) -> str:
    path = _path(source)
    if FORMATS[file_format.name].has("copy"):
        return path
    compression = f".{file_format.compression}" if file_format.compression else ""
    return f"{path if in_full else _stem(path)}.jsonl{compression}"


def _piece_name(name: str, number: int, count: int) -> str:
    """Name one of the files into which a large copy is cut. Its stem and extension stay.

    >>> _piece_name("day=1/train.parquet", 2, 3), _piece_name("train.parquet", 0, 1)
    ('day=1/train.00002-of-00003.parquet', 'train.parquet')
    """
    stem = _stem(name)
    return name if count == 1 else f"{stem}.{number:05d}-of-{count:05d}{name[len(stem) :]}"


def _source_stem(name: str) -> str:
    """Return what the names of a source and of all its copies begin with.

    >>> _source_stem("./day=1/train.json.gz"), _source_stem("day=1/train.00002-of-00003.parquet")
    ('day=1/train', 'day=1/train')
    """
    return re.sub(r"\.[^/]*$", "", _path(name))


def _path(source: str) -> str:
    """Return a source's name as a relative path. Files from several stores go by their URLs."""
    return "/".join(step for step in re.split("://|/", source) if step not in ("", ".", ".."))


def _stem(name: str) -> str:
    return _EXTENSIONS.sub("", name, count=1)
