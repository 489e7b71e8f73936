"""Divide one input file into its kept and its rejected records, whatever its format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from mmpipe.audit.exported import Exported
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.read.batch import BATCH_ROWS, Batch, Span
from mmpipe.read.files import read_batches, read_rows, reader
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from mmpipe.read.turn_rows import game_order
from mmpipe.storage.export.documents import convert
from mmpipe.storage.export.lines import copy_lines
from mmpipe.storage.export.routing import Records, Router, Routes, Sinks, To, interleaved
from mmpipe.storage.export.tables import copy_arrow, copy_parquet
from mmpipe.storage.inputs import InputFile


@dataclass(frozen=True)
class Copier:
    """Copies the records of a file, or of a part of it, to where their results send them."""

    file: InputFile
    format: FileFormat
    projection: Projection
    start: Span  # where reading begins, at or before the first record
    stop: int | None  # the last `row` that can belong to the part

    def copy(self, results: Records, sinks: Sinks) -> Exported:
        """Write the records with these `row`s and routes, and count those that were found."""
        with self.file.open() as stream:
            if self.format.interleaved and self.format.name in ("parquet", "arrow", "jsonl"):
                results = self._interleaved(results, by_line=True)
            match self.format.name:
                case "parquet":
                    router = Router(self._until_stop(results))
                    copy_parquet(stream, router, sinks, self.start.start, self.stop)
                case "arrow":
                    copy_arrow(stream, router := Router(results), sinks)
                case "jsonl":
                    router = Router(self._until_stop(results))
                    start = self.start.start, self.start.newlines_before
                    copy_lines(stream, self.format, router, sinks, start, self.stop)
                case "csv":
                    router = self._copy_csv(stream, results, sinks)
                case "json" | "text" | "xlsx":
                    rows = read_rows(stream, self.format, self.projection, None, BATCH_ROWS)
                    convert(rows, self.format, router := Router(self._by_place(results)), sinks)
        return Exported(kept=router.counts[To.KEPT], rejected=router.counts[To.REJECTED])

    def _until_stop(self, results: Records) -> Records:
        yield from results
        if self.stop is not None:
            yield np.array([self.stop + 1]), np.array([To.NEITHER], np.uint8)

    def _copy_csv(self, stream: IO[bytes], results: Records, sinks: Sinks) -> Router:
        """Copy by lines. Both copies get what is above the first record, and any later header."""
        headers: set[int] = set()

        def by_line() -> Records:
            if self.format.interleaved:
                yield from self._interleaved(results, by_line=True, headers=headers)
                return
            for batch, routes in self._reread(results):
                headers.update(batch.header_lines)
                yield batch.lines, routes

        def route(lines: Ints) -> Routes:
            routes = router(lines)
            routes[np.isin(lines, list(headers))] = To.BOTH
            return routes

        router = Router(by_line(), before=To.BOTH)
        copy_lines(stream, self.format, route, sinks)
        return router

    def _by_place(self, results: Records) -> Records:
        """Number records by the place of their first stored row, as a line may hold several."""
        if self.format.interleaved:
            yield from self._interleaved(results, by_line=False)
            return
        place = 1
        for batch, routes in self._reread(results):
            ends = place + np.cumsum(batch.sizes)
            yield ends - batch.sizes, routes
            place = int(ends[-1])

    def _interleaved(
        self, results: Records, by_line: bool, headers: set[int] | None = None
    ) -> Records:
        """Route every stored row, as those of a game lie apart. Adds to the lines of `headers`."""
        sizes, lines = [], []
        with self.file.open() as stream:
            order = game_order(reader(stream, self.projection), self.format, self.projection)
            for batch in read_batches(stream, self.format, self.projection, None, BATCH_ROWS):
                sizes.append(batch.sizes)
            for rows in read_rows(stream, self.format, self.projection, None, BATCH_ROWS):
                lines.append(rows.lines)
                if headers is not None:
                    headers.update(rows.header_lines)
        numbers = np.concatenate(lines) if by_line else np.arange(1, len(order) + 1)
        yield from interleaved(results, np.concatenate(sizes), order, numbers)

    def _reread(self, results: Records) -> Iterator[tuple[Batch, Routes]]:
        """Read the records as verifying did, for results that do not say where they are stored."""
        held = np.zeros(0, np.uint8)
        with self.file.open() as stream:
            for batch in read_batches(stream, self.format, self.projection, None, BATCH_ROWS):
                while len(held) < len(batch):
                    if (more := next(results, None)) is None:
                        raise RunError("a record has no result, which is a bug in mmpipe")
                    held = np.append(held, more[1])
                yield batch, held[: len(batch)]
                held = held[len(batch) :]
