"""The scanning stage: find each input file's format, cost and digest, and cut it into shards."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from xxhash import xxh3_128

from mmpipe.config.run import VerifySpec
from mmpipe.executor.stage import RunState, Stage, map_stage
from mmpipe.executor.work import Failed
from mmpipe.parsing.values import counted
from mmpipe.read.batch import (
    BATCH_ROWS,
    LONGEST_UNCUT_SECONDS,
    SHARD_SECONDS,
    WHOLE_FILE,
    Batch,
    Bookmark,
    Cut,
    Cuts,
    Span,
    Unreadable,
    cuts_in_groups,
    most_pieces,
    spans,
)
from mmpipe.read.files import check_games, choose_fields, detect_format, reader, row_groups
from mmpipe.read.projection import Notes, Projection
from mmpipe.read.registry import CODECS, FORMATS, FileFormat
from mmpipe.read.turn_rows import game_ids, id_in_both, ids_with_hash, shared_hashes
from mmpipe.results.result import columns_for
from mmpipe.results.verify import sample_cost
from mmpipe.storage.digests import (
    checksummed,
    chunks,
    digest_of,
    fingerprint,
    rules_fingerprint,
    verified_bytes,
)
from mmpipe.storage.inputs import InputFile, InputListing, Shard

BLOCK_BYTES = 64 << 20
_CHEAP_TO_HASH_BYTES = 2 << 20  # a remote file this small is fetched whole for its first record

MOST_SHARD_ROWS = 250_000
_GUESSED_BYTES_A_ROW = 50
_GUESSED_COMPRESSION = 10
_LONG_ROW_BYTES = 500  # a longer row takes the time of several
_ONE_ROW_GAMES_BY_CHANCE = 20  # among other files, a smaller one may have no longer game
_BYTES_A_SECOND = 30e6  # that one process verifies, roughly. The scan gives a better estimate
_BYTES_TO_OPEN_A_FILE = 1 << 20  # what that costs


class Block(BaseModel):
    """The digest and line ends of up to `BLOCK_BYTES` of a file."""

    digest: str
    newlines: int = 0
    #: For some of them, the offset after it in the file, and the block's newlines up to there.
    line_ends: list[tuple[int, int]] = []
    ends_a_line: bool = True


class Scan(BaseModel):
    """All that is needed to cut a file into shards."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: FileFormat
    cost: float  # estimated seconds a record
    shard_rows: int
    row_groups: list[int] = []
    cuts: list[Cut] = []
    records: int | None = None  # None: not counted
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

    @property
    def cut_every(self) -> int | None:
        """The lines from one cut to the next, or None if the file is not cut at lines."""
        return self.shard_rows if self.format.splits == "lines" else None


Scans = dict[str, Scan | Failed]  # by the file's name
_STORED_SCANS = TypeAdapter(dict[str, Scan])


class ShardPlan(NamedTuple):
    """The input's files and shards, in order."""

    files: Sequence[InputFile]
    shards: list[Shard]
    unreadable: dict[str, str]  # the error of each file that has no shards, by name
    digests: dict[str, str]  # of the others' bytes, by name


def plan_shards(found: InputListing, run: RunState, is_dry: bool = False) -> ShardPlan:
    """Scan the files and cut them into shards. A file that cannot be read is a failure."""
    files, left_out = found
    run.note(Notes(left_out=left_out))
    run.workers.expect(sum(file.size for file in files) / _BYTES_A_SECOND)
    scans, plan = _scan_or_restore(files, run, is_dry), ShardPlan(files, [], {}, {})
    _check_ids(files, scans, run.spec)
    for file in files:
        if isinstance(scan := scans[file.name], Failed):
            plan.unreadable[file.name] = scan.error
            run.fail(file.name, None, scan.error)
        else:
            plan.digests[file.name] = scan.digest
            plan.shards.extend(cut(file, scan))
    return plan


def spec_fingerprint(spec: VerifySpec) -> str:
    """Hash the settings, less the budget, which matters only to a shard that ran out of it."""
    verify = spec.verify.model_copy(update={"budget_seconds": None})
    settings = replace(spec, rules=None, verify=verify)
    return fingerprint(rules_fingerprint(spec.rules), settings, columns_for(spec))


