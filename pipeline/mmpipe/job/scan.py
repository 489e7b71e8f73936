"""The scanning stage: find each input file's format, cost and digest, and cut it into shards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from xxhash import xxh3_128

from mmpipe.config.run import VerifySpec
from mmpipe.executor.base import Failed
from mmpipe.executor.stage import Done, RunState, Stage, run_stage
from mmpipe.parsing.values import counted
from mmpipe.read.registry import FileFormat
from mmpipe.storage.digests import (
    checksummed,
    chunks,
    digest_of,
    fingerprint,
    rules_fingerprint,
    verified_bytes,
)
from mmpipe.storage.inputs import InputFile


def spec_fingerprint(spec: VerifySpec) -> str:
    """Hash the settings, less the budget, which matters only to a shard that ran out of it."""
    verify = spec.verify.model_copy(update={"budget_seconds": None})
    return fingerprint(rules_fingerprint(spec.rules), replace(spec, rules=None, verify=verify))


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
    from mmpipe.read.files import detect_format, reader, row_groups
    from mmpipe.read.projection import Projection
    from mmpipe.read.survey import survey
    from mmpipe.results.verify import sample_cost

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


_SLACK = 1.25  # a shard may be this much too large, rather than leave a sliver

# A shard in the middle of a row group must first decode the rows before it.
_PIECES_OF_A_GROUP = 8
_SKIP_SECONDS_A_ROW = 0.25e-6
_LONGEST_UNCUT_SECONDS = 4 * SHARD_SECONDS

_GUESSED_BYTES_A_ROW = 50


class Piece(NamedTuple):
    """A range of a file: of bytes if it is cut at lines, and of rows if it is a table."""

    start: int
    stop: int
    rows: int
    newlines_before: int = 0


class Shard(NamedTuple):
    """The records that become one part of the output."""

    file: InputFile
    format: FileFormat
    content: str  # the digest of the file's bytes
    number: int
    piece: Piece | None  # None: the whole file
    seconds: float  # estimated
    weight: float  # its share of a full task


def cut(file: InputFile, scan: Scan, by_cost: bool) -> list[Shard]:
    """Return a file's shards. Even an empty file has one, whose part shows the columns."""
    content = scan.digest

    def shard(number: int, piece: Piece | None) -> Shard:
        rows = max(piece.rows if piece else file.size // _GUESSED_BYTES_A_ROW, 1)
        seconds, weight = rows * scan.cost, rows / scan.shard_rows
        return Shard(file, scan.format, content, number, piece, seconds, weight)

    if scan.format.splits is None:
        return [shard(0, None)]
    pieces = _lines(scan, file.size) if scan.format.splits == "lines" else _rows(scan, by_cost)
    joined = list(_joined(pieces, scan.shard_rows * _SLACK)) or [Piece(0, 0, 0)]
    return [shard(number, piece) for number, piece in enumerate(joined)]


def _lines(scan: Scan, size: int) -> Iterator[Piece]:
    marks, newlines = [], 0  # each an offset and the newlines before it
    for number, block in enumerate(scan.blocks):
        for count, offset in enumerate([number * BLOCK_BYTES, *block.cuts]):
            marks.append((offset, newlines + count * scan.shard_rows))
        newlines += block.newlines
    marks.append((size, newlines + (not scan.blocks[-1].ends_a_line)))
    for (start, before), (stop, after) in pairwise(marks):
        yield Piece(start, stop, after - before, before)


def _rows(scan: Scan, by_cost: bool) -> Iterator[Piece]:
    start = 0
    for rows in filter(None, scan.row_groups):
        count = min(-(-rows // scan.shard_rows), _most_pieces(rows, scan.cost))
        if rows <= scan.shard_rows * _SLACK or (
            by_cost and rows * scan.cost <= _LONGEST_UNCUT_SECONDS and rows > 1 << 16
        ):
            count = 1
        for first, last in pairwise(start + rows * at // count for at in range(count + 1)):
            yield Piece(first, last, last - first)
        start += rows


def _most_pieces(rows: int, cost: float) -> int:
    """Return how many shards a row group may give: many only if skipping rows is cheap."""
    affordable = max(SHARD_SECONDS / rows, cost / 10) / _SKIP_SECONDS_A_ROW
    return max(_PIECES_OF_A_GROUP, int(affordable))


def _joined(pieces: Iterable[Piece], most_rows: float) -> Iterator[Piece]:
    pending = None
    for piece in pieces:
        if pending is None:
            pending = piece
        elif pending.rows + piece.rows <= most_rows or not piece.rows:
            pending = pending._replace(stop=piece.stop, rows=pending.rows + piece.rows)
        else:
            yield pending
            pending = piece
    if pending is not None:
        yield pending


Scans = dict[str, Scan | Failed]  # by the file's name

_CHECKPOINT = TypeAdapter(dict[str, Scan])
_ONE_ROW_GAMES_BY_CHANCE = 20  # among other files, a smaller one may have no longer game
_BYTES_TO_OPEN_A_FILE = 1 << 20  # what that costs


class ShardPlan(NamedTuple):
    """The input's files and shards, in order."""

    files: Sequence[InputFile]
    shards: list[Shard]
    unreadable: list[str]  # the names of the files that have no shards
    digests: dict[str, str]  # of the others' bytes, by name


@dataclass(frozen=True)
class _ScanFile(Stage[InputFile, Scan]):
    name = "scanning"

    spec: VerifySpec
    shard_rows: int | None
    with_ids: bool

    def compute(self, file: InputFile) -> Scan:
        return scan_file(file, self.spec, self.shard_rows, self.with_ids)

    def describe(self, file: InputFile) -> str:
        return file.name

    def weight(self, file: InputFile) -> float:
        return min((file.size + _BYTES_TO_OPEN_A_FILE) / BLOCK_BYTES, 1)


class _ScanBlock(Stage[LaterBlock, Block]):
    name = "scanning"

    def compute(self, block: LaterBlock) -> Block:
        return scan_block(block)

    def describe(self, block: LaterBlock) -> str:
        return f"{block.file.name} block {block.number}"


def plan_shards(files: Sequence[InputFile], run: RunState) -> ShardPlan:
    """Scan the files and cut them into shards. A file that cannot be read is a failure."""
    scans, plan = _scan_or_restore(files, run), ShardPlan(files, [], [], {})
    check_ids(files, scans, run.spec)
    for file in files:
        if isinstance(scan := scans[file.name], Failed):
            plan.unreadable.append(file.name)
            run.fail(file.name, None, scan.error)
        else:
            plan.digests[file.name] = scan.digest
            plan.shards.extend(cut(file, scan, by_cost=run.config.cluster.shard_rows is None))
    return plan


def compares_ids(files: Sequence[InputFile], spec: VerifySpec) -> bool:
    """Return whether `check_ids` needs the hashes of each file's ids."""
    return len(files) > 1 and spec.input.id_scope == "dataset"


def check_ids(files: Sequence[InputFile], scans: Scans, spec: VerifySpec) -> None:
    """Raise Misunderstood unless the ids of turn rows name games, each in one file."""
    found = [(f, scan) for f in files if isinstance(scan := scans[f.name], Scan) and scan.turn_rows]
    if not found:
        return
    # Imported here, as other runs do without Arrow's readers on the client.
    import numpy as np

    from mmpipe.read.files import reader
    from mmpipe.read.projection import Projection
    from mmpipe.read.survey import check_games
    from mmpipe.read.turn_rows import id_in_both, ids_with_hash, shared_hashes

    def ids(hashed: int, file: InputFile, scan: Scan) -> set[str]:
        projection = Projection(spec, file.name)
        with file.open() as stream:
            return ids_with_hash(hashed, reader(stream, projection), scan.format, projection)

    hashes = [np.frombuffer(scan.id_hashes, np.uint64) for _, scan in found]
    for hashed, first, second in shared_hashes(hashes):
        for key in ids(hashed, *found[first]) & ids(hashed, *found[second]):  # or it was chance
            raise id_in_both(key, found[first][0].name, found[second][0].name)
    large = [[scan] for _, scan in found if scan.turn_rows >= _ONE_ROW_GAMES_BY_CHANCE]
    for some in ([scan for _, scan in found], *large):
        check_games(sum(s.games for s in some), sum(s.turn_rows for s in some), spec.input)


def scan_files(files: Sequence[InputFile], run: RunState, with_ids: bool) -> Scans:
    """Scan each file's first block, and then in parallel the later blocks of the large ones."""
    scans: Scans = {}

    def collect_file(file: InputFile, outcome: Done[Scan] | Failed) -> None:
        scans[file.name] = outcome if isinstance(outcome, Failed) else outcome.value

    def collect_block(block: LaterBlock, outcome: Done[Block] | Failed) -> None:
        if isinstance(outcome, Failed):
            scans[block.file.name] = outcome
        elif isinstance(scan := scans[block.file.name], Scan):
            scan.blocks[block.number] = outcome.value

    stage = _ScanFile(run.spec, run.config.cluster.shard_rows, with_ids)
    run_stage(stage, files, run, collect_file, counted(len(files), "file"))
    later = []
    for file in files:
        if isinstance(scan := scans[file.name], Scan) and scan.blocks:
            scan.blocks *= block_count(file)  # places for the later ones
            later += [LaterBlock(file, at, cut_every(scan)) for at in range(1, block_count(file))]
    run_stage(_ScanBlock(), later, run, collect_block, detail=None)
    return scans


def _scan_or_restore(files: Sequence[InputFile], run: RunState) -> Scans:
    """Scan the files, except those whose ETag is unchanged since the last run.

    Their checkpoints share one file, which saves a request for each on object storage.
    """
    store, path = run.output.store, f"{run.output.state}/scans"
    with_ids = compares_ids(files, run.spec)
    settings = spec_fingerprint(run.spec), run.config.cluster.shard_rows, with_ids
    keys = {
        file.name: fingerprint(settings, file.name, file.path, file.version)
        for file in files
        if file.etag
    }
    stored = {}
    if not run.fresh:
        with suppress(OSError, ValidationError):
            stored = _CHECKPOINT.validate_json(verified_bytes(store.read(path)) or b"")
    scans: Scans = {name: stored[key] for name, key in keys.items() if key in stored}
    scans |= scan_files([file for file in files if file.name not in scans], run, with_ids)
    kept = {key: scan for name, key in keys.items() if isinstance(scan := scans[name], Scan)}
    if kept.keys() != stored.keys():
        with suppress(OSError):  # only a cache
            store.write(path, checksummed(_CHECKPOINT.dump_json(kept)))
    return scans
