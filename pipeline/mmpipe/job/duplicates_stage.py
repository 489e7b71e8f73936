"""The pass over the whole dataset, which finds duplicates, repeated ids and leaks.

It is a shuffle by hash through files in the output folder's state; `duplicates_tasks` has its
stages. The client sees only offsets and counts. The buckets are removed at the end. What stays is
three bits for each row, and an index that serves a later run, the export and `mmpipe show`.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_128_hexdigest

from mmpipe.audit.duplicates import (
    MOST_SPLITS,
    Duplicates,
    RowFlags,
    smallest_first,
    too_many_splits,
)
from mmpipe.config.gates import DATASET_KINDS
from mmpipe.engine.batch import Flags
from mmpipe.errors import ConfigError
from mmpipe.executor.base import Failed
from mmpipe.job.duplicates_tasks import (
    Bucket,
    Bucketing,
    Flagging,
    MatchedRange,
    Matching,
    PartRange,
    StoredChunk,
    reusable,
)
from mmpipe.job.stage import Done, Item, Stage, Value, run_stage
from mmpipe.job.state import RunState
from mmpipe.parsing.values import counted
from mmpipe.results.result import columns_for
from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes
from mmpipe.storage.folder import Folder, NoContents
from mmpipe.storage.parts import StoredPart

_FLAGS, _BUCKETS, _INDEX = "duplicates", "buckets", "index"

#: A task's rows bound a worker's memory, and the number of requests falls with their square.
_MOST_ROWS = 1 << 20
_MOST_PARTS = 256
#: A small `cluster.shard_rows` makes smaller tasks, of this many shards, but only so many of them.
_SHARDS_A_TASK, _MOST_SMALL_TASKS = 4, 16


class _Stopped(Exception):
    """The pass cannot go on. The run has been told why."""


def find_duplicates(
    parts: Sequence[StoredPart], groups: Mapping[str, Collection[str]], run: RunState
) -> Duplicates | None:
    """Compare every record with all others, or return None if that is not wanted or has failed.

    `groups` has the values that the summary names, for each field of `output.group_by`.
    """
    if not run.config.seeks_duplicate_ids:
        _remove(run.output, _FLAGS, _BUCKETS)
        return None
    if run.failures():
        return None
    parts = sorted(parts, key=lambda part: part.source)  # and a file's parts stay in order
    groups = {field: list(values) for field, values in groups.items()}
    key = fingerprint(*(part.key for part in parts))
    with suppress(_Stopped):
        found = _reuse(run.output, key) or _store(_Pass(parts, groups, key, run).find(), key, run)
        _remove(run.output, _BUCKETS)
        return found
    return None


def read_duplicates(output: Folder) -> Duplicates:
    """Return what a finished run found. Raises ConfigError."""
    folder = output.scratch(_FLAGS)
    if stored := verified_bytes(folder.store.read(folder.path(_INDEX))):
        return Duplicates.model_validate_json(stored)
    raise _lost(output)


def read_flags(output: Folder, flags: RowFlags) -> dict[str, Flags]:
    """Return which of a part's rows are of each of `DATASET_KINDS`. Raises ConfigError."""
    folder = output.scratch(_FLAGS)
    with suppress(FileNotFoundError):
        stored = folder.store.read_range(folder.path(flags.file), flags.start, flags.stop)
        if xxh3_128_hexdigest(stored) == flags.digest:
            bits = np.frombuffer(stored, np.uint8).reshape(len(DATASET_KINDS), -1)
            rows = np.unpackbits(bits, axis=1, count=flags.rows).view(np.bool_)
            return dict(zip(DATASET_KINDS, rows, strict=True))
    raise _lost(output)


def _lost(output: Folder) -> ConfigError:
    return ConfigError(
        f"which records are duplicates or leaks was kept in {output.scratch(_FLAGS)}, "
        "which is missing or damaged: run the job again"
    )


def _reuse(output: Folder, key: str) -> Duplicates | None:
    """Return what an earlier run found in the same parts, if all that it stored is intact."""
    folder = output.scratch(_FLAGS)
    if reusable(folder, _INDEX, key, NoContents) is None:
        return None
    found = read_duplicates(output)
    checkpoints = {name: folder.checkpoint(name, NoContents) for name in _files(found)}
    is_intact = all(each and folder.is_intact(name, each) for name, each in checkpoints.items())
    return found if is_intact else None


def _store(found: Duplicates, key: str, run: RunState) -> Duplicates:
    """Write the index, and remove the flags that it does not name."""

    def write(sink: BinaryIO) -> NoContents:
        sink.write(checksummed(found.model_dump_json().encode()))
        return NoContents()

    folder, kept = run.output.scratch(_FLAGS), {_INDEX, *_files(found)}
    folder.make(_INDEX, key, write)
    folder.remove({entry.name for entry in folder.store.children(folder.root)} - kept)
    folder.forget_others(kept)
    return found


def _files(found: Duplicates) -> set[str]:
    return {flags.file for flags in found.flags.values()}


