"""What the pass over the whole dataset finds: duplicates, repeated ids and leaks."""

import binascii
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, ClassVar, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from mmpipe.columnar.arrays import bytes_of, is_valid, nulls, offsets_of, strings, to_numpy
from mmpipe.columnar.grouping import OTHER_VALUES, Additive
from mmpipe.config.sections import DATASET_KINDS, NO_VALUE
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.errors import ConfigError
from mmpipe.executor.base import Failed
from mmpipe.executor.stage import Done, Item, RunState, Stage, Value, run_stage
from mmpipe.parsing.values import counted
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows
from mmpipe.results.result import columns_for
from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes
from mmpipe.storage.folder import ContentsT, Folder, NoContents
from mmpipe.storage.parts import StoredPart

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


def smallest_first(splits: Mapping[str, int]) -> list[str]:
    """Order splits so that a record is a leak if an earlier split has its key.

    >>> smallest_first({"train": 900, "val": 50, "test": 50})
    ['test', 'val', 'train']
    """
    return sorted(splits, key=lambda name: (splits[name], name))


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


class StoredChunk(BaseModel):
    """Where a chunk of rows lies: its entries bucket by bucket, and then its links."""

    file: str
    offsets: list[int]  # in bytes: of each bucket, of the links, and of the end
    sizes: list[int]  # each bucket's entries
    splits: dict[str, int]


class Chunks(BaseModel):
    chunks: list[StoredChunk]


class Overlaps(BaseModel):
    """(a, b, records) where that many records of the split of rank a have a key of that of b."""

    pairs: list[tuple[int, int, int]]


class PartRange(NamedTuple):
    """Consecutive parts, which one task reads."""

    number: int
    parts: list[StoredPart]
    rows: list[int]


class Bucket(NamedTuple):
    """An equal range of hashes."""

    number: int
    offsets: Ints  # (chunk, 2): its range of bytes in each chunk's file


class MatchedRange(NamedTuple):
    """Consecutive parts, once every bucket is done."""

    parts: PartRange
    chunks: list[StoredChunk]
    starts: Ints  # (chunk, bucket): where the chunk's outcomes begin in the bucket's file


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
    if run.config.verify.duplicates == "secret":
        _check_secrets(parts, run)
    parts = sorted(parts, key=lambda part: part.source)  # and a file's parts stay in order
    groups = {field: list(values) for field, values in groups.items()}
    key = fingerprint(*(part.key for part in parts))
    with suppress(_Stopped):
        found = _reuse(run.output, key) or _store(_Pass(parts, groups, key, run).find(), key, run)
        _remove(run.output, _BUCKETS)
        return found
    return None


def _check_secrets(parts: Sequence[StoredPart], run: RunState) -> None:
    """Warn of records whose secret is not known. Raises ConfigError if that is all of them."""
    valid = sum(part.tally.rows - part.tally.verdicts["invalid"] for part in parts)
    if not (keyless := sum(part.tally.keyless or 0 for part in parts)):
        return
    if keyless == valid:
        raise ConfigError(
            "verify.duplicates: secret has nothing to compare, as no record has a secret or a "
            "guess that is scored as a win; set input.fields.secret, or choose another level"
        )
    share = f"{keyless:,} of {counted(valid, 'valid record')}"
    run.warn([f"{share} could not be checked for duplicates or leaks: no secret, and no win"])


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
    if _reusable(folder, _INDEX, key, NoContents) is None:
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
        needed = {"id", "puzzle_key", "split", "key_ok", *KIND_COLUMNS}
        self.columns = [name for name in columns_for(run.spec) if name in needed]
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
        splits = dict(sorted(sum((Counter(c.splits) for c in chunks), Counter[str]()).items()))
        leaks = self._match(chunks, splits)
        found = Duplicates(
            counts=dict.fromkeys(DATASET_KINDS if has_keys else ["duplicate_id"], 0),
            splits=splits,
            leaks=leaks if has_keys else None,
        )
        for each in self._flag(chunked):
            found.add(each)
        return found

    def _match(
        self, chunks: Sequence[StoredChunk], splits: Mapping[str, int]
    ) -> dict[str, dict[str, int]]:
        """Run the buckets, and return the matrix of leaks."""
        names, offsets = smallest_first(splits), np.array([chunk.offsets for chunk in chunks])
        ranks = [list(map(names.index, chunk.splits)) for chunk in chunks]
        stage = Matching(self.folder, self.key, [c.file for c in chunks], ranks)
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


