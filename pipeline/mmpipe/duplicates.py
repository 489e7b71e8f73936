"""Find duplicates, repeated ids and leaks between splits, across a whole dataset.

Verifying gives each record its `puzzle_key`. Keys and ids are then compared in three steps, on the
workers:

    bucketing   hashes the rows of some parts, and writes them out in buckets
    matching    compares the hashes of one bucket
    flagging    carries the outcomes back to the rows, and stores three bits for each
"""

import binascii
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from mmpipe.columnar.arrays import bytes_of, is_valid, nulls, offsets_of, strings, to_numpy
from mmpipe.columnar.grouping import OTHER_VALUES, Additive
from mmpipe.config.sections import DATASET_KINDS, NO_VALUE
from mmpipe.engine.batch import Flags, Ints
from mmpipe.errors import ConfigError
from mmpipe.executor.stage import FileStage, RunState, map_stage
from mmpipe.executor.work import Failed, Item
from mmpipe.parsing.values import counted
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows
from mmpipe.results.result import columns_for
from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes
from mmpipe.storage.folder import ContentsT, Folder, NoContents
from mmpipe.storage.output import StoredPart
from mmpipe.summary.counts import Counts, Tally

_FLAGS, _BUCKETS, _INDEX = "duplicates", "buckets", "index"

#: A task's rows bound a worker's memory, and the number of requests falls with their square.
_MOST_ROWS = 1 << 20
_MOST_PARTS = 256
#: A small `cluster.shard_rows` makes smaller tasks, of this many shards, but only so many of them.
_SHARDS_A_TASK, _MOST_SMALL_TASKS = 4, 16

#: A 128-bit hash in one split, the number of records that it stands for, and whether none is sound.
_ENTRY = np.dtype(
    [("hash", "<u8", 2), ("records", "<u4"), ("split", "<u2"), ("is_unsound", "?")], align=True
)
#: The bits of an entry's outcome: another is the original, and a smaller split has its hash.
_DUPLICATE, _LEAK = 1, 2

Entries = NDArray[Any]
KindCounts = dict[str, int]


