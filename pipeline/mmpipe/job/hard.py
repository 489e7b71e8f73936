"""Spread a slow shard's puzzles over the workers.

Shards are sized by an estimate, but a search may take a thousand times longer than expected. So a
shard has an allowance of time for searching. If that runs out, the shard stores the puzzles that
are left, and writes no part. The stage here solves them in short tasks, each of which stores its
result rows, so that a kill loses little. The shard is then verified again, and uses those rows.
"""

import math
import pickle
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import to_arrow, to_numpy
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Flags, Ints, starts_of
from mmpipe.engine.budget import clock
from mmpipe.engine.filters.tables import plan
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import RunError
from mmpipe.executor.stage import RunState, Stage, map_stage
from mmpipe.executor.work import Failed
from mmpipe.game.rules import Rules
from mmpipe.parsing.values import counted
from mmpipe.results.verify import solve_batch
from mmpipe.storage.digests import checksummed, verified_bytes
from mmpipe.storage.folder import Folder
from mmpipe.validate.batches import Validated
from mmpipe.validate.puzzles import Puzzles

#: A task begins no search after this long, and leaves the rest to new tasks.
LONGEST_TASK_SECONDS = 15.0
_PLANNED_TASK_SECONDS = 2.0
_MOST_PIECES = 32  # that one task's remainder is split into: its pace is only a guess

# Puzzles are searched a chunk at a time, and the clock is read between chunks.
_LARGEST_CHUNK = 1024
_PLANNED_CHUNK_SECONDS = 0.1
_CHUNK_BUDGET_SECONDS = 8.0  # shared by a chunk's puzzles, unless it has only one
_QUICKEST_SEARCH_SECONDS = 2e-5

_ANSWERS = "answers"  # the scratch folder of `StoredRows`


def allowance(planned_seconds: float) -> float:
    """Return how long a shard may search before it puts off the rest of its puzzles."""
    return min(1 + 3 * planned_seconds, LONGEST_TASK_SECONDS)


@dataclass(frozen=True)
class Records:
    """Some validated records of a batch, and all that is needed to solve them."""

    validated: Validated
    rows: Ints
    spec: VerifySpec
    source: str | None
    positions: Ints  # in the whole batch, ascending

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints) -> Self:
        """Return the records at these ascending indices."""
        validated = _select(self.validated, chosen)
        rows, positions = self.rows[chosen], self.positions[chosen]
        return replace(self, validated=validated, rows=rows, positions=positions)

    def solve(self, budget_seconds: float = math.inf) -> pa.Table:
        """Return the result rows, each with its `position`, under at most this budget."""
        budget = min(budget_seconds, self.spec.verify.budget_seconds)
        verify = self.spec.verify.model_copy(update={"budget_seconds": budget})
        spec = replace(self.spec, verify=verify)
        table = solve_batch(self.validated, self.rows, spec, self.source)
        return table.append_column("position", to_arrow(self.positions))


