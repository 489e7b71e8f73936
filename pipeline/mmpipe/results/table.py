"""Build a batch's result table, in input order, from its valid puzzles and its invalid records."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import from_python, nulls, repeated, strings, structs, to_arrow
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.game.history import plain_turn
from mmpipe.game.record import OutOfRange
from mmpipe.game.verdicts import Invalid, TooSlow
from mmpipe.grading.answers import answer_columns
from mmpipe.grading.play import play_columns
from mmpipe.parsing.json_text import encodable
from mmpipe.results.columns import COLUMNS
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import Unwritten, encoded, result_schema
from mmpipe.results.solving import Solved
from mmpipe.validate.batches import Validated
from mmpipe.validate.puzzles import Puzzles, Rejected

#: With `output.puzzles: faulty`, these are null for sound records.
_PUZZLE_COLUMNS = ("history", "secret", "rules")
_GRADED_FIELDS = ("answer", "options", "key")

Columns = dict[str, pa.Array]  # one that is missing is all null


def solve_batch(validated: Validated, rows: Ints, spec: VerifySpec, source: str | None) -> pa.Table:
    """Return a row for each record: its result, and then the unwritten columns.

    Categorical columns are dictionary-encoded.
    """
    schema = pa.schema([*encoded(result_schema(spec)), *result_schema(spec, Unwritten)])
    graded = {name: texts for name, texts in validated.mapped.items() if name in _GRADED_FIELDS}
    pieces = []
    for puzzles in validated.puzzles:
        fields = {n: ts.take(to_arrow(puzzles.positions)).to_pylist() for n, ts in graded.items()}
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
    order, start = np.full(rows, -1), 0
    for positions, _ in pieces:
        order[positions] = np.arange(start, start := start + len(positions))
    if start != rows or (order < 0).any():
        raise RunError("a record has no result, or two, which is a bug in mmpipe")

    def merged(name: str, kind: pa.DataType) -> pa.Array:
        if not any(name in columns for _, columns in pieces):
            return nulls(rows, kind)
        arrays = [each[name] if name in each else nulls(len(at), kind) for at, each in pieces]
        return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays).take(to_arrow(order))

    return {field.name: merged(field.name, field.type) for field in schema}
