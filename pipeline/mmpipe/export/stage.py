"""The exporting stage: copy each input file's records to the kept or to the rejected."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh3_128

from mmpipe.config.run import VerifySpec
from mmpipe.duplicates.stage import Duplicates
from mmpipe.errors import ConfigError, RunError, format_error
from mmpipe.executor.base import Failed, Work, report_rows
from mmpipe.executor.stage import Done, RunState, Stage, run_stage
from mmpipe.export.folders import copy_names, piece_name
from mmpipe.export.selection import FlaggedPart
from mmpipe.job.scan import Shard, ShardPlan
from mmpipe.job.verify import Verified
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.folder import SUCCESS, NoContents
from mmpipe.storage.output import part_name
from mmpipe.storage.ownership import OwnedFolder
from mmpipe.storage.parts import StoredPart
from mmpipe.summary.summary import Exported

if TYPE_CHECKING:
    from typing import BinaryIO

    from mmpipe.export.routing import Records, Sinks

#: A file of at least twice this size becomes several, if its format lets workers share it.
PIECE_BYTES = 128 << 20

#: It changes when a copy of the same records would, so that the older one is not reused.
_VERSION = 2
#: The formats in which a file that is not divided is copied as it is.
_TABLES = ("parquet", "arrow")


class Copy(NamedTuple):
    """One file of the export, which has the same name among the kept and the rejected."""

    name: str
    shards: Sequence[Shard]
    parts: Sequence[FlaggedPart]  # the results of those that have records
    following: StoredPart | None  # the results after them, if the input file goes on
    records: int

    def is_whole_table(self, counts: Exported) -> bool:
        """Whether it is all of a Parquet or Arrow file, whose records all go the same way."""
        first = self.shards[0]
        is_whole = first.number == 0 and self.following is None
        return first.format.name in _TABLES and is_whole and not (counts.kept and counts.rejected)


@dataclass(frozen=True)
class ExportTask(Stage[Copy, Exported]):
    """Writes the kept records of one copy and, if there is a folder for them, the rejected."""

    name = "exporting"

    spec: VerifySpec
    drop: Sequence[str]
    folders: Sequence[OwnedFolder]  # of the kept, then of the rejected
    fresh: bool

    def restore(self, copy: Copy) -> Exported | None:
        key, counts = self._survey(copy)
        for folder, records in zip(self.folders, _records(counts), strict=False):
            folder.check_locked()
            if records:
                checkpoint = None if self.fresh else folder.checkpoint(copy.name, NoContents)
                if not (checkpoint and checkpoint.key == key):
                    return None
                if not folder.is_intact(copy.name, checkpoint):
                    return None
            elif folder.store.entry(folder.path(copy.name)):
                return None
        return counts

    def compute(self, copy: Copy) -> Exported:
        from mmpipe.export.routing import To

        key, counts = self._survey(copy)
        sides = zip([To.KEPT, To.REJECTED], self.folders, _records(counts), strict=False)
        wanted = {}
        for to, folder, records in sides:
            if records:
                wanted[to] = folder
            else:  # a file with no records stops readers such as `datasets`
                folder.remove([copy.name])

        def write(*sinks: BinaryIO) -> NoContents:
            """Open the next folder's file, or fill them all in one pass over the input."""
            for folder in list(wanted.values())[len(sinks) :]:
                return folder.make(copy.name, key, partial(write, *sinks))
            if sinks:
                self._divide(copy, counts, dict(zip(wanted, sinks, strict=True)))
            return NoContents()

        write()
        return counts

    def objection(self, copy: Copy) -> str | None:
        """Return why a table's copy would differ from it, if it would."""
        from mmpipe.export.tables import inexact_column

        first = copy.shards[0]
        with first.file.open() as stream:
            reason = inexact_column(stream, first.format.name)
        if reason is None or copy.is_whole_table(self._survey(copy)[1]):
            return None
        return (
            f"export: cannot divide {first.file.name} without changing {reason}; "
            "cast or drop that column, or set export=null"
        )

    def describe(self, copy: Copy) -> str:
        return copy.name

    def weight(self, copy: Copy) -> float:
        return sum(shard.weight for shard in copy.shards)

    def cost(self, copy: Copy) -> float:
        return copy.records + 1

    def rows(self, copy: Copy, exported: Exported | None = None) -> int:
        return copy.records

    def _divide(self, copy: Copy, counts: Exported, sinks: Sinks) -> None:
        # Imported here and below, as only workers need Arrow's readers.
        from mmpipe.export.copying import Copier
        from mmpipe.read.batch import Span
        from mmpipe.read.projection import Projection

        first = copy.shards[0]
        if copy.is_whole_table(counts):
            with first.file.open() as stream:
                shutil.copyfileobj(stream, next(iter(sinks.values())))
            return
        offset, _, _, newlines = first.piece or (0, 0, 0, 0)
        copier = Copier(
            first.file,
            first.format,
            Projection(self.spec, first.file.name),
            Span(offset, 0, newlines),
            _stop(copy),
        )
        _check_whole(copier.copy(self._reporting(self._results(copy)), sinks), copy.records)

    def _results(self, copy: Copy) -> Records:
        """Yield the `row` of each record, and where it goes."""
        import numpy as np

        from mmpipe.columnar.arrays import to_numpy
        from mmpipe.export.routing import To

        for part in copy.parts:
            for table, flags in part.tables(self.drop, ["row"]):
                routes = np.full(len(table), To.KEPT, np.uint8)
                for dropped in flags.values():
                    routes[dropped] = To.REJECTED
                yield to_numpy(table["row"].combine_chunks()), routes

    def _reporting(self, results: Records) -> Records:
        done = 0
        for rows, routes in results:
            yield rows, routes
            if report_rows(done := done + len(rows)):
                self.folders[0].check_locked()  # a cluster runs a task on after its run has ended

    def _survey(self, copy: Copy) -> tuple[str, Exported]:
        """Return a hash of all that decides a copy's bytes, and how its records will divide."""
        from mmpipe.export.routing import To

        rows, routes, kept = xxh3_128(), xxh3_128(), 0
        for numbers, ways in self._results(copy):
            rows.update(numbers.tobytes())
            routes.update(ways.tobytes())
            kept += int((ways == To.KEPT).sum())
        first, spec = copy.shards[0], self.spec
        reading = first.content, first.format, spec.input, spec.keep, spec.group_by
        key = fingerprint(_VERSION, reading, rows.hexdigest(), routes.hexdigest(), _stop(copy))
        return key, Exported(kept=kept, rejected=copy.records - kept)


