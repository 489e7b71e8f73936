"""The scanning stage: look at every input file, and cut the input into shards."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from mmpipe.config.spec import VerifySpec
from mmpipe.executor.base import Failed
from mmpipe.job.plan import Shard, cut
from mmpipe.job.scan import (
    BLOCK_BYTES,
    Block,
    LaterBlock,
    Scan,
    block_count,
    cut_every,
    scan_block,
    scan_file,
)
from mmpipe.job.spec import spec_fingerprint
from mmpipe.job.stage import Done, Stage, run_stage
from mmpipe.job.state import RunState
from mmpipe.parsing.values import counted
from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes
from mmpipe.storage.inputs import InputFile

Scans = dict[str, Scan | Failed]  # by the file's name

_CHECKPOINT = TypeAdapter(dict[str, Scan])
_ONE_ROW_GAMES_BY_CHANCE = 20  # among other files, a smaller one may have no longer game
_BYTES_TO_OPEN_A_FILE = 1 << 20  # what that costs, for the sake of progress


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
        return file.size / BLOCK_BYTES

    def cost(self, file: InputFile) -> float:
        return min(file.size, BLOCK_BYTES) + _BYTES_TO_OPEN_A_FILE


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