def _scan_or_restore(files: Sequence[InputFile], run: RunState, is_dry: bool) -> Scans:
    """Scan the files, except those whose ETag is unchanged since the last run.

    Their stored scans share one file, which saves a request for each on object storage.
    """
    store, path = run.output.store, f"{run.output.state}/scans"
    with_ids = len(files) > 1 and run.spec.input.id_scope == "dataset"
    stage = _ScanFile(run.spec, run.config.cluster.shard_rows, with_ids)
    settings = spec_fingerprint(run.spec), stage.shard_rows, with_ids
    keys = {f.name: fingerprint(settings, f.name, f.path, f.version) for f in files if f.etag}
    stored = {}
    if not run.fresh:
        with suppress(OSError, ValidationError):
            stored = _STORED_SCANS.validate_json(verified_bytes(store.read(path)) or b"")
    scans: Scans = {name: stored[key] for name, key in keys.items() if key in stored}
    scans |= _scan_files(stage, [file for file in files if file.name not in scans], run)
    kept = {key: scan for name, key in keys.items() if isinstance(scan := scans[name], Scan)}
    if kept.keys() != stored.keys() and not is_dry:
        with suppress(OSError):  # only a cache
            store.write(path, checksummed(_STORED_SCANS.dump_json(kept)))
    return scans


class _LaterBlock(NamedTuple):
    """A block after a file's first, which another task scans."""

    file: InputFile
    number: int
    cut_every: int | None  # None: the file is not cut at lines


@dataclass(frozen=True)
class _ScanFile(Stage[InputFile, Scan]):
    name = "scanning"
    may_run_in_client = True

    spec: VerifySpec
    shard_rows: int | None
    with_ids: bool

    def compute(self, file: InputFile) -> Scan:
        return scan_file(file, self.spec, self.shard_rows, self.with_ids)

    def describe(self, file: InputFile) -> str:
        return file.name

    def weight(self, file: InputFile) -> float:
        return min((file.size + _BYTES_TO_OPEN_A_FILE) / BLOCK_BYTES, 1)


class _ScanBlock(Stage[_LaterBlock, Block]):
    name = "scanning"

    def compute(self, block: _LaterBlock) -> Block:
        with block.file.open() as stream:
            return scan_block(stream, block.number, block.cut_every)

    def describe(self, block: _LaterBlock) -> str:
        return f"{block.file.name} block {block.number}"