def search_until(deadline: float, records: Records) -> list[pa.Table]:
    """Return the results of the first records: as many as are begun before the deadline.

    Chunks grow while they are quick. Their puzzles get a short budget, so that no chunk takes long.
    A puzzle that runs out of it is solved again alone, with the whole budget.
    """
    tables, start, size = list[pa.Table](), 0, 1
    while start < len(records) and (began := clock()) < deadline:
        chunk = records.take(np.arange(start, min(start + size, len(records))))
        budget = _CHUNK_BUDGET_SECONDS / len(chunk) if len(chunk) > 1 else math.inf
        table = chunk.solve(budget)
        ran_out = to_numpy(table["ran_out"].combine_chunks())
        if budget < records.spec.verify.budget_seconds and ran_out.any():
            table, size = table[: int(ran_out.argmax())], 1
        elif clock() - began < _PLANNED_CHUNK_SECONDS:
            size = min(2 * size, _LARGEST_CHUNK)
        else:
            size = max(size // 2, 1)
        tables.append(table)
        start += len(table)
    return tables


class PuzzleRange(NamedTuple):
    """Some of the puzzles that a shard put off."""

    source: str
    shard_key: str
    batch_key: str
    digest: str  # of the pickled `Records`, which also names their file
    start: int
    stop: int
    seconds_per_puzzle: float  # the pace so far

    @property
    def seconds(self) -> float:
        """The time that solving them should take."""
        return (self.stop - self.start) * self.seconds_per_puzzle

    def split(self) -> list["PuzzleRange"]:
        """Return pieces that should each be a short task."""
        puzzles = self.stop - self.start
        wanted = math.ceil(self.seconds / _PLANNED_TASK_SECONDS)
        pieces = min(max(wanted, 2), _MOST_PIECES, puzzles)
        bounds = [self.start + puzzles * at // max(pieces, 1) for at in range(pieces + 1)]
        return [self._replace(start=start, stop=stop) for start, stop in pairwise(bounds)]


class PutOff(Exception):
    """A shard ran out of time for searching."""

    def __init__(self, unsolved: list[PuzzleRange]) -> None:
        self.unsolved = unsolved


class ShardSolver:
    """Solves a shard's batches in turn, from stored rows or within an allowance of time."""

    def __init__(self, output: Folder, shard_key: str, seconds: float, is_resumed: bool) -> None:
        self._output, self._stored = output, StoredRows(output, shard_key)
        self._shard_key, self._seconds_left = shard_key, seconds
        self._files = self._stored.by_batch() if is_resumed else {}
        self._seconds_allowed = seconds
        self._records_before = self._searched = 0
        self._unsaved: dict[str, list[pa.Table]] = {}
        self._unsolved: list[PuzzleRange] = []

    def solve(
        self, validated: Validated, rows: Ints, spec: VerifySpec, source: str | None
    ) -> pa.Table | None:
        """Return what `solve_batch` would, or None once any puzzle has been put off."""
        batch_key = f"{self._records_before}.{len(rows)}"
        self._records_before += len(rows)
        searched = [each.positions for each in validated.puzzles if _is_searched(each.rules)]
        if not searched:
            return None if self._unsolved else solve_batch(validated, rows, spec, source)
        batch = Records(validated, rows, spec, source, np.arange(len(rows)))
        tables = list(self._stored.load(self._files.get(batch_key, ())))
        hard = np.sort(np.concatenate(searched))
        tables += self._search(batch_key, batch.take(np.setdiff1d(hard, _positions(tables))))
        if self._unsolved:
            return None
        if len(hard) < len(batch):
            tables.append(batch.take(np.setdiff1d(batch.positions, hard)).solve())
        _, order = np.unique(_positions(tables), return_index=True)  # a task may have run twice
        if len(order) != len(batch):
            raise RunError("a record has no result, which is a bug in mmpipe")
        return _joined(tables).drop_columns("position").take(to_arrow(order)).combine_chunks()

    def finish(self) -> None:
        """Raise PutOff if any puzzle was, after storing the rows that were found."""
        if self._unsolved:
            for batch_key, tables in self._unsaved.items():
                self._stored.save(batch_key, tables)
            raise PutOff(self._unsolved)

    def _search(self, batch_key: str, records: Records) -> list[pa.Table]:
        began = clock()
        tables = search_until(began + self._seconds_left, records)
        self._seconds_left -= clock() - began
        solved = sum(map(len, tables))
        self._searched += solved
        if self._seconds_allowed < math.inf:
            self._unsaved[batch_key] = tables
        if solved < len(records):
            data = pickle.dumps(records)
            digest = sha256(data).hexdigest()
            self._output.store.write(f"{self._output.staging}/{digest}", data)
            pace = (self._seconds_allowed - self._seconds_left) / max(self._searched, 1)
            names = records.source or "", self._shard_key, batch_key, digest
            self._unsolved += PuzzleRange(*names, solved, len(records), pace).split()
        return tables


@dataclass(frozen=True)
class _SolveRange(Stage[PuzzleRange, list[PuzzleRange]]):
    """Stores the results of a range's first puzzles, and returns the ranges that are left."""

    name = "solving hard puzzles"

    output: Folder

    def compute(self, puzzles: PuzzleRange) -> list[PuzzleRange]:
        self.output.check_locked()
        data = self.output.store.read(f"{self.output.staging}/{puzzles.digest}") or b""
        if sha256(data).hexdigest() != puzzles.digest:  # another's pickle could run its code
            raise RunError(f"a working file in {self.output} was changed during the run")
        records = pickle.loads(data).take(np.arange(puzzles.start, puzzles.stop))
        began = clock()
        tables = search_until(began + LONGEST_TASK_SECONDS, records)
        StoredRows(self.output, puzzles.shard_key).save(puzzles.batch_key, tables)
        solved = sum(map(len, tables))
        pace = (clock() - began) / max(solved, 1)
        return puzzles._replace(start=puzzles.start + solved, seconds_per_puzzle=pace).split()

    def describe(self, puzzles: PuzzleRange) -> str:
        return puzzles.source


def solve_hard_puzzles(unsolved: Sequence[PuzzleRange], run: RunState) -> dict[str, Failed]:
    """Solve the puzzles, and store their result rows. Return the failures, by shard key."""
    failures: dict[str, Failed] = {}
    while unsolved:
        run.workers.expect(sum(each.seconds for each in unsolved))
        detail = f"{counted(sum(each.stop - each.start for each in unsolved), 'puzzle')} put off"
        outcomes, left = map_stage(_SolveRange(run.output), unsolved, run, detail), []
        for puzzles, outcome in zip(unsolved, outcomes, strict=True):
            if isinstance(outcome, Failed):
                failures[puzzles.shard_key] = outcome
            else:
                left += outcome
        unsolved = left
    return failures


class StoredRows:
    """The result rows of a shard that was put off: Arrow files, named after their batch."""

    def __init__(self, output: Folder, shard_key: str) -> None:
        self._store, self._folder = output.store, output.scratch(_ANSWERS).path(shard_key)

    def by_batch(self) -> dict[str, list[str]]:
        """Return the paths of the files, by the key of their batch."""
        paths = defaultdict(list)
        for entry in self._store.children(self._folder):
            paths[entry.name.partition("-")[0]].append(entry.path)
        return paths

    def save(self, batch_key: str, tables: Sequence[pa.Table]) -> None:
        """Store the tables as one file, if there are any."""
        if tables:
            table, sink = _joined(tables), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            self._store.make_folder(self._folder)
            data = checksummed(sink.getvalue().to_pybytes())
            self._store.write(f"{self._folder}/{batch_key}-{uuid.uuid4().hex}", data)

    def load(self, paths: Sequence[str]) -> Iterator[pa.Table]:
        """Yield the tables in these files. The puzzles of a damaged file are solved again."""
        for path in paths:
            if data := verified_bytes(self._store.read(path)):
                yield pa.ipc.open_stream(data).read_all()


def has_stored_rows(output: Folder) -> bool:
    """Return whether a run that was stopped left the rows of any hard puzzles."""
    return bool(output.scratch(_ANSWERS).names())


def remove_stored_rows(output: Folder) -> None:
    """Remove the rows of all hard puzzles."""
    with suppress(OSError):  # the next run removes what is left
        output.store.remove_folder(output.scratch(_ANSWERS).root)


def _is_searched(rules: Rules) -> bool:
    """Return whether a game's puzzles are searched, so that their time cannot be foreseen."""
    is_slow = estimate_seconds(rules) >= _QUICKEST_SEARCH_SECONDS
    return is_slow and plan(rules) is None and not rules.own_codes


def _positions(tables: Sequence[pa.Table]) -> Ints:
    arrays = [to_numpy(chunk) for table in tables for chunk in table["position"].chunks]
    return np.concatenate([np.empty(0, np.int64), *arrays])


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables, with the first one's types: a column of nulls may have another."""
    return pa.concat_tables(table.cast(tables[0].schema) for table in tables).combine_chunks()


def _select(batch: Validated, chosen: Ints) -> Validated:
    """Return the records at these ascending positions, as a batch of their own."""
    renumbered, indices = np.full(len(batch.ids), -1), to_arrow(chosen)
    renumbered[chosen] = np.arange(len(chosen))
    games = [replace(each, positions=renumbered[each.positions]) for each in batch.puzzles]
    rejected = [replace(each, position=renumbered[each.position]) for each in batch.rejected]
    return replace(
        batch,
        puzzles=[_only(each, kept) for each in games if (kept := each.positions >= 0).any()],
        rejected=[each for each in rejected if each.position >= 0],
        ids=batch.ids.take(indices),
        fields={name: column.take(indices) for name, column in batch.fields.items()},
        mapped={name: column.take(indices) for name, column in batch.mapped.items()},
    )


def _only(puzzles: Puzzles, kept: Flags) -> Puzzles:
    """Return the kept puzzles. All but their skipped turns' arrays have an item a puzzle."""
    values = {field.name: getattr(puzzles, field.name) for field in fields(puzzles)}
    turns, starts = values.pop("skipped_turns"), values.pop("skipped_starts")
    values |= {name: each[kept] for name, each in values.items() if isinstance(each, np.ndarray)}
    histories = puzzles.histories
    values["histories"] = histories.select(kept, np.ones(len(histories.guesses), bool))
    lengths = np.diff(starts)
    turns, starts = turns[kept.repeat(lengths)], starts_of(lengths[kept])
    return Puzzles(**values, skipped_turns=turns, skipped_starts=starts)
