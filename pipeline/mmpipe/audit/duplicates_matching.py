"""The arithmetic of the duplicates pass: from result tables to entries, and back to rows.

A row gives an entry for its key and one for its id. Equal entries of a chunk of rows are merged
before they go to the buckets, so that even one puzzle repeated without end cannot swell a bucket.
"""

import binascii
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.audit.duplicates import MOST_SPLITS, KindCounts, too_many_splits
from mmpipe.audit.tally import OTHER_VALUES
from mmpipe.columnar.arrays import bytes_of, is_valid, offsets_of, strings, to_numpy
from mmpipe.config.gates import DATASET_KINDS
from mmpipe.config.output import NO_VALUE
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.canonical.matching import ENTRY, Entries, Links, find_leaks, merge_equal
from mmpipe.engine.canonical.siphash import Words, hash_texts
from mmpipe.errors import RunError

#: The bits of an entry's outcome: it came before in its split, and a smaller split has it.
_SEEN, _LEAK = 1, 2


class Chunk(NamedTuple):
    """Consecutive rows, as distinct entries in order of hash."""

    entries: Entries
    links: Links  # (2, row): to the entry of each key and each id, or past the last for a null
    splits: dict[str, int]  # the rows of each, in the order by which the entries number them


def chunks(tables: Iterable[pa.Table], rows: int) -> Iterator[Chunk]:
    """Turn tables of `id`, and perhaps `puzzle_key` and `split`, into chunks of about `rows`."""
    pending = _PendingChunk()
    for table in tables:
        for batch in table.to_batches():
            pending.add(batch)
        if pending.splits.total() >= rows:
            yield pending.merged()
            pending = _PendingChunk()
    if pending.splits:
        yield pending.merged()


class _PendingChunk:
    def __init__(self) -> None:
        self.splits: Counter[str] = Counter()
        self._keys: list[tuple[Flags, Entries]] = []
        self._ids: list[tuple[Flags, Entries]] = []

    def add(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        keys, ids = _texts(batch, "puzzle_key"), batch["id"]
        splits = self._split_numbers(_texts(batch, "split"))
        self._keys.append(_entries(is_valid(keys), _from_hex(keys.drop_null()), splits, records=1))
        # An id stands for no record, so that ids which recur in other splits add to no overlap.
        self._ids.append(_entries(is_valid(ids), _hashed(ids.drop_null()), splits, records=0))

    def merged(self) -> Chunk:
        present, pieces = zip(*self._keys, *self._ids, strict=True)
        joined = np.concatenate([piece.view(np.uint8) for piece in pieces]).view(ENTRY)
        self._keys.clear()
        self._ids.clear()
        del pieces
        entries, links = merge_equal(joined)
        if len(links) < 2 * self.splits.total():
            given, links = links, np.full(2 * self.splits.total(), 2 * len(entries), np.uint32)
            links[np.concatenate(present)] = given
        return Chunk(entries, links.reshape(2, -1), dict(self.splits))

    def _split_numbers(self, column: pa.Array) -> Ints:
        """Count these rows under their splits, and return the number of each row's split."""
        if column.null_count == len(column):
            names, indices = [NO_VALUE], np.zeros(len(column), np.int32)
        else:
            encoded = column.fill_null(strings([NO_VALUE])[0]).dictionary_encode()
            names, indices = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
        self.splits.update(dict(zip(names, np.bincount(indices).tolist(), strict=True)))
        if len(self.splits) > MOST_SPLITS:
            raise RunError(too_many_splits())
        numbers = {name: number for number, name in enumerate(self.splits)}
        return np.array([numbers[name] for name in names]).take(indices)


def _texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    return batch[name] if name in batch.schema.names else pa.nulls(len(batch), pa.string())


def _from_hex(keys: pa.Array) -> Words:
    return np.frombuffer(binascii.unhexlify(bytes_of(keys).data), "<u8").reshape(-1, 2)


def _hashed(texts: pa.Array) -> Words:
    offsets = offsets_of(texts).astype(np.int64)
    return hash_texts(bytes_of(texts).copy(), offsets - offsets[0])


def _entries(present: Flags, hashes: Words, splits: Ints, records: int) -> tuple[Flags, Entries]:
    entries = np.empty(len(hashes), ENTRY)
    entries["high"], entries["low"] = hashes.T
    entries["split"] = splits if len(hashes) == len(splits) else splits[present]
    entries["records"] = records
    return present, entries


def match_bucket(
    pieces: Sequence[bytes], ranks: Sequence[Sequence[int]], splits: int
) -> tuple[Bytes, Ints]:
    """Return the outcome of each entry of a bucket, and the overlaps of the splits.

    There is a piece from each chunk, in order, and its `ranks` renumber its splits by size.
    """
    entries, start = np.frombuffer(bytearray().join(pieces), ENTRY), 0
    for piece, rank_of in zip(pieces, ranks, strict=True):
        numbers = entries["split"][start : (start := start + len(piece) // ENTRY.itemsize)]
        if list(rank_of) != list(range(len(rank_of))):
            numbers[:] = np.array(rank_of).take(numbers)
    merged, links = merge_equal(entries)
    leaks, overlaps = find_leaks(merged, splits)
    return _follow(links, leaks.view(np.uint8) * np.uint8(_LEAK)), overlaps


def flag_rows(links: bytes, outcomes: Sequence[bytes]) -> Flags:
    """Return (kind, row) for a chunk, from its links and each bucket's outcomes for its entries."""
    of_entries = np.frombuffer(b"".join([*outcomes, b"\0"]), np.uint8)  # the last is for nulls
    keys, ids = _follow(np.frombuffer(links, np.uint32), of_entries).reshape(2, -1)
    bits = {"duplicate": keys & _SEEN, "duplicate_id": ids & _SEEN, "leak": keys & _LEAK}
    return np.array([bits[kind] > 0 for kind in DATASET_KINDS])


def _follow(links: Links, outcomes: Bytes) -> Bytes:
    """Hand merged entries' outcomes back to what was merged: all but the first have been seen."""
    both = np.empty(2 * len(outcomes), np.uint8)
    both[0::2], both[1::2] = outcomes, outcomes | _SEEN
    return both.take(links)


def count_kinds(flags: Flags) -> KindCounts:
    """Count the rows of each kind that has any, given (kind, row)."""
    counts = zip(DATASET_KINDS, map(np.count_nonzero, flags), strict=True)
    return {kind: int(count) for kind, count in counts if count}


def count_groups(values: pa.Array, flags: Flags, named: Collection[str]) -> dict[str, KindCounts]:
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