@dataclass(frozen=True)
class _FileStage(Stage[Item, ContentsT]):
    """Writes a file for each item, unless an intact one was made under the same key."""

    contents: ClassVar[type[BaseModel]]

    folder: Folder
    key: str

    @abstractmethod
    def file(self, item: Item) -> str:
        """Return the name of the item's file."""

    @abstractmethod
    def write(self, item: Item, sink: BinaryIO) -> ContentsT:
        """Write the item's file, and return what the client needs to know of it."""

    def describe(self, item: Item) -> str:
        return self.file(item)

    def restore(self, item: Item) -> ContentsT | None:
        self.folder.check_locked()
        return _reusable(
            self.folder, self.file(item), self.key, cast(type[ContentsT], self.contents)
        )

    def compute(self, item: Item) -> ContentsT:
        return self.folder.make(self.file(item), self.key, partial(self.write, item))


def _reusable(folder: Folder, name: str, key: str, contents: type[ContentsT]) -> ContentsT | None:
    """Return what a file's checkpoint holds, if the file is intact and was made under this key."""
    checkpoint = folder.checkpoint(name, contents)
    is_good = checkpoint and checkpoint.key == key and folder.is_intact(name, checkpoint)
    return checkpoint.contents if checkpoint and is_good else None


def _bucket_file(number: int) -> str:
    return f"bucket-{number}"


@dataclass(frozen=True)
class Bucketing(_FileStage[PartRange, Chunks]):
    """Sorts the keys and ids of some parts into buckets."""

    name = "bucketing keys"
    contents = Chunks

    columns: Sequence[str]
    chunk_rows: int
    buckets: int

    def file(self, item: PartRange) -> str:
        return f"keys-{item.number}"

    def cost(self, item: PartRange) -> float:
        return sum(item.rows)

    def write(self, item: PartRange, sink: BinaryIO) -> Chunks:
        chunks, pending = [], _Chunk()
        for table in (table for part in item.parts for table in part.tables(self.columns)):
            pending.add(ResultRows(table))
            if pending.splits.total() >= self.chunk_rows:
                chunks.append(pending.write(self.file(item), sink, self.buckets))
                pending = _Chunk()
        if pending.splits:
            chunks.append(pending.write(self.file(item), sink, self.buckets))
        return Chunks(chunks=chunks)


class _Chunk:
    """The entries of consecutive rows."""

    def __init__(self) -> None:
        self.entries: list[Entries] = []
        self.present: list[Flags] = []  # (row, 2): whether it has a key, and an id
        self.splits = Counter[str]()  # the rows of each, in the order by which entries number them

    def add(self, rows: ResultRows) -> None:
        from mmpipe.engine.canonical.siphash import hash_texts  # the client does without numba

        keys, ids = _texts(rows, "puzzle_key"), _texts(rows, "id")
        entries = np.empty((len(ids), 2), _ENTRY)
        # An id stands for no record, so that ids which recur in other splits add to no overlap.
        entries["records"] = 1, 0
        entries["split"] = self._number_splits(_texts(rows, "split"))[:, None]
        entries["is_unsound"] = (rows["faulty"] | rows["unknown"])[:, None]
        present = np.stack([is_valid(keys), is_valid(ids)], axis=1)
        keys, ids = keys.drop_null(), ids.drop_null()
        offsets = offsets_of(ids).astype(np.int64)
        hashes = entries["hash"].view("V16")[..., 0]
        hashes[:, 0][present[:, 0]] = np.frombuffer(binascii.unhexlify(bytes_of(keys).data), "V16")
        hashed = hash_texts(bytes_of(ids).copy(), offsets - offsets[0])
        hashes[:, 1][present[:, 1]] = hashed.view("V16")[:, 0]
        self.entries.append(entries.compress(present.ravel()))
        self.present.append(present)

    def _number_splits(self, column: pa.Array) -> Ints:
        """Add these rows to their splits' counts, and return the number of each row's split."""
        if column.null_count == len(column):
            names, indices = [NO_VALUE], np.zeros(len(column), np.int64)
        else:
            encoded = column.fill_null(strings([NO_VALUE])[0]).dictionary_encode()
            names, indices = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
        self.splits.update(
            dict(zip(names, np.bincount(indices, minlength=1).tolist(), strict=True))
        )
        return np.array(list(map(list(self.splits).index, names))).take(indices)

    def write(self, file: str, sink: BinaryIO, buckets: int) -> StoredChunk:
        """Write the chunk's originals, bucket by bucket, and then each row's links to them.

        Duplicates stay behind, so even one puzzle repeated without end cannot swell a bucket. A
        link is twice the original's place, plus 1 for a duplicate. A null's points past the end.
        """
        entries = _joined(self.entries)
        self.entries.clear()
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
        present = np.concatenate(self.present).ravel()
        links = np.full(len(present), 2 * len(order), np.uint32)
        links[present] = places
        sink.write(links.data)
        offsets.append(sink.tell())
        return StoredChunk(file=file, offsets=offsets, sizes=sizes.tolist(), splits=self.splits)