class RowFlags(NamedTuple):
    """Where a part's flags are stored: for each of `DATASET_KINDS`, a bit for each row."""

    file: str
    start: int
    rows: int
    digest: str  # it changes only if this part's flags do

    @property
    def stop(self) -> int:
        return self.start + len(DATASET_KINDS) * -(-self.rows // 8)


class Duplicates(Additive):
    """The records of each kind that only the whole dataset shows."""

    counts: KindCounts = {}
    """The kinds that were sought."""
    sources: dict[str, KindCounts] = {}
    """The files that have any."""
    groups: dict[str, dict[str, KindCounts]] = {}
    """For each field of `output.group_by`, the values that have any."""
    splits: dict[str, int] = {}
    """The records of each split."""
    leaks: dict[str, dict[str, int]] | None = None
    """With keys: `leaks[a][b]` records of split a have a key that another split, b, has too."""
    flags: dict[str, RowFlags] = {}
    """By name, for each part that has rows."""

    def copy_counts(self, tally: Tally, sources: Mapping[str, Counts]) -> None:
        """Set the counts of the kinds that were sought: in all, in each file and in each group."""
        pairs = [(counts, self.sources.get(name, {})) for name, counts in sources.items()]
        for field, groups in tally.groups.items():
            found = self.groups.get(field, {})
            pairs += [(counts, found.get(value, {})) for value, counts in groups.items()]
        for counts, numbers in [(tally, self.counts), *pairs]:
            for kind in self.counts:
                setattr(counts, kind, numbers.get(kind, 0))


def find_duplicates(
    parts: Sequence[StoredPart], tally: Tally, splits: Sequence[str], run: RunState
) -> Duplicates | None:
    """Compare every record with all others, or return None if that is not wanted or has failed.

    `splits` has the name of every split, in order.
    """
    if not run.config.seeks_duplicate_ids:
        _remove(run.output, _FLAGS, _BUCKETS)
        return None
    if run.failures():
        return None
    if run.config.verify.duplicates == "secret" and tally.keyless:
        _report_unknown_secrets(tally.keyless, tally.rows - tally.verdicts["invalid"], run)
    parts = sorted(parts, key=lambda part: part.source)  # and a file's parts stay in order
    key = fingerprint(*(part.key for part in parts))
    if (found := _reuse(run.output, key)) is None:
        try:
            found = _compare(parts, tally, splits or [NO_VALUE], key, run)
        except _Stopped:
            return None
        _store(run.output, key, found)
    _remove(run.output, _BUCKETS)
    return found


def _report_unknown_secrets(unknown: int, valid: int, run: RunState) -> None:
    """Warn of the records whose secret is not known. Raises ConfigError if that is all of them."""
    if unknown == valid:
        raise ConfigError(
            "verify.duplicates: secret has nothing to compare, as no record has a secret or a "
            "guess that is scored as a win; set input.fields.secret, or choose another level"
        )
    share = f"{unknown:,} of {counted(valid, 'valid record')}"
    run.warn([f"{share} could not be checked for duplicates or leaks: no secret, and no win"])


def _compare(
    parts: Sequence[StoredPart], tally: Tally, splits: Sequence[str], key: str, run: RunState
) -> Duplicates:
    """Run the three steps, each on what the one before returned."""
    work, flags = run.output.scratch(_BUCKETS), run.output.scratch(_FLAGS)
    flags.remove([_INDEX])  # its flags are about to be replaced
    small_task = _SHARDS_A_TASK * (run.config.cluster.shard_rows or _MOST_ROWS)
    task_rows = min(max(small_task, -(-tally.rows // _MOST_SMALL_TASKS)), _MOST_ROWS)
    key, buckets = fingerprint(key, task_rows), -(-tally.rows // task_rows)
    ranges = list(_part_ranges(parts, task_rows))

    needed = {"id", "puzzle_key", "split", "key_ok", *KIND_COLUMNS}
    columns = [name for name in columns_for(run.spec) if name in needed]
    bucketed = _run(Bucketing(work, key, columns, splits, task_rows, buckets), ranges, run)
    chunks = [chunk for each in bucketed for chunk in each.chunks]
    sizes = {name: sum(each.splits[at] for each in bucketed) for at, name in enumerate(splits)}

    # A record is a leak if a split of lower rank has its key.
    ranked = sorted(splits, key=lambda name: (sizes[name], name))
    matching = Matching(work, key, [c.file for c in chunks], list(map(ranked.index, splits)))
    offsets = np.array([chunk.offsets for chunk in chunks])
    leaks = {a: {b: 0 for b in splits if b != a} for a in splits if sizes[a]}
    for each in _run(matching, [Bucket(n, offsets[:, n : n + 2]) for n in range(buckets)], run):
        for a, b, records in each.pairs:
            leaks[ranked[a]][ranked[b]] += records

    # A bucket's outcomes lie in the order of the chunks.
    entries = np.array([chunk.entries for chunk in chunks], np.int64)
    starts = iter(np.cumsum(entries, axis=0) - entries)
    matched = [
        MatchedRange(part_range, [(chunk, next(starts)) for chunk in each.chunks])
        for part_range, each in zip(ranges, bucketed, strict=True)
    ]
    has_keys = "puzzle_key" in columns
    found = Duplicates(
        counts=dict.fromkeys(DATASET_KINDS if has_keys else ["duplicate_id"], 0),
        splits={name: size for name, size in sizes.items() if size},
        leaks=leaks if has_keys else None,
    )
    groups = {field: list(values) for field, values in tally.groups.items()}
    for counted_here in _run(Flagging(flags, key, work, groups), matched, run):
        found.add(counted_here)
    return found


class PartRange(NamedTuple):
    """Consecutive parts, which one task reads."""

    number: int
    parts: list[StoredPart]
    rows: list[int]


def _part_ranges(parts: Sequence[StoredPart], most_rows: int) -> Iterator[PartRange]:
    """Group consecutive parts into tasks, leaving out those with no rows."""
    pending = PartRange(0, [], [])
    for part in parts:
        rows = part.tally.rows
        is_full = sum(pending.rows) + rows > most_rows or len(pending.parts) == _MOST_PARTS
        if is_full and pending.parts:
            yield pending
            pending = PartRange(pending.number + 1, [], [])
        if rows:
            pending.parts.append(part)
            pending.rows.append(rows)
    if pending.parts:
        yield pending


@dataclass(frozen=True)
class _Step(FileStage[Item, ContentsT]):
    """A step of the pass. Each of its files depends on the whole dataset."""

    dataset_key: str

    def key(self, item: Item) -> str:
        return self.dataset_key


class _Stopped(Exception):
    """The pass cannot go on. The run has been told why."""


def _run(step: _Step[Item, ContentsT], items: Sequence[Item], run: RunState) -> list[ContentsT]:
    """Return what a step wrote for each item. Raises _Stopped if any failed."""
    outcomes = map_stage(step, items, run, counted(len(items), "task")) if items else []
    errors = {each.error for each in outcomes if isinstance(each, Failed)}
    for error in sorted(errors):
        run.fail(step.name, None, error)
    if errors:
        raise _Stopped
    return [each for each in outcomes if not isinstance(each, Failed)]


# Step 1: bucketing


class Chunk(BaseModel):
    """Where some consecutive rows lie: their entries bucket by bucket, and then their links."""

    file: str
    offsets: list[int]  # in bytes: of each bucket, of the links, and of the end
    entries: list[int]  # in each bucket


class Bucketed(BaseModel):
    chunks: list[Chunk]
    splits: list[int]  # the rows of each


@dataclass(frozen=True)
class Bucketing(_Step[PartRange, Bucketed]):
    """Sorts the keys and ids of some parts into buckets."""

    name = "bucketing keys"
    contents = Bucketed

    columns: Sequence[str]
    splits: Sequence[str]
    chunk_rows: int
    buckets: int

    def file(self, item: PartRange) -> str:
        return f"keys-{item.number}"

    def write(self, item: PartRange, sink: BinaryIO) -> Bucketed:
        chunks, sizes = [], np.zeros(len(self.splits), np.int64)
        entries, present, rows_left = list[Entries](), list[Flags](), sum(item.rows)
        for table in (table for part in item.parts for table in part.tables(self.columns)):
            pairs, has_hash = self._entries(ResultRows(table))
            sizes += np.bincount(pairs["split"][:, 0], minlength=len(sizes))
            entries.append(pairs.compress(has_hash.ravel()))
            present.append(has_hash)
            rows_left -= len(table)
            if not rows_left or sum(map(len, present)) >= self.chunk_rows:
                entries = [_joined(entries)]  # which frees the pieces
                chunks.append(self._write(item, entries.pop(), np.concatenate(present), sink))
                present.clear()
        return Bucketed(chunks=chunks, splits=sizes.tolist())

    def _entries(self, rows: ResultRows) -> tuple[Entries, Flags]:
        """Return entries (row, 2) for each row's key and id, and which of those it has."""
        from mmpipe.engine.keys import hash_texts  # it loads numba

        keys, ids, splits = (
            rows.column(name) if rows.has(name) else nulls(len(rows.table), pa.string())
            for name in ("puzzle_key", "id", "split")
        )
        entries = np.zeros((len(ids), 2), _ENTRY)
        # An id stands for no record, so that ids which recur in other splits add to no overlap.
        entries["records"] = 1, 0
        entries["is_unsound"] = (rows["faulty"] | rows["unknown"])[:, None]
        if len(self.splits) > 1:
            named = splits.fill_null(strings([NO_VALUE])[0])
            entries["split"] = to_numpy(pc.index_in(named, strings(self.splits)))[:, None]
        present = np.stack([is_valid(keys), is_valid(ids)], axis=1)
        keys, ids = keys.drop_null(), ids.drop_null()
        offsets = offsets_of(ids).astype(np.int64)
        hashes = entries["hash"].view("V16")[..., 0]
        hashes[:, 0][present[:, 0]] = np.frombuffer(binascii.unhexlify(bytes_of(keys).data), "V16")
        hashed = hash_texts(bytes_of(ids).copy(), offsets - offsets[0])
        hashes[:, 1][present[:, 1]] = hashed.view("V16")[:, 0]
        return entries, present

    def _write(self, item: PartRange, entries: Entries, present: Flags, sink: BinaryIO) -> Chunk:
        """Write a chunk's originals, bucket by bucket, and then each row's links to them.

        Duplicates stay behind, so even one puzzle repeated without end cannot swell a bucket. A
        link is twice the original's place, plus 1 for a duplicate. A null's points past the end.
        """
        buckets = self.buckets
        duplicates, originals = _duplicates(entries, entries["split"])
        copies = np.bincount(originals, minlength=len(entries))
        entries["records"] *= copies.astype(np.uint32) + 1
        bucket = (entries["hash"][:, 1] % buckets).astype(np.min_scalar_type(buckets))
        bucket[duplicates] = buckets
        sizes = np.bincount(bucket, minlength=buckets)[:buckets]
        order = np.argsort(bucket, kind="stable")[: sizes.sum()]
        offsets = [sink.tell()]
        for each in np.split(order, np.cumsum(sizes)[:-1]):
            sink.write(entries.take(each).view(np.uint8).data)
            offsets.append(sink.tell())

        places = np.empty(len(entries), np.uint32)
        places[order] = np.arange(0, 2 * len(order), 2, dtype=np.uint32)
        places[duplicates] = places[originals] + 1
        links = np.full(present.size, 2 * len(order), np.uint32)
        links[present.ravel()] = places
        sink.write(links.data)
        return Chunk(file=self.file(item), offsets=[*offsets, sink.tell()], entries=sizes.tolist())


def _joined(pieces: Sequence[Entries | bytes]) -> Entries:
    """Join entries as bytes, as NumPy would copy them a field at a time."""
    return np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces]).view(_ENTRY)


def _duplicates(entries: Entries, splits: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the indices of the duplicates, and of each one's original.

    Of the entries with one hash and split, the original is the first sound one, or else the first.
    Sorting one word for each entry is several times quicker than a hash table. The word has 32
    bits of the hash and split, then a bit for an unsound entry, and then the entry's index.
    """
    words = entries["hash"][:, 0] + splits
    words <<= 32
    words |= np.arange(len(entries), dtype=np.uint32) | entries["is_unsound"] * np.uint32(1 << 31)
    words.sort()
    indices, prefixes = words.view("<u4").reshape(-1, 2).T
    ties = np.flatnonzero(prefixes[1:] == prefixes[:-1])
    run_starts = np.maximum.accumulate(ties * (np.diff(ties, prepend=-2) > 1))
    later, first = ((indices[at] & (1 << 31) - 1).astype(np.int64) for at in (ties + 1, run_starts))

    # A few share only those 32 bits with the first of their run. They are compared in full.
    hashes, of_first = entries.take(later)["hash"], entries.take(first)["hash"]
    differs = (hashes[:, 0] != of_first[:, 0]) | (hashes[:, 1] != of_first[:, 1])
    strays = np.column_stack([hashes[differs], splits[later[differs]]])
    _, firsts, groups = np.unique(strays, axis=0, return_index=True, return_inverse=True)
    first[differs] = later[differs][firsts[groups]]
    return later[later != first], first[later != first]


# Step 2: matching


class Bucket(NamedTuple):
    """An equal range of hashes."""

    number: int
    offsets: Ints  # (chunk, 2): its range of bytes in each chunk's file


class Overlaps(BaseModel):
    """(a, b, records) where that many records of the split of rank a have a key of that of b."""

    pairs: list[tuple[int, int, int]]


@dataclass(frozen=True)
class Matching(_Step[Bucket, Overlaps]):
    """Finds which entries of a bucket are duplicates, or are in a smaller split too."""

    name = "finding duplicates"
    contents = Overlaps

    files: list[str]  # of each chunk
    ranks: list[int]  # of each split, by size

    def file(self, item: Bucket) -> str:
        return _bucket_file(item.number)

    def write(self, item: Bucket, sink: BinaryIO) -> Overlaps:
        entries = _joined(_read(self.folder, self.files, *item.offsets.T))
        entries["split"] = np.take(self.ranks, entries["split"])
        outcomes = np.zeros(len(entries), np.uint8)
        outcomes[_duplicates(entries, entries["split"])[0]] = _DUPLICATE
        pairs = []
        if len(self.ranks) > 1:
            later, first = _duplicates(entries, np.zeros_like(entries["split"]))
            firsts = np.flatnonzero(np.bincount(first))
            shared, hashes = np.append(later, firsts), np.append(first, firsts)
            splits, records = entries["split"][shared], entries["records"][shared]
            for b in np.flatnonzero(np.bincount(splits)).tolist():
                is_in_b = np.isin(hashes, hashes[splits == b], kind="table") & (splits != b)
                outcomes[shared[is_in_b & (splits > b)]] |= _LEAK
                overlaps = np.bincount(splits[is_in_b], records[is_in_b])
                pairs += [(a, b, int(count)) for a, count in enumerate(overlaps) if count]
        sink.write(outcomes.data)
        return Overlaps(pairs=pairs)


def _bucket_file(number: int) -> str:
    return f"bucket-{number}"


def _read(folder: Folder, files: Sequence[str], starts: Ints, stops: Ints) -> list[bytes]:
    """Read a range of each file."""
    ranges = zip(map(folder.path, files), starts.tolist(), stops.tolist(), strict=True)
    return folder.store.read_ranges(list(ranges))


# Step 3: flagging


class MatchedRange(NamedTuple):
    """Consecutive parts, and each of their chunks with where its outcomes begin in each bucket."""

    parts: PartRange
    chunks: list[tuple[Chunk, Ints]]


@dataclass(frozen=True)
class Flagging(_Step[MatchedRange, Duplicates]):
    """Carries the buckets' outcomes back to the rows of some parts, and counts them."""

    name = "flagging records"
    contents = Duplicates

    buckets: Folder
    groups: Mapping[str, Collection[str]]  # each field's values that the summary names

    def file(self, item: MatchedRange) -> str:
        return f"flags-{item.parts.number}"

    def write(self, item: MatchedRange, sink: BinaryIO) -> Duplicates:
        found, (_, parts, sizes) = Duplicates(), item.parts
        every = np.hstack([self._flags(*each) for each in item.chunks])
        for part, flags in zip(parts, np.hsplit(every, np.cumsum(sizes)[:-1]), strict=True):
            bits = np.packbits(flags, axis=1).tobytes()
            digest = xxh3_128_hexdigest(bits)
            found.flags[part.name] = RowFlags(self.file(item), sink.tell(), flags.shape[1], digest)
            sink.write(bits)
            totals = zip(DATASET_KINDS, np.count_nonzero(flags, axis=1).tolist(), strict=True)
            counts: KindCounts = {kind: total for kind, total in totals if total}
            if counts:
                groups = self._groups(part, flags)
                found.add(Duplicates(counts=counts, sources={part.source: counts}, groups=groups))
        return found

    def _flags(self, chunk: Chunk, starts: Ints) -> Flags:
        """Return (kind, row) for a chunk, from its links and the outcomes of its originals."""
        *_, start, stop = chunk.offsets
        [links] = self.buckets.store.read_ranges([(self.buckets.path(chunk.file), start, stop)])
        files = list(map(_bucket_file, range(len(starts))))
        pieces = _read(self.buckets, files, starts, starts + chunk.entries)
        outcomes = np.frombuffer(b"".join([*pieces, b"\0"]), np.uint8)  # the last is for nulls
        of_links = np.stack([outcomes, outcomes | _DUPLICATE], axis=1).ravel()
        keys, ids = of_links[np.frombuffer(links, np.uint32)].reshape(-1, 2).T
        bits = {
            "duplicate": keys & _DUPLICATE,
            "duplicate_id": ids & _DUPLICATE,
            "leak": keys & _LEAK,
        }
        return np.array([bits[kind] > 0 for kind in DATASET_KINDS])

    def _groups(self, part: StoredPart, flags: Flags) -> dict[str, dict[str, KindCounts]]:
        if not self.groups:
            return {}
        values = part.groups()
        return {
            field: _count_groups(values.field(field), flags, named)
            for field, named in self.groups.items()
        }


def _count_groups(values: pa.Array, flags: Flags, named: Collection[str]) -> dict[str, KindCounts]:
    """Count each kind by these rows' values. Those that are not `named` are counted together."""
    counts: dict[str, KindCounts] = {}
    names = [*named, OTHER_VALUES]
    places = pc.index_in(values.dictionary, strings(names))
    place_of = np.where(is_valid(places), to_numpy(places), names.index(OTHER_VALUES))
    for kind, flagged in zip(DATASET_KINDS, flags, strict=True):
        histogram = np.bincount(place_of[to_numpy(values.indices)[flagged]])
        for place in np.flatnonzero(histogram):
            counts.setdefault(names[place], {})[kind] = int(histogram[place])
    return counts


# The stored flags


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
        [stored] = folder.store.read_ranges([(folder.path(flags.file), flags.start, flags.stop)])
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
    if folder.reusable(_INDEX, key, NoContents) is None:
        return None
    found = read_duplicates(output)
    checkpoints = {name: folder.checkpoint(name, NoContents) for name in _files(found)}
    is_intact = all(each and folder.is_intact(name, each) for name, each in checkpoints.items())
    return found if is_intact else None


def _store(output: Folder, key: str, found: Duplicates) -> None:
    """Write the index, and remove the flags that it does not name."""
    folder = output.scratch(_FLAGS)
    with folder.making(_INDEX, key) as sink:
        sink.write(checksummed(found.model_dump_json().encode()))
    folder.keep_only({_INDEX, *_files(found)})


def _files(found: Duplicates) -> set[str]:
    return {flags.file for flags in found.flags.values()}


def _remove(output: Folder, *names: str) -> None:
    """Remove these scratch folders, and their checkpoints."""
    for entry in output.store.children(output.state):
        if entry.name in names:
            output.scratch(entry.name).forget_others(())
            output.store.remove_folder(entry.path)
