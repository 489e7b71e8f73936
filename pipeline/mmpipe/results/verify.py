"""Verify a batch, a file, a caller's table or one record: validate, solve, and build results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, strings
from mmpipe.config.run import MOST_SPLITS, VerifySpec
from mmpipe.config.sections import NO_VALUE
from mmpipe.engine.batch import Ints
from mmpipe.engine.best import estimate_best_seconds
from mmpipe.engine.solve import estimate_seconds
from mmpipe.game.record import Record
from mmpipe.game.verdicts import Invalid
from mmpipe.read.batch import BATCH_ROWS, Batch, Span
from mmpipe.read.files import detect_format, read_batches, read_frame
from mmpipe.read.projection import Notes
from mmpipe.read.registry import FileFormat
from mmpipe.results.result import Result, columns_for, result_schema
from mmpipe.results.table import invalid_row, puzzle_columns, solve_batch
from mmpipe.validate.batches import Validated, validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations
from mmpipe.validate.puzzles import Collector

_EXAMPLES_IN_A_BATCH = 1 << 19
_LONGEST_GROUP_NAME = 200
_CROSS_CHECKED_ROWS = 100
_SAMPLED_ROWS, _OBSERVED_ROWS = 64, 2000
_MODEL_SECONDS = 3e-5  # for a record, roughly; it only sizes shards
_EXPLAIN_FACTOR = 7  # plain runs that `explain` adds, and `play` too

#: Stands in for `solve_batch`. If it returns None, the batch has no results.
Solve = Callable[[Validated, Ints, VerifySpec, str | None], pa.Table | None]


@dataclass(frozen=True)
class BatchResults:
    """A batch's result table, and what the summary needs besides."""

    table: pa.Table  # categorical columns are dictionary-encoded
    counted: pa.Table  # the same, with the unwritten columns
    groups: dict[str, pa.Array]  # for each `group_by` field, the name of each record's group
    observations: Observations


def verify_file(
    file: IO[bytes],
    name: str,
    spec: VerifySpec,
    span: Span | None = None,
    file_format: FileFormat | None = None,
    notes: Notes | None = None,
    solve: Solve = solve_batch,
) -> Iterator[BatchResults]:
    """Yield each batch's results, in order, and add to `notes`. Raises Unreadable.

    `name` becomes the results' `source`.
    """
    spec = spec.for_file(name)
    mapper = Mapper(spec, name)
    mapper.projection.notes = notes or Notes()
    file_format = file_format or detect_format(file, name, spec.input)
    to_check = _CROSS_CHECKED_ROWS
    for batch in read_batches(file, file_format, mapper.projection, span, _batch_rows(spec)):
        validated = validate_batch(batch, mapper, spec.verify.validation == "fast", to_check)
        if (table := solve(validated, batch.rows, spec, name)) is not None:
            yield _results(validated, table, spec)
        to_check = max(0, to_check - len(batch))


def verify_frame(frame: Any, spec: VerifySpec) -> pa.Table:
    """Return a result for each row of an Arrow, pandas or polars table, or a list.

    Raises Misunderstood.
    """
    mapper, schema = Mapper(spec), result_schema(spec)
    tables, observations = [], Observations()
    for batch in read_frame(frame, mapper.projection, _batch_rows(spec)):
        results = verify_batch(batch, mapper, spec, None)
        arrays = [decoded(column.chunk(0)) for column in results.table.columns]
        tables.append(pa.Table.from_arrays(arrays, schema=schema))
        observations.extend(results.observations)
    observations.check_file("the table")
    observations.check_dataset(spec)
    return pa.concat_tables(tables) if tables else schema.empty_table()


def verify_batch(
    batch: Batch, mapper: Mapper, spec: VerifySpec, source: str | None
) -> BatchResults:
    """Return one result for each record."""
    validated = validate_batch(batch, mapper, spec.verify.validation == "fast")
    return _results(validated, solve_batch(validated, batch.rows, spec, source), spec)


def verify_record(record: Record, spec: VerifySpec) -> Result:
    """Solve a valid record."""
    collector = Collector(record.rules)
    collector.add(0, record)
    columns = puzzle_columns(collector.puzzles(), spec, columns_for(spec), {})
    return Result(id=record.id, **{name: array.to_pylist()[0] for name, array in columns.items()})


def invalid_result(fault: Invalid, text: str) -> Result:
    """Return the result of a record that has this fault, and came as this text."""
    return Result.model_validate(invalid_row(fault, text))


def preview(
    file: IO[bytes], name: str, spec: VerifySpec, count: int, file_format: FileFormat | None = None
) -> list[tuple[int, Record | Invalid]]:
    """Return the first records' rows, and how each was understood. Solves nothing."""
    mapper = Mapper(spec, name)
    file_format = file_format or detect_format(file, name, spec.input)
    records = (
        (int(row), record)
        for batch in read_batches(file, file_format, mapper.projection, None, count)
        for row, record in zip(batch.rows, mapper.understand(batch), strict=True)
    )
    return list(islice(records, count))


def observe_first(file: IO[bytes], name: str, spec: VerifySpec) -> tuple[int, Observations]:
    """Validate the first batch, and return its size and what was noticed. Solves nothing."""
    mapper, file_format = Mapper(spec.for_file(name), name), detect_format(file, name, spec.input)
    for batch in read_batches(file, file_format, mapper.projection, None, _OBSERVED_ROWS):
        validated = validate_batch(batch, mapper, spec.verify.validation == "fast")
        return len(batch), validated.observations
    return 0, Observations()


def sample_cost(file: IO[bytes], name: str, spec: VerifySpec, file_format: FileFormat) -> float:
    """Estimate the seconds that a record takes, from the rules of the first few."""
    slow = spec.verify.validation == "every-row"
    reading = _MODEL_SECONDS if slow else file_format.seconds
    sample = preview(file, name, spec, _SAMPLED_ROWS, file_format)
    games = [record.rules for _, record in sample if isinstance(record, Record)]
    games = games or ([spec.rules] if spec.rules else [])
    solving = sum(map(estimate_seconds, games)) / max(len(games), 1)
    extras = spec.verify.explain + bool(spec.verify.play)
    best = max(map(estimate_best_seconds, games), default=0) if spec.verify.play == "best" else 0
    best = min(best, spec.verify.budget_seconds)
    return reading + solving * (1 + _EXPLAIN_FACTOR * extras) + best


def _batch_rows(spec: VerifySpec) -> int:
    """Return how many records make a batch: fewer when each has many examples."""
    return min(BATCH_ROWS, _EXAMPLES_IN_A_BATCH // max(spec.verify.examples, 1))


def _results(validated: Validated, table: pa.Table, spec: VerifySpec) -> BatchResults:
    if (splits := validated.mapped.get("split")) is not None:
        validated.observations.splits = _named(splits).unique()[: MOST_SPLITS + 1].to_pylist()
    fields = validated.fields
    groups = {
        name: _named(pc.utf8_slice_codeunits(decoded(fields[name]), 0, _LONGEST_GROUP_NAME))
        for name in spec.group_by
    }
    return BatchResults(table.select(columns_for(spec)), table, groups, validated.observations)


def _named(texts: pa.Array) -> pa.Array:
    return texts.fill_null(strings([NO_VALUE])[0])