def _texts(rows: ResultRows, name: str) -> pa.Array:
    return rows.column(name) if rows.has(name) else nulls(len(rows.table), pa.string())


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


@dataclass(frozen=True)
class Matching(_FileStage[Bucket, Overlaps]):
    """Finds which entries of a bucket are duplicates, or are in a smaller split too."""

    name = "finding duplicates"
    contents = Overlaps

    files: list[str]  # of each chunk
    ranks: list[list[int]]  # for each chunk, the rank by size of each of its splits

    def file(self, item: Bucket) -> str:
        return _bucket_file(item.number)

    def write(self, item: Bucket, sink: BinaryIO) -> Overlaps:
        entries = _joined(_read(self.folder, self.files, *item.offsets.T))
        starts = starts_of(np.diff(item.offsets).ravel() // _ENTRY.itemsize)
        for splits, ranks in zip(np.split(entries["split"], starts[1:-1]), self.ranks, strict=True):
            splits[:] = np.take(ranks, splits)

        outcomes = np.zeros(len(entries), np.uint8)
        outcomes[_duplicates(entries, entries["split"])[0]] = _DUPLICATE
        pairs = []
        if any(map(any, self.ranks)):  # there are several splits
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


@dataclass(frozen=True)
class Flagging(_FileStage[MatchedRange, Duplicates]):
    """Carries the buckets' outcomes back to the rows of some parts, and counts them."""

    name = "flagging records"
    contents = Duplicates

    buckets: Folder
    groups: Mapping[str, Collection[str]]  # each field's values that the summary names

    def file(self, item: MatchedRange) -> str:
        return f"flags-{item.parts.number}"

    def cost(self, item: MatchedRange) -> float:
        return sum(item.parts.rows)

    def write(self, item: MatchedRange, sink: BinaryIO) -> Duplicates:
        found, (_, parts, sizes) = Duplicates(), item.parts
        every = np.hstack(list(map(self._flags, item.chunks, item.starts)))
        for part, flags in zip(parts, np.hsplit(every, np.cumsum(sizes)[:-1]), strict=True):
            bits = np.packbits(flags, axis=1).tobytes()
            digest = xxh3_128_hexdigest(bits)
            found.flags[part.name] = RowFlags(self.file(item), sink.tell(), flags.shape[1], digest)
            sink.write(bits)
            if counts := _count_kinds(flags):
                groups = self._groups(part, flags)
                found.add(Duplicates(counts=counts, sources={part.source: counts}, groups=groups))
        return found

    def _flags(self, chunk: StoredChunk, starts: Ints) -> Flags:
        """Return (kind, row) for a chunk, from its links and the outcomes of its originals."""
        links = self.buckets.store.read_range(self.buckets.path(chunk.file), *chunk.offsets[-2:])
        files = list(map(_bucket_file, range(len(starts))))
        pieces = _read(self.buckets, files, starts, starts + chunk.sizes)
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


def _read(folder: Folder, files: Sequence[str], starts: Ints, stops: Ints) -> list[bytes]:
    """Read a range of each file. An empty range costs no request."""
    ranges = list(zip(map(folder.path, files), starts.tolist(), stops.tolist(), strict=True))
    read = iter(folder.store.read_ranges([each for each in ranges if each[1] < each[2]]))
    return [next(read) if start < stop else b"" for _, start, stop in ranges]


def _count_kinds(flags: Flags) -> KindCounts:
    """Count the rows of each kind that has any, given (kind, row)."""
    counts = zip(DATASET_KINDS, map(np.count_nonzero, flags), strict=True)
    return {kind: int(count) for kind, count in counts if count}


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
