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
from mmpipe.columnar.arrays import bytes_of, is_valid, nulls, offsets_of, strings, to_numpy
from mmpipe.config.gates import DATASET_KINDS
from mmpipe.config.output import NO_VALUE
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.canonical.matching import (
    ENTRY,
    LEAK,
    NO_SPLIT,
    SEEN,
    Entries,
    Indices,
    into_buckets,
    match,
)
from mmpipe.engine.canonical.siphash import Words, hash_texts
from mmpipe.errors import RunError


class Chunk(NamedTuple):
    """Consecutive rows, as distinct entries in order of bucket."""

    entries: Entries
    starts: Ints  # of each bucket, and then the end
    links: Indices  # to the entry of each row's key, and then of its id
    splits: dict[str, int]  # the rows of each, in the order by which the entries number them


def chunks(tables: Iterable[pa.Table], rows: int, buckets: int) -> Iterator[Chunk]:
    """Turn tables of `id`, and perhaps `puzzle_key` and `split`, into chunks of so many rows."""
    entries, splits = np.empty((rows, 2), ENTRY), Counter[str]()

    def chunk() -> Chunk:
        return Chunk(*into_buckets(entries[: splits.total()].reshape(-1), buckets), dict(splits))

    for batch in (batch for table in tables for batch in table.to_batches()):
        while len(batch):
            room = entries[splits.total() :][: len(batch)]
            _fill(room, batch[: len(room)], splits)
            batch = batch[len(room) :]
            if splits.total() == rows:
                yield chunk()
                splits.clear()
    if splits:
        yield chunk()


def _fill(entries: Entries, batch: pa.RecordBatch, splits: Counter[str]) -> None:
    """Write these rows' entries, (row, 2), and count the rows under their splits."""
    keys, ids = _texts(batch, "puzzle_key"), batch["id"]
    numbers = _number_splits(_texts(batch, "split"), splits)
    # An id stands for no record, so that ids which recur in other splits add to no overlap.
    for column, texts, to_hashes, records in (0, keys, _from_hex, 1), (1, ids, _hashed, 0):
        present = is_valid(texts) if texts.null_count else slice(None)
        each, hashes = entries[:, column], to_hashes(texts.drop_null())
        each["high"][present], each["low"][present] = hashes.T
        each["split"], each["records"] = np.where(is_valid(texts), numbers, NO_SPLIT), records


def _number_splits(column: pa.Array, splits: Counter[str]) -> Ints:
    """Add these rows to their splits' counts, and return the place there of each row's split."""
    if column.null_count == len(column):
        names, indices = [NO_VALUE], np.zeros(len(column), np.int64)
    else:
        encoded = column.fill_null(strings([NO_VALUE])[0]).dictionary_encode()
        names, indices = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
    splits.update(dict(zip(names, np.bincount(indices).tolist(), strict=True)))
    if len(splits) > MOST_SPLITS:
        raise RunError(too_many_splits())
    return np.array(list(map(list(splits).index, names))).take(indices)


def _texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    return batch[name] if name in batch.schema.names else nulls(len(batch), pa.string())


def _from_hex(keys: pa.Array) -> Words:
    return np.frombuffer(binascii.unhexlify(bytes_of(keys).data), "<u8").reshape(-1, 2)


def _hashed(texts: pa.Array) -> Words:
    offsets = offsets_of(texts).astype(np.int64)
    return hash_texts(bytes_of(texts).copy(), offsets - offsets[0])


def match_bucket(
    pieces: Sequence[bytes], ranks: Sequence[Sequence[int]], splits: int
) -> tuple[Bytes, Ints]:
    """Return the outcome of each entry of a bucket, and the overlaps of the splits.

    There is a piece from each chunk, in order, and its `ranks` renumber its splits by size.
    """
    joined = np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces])
    entries, start = joined.view(ENTRY), 0
    for piece, rank_of in zip(pieces, ranks, strict=True):
        numbers = entries["split"][start : (start := start + len(piece) // ENTRY.itemsize)]
        if list(rank_of) != list(range(len(rank_of))):
            numbers[:] = np.array(rank_of).take(numbers)
    return match(entries, splits)


def flag_rows(links: bytes, outcomes: Sequence[bytes]) -> Flags:
    """Return (kind, row) for a chunk, from its links and each bucket's outcomes for its entries."""
    of_entries = np.frombuffer(b"".join([*outcomes, b"\0"]), np.uint8)  # the last is for nulls
    of_links = np.stack([of_entries, of_entries | SEEN], axis=1).reshape(-1)
    keys, ids = of_links[np.frombuffer(links, np.uint32)].reshape(-1, 2).T
    bits = {"duplicate": keys & SEEN, "duplicate_id": ids & SEEN, "leak": keys & LEAK}
    return np.array([bits[kind] > 0 for kind in DATASET_KINDS])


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
