"""The three stages of the duplicates pass, each of which writes one file for each of its items.

    bucketing keys      consecutive parts -> their entries, in order of bucket
    finding duplicates  one bucket's range of every such file -> an outcome for each entry
    flagging records    consecutive parts' range of every bucket -> flags for their rows

Their arithmetic is imported in the workers alone, as it needs Arrow and numba.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, ClassVar, NamedTuple, cast

import numpy as np
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from mmpipe.audit.duplicates import Duplicates, KindCounts, RowFlags
from mmpipe.engine.batch import Flags, Ints
from mmpipe.job.stage import Item, Stage
from mmpipe.storage.folder import ContentsT, Folder
from mmpipe.storage.groups import GroupFile
from mmpipe.storage.parts import StoredPart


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
        return reusable(
            self.folder, self.file(item), self.key, cast(type[ContentsT], self.contents)
        )

    def compute(self, item: Item) -> ContentsT:
        return self.folder.make(self.file(item), self.key, partial(self.write, item))


def reusable(folder: Folder, name: str, key: str, contents: type[ContentsT]) -> ContentsT | None:
    """Return what a file's checkpoint holds, if the file is intact and was made under this key."""
    checkpoint = folder.checkpoint(name, contents)
    is_good = checkpoint and checkpoint.key == key and folder.is_intact(name, checkpoint)
    return checkpoint.contents if checkpoint and is_good else None


def bucket_file(number: int) -> str:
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
        from mmpipe.audit.duplicates_matching import chunks
        from mmpipe.engine.canonical.matching import ENTRY

        stored = []
        tables = (table for part in item.parts for table in part.tables(self.columns))
        for entries, starts, links, splits in chunks(tables, self.chunk_rows, self.buckets):
            offsets = (sink.tell() + starts * ENTRY.itemsize).tolist()
            sink.write(entries.view(np.uint8).data)
            sink.write(links.data)
            offsets, sizes = [*offsets, sink.tell()], np.diff(starts).tolist()
            file = self.file(item)
            stored.append(StoredChunk(file=file, offsets=offsets, sizes=sizes, splits=splits))
        return Chunks(chunks=stored)


@dataclass(frozen=True)
class Matching(_FileStage[Bucket, Overlaps]):
    """Finds which entries of a bucket came before, or are in a smaller split."""

    name = "finding duplicates"
    contents = Overlaps

    files: list[str]  # of each chunk
    ranks: list[list[int]]  # for each chunk, the rank by size of each of its splits
    splits: int

    def file(self, item: Bucket) -> str:
        return bucket_file(item.number)

    def write(self, item: Bucket, sink: BinaryIO) -> Overlaps:
        from mmpipe.audit.duplicates_matching import match_bucket

        pieces = _read(self.folder, self.files, *item.offsets.T)
        outcomes, overlaps = match_bucket(pieces, self.ranks, self.splits)
        sink.write(outcomes.data)
        return Overlaps(pairs=[(a, b, overlaps[a, b]) for a, b in np.argwhere(overlaps).tolist()])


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
        from mmpipe.audit.duplicates_matching import count_kinds

        found, (_, parts, sizes) = Duplicates(), item.parts
        every = np.hstack(list(map(self._flags, item.chunks, item.starts)))
        for part, flags in zip(parts, np.hsplit(every, np.cumsum(sizes)[:-1]), strict=True):
            bits = np.packbits(flags, axis=1).tobytes()
            digest = xxh3_128_hexdigest(bits)
            found.flags[part.name] = RowFlags(self.file(item), sink.tell(), flags.shape[1], digest)
            sink.write(bits)
            if counts := count_kinds(flags):
                groups = self._groups(part, flags)
                found.add(Duplicates(counts=counts, sources={part.source: counts}, groups=groups))
        return found

    def _flags(self, chunk: StoredChunk, starts: Ints) -> Flags:
        from mmpipe.audit.duplicates_matching import flag_rows

        links = self.buckets.store.read_range(self.buckets.path(chunk.file), *chunk.offsets[-2:])
        files = list(map(bucket_file, range(len(starts))))
        return flag_rows(links, _read(self.buckets, files, starts, starts + chunk.sizes))

    def _groups(self, part: StoredPart, flags: Flags) -> dict[str, dict[str, KindCounts]]:
        from mmpipe.audit.duplicates_matching import count_groups

        if not self.groups:
            return {}
        values = GroupFile(part.folder, part.name).read()
        return {
            field: count_groups(values.field(field), flags, named)
            for field, named in self.groups.items()
        }


def _read(folder: Folder, files: Sequence[str], starts: Ints, stops: Ints) -> list[bytes]:
    """Read a range of each file. An empty range costs no request."""
    ranges = list(zip(map(folder.path, files), starts.tolist(), stops.tolist(), strict=True))
    read = iter(folder.store.read_ranges([each for each in ranges if each[1] < each[2]]))
    return [next(read) if start < stop else b"" for _, start, stop in ranges]
