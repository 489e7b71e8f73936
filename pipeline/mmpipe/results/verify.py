"""Verify a batch, a file, a caller's table or one record: validate, solve, and build results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import (
    decoded,
    from_python,
    nulls,
    repeated,
    rows_at,
    strings,
    structs,
    to_arrow,
)
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.config.run import MOST_SPLITS, VerifySpec
from mmpipe.config.sections import NO_VALUE
from mmpipe.engine.batch import Ints
from mmpipe.engine.best import estimate_best_seconds
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import RunError
from mmpipe.game.history import plain_turn
from mmpipe.game.record import OutOfRange, Record
from mmpipe.game.verdicts import Invalid, TooSlow
from mmpipe.grading.answers import answer_columns
from mmpipe.grading.play import play_columns
from mmpipe.parsing.json_text import encodable
from mmpipe.read.batch import BATCH_ROWS, Batch, Span
from mmpipe.read.files import detect_format, read_batches, read_frame
from mmpipe.read.projection import Notes
from mmpipe.read.registry import FileFormat
from mmpipe.results.columns import COLUMNS
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import Result, Unwritten, columns_for, encoded, result_schema
from mmpipe.results.solving import Solved
from mmpipe.validate.batches import Validated, validate_batch
from mmpipe.validate.mapping import Mapper
from mmpipe.validate.observations import Observations
from mmpipe.validate.puzzles import Collector, Puzzles, Rejected

_EXAMPLES_IN_A_BATCH = 1 << 19
_LONGEST_GROUP_NAME = 200
_CROSS_CHECKED_ROWS = 100
_SAMPLED_ROWS = 64  # to estimate the cost of a record
_OBSERVED_ROWS = 2000  # for a dry run
_MODEL_SECONDS = 3e-5  # for a record, roughly; it only sizes shards
_EXPLAIN_FACTOR = 7  # plain runs that `explain` adds, and `play` too
#: With `output.puzzles: faulty`, these are null for sound records.
_PUZZLE_COLUMNS = ("history", "secret", "rules")
_GRADED_FIELDS = ("answer", "options", "key")

Columns = dict[str, pa.Array]  # one that is missing is all null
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
    solve: Solve | None = None,
) -> Iterator[BatchResults]:
    """Yield each batch's results, in order, and add to `notes`. Raises Unreadable.

    `name` becomes the results' `source`.
    """
    spec = spec.for_file(name)
    mapper = Mapper(spec, name)
    mapper.projection.notes = notes or Notes()
    file_format = file_format or detect_format(file, name, spec.input)
    solve, to_check = solve or solve_batch, _CROSS_CHECKED_ROWS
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
    """Add the names of splits and groups to a solved batch."""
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


# From validated records to their result rows.


def solve_batch(validated: Validated, rows: Ints, spec: VerifySpec, source: str | None) -> pa.Table:
    """Return a row for each record: its result, and then the unwritten columns.

    Categorical columns are dictionary-encoded.
    """
    schema = pa.schema([*encoded(result_schema(spec)), *result_schema(spec, Unwritten)])
    graded = {name: validated.mapped[name] for name in _GRADED_FIELDS if name in validated.mapped}
    pieces = []
    for puzzles in validated.puzzles:
        own = to_arrow(puzzles.positions)
        fields = {name: texts.take(own).to_pylist() for name, texts in graded.items()}
        pieces.append((puzzles.positions, puzzle_columns(puzzles, spec, schema.names, fields)))
    if rejected := validated.rejected:
        positions = np.array([each.position for each in rejected])
        pieces.append((positions, _invalid_columns(rejected, schema)))
    columns = _in_order(pieces, len(rows), schema)
    columns |= {"id": validated.ids, "source": repeated(source, len(rows)), "row": to_arrow(rows)}
    if spec.keep:
        columns["extra"] = structs({name: validated.fields[name] for name in spec.keep})
    if spec.input.fields.split:
        columns["split"] = validated.mapped["split"]
    if spec.puzzles == "faulty":
        kinds = ResultRows(pa.table(columns))
        kept = to_arrow(np.arange(len(rows)), kinds["faulty"] | kinds["unknown"])
        columns |= {name: columns[name].take(kept) for name in _PUZZLE_COLUMNS}
    return pa.table(columns)


def puzzle_columns(
    puzzles: Puzzles,
    spec: VerifySpec,
    names: Collection[str],
    fields: Mapping[str, Sequence[str | None]],
) -> Columns:
    """Solve the puzzles of one game, and return the named columns and those of grading.

    `fields` has the JSON text of each puzzle's `answer`, `options` and `key`, if mapped.
    """
    solved = Solved(puzzles, spec.verify)
    arrays = ((name, COLUMNS[name](solved)) for name in names if name in COLUMNS)
    columns = {name: array for name, array in arrays if array is not None}
    if spec.verify.play:
        play = play_columns(puzzles, spec)
        columns |= play | {"ran_out": pc.or_(play["ran_out"], COLUMNS["ran_out"](solved))}
    return columns | answer_columns(puzzles, fields, spec)


def invalid_row(fault: Invalid, text: str) -> dict[str, Any]:
    """Return the columns of a record that has this fault, and came as this text."""
    cut = encodable(text[:MAX_RECORD_BYTES]).encode()[:MAX_RECORD_BYTES]
    row: dict[str, Any] = {
        "verdict": "invalid",
        "error_code": fault.code.value,
        "error": encodable(fault.message),
        "record": cut.decode(errors="ignore"),
        "ran_out": isinstance(fault, TooSlow),
    }
    # A score out of range is evidence about the scorer, so the puzzle is kept if its column can.
    if isinstance(fault, OutOfRange):
        record, rules = fault.record, fault.record.rules
        if all(abs(number) < 2**15 for _, score in record.history for number in score):
            row["history"] = [plain_turn(rules, guess, score) for guess, score in record.history]
            row["secret"] = None if record.secret is None else rules.format_code(record.secret)
            row |= {"rules": rules.json, "turns": len(record.history)}
    return row


def _invalid_columns(rejected: Sequence[Rejected], schema: pa.Schema) -> Columns:
    rows = [invalid_row(each.fault, each.text) for each in rejected]

    def column(field: pa.Field) -> pa.Array:
        values = [row.get(field.name) for row in rows]
        if pa.types.is_dictionary(field.type):
            return strings(values).dictionary_encode()
        return from_python(values, field.type)

    return {name: column(schema.field(name)) for name in set().union(*rows)}


def _in_order(pieces: Sequence[tuple[Ints, Columns]], rows: int, schema: pa.Schema) -> Columns:
    """Merge the columns of some records each, given with their positions, into batch order."""
    positions = np.concatenate([positions for positions, _ in pieces])
    order = np.full(rows, -1)
    order[positions] = np.arange(len(positions))
    if len(positions) != rows or (order < 0).any():
        raise RunError("a record has no result, or two, which is a bug in mmpipe")

    filled = [field for field in schema if any(field.name in columns for _, columns in pieces)]
    tables = [pa.table(_completed(columns, len(own), filled)) for own, columns in pieces]
    table = tables[0] if len(tables) == 1 else rows_at(pa.concat_tables(tables), order)
    return _completed({name: table[name].chunk(0) for name in table.column_names}, rows, schema)


def _completed(columns: Columns, rows: int, fields: Iterable[pa.Field]) -> Columns:
    """Return a column for each field, with nulls for any that is missing."""
    return {f.name: columns[f.name] if f.name in columns else nulls(rows, f.type) for f in fields}