def _stop(copy: Copy) -> int | None:
    """Return the last row before the next copy of the same file. A game may end after its shard."""
    if copy.following is None:
        return None
    return int(next(filter(len, copy.following.tables(["row"])))["row"][0].as_py()) - 1


def _records(exported: Exported) -> tuple[int, int]:
    """Return the counts in the order of the folders."""
    return exported.kept, exported.rejected


def _check_whole(exported: Exported, records: int) -> None:
    if (copied := exported.kept + exported.rejected) != records:
        raise RunError(f"{copied:,} of {records:,} records were exported, which is a bug in mmpipe")


def export_records(
    folders: Sequence[OwnedFolder],
    plan: ShardPlan,
    verified: Verified,
    duplicates: Duplicates | None,
    run: RunState,
) -> Exported | None:
    """Write the export and count its records. Returns None if it is absent or unfinished.

    Raises ConfigError rather than change a column, or lose a file that has been edited meanwhile.
    """
    if run.config.export is None or run.failures():
        return None
    task = ExportTask(run.spec, run.config.export.drop, folders, run.fresh)
    counts: dict[str, Exported] = {}

    def collect(copy: Copy, outcome: Done[Exported] | Failed) -> None:
        if isinstance(outcome, Failed):
            run.fail(copy.shards[0].file.name, None, f"not exported: {outcome.error}")
        else:
            counts[copy.name] = outcome.value

    try:
        copies = _plan_copies(plan, verified, duplicates, run)
        _check_exact(task, copies, run)
        for folder in folders:
            folder.remove(stale := sorted(set(folder.files()) - {copy.name for copy in copies}))
            folder.remove_empty_folders(stale)
        run_stage(task, copies, run, collect, counted(len(copies), "file"))
        if run.failures():
            return None
        _check_whole(total := sum(counts.values(), Exported()), verified.tally.rows)
        for at, folder in reversed(list(enumerate(folders))):
            written = {name for name, each in counts.items() if _records(each)[at]}
            folder.check(name for name in folder.files() if name not in written)
            folder.remove_empty_folders(counts.keys() - written)
            folder.finish(written)
            folder.publish(SUCCESS, b"")
    except OSError as error:
        run.fail("export", None, format_error(error))
        return None
    return total


def _check_exact(task: ExportTask, copies: Sequence[Copy], run: RunState) -> None:
    """Raise ConfigError if a copy would change a column. Workers decide, as they read the files."""

    def done(_: Copy, objection: str | Failed | None) -> None:
        if isinstance(objection, str):  # a file that cannot be read fails when it is copied
            raise ConfigError(objection)

    if tables := [copy for copy in copies if copy.shards[0].format.name in _TABLES]:
        run.workers.run(Work(task.objection, tables, list(map(task.weight, tables)), done))


def _plan_copies(
    plan: ShardPlan, verified: Verified, duplicates: Duplicates | None, run: RunState
) -> list[Copy]:
    """Return a copy for each input file, or several for a large one. Raises RunError."""
    records = {part.name: part.tally.rows for part in verified.parts}
    parts = {part.name: FlaggedPart.of(part, duplicates) for part in verified.parts}
    names = copy_names({shard.file.name: shard.format for shard in plan.shards})

    def parts_of(shards: Sequence[Shard]) -> list[FlaggedPart]:
        stored = (part_name(s.file.name, s.number, run.config.output.format) for s in shards)
        return [parts[name] for name in stored if records.get(name)]

    copies = []
    for source, group in groupby(plan.shards, lambda shard: shard.file.name):
        pieces = _pieces(shards := list(group))
        for number, (start, stop) in enumerate(pieces):
            own, later = parts_of(shards[start:stop]), parts_of(shards[stop:])
            name = piece_name(names[source], number, len(pieces))
            count = sum(records[each.part.name] for each in own)
            copies.append(
                Copy(name, shards[start:stop], own, later[0].part if later else None, count)
            )
    for name, count in Counter(copy.name for copy in copies).items():
        if count > 1:
            raise RunError(f"export: {count} files would be called {name}; rename an input file")
    return copies


def _pieces(shards: Sequence[Shard]) -> list[tuple[int, int]]:
    """Divide a file's shards into ranges of about `PIECE_BYTES` each."""
    count = min(max(shards[0].file.size // PIECE_BYTES, 1), len(shards))
    return list(pairwise(len(shards) * at // count for at in range(count + 1)))