def _remove(output: Folder, *names: str) -> None:
    """Remove these scratch folders, and their checkpoints."""
    for entry in output.store.children(output.state):
        if entry.name in names:
            output.scratch(entry.name).forget_others(())
            output.store.remove_folder(entry.path)


class _Pass:
    """Plans the stages' items, each from what the stage before it returned."""

    def __init__(
        self,
        parts: Sequence[StoredPart],
        groups: Mapping[str, Collection[str]],
        key: str,
        run: RunState,
    ) -> None:
        self.groups, self.run, self.folder = groups, run, run.output.scratch(_BUCKETS)
        self.columns = [c for c in ("id", "puzzle_key", "split") if c in columns_for(run.spec)]
        sizes = [part.tally.rows for part in parts]
        self.task_rows = _task_rows(sum(sizes), run.config.cluster.shard_rows)
        self.ranges = list(_part_ranges(parts, sizes, self.task_rows))
        self.buckets = -(-sum(sizes) // self.task_rows)
        self.key = fingerprint(key, self.task_rows)

    def find(self) -> Duplicates:
        has_keys = "puzzle_key" in self.columns
        self.run.output.scratch(_FLAGS).forget_one(_INDEX)  # its flags are about to be replaced
        stage = Bucketing(self.folder, self.key, self.columns, self.task_rows, self.buckets)
        chunked = [each.chunks for each in self._map(stage, self.ranges)]
        chunks = [chunk for each in chunked for chunk in each]
        splits = self._count_splits(chunks)
        leaks = self._match(chunks, splits)
        found = Duplicates(
            counts=dict.fromkeys(DATASET_KINDS if has_keys else ["duplicate_id"], 0),
            splits=splits,
            leaks=leaks if has_keys else None,
        )
        for each in self._flag(chunked):
            found.add(each)
        return found

    def _count_splits(self, chunks: Sequence[StoredChunk]) -> dict[str, int]:
        splits = sum((Counter(chunk.splits) for chunk in chunks), Counter[str]())
        if len(splits) > MOST_SPLITS:
            self.run.fail("input.fields.split", None, too_many_splits())
            raise _Stopped
        return dict(sorted(splits.items()))

    def _match(
        self, chunks: Sequence[StoredChunk], splits: Mapping[str, int]
    ) -> dict[str, dict[str, int]]:
        """Run the buckets, and return the matrix of leaks."""
        names, offsets = smallest_first(splits), np.array([chunk.offsets for chunk in chunks])
        ranks = [list(map(names.index, chunk.splits)) for chunk in chunks]
        stage = Matching(self.folder, self.key, [c.file for c in chunks], ranks, len(names))
        buckets = [Bucket(n, offsets[:, n : n + 2]) for n in range(self.buckets)]
        leaks = {a: {b: 0 for b in splits if b != a} for a in splits}
        for overlaps in self._map(stage, buckets):
            for a, b, records in overlaps.pairs:
                leaks[names[a]][names[b]] += records
        return leaks

    def _flag(self, chunked: Sequence[list[StoredChunk]]) -> list[Duplicates]:
        sizes = np.array([chunk.sizes for chunks in chunked for chunk in chunks], np.int64)
        starts = np.cumsum(sizes, axis=0) - sizes
        bounds = pairwise([0, *accumulate(map(len, chunked))])
        items = [
            MatchedRange(parts, chunks, starts[first:last])
            for parts, chunks, (first, last) in zip(self.ranges, chunked, bounds, strict=True)
        ]
        stage = Flagging(self.run.output.scratch(_FLAGS), self.key, self.folder, self.groups)
        return self._map(stage, items)

    def _map(self, stage: Stage[Item, Value], items: Sequence[Item]) -> list[Value]:
        """Run a stage, and return its items' values in order. Raises _Stopped if any failed."""
        values: dict[str, Value] = {}
        errors: set[str] = set()

        def collect(item: Item, outcome: Done[Value] | Failed) -> None:
            if isinstance(outcome, Done):
                values[stage.describe(item)] = outcome.value
            elif outcome.error not in errors:
                errors.add(outcome.error)
                self.run.fail(stage.name, None, outcome.error)

        if items:
            run_stage(stage, items, self.run, collect, counted(len(items), "task"))
        if errors:
            raise _Stopped
        return [values[stage.describe(item)] for item in items]


def _task_rows(rows: int, shard_rows: int | None) -> int:
    small = _SHARDS_A_TASK * (shard_rows or _MOST_ROWS)
    return min(max(small, -(-rows // _MOST_SMALL_TASKS)), _MOST_ROWS)


def _part_ranges(
    parts: Sequence[StoredPart], sizes: Sequence[int], most_rows: int
) -> Iterator[PartRange]:
    """Group consecutive parts into tasks, leaving out those with no rows."""
    pending = PartRange(0, [], [])
    for part, rows in zip(parts, sizes, strict=True):
        is_full = sum(pending.rows) + rows > most_rows or len(pending.parts) == _MOST_PARTS
        if is_full and pending.parts:
            yield pending
            pending = PartRange(pending.number + 1, [], [])
        if rows:
            pending.parts.append(part)
            pending.rows.append(rows)
    if pending.parts:
        yield pending
