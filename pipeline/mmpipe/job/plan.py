"""Cut a file into shards, which depend on its bytes and the config and on nothing else."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from mmpipe.job.scan import BLOCK_BYTES, SHARD_SECONDS, Scan
from mmpipe.read.registry import FileFormat
from mmpipe.storage.inputs import InputFile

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
    answers: tuple[str, ...] = ()  # the files that hold its hard puzzles' answers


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
