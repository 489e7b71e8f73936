"""Verify a batch, a file, a caller's table or one record: validate, solve, and build results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, nulls, repeated, strings, to_arrow
from mmpipe.config.run import MOST_SPLITS, VerifySpec
from mmpipe.config.sections import NO_VALUE
from mmpipe.engine.batch import Ints
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import ConfigError
from mmpipe.game.codes import read_guess, read_secret
from mmpipe.game.record import Record
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import score
from mmpipe.game.verdicts import Invalid, TooSlow
from mmpipe.parsing.values import plain
from mmpipe.read.batch import BATCH_BYTES, BATCH_ROWS, Batch, Span
from mmpipe.read.files import detect_format, read_batches, read_frame
from mmpipe.read.projection import Notes
from mmpipe.read.registry import FileFormat
from mmpipe.results.findings import Origin, Rejection
from mmpipe.results.result import COLUMNS, UNWRITTEN, Result, columns_for, result_schema
from mmpipe.results.table import BatchColumns
from mmpipe.validate.batches import Validated, validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations

_EXAMPLES_IN_A_BATCH = 1 << 19
_LONGEST_GROUP_NAME = 200


@dataclass(frozen=True)
class BatchResults:
    """A batch's result table, and what the summary needs besides."""

    table: pa.Table  # categorical columns are dictionary-encoded
    unwritten: dict[str, pa.Array]  # further columns, which only the summary reads
    ran_out: int  # puzzles that a larger budget might have answered more fully
    groups: dict[str, pa.Array]  # for each `group_by` field, the name of each record's group
    observations: Observations


def batch_rows(spec: VerifySpec, most: int = BATCH_ROWS) -> int:
    """Return how many records make a batch: fewer when each has many examples."""
    return min(most, _EXAMPLES_IN_A_BATCH // max(spec.verify.examples, 1))


def solve_batch(validated: Validated, rows: Ints, spec: VerifySpec, source: str | None) -> pa.Table:
    """Return a row for each record: its result, the unwritten columns and `ran_out`."""
    kept = {name: validated.fields[name] for name in spec.keep}
    origin = Origin(source, rows, validated.ids, kept, validated.mapped)
    columns, ran_out = BatchColumns(validated, origin, spec), np.zeros(len(rows), bool)
    for each in columns.findings:
        ran_out[each.puzzles.positions] = each.ran_out
    for rejected in validated.rejected:
        ran_out[rejected.position] = isinstance(rejected.fault, TooSlow)
    table = columns.table()
    for name, column in (columns.unwritten() | {"ran_out": to_arrow(ran_out)}).items():
        table = table.append_column(name, column)
    return table


#: Stands in for `solve_batch`. If it returns None, the batch has no results.
Solve = Callable[[Validated, Ints, VerifySpec, str | None], pa.Table | None]


def verify_batch(
    batch: Batch, mapper: Mapper, spec: VerifySpec, source: str | None
) -> BatchResults:
    """Return one result for each record."""
    validated = validate_batch(batch, mapper, spec.verify.validation == "fast")
    return _results(validated, solve_batch(validated, batch.rows, spec, source), spec)


def _results(validated: Validated, table: pa.Table, spec: VerifySpec) -> BatchResults:
    if (splits := validated.mapped.get("split")) is not None:
        names = splits.fill_null(strings([NO_VALUE])[0]).unique()
        validated.observations.splits = names[: MOST_SPLITS + 1].to_pylist()
    return BatchResults(
        table.select(list(columns_for(spec))),
        {name: table[name].chunk(0) for name in UNWRITTEN if name in table.column_names},
        table["ran_out"].chunk(0).true_count,
        {name: _group_names(validated.fields[name]) for name in spec.group_by},
        validated.observations,
    )


def _group_names(values: pa.Array) -> pa.Array:
    names = pc.utf8_slice_codeunits(decoded(values), 0, _LONGEST_GROUP_NAME)
    return names.fill_null(strings([NO_VALUE])[0])


_CROSS_CHECKED_ROWS = 100
_SAMPLED_ROWS, _OBSERVED_ROWS = 64, 2000
_MODEL_SECONDS = 3e-5  # for a record, roughly; it only sizes shards
_EXPLAIN_FACTOR = 7  # plain runs that `explain` adds, and `play` too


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
    for batch in read_batches(file, file_format, mapper.projection, span, batch_rows(spec)):
        validated = validate_batch(batch, mapper, spec.verify.validation == "fast", to_check)
        if (table := solve(validated, batch.rows, spec, name)) is not None:
            yield _results(validated, table, spec)
        to_check = max(0, to_check - len(batch))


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
    return reading + solving * (1 + _EXPLAIN_FACTOR * (spec.verify.explain + spec.verify.play))


def verify_frame(frame: Any, spec: VerifySpec) -> pa.Table:
    """Return a result for each row of an Arrow, pandas or polars table, or a list.

    Raises Misunderstood.
    """
    mapper, schema = Mapper(spec), result_schema(spec)
    tables, observations = [], Observations()
    for batch in read_frame(frame, mapper.projection, batch_rows(spec)):
        results = verify_batch(batch, mapper, spec, None)
        tables.append(_plain_strings(results.table, schema))
        observations.add(results.observations)
    observations.check_file("the table")
    observations.check_dataset(spec)
    return pa.concat_tables(tables) if tables else schema.empty_table()


def _plain_strings(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays(
        [_strings(column.chunk(0)) for column in table.columns], schema=schema
    )


def _strings(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    if column.null_count == len(column):
        return nulls(len(column), pa.string())
    words = column.dictionary
    if len(words) == 1 and not column.null_count and words.nbytes * BATCH_ROWS <= BATCH_BYTES:
        return _constant(words[0].as_py(), 1 << (len(column) - 1).bit_length())[: len(column)]
    return decoded(column)


@lru_cache(maxsize=4)
def _constant(text: str, rows: int) -> pa.Array:
    """Return one text repeated, in an array that every batch of a game can share."""
    return decoded(repeated(text, rows))


def verify_record(record: Record, spec: VerifySpec) -> Result:
    """Solve a valid record."""
    # Imported here, so that an invalid record does not wait for numba.
    from mmpipe.columnar.values import to_python
    from mmpipe.results.findings import Findings
    from mmpipe.validate.puzzles import Collector

    collector = Collector(record.rules)
    collector.add(0, record)
    findings = Findings(collector.puzzles(), spec)
    row = {
        name: to_python(values)[0]
        for name, column in columns_for(spec).items()
        if column.valid and (values := column.valid(findings)) is not None
    }
    return Result(id=record.id, **row)


def invalid_result(fault: Invalid, text: str) -> Result:
    """Return the result of a record that has this fault, and came as this text."""
    rejection = Rejection(fault, text)
    row = {name: column.invalid(rejection) for name, column in COLUMNS.items() if column.invalid}
    return Result.model_validate(row)


def score_codes(rules: Rules, secret: object, guess: object) -> tuple[Code, Score]:
    """Read a secret and a guess, and return the guess and its score. Raises ConfigError."""
    try:
        hidden, tried = read_secret(plain(secret), rules), read_guess(plain(guess), rules)
    except Invalid as fault:
        raise ConfigError(fault.message) from None
    return tried, score(rules, hidden, tried)
