"""Surveying all the input on a pool. A file with an ETag is surveyed only once."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from mmpipe.executor.base import Executor, Failed, Work
from mmpipe.job.scan import (
    BLOCK_BYTES,
    Block,
    LaterBlock,
    Scan,
    Scanner,
    block_count,
    cut_every,
    scan_block,
)
from mmpipe.job.verify_stage import spec_fingerprint
from mmpipe.report.events import Progress, ProgressUpdate
from mmpipe.storage.digests import checksummed, fingerprint, verified_bytes
from mmpipe.storage.folder import Folder
from mmpipe.storage.inputs import InputFile

Scans = dict[str, Scan | Failed]  # by the file's name

_STORED = TypeAdapter(dict[str, Scan])
_BYTES_TO_OPEN_A_FILE = 1 << 20  # what that costs, for the sake of progress


def scan_files(
    files: Sequence[InputFile], scanner: Scanner, executor: Executor, progress: Progress
) -> Scans:
    scans: Scans = {}
    total, read = sum(file.size + _BYTES_TO_OPEN_A_FILE for file in files), 0

    def advance(size: int) -> None:
        nonlocal read
        read += size
        progress.progress(ProgressUpdate(read / total))

    def first_done(file: InputFile, scan: Scan | Failed) -> None:
        scans[file.name] = scan
        advance(min(file.size, BLOCK_BYTES) + _BYTES_TO_OPEN_A_FILE)

    def later_done(later: LaterBlock, block: Block | Failed) -> None:
        scan = scans[later.file.name]
        if isinstance(block, Failed):
            scans[later.file.name] = block
        elif isinstance(scan, Scan):
            scan.blocks[later.number] = block
        advance(min(later.file.size - later.number * BLOCK_BYTES, BLOCK_BYTES))

    executor.run(Work(scanner, files, [file.size / BLOCK_BYTES for file in files], first_done))
    rest = []
    for file in files:
        if isinstance(scan := scans[file.name], Scan):
            scan.blocks *= block_count(file)  # places for the later ones
            rest += [LaterBlock(file, at, cut_every(scan)) for at in range(1, block_count(file))]
    executor.run(Work(scan_block, rest, [1.0] * len(rest), later_done))
    return scans


def scan_or_recall(
    files: Sequence[InputFile],
    scanner: Scanner,
    executor: Executor,
    progress: Progress,
    output: Folder,
) -> Scans:
    settings = spec_fingerprint(scanner.spec), scanner.shard_rows
    keys = {
        file.name: fingerprint(settings, file.name, file.path, file.version)
        for file in files
        if file.version and file.version.is_etag
    }
    stored = {}
    with suppress(OSError, ValidationError):
        stored = _STORED.validate_json(verified_bytes(output.store.read(_path(output))) or b"")
    scans: Scans = {name: stored[key] for name, key in keys.items() if key in stored}
    scans |= scan_files([f for f in files if f.name not in scans], scanner, executor, progress)
    kept = {key: s for name, key in keys.items() if isinstance(s := scans[name], Scan)}
    if kept.keys() != stored.keys():
        with suppress(OSError):  # only a cache
            output.store.write(_path(output), checksummed(_STORED.dump_json(kept)))
    return scans


def forget_scans(output: Folder) -> None:
    output.store.remove([_path(output)])


def _path(output: Folder) -> str:
    return f"{output.state}/surveys"
