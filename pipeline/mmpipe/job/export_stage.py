"""The exporting stage: copy each input file's records to the kept or to the rejected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh3_128

from mmpipe.audit.duplicates import Duplicates
from mmpipe.audit.exported import Exported
from mmpipe.config.spec import VerifySpec
from mmpipe.errors import RunError, format_error
from mmpipe.executor.base import Failed, report_rows
from mmpipe.job.plan import Shard
from mmpipe.job.scan_stage import ShardPlan
from mmpipe.job.selection import FlaggedPart
from mmpipe.job.stage import Done, Stage, run_stage
from mmpipe.job.state import RunState
from mmpipe.job.verify_stage import Verified
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import fingerprint
from mmpipe.storage.export.folders import ExportFolder
from mmpipe.storage.export.names import copy_names, piece_name
from mmpipe.storage.folder import Folder
from mmpipe.storage.output import part_name
from mmpipe.storage.parts import StoredPart

if TYPE_CHECKING:
    from typing import BinaryIO

    from mmpipe.storage.export.routing import Records

#: A file of at least twice this size becomes several, if its format lets workers share it.
PIECE_BYTES = 128 << 20

#: A copy with no records still shows readers its columns. Empty JSON lines would stop them.
_WITH_COLUMNS = ("parquet", "arrow", "csv")


class Copy(NamedTuple):
    """One file of the export, which has the same name among the kept and the rejected."""

    name: str
    shards: Sequence[Shard]
    parts: Sequence[FlaggedPart]  # the results of those that have records
    following: StoredPart | None  # the results after them, if the input file goes on
    records: int

    def leaves_a_file(self, records: int) -> bool:
        return records > 0 or self.shards[0].format.name in _WITH_COLUMNS


@dataclass(frozen=True)
class ExportTask(Stage[Copy, Exported]):
    """Writes the kept records of one copy and, if there is a folder for them, the rejected."""

    name = "exporting"

    spec: VerifySpec
    drop: Sequence[str]
    folders: Sequence[Folder]  # of the kept, then of the rejected

    def restore(self, copy: Copy) -> Exported | None:
        key = None
        for at, folder in enumerate(self.folders):
            folder.check_locked()
            checkpoint = folder.checkpoint(copy.name, Exported)
            if checkpoint is None or checkpoint.key != (key := key or self._key(copy)):
                return None
            is_needed = copy.leaves_a_file(_records(checkpoint.contents)[at])
            if is_needed and not folder.is_intact(copy.name, checkpoint):
                return None
        return checkpoint.contents if checkpoint else None

    def compute(self, copy: Copy) -> Exported:
        key = self._key(copy)

        def write(*sinks: BinaryIO) -> Exported:
            """Open the next folder's file, or fill them all in one pass over the input."""
            if len(sinks) < len(self.folders):
                return self.folders[len(sinks)].make(copy.name, key, partial(write, *sinks))
            return self._divide(copy, sinks)

        return write()

    def describe(self, copy: Copy) -> str:
        return copy.name

    def weight(self, copy: Copy) -> float:
        return sum(shard.weight for shard in copy.shards)

    def cost(self, copy: Copy) -> float:
        return copy.records + 1

    def rows(self, copy: Copy, exported: Exported | None = None) -> int:
        return copy.records

    def _divide(self, copy: Copy, sinks: Sequence[BinaryIO]) -> Exported:
        # Imported here and below, as only workers need Arrow's readers.
        from mmpipe.read.batch import Span
        from mmpipe.read.projection import Projection
        from mmpipe.storage.export.copying import Copier
        from mmpipe.storage.export.routing import To

        first = copy.shards[0]
        offset, _, _, newlines = first.piece or (0, 0, 0, 0)
        copier = Copier(
            first.file, first.format, Projection(self.spec), Span(offset, 0, newlines), _stop(copy)
        )
        by_route = dict(zip([To.KEPT, To.REJECTED], sinks, strict=False))
        exported = copier.copy(self._reporting(self._results(copy)), by_route)
        _check_whole(exported, copy.records)
        return exported

    def _results(self, copy: Copy) -> Records:
        """Yield the `row` of each record, and where it goes."""
        import numpy as np

        from mmpipe.columnar.arrays import to_numpy
        from mmpipe.storage.export.routing import To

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

    def _key(self, copy: Copy) -> str:
        """Hash the input and each record's route, so that only what changes a copy redoes it."""
        rows, routes = xxh3_128(), xxh3_128()
        for numbers, ways in self._results(copy):
            rows.update(numbers.tobytes())
            routes.update(ways.tobytes())
        first, spec = copy.shards[0], self.spec
        reading = first.content, first.format, spec.input, spec.keep, spec.group_by
        return fingerprint(reading, rows.hexdigest(), routes.hexdigest(), _stop(copy))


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
    folders: Sequence[ExportFolder],
    plan: ShardPlan,
    verified: Verified,
    duplicates: Duplicates | None,
    run: RunState,
) -> Exported | None:
    """Write the export and count its records. Returns None if it is absent or unfinished."""
    if run.config.export is None or run.failures():
        return None
    task = ExportTask(run.spec, run.config.export.drop, [each.folder for each in folders])
    counts: dict[str, Exported] = {}

    def collect(copy: Copy, outcome: Done[Exported] | Failed) -> None:
        if isinstance(outcome, Failed):
            run.fail(copy.shards[0].file.name, None, f"not exported: {outcome.error}")
        else:
            counts[copy.name] = outcome.value

    try:
        copies = _plan_copies(plan, verified, duplicates, run)
        for each in folders:
            each.claim([copy.name for copy in copies])
        run_stage(task, copies, run, collect, counted(len(copies), "file"))
        if run.failures():
            return None
        _check_whole(total := sum(counts.values(), Exported()), verified.tally.rows)
        for at, each in reversed(list(enumerate(folders))):
            left = {c.name for c in copies if c.leaves_a_file(_records(counts[c.name])[at])}
            each.discard(counts.keys() - left)
            each.end(left)
    except OSError as error:
        run.fail("export", None, format_error(error))
        return None
    return total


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