def _scan_files(stage: _ScanFile, files: Sequence[InputFile], run: RunState) -> Scans:
    """Scan each file's first block, and then in parallel the later blocks of the large ones."""
    found = map_stage(stage, files, run, counted(len(files), "file"))
    scans = {file.name: scan for file, scan in zip(files, found, strict=True)}
    later = [
        _LaterBlock(file, number, scan.cut_every)
        for file in files
        if isinstance(scan := scans[file.name], Scan) and scan.blocks
        for number in range(1, -(-file.size // BLOCK_BYTES))
    ]
    for each, block in zip(later, map_stage(_ScanBlock(), later, run, None), strict=True):
        if isinstance(block, Failed):
            scans[each.file.name] = block
        elif isinstance(scan := scans[each.file.name], Scan):
            scan.blocks.append(block)
    return scans


def _check_ids(files: Sequence[InputFile], scans: Scans, spec: VerifySpec) -> None:
    """Raise Misunderstood unless the ids of turn rows name games, each in one file."""
    found = [(f, scan) for f in files if isinstance(scan := scans[f.name], Scan) and scan.turn_rows]
    if not found:
        return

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


# One file


def scan_file(
    file: InputFile, spec: VerifySpec, shard_rows: int | None, with_ids: bool = False
) -> Scan:
    """Find a file's format, cost and cuts, and hash its first block, which for most is all."""
    with file.open() as stream:
        projection = Projection(spec, file.name)
        read = reader(stream, projection)
        file_format = choose_fields(read, detect_format(stream, file.name, spec.input), projection)
        cost = max(sample_cost(stream, file.name, spec, file_format), 1e-9)
        cuts = Cuts(shard_rows or min(max(int(SHARD_SECONDS / cost), 1), MOST_SHARD_ROWS))
        groups = row_groups(stream, file_format)
        scan = Scan(format=file_format, cost=cost, shard_rows=cuts.every, row_groups=groups)
        if file_format.row_kind == "turn":
            ids = game_ids(read, file_format, projection, cuts)
            scan.format = replace(file_format, interleaved=ids.interleaved)
            scan.games, scan.turn_rows = len(ids.hashes), ids.rows
            scan.id_hashes = ids.hashes.tobytes() if with_ids else b""
            if not ids.interleaved:
                scan.cuts, scan.records = cuts.found, cuts.records
        elif file_format.splits == "rows":
            scan.cuts = list(cuts_in_groups(groups, cuts.every, cost, by_cost=not shard_rows))
            scan.records = sum(groups)
        elif not file_format.splits and _can_skip(file_format):
            least = 0 if shard_rows else LONGEST_UNCUT_SECONDS / cost
            projection.tree = {}  # the records are only counted
            with suppress(Unreadable):  # as one shard, it gets the message for its first fault
                if _read_through(read(file_format, BATCH_ROWS), file, file_format, least, cuts):
                    scan.cuts, scan.records = cuts.found, cuts.records
        if file.etag and file.size > _CHEAP_TO_HASH_BYTES and file_format.splits != "lines":
            scan.etag = f"{file.size} {file.etag}"  # hashing would fetch it all a second time
        else:
            scan.blocks = [scan_block(stream, 0, scan.cut_every)]
    return scan


def _can_skip(file_format: FileFormat) -> bool:
    """Whether a shard can get to its records much faster than the ones before are verified."""
    return not file_format.compression or CODECS[file_format.compression].is_quick


def _read_through(
    batches: Iterator[Batch], file: InputFile, file_format: FileFormat, least: float, cuts: Cuts
) -> bool:
    """Find a file's cuts. Return False if it has none, or seems to have under `least` records."""
    size = file.size * (_GUESSED_COMPRESSION if file_format.compression else 1)
    for batch in batches:
        if not cuts.records and (
            not batch.bookmark or size < least * min(batch.row_bytes(), _LONG_ROW_BYTES)
        ):
            return False
        cuts.add(batch.lines, batch.bookmark)
    return True


def scan_block(stream: BinaryIO, number: int, every: int | None) -> Block:
    """Hash a block of a file, and find the end of one line in `every`."""
    offset = stream.seek(number * BLOCK_BYTES)
    if every is None:
        return Block(digest=digest_of(stream, BLOCK_BYTES))
    digest, newlines, ends, chunk = xxh3_128(), 0, list[tuple[int, int]](), b"\n"
    first = 0 if number else every - 1
    for chunk in chunks(stream, BLOCK_BYTES):
        digest.update(chunk)
        is_newline = np.frombuffer(chunk, np.uint8) == ord("\n")
        count = int(np.count_nonzero(is_newline))
        if chosen := range((first - newlines) % every, count, every):
            places = np.flatnonzero(is_newline)
            ends += [(offset + int(places[at]) + 1, newlines + at + 1) for at in chosen]
        newlines, offset = newlines + count, offset + len(chunk)
    is_ended = chunk.endswith(b"\n")
    return Block(digest=digest.hexdigest(), newlines=newlines, line_ends=ends, ends_a_line=is_ended)


def cut(file: InputFile, scan: Scan) -> list[Shard]:
    """Return a file's shards. Even an empty file has one, whose part shows the columns."""
    content = scan.digest

    def shard(number: int, span: Span, rows: int | None) -> Shard:
        size = max(file.size // _GUESSED_BYTES_A_ROW if rows is None else rows, 1)
        seconds, weight = size * scan.cost, size / scan.shard_rows
        return Shard(file, scan.format, content, number, span, rows, seconds, weight)

    is_lines = scan.format.splits == "lines"
    cuts, records = _cuts_at_lines(scan.blocks) if is_lines else (scan.cuts, scan.records)
    if records is None or not _can_skip(scan.format):
        return [shard(0, WHOLE_FILE, records)]
    found = spans(cuts, records, max(scan.shard_rows, records / _most_shards(scan, records)))
    return [shard(number, span, rows) for number, (span, rows) in enumerate(found)]


def _cuts_at_lines(blocks: Sequence[Block]) -> tuple[list[Cut], int]:
    """Return the cuts of plain JSON lines, and the number of lines."""
    cuts, before = [], 0
    for block in blocks:
        for offset, newlines in block.line_ends:
            cuts.append(Cut(lines := before + newlines, lines, Bookmark(offset, lines)))
        before += block.newlines
    return cuts, before + (not blocks[-1].ends_a_line)


def _most_shards(scan: Scan, records: int) -> float:
    """Return how many shards a file may have, given what each must decode before its own rows."""
    if scan.format.splits or (scan.format.is_seekable and not FORMATS[scan.format.name].magic):
        return math.inf
    return sum(most_pieces(rows, scan.cost) for rows in scan.row_groups or [records])
