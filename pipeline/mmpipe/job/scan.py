"""Scan a file before it is cut into shards: its format, cost, digest and line ends."""

from __future__ import annotations

from dataclasses import replace
from typing import BinaryIO, NamedTuple

from pydantic import BaseModel, ConfigDict
from xxhash import xxh3_128

from mmpipe.config.spec import VerifySpec
from mmpipe.read.registry import FileFormat
from mmpipe.storage.digests import chunks, digest_of
from mmpipe.storage.inputs import InputFile

BLOCK_BYTES = 64 << 20
_CHEAP_TO_HASH_BYTES = 2 << 20  # a remote file this small is fetched whole for its first record

SHARD_SECONDS = 1.0
MOST_SHARD_ROWS = 250_000


class Block(BaseModel):
    """The digest and line ends of up to `BLOCK_BYTES` of a file."""

    digest: str
    newlines: int = 0
    cuts: list[int] = []  # the file's offset after every `shard_rows` newlines of this block
    ends_a_line: bool = True


class Scan(BaseModel):
    """All that is needed to cut a file into shards."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: FileFormat
    cost: float  # estimated seconds a record
    shard_rows: int
    row_groups: list[int] = []
    blocks: list[Block] = []  # none if the ETag stands for the bytes
    etag: str | None = None
    games: int = 0  # that turn rows make
    turn_rows: int = 0
    id_hashes: bytes = b""  # 64 bits for each of those games, if they are to be compared

    @property
    def digest(self) -> str:
        """A hash that changes whenever the file's bytes do."""
        text = self.etag or " ".join(block.digest for block in self.blocks)
        return xxh3_128(text.encode()).hexdigest()


class LaterBlock(NamedTuple):
    """A block after a file's first, which another task scans."""

    file: InputFile
    number: int
    cut_every: int | None  # None: the file is not cut at lines


def block_count(file: InputFile) -> int:
    return max(1, -(-file.size // BLOCK_BYTES))


def cut_every(scan: Scan) -> int | None:
    return scan.shard_rows if scan.format.splits == "lines" else None


def scan_file(
    file: InputFile, spec: VerifySpec, shard_rows: int | None, with_ids: bool = False
) -> Scan:
    """Find a file's format and cost, and scan its first block, which for most is all of it."""
    # Imported here and below, as only workers need Arrow's readers and numba.
    from mmpipe.read.detect import detect_format
    from mmpipe.read.files import reader, row_groups
    from mmpipe.read.projection import Projection
    from mmpipe.read.survey import survey
    from mmpipe.results.files import sample_cost

    with file.open() as stream:
        file_format = detect_format(stream, file.name, spec.input)
        projection = Projection(spec, file.name)
        file_format, ids = survey(reader(stream, projection), file_format, projection)
        stream.seek(0)
        unordered = replace(file_format, interleaved=False)  # a sample needs no whole games
        cost = max(sample_cost(stream, file.name, spec, unordered), 1e-9)
        by_cost = min(max(int(SHARD_SECONDS / cost), 1), MOST_SHARD_ROWS)
        scan = Scan(
            format=file_format,
            cost=cost,
            shard_rows=shard_rows or by_cost,
            row_groups=row_groups(stream, file_format),
        )
        if ids:
            scan.games, scan.turn_rows = len(ids.hashes), ids.rows
            scan.id_hashes = ids.hashes.tobytes() if with_ids else b""
        if file.etag and file.size > _CHEAP_TO_HASH_BYTES and file_format.splits != "lines":
            scan.etag = f"{file.size} {file.etag}"  # hashing would fetch it all a second time
        else:
            scan.blocks = [_scan(stream, 0, cut_every(scan))]
    return scan


def scan_block(block: LaterBlock) -> Block:
    with block.file.open() as stream:
        return _scan(stream, block.number, block.cut_every)


def _scan(stream: BinaryIO, number: int, every: int | None) -> Block:
    import numpy as np

    offset = stream.seek(number * BLOCK_BYTES)
    if every is None:
        return Block(digest=digest_of(stream, BLOCK_BYTES))
    digest, newlines, cuts, chunk = xxh3_128(), 0, list[int](), b"\n"
    for chunk in chunks(stream, BLOCK_BYTES):
        digest.update(chunk)
        is_newline = np.frombuffer(chunk, np.uint8) == ord("\n")
        count, next_cut = int(np.count_nonzero(is_newline)), every - 1 - newlines % every
        if next_cut < count:
            cuts += (np.flatnonzero(is_newline)[next_cut::every] + offset + 1).tolist()
        newlines, offset = newlines + count, offset + len(chunk)
    ends_a_line = chunk.endswith(b"\n")
    return Block(digest=digest.hexdigest(), newlines=newlines, cuts=cuts, ends_a_line=ends_a_line)
