"""Build a batch's result table, from each game's findings and the invalid records."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any, assert_never, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import (
    coded,
    decoded,
    even_offsets,
    from_python,
    lists,
    nulls,
    strings,
    strings_from,
    structs,
    to_arrow,
)
from mmpipe.columnar.values import Ascii, Categories, Codes, Lists, Scalars, Turns, Values, only
from mmpipe.config.run import VerifySpec
from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.errors import RunError
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.results.findings import Findings, Origin, Rejection
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import (
    PUZZLE_COLUMNS,
    TURN,
    UNWRITTEN,
    Column,
    columns_for,
    result_schema,
)
from mmpipe.validate.batches import Validated
from mmpipe.validate.puzzles import only_turns

_MARKS = Rules(1, tuple(MARK_LETTERS))  # marks are written like codes of this alphabet


def arrow_column(values: Values) -> pa.Array:
    """Return the values as Arrow, sharing their memory where that can be done."""
    match values:
        case Scalars(numbers, known):
            return to_arrow(numbers, known)
        case Categories():
            return decoded(dictionary_column(values))
        case Codes(rules, codes, known):
            return code_column(codes, rules, known)
        case Ascii(characters, known):
            return strings_from(characters.reshape(-1), even_offsets(*characters.shape), known)
        case Turns(rules, histories, known):
            return history_column(rules, histories, known)
        case Lists(items, starts, known):
            return lists(arrow_column(items), starts, known)
        case _:
            assert_never(values)


def dictionary_column(categories: Categories) -> pa.Array:
    """Return the texts as a dictionary-encoded array."""
    return coded(categories.texts or [""], categories.indices, categories.indices >= 0)


def code_column(codes: Bytes, rules: Rules, valid: Flags | None = None) -> pa.Array:
    """Return codes, shaped (code, position), as strings."""
    starts = even_offsets(*codes.shape)
    if rules.ascii_start is not None:  # adding is ten times as quick as translating
        return strings_from(codes.reshape(-1) + np.uint8(rules.ascii_start), starts, valid)
    if rules.to_ascii:
        return strings_from(codes.tobytes().translate(rules.to_ascii), starts, valid)
    symbols = strings(rules.alphabet).take(to_arrow(codes.reshape(-1)))
    return pc.binary_join(lists(symbols, starts, valid), strings([rules.separator])[0])


def history_column(rules: Rules, histories: Histories, known: Flags | None = None) -> pa.Array:
    """Return each history as a list of turns."""
    if known is not None:
        lengths = np.diff(histories.starts)
        histories = only_turns(histories, np.repeat(known, lengths), lengths * known)
    given = {"guess": code_column(histories.guesses, rules)}
    if rules.feedback == "positional":
        given["marks"] = code_column(histories.scores, _MARKS)
    else:
        given |= zip(
            SCORE_FIELDS[rules.feedback], map(to_arrow, _counts(histories.scores)), strict=True
        )
    turns = len(histories.guesses)
    fields = {f.name: given[f.name] if f.name in given else nulls(turns, f.type) for f in TURN}
    return lists(structs(fields), histories.starts, known)


def _counts(scores: Bytes) -> list[NDArray[np.int16]]:
    """Split scores into a column for each count. Shifting is quicker than a strided copy."""
    if scores.shape[1] == 1:
        return [scores[:, 0].astype(np.int16)]
    pairs = scores.view("<i2")[:, 0]
    return [pairs & 255, pairs >> 8]


_ROWS_WORTH_A_SLICE = 64  # a slice costs about as much as taking this many rows


class BatchOrder:
    """Merges one array for each group of records. A missing or None array stands for nulls."""

    def __init__(self, groups: Sequence[Ints], rows: int) -> None:
        """`groups` hold positions. Raises RunError unless each is in exactly one of them."""
        self._groups, self._rows = groups, rows
        self._sources = np.full(rows, -1)  # each row's place, with the groups end to end
        start = 0
        for positions in groups:
            self._sources[positions] = np.arange(start, start := start + len(positions))
        if start != rows or (self._sources < 0).any():
            raise RunError("a record has no result, or two, which is a bug in mmpipe")

    def merge(self, arrays: Sequence[pa.Array | None], kind: pa.DataType) -> pa.Array:
        if all(array is None for array in arrays):
            return nulls(self._rows, kind)
        if len(self._groups) == 1:
            return arrays[0]
        kind = next(array.type for array in arrays if array is not None)
        pairs = zip_longest(arrays, self._groups)
        joined = pa.concat_arrays([nulls(len(at), kind) if a is None else a for a, at in pairs])
        if kind.num_fields and self._runs:
            return pa.concat_arrays([joined.slice(*run) for run in self._runs])
        return joined.take(to_arrow(self._sources))

    def merge_categories(self, groups: Sequence[Categories | None]) -> pa.Array:
        """Merge texts by their indices, which is quicker, into a dictionary-encoded array."""
        if len(self._groups) == 1 and groups[:1] and (only := groups[0]) is not None:
            return dictionary_column(only)
        texts: dict[str, int] = {}
        indices = np.full(self._rows, -1, np.int32)
        for group, positions in zip(groups, self._groups, strict=False):
            if group is not None:
                renumbered = [texts.setdefault(text, len(texts)) for text in group.texts]
                indices[positions] = np.array([*renumbered, -1])[group.indices]
        return dictionary_column(Categories(list(texts), indices))

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """(start, length) of each run of neighbours, if they are long enough to copy whole."""
        sources = self._sources
        edges = [0, *(np.flatnonzero(np.diff(sources) != 1) + 1).tolist(), len(sources)]
        if len(edges) * _ROWS_WORTH_A_SLICE >= len(sources):
            return []
        return [(sources[start], stop - start) for start, stop in pairwise(edges)]


_GRADED_FIELDS = ("answer", "options", "key")


class BatchColumns:
    """Solves a batch's valid puzzles, and computes any column for all its records, in order."""

    def __init__(self, validated: Validated, origin: Origin, spec: VerifySpec) -> None:
        self._origin, self._spec = origin, spec
        self.findings = [
            Findings(puzzles, spec, _graded_fields(origin, puzzles.positions))
            for puzzles in validated.puzzles
        ]
        self._rejections = [Rejection(each.fault, each.text) for each in validated.rejected]
        positions = [puzzles.positions for puzzles in validated.puzzles]
        if validated.rejected:
            positions.append(np.array([each.position for each in validated.rejected]))
        self._order = BatchOrder(positions, len(origin.rows))

    def table(self) -> pa.Table:
        """Return the results, whose categorical columns are dictionary-encoded."""
        columns, schema = columns_for(self._spec), result_schema(self._spec)
        optional = PUZZLE_COLUMNS if self._spec.puzzles == "faulty" else ()
        arrays = {
            name: self._array(column, schema.field(name).type)
            for name, column in columns.items()
            if name not in optional
        }
        if optional:
            rows = ResultRows(pa.table(arrays))
            kept = rows["faulty"] | rows["unknown"]
            arrays |= {n: self._array(columns[n], schema.field(n).type, kept) for n in optional}
        return pa.Table.from_arrays([arrays[name] for name in columns], list(columns))

    def unwritten(self) -> dict[str, pa.Array]:
        wanted = {name: column for name, column in UNWRITTEN.items() if column.when(self._spec)}
        return {name: self._array(column, pa.int64()) for name, column in wanted.items()}

    def _array(self, column: Column, kind: pa.DataType, kept: Flags | None = None) -> pa.Array:
        """Compute a column. With `kept`, it is null for the other valid records."""
        if column.batch:
            return column.batch(self._origin)
        valid = [_values(column, each, kept) for each in self.findings]
        invalid: list[Any] = list(map(column.invalid, self._rejections)) if column.invalid else []
        if column.categorical:
            groups = [*valid, Categories.of(invalid)] if invalid else valid
            return self._order.merge_categories(cast(list[Categories | None], groups))
        arrays = [None if values is None else arrow_column(values) for values in valid]
        return self._order.merge([*arrays, from_python(invalid, kind)] if invalid else arrays, kind)


def _values(column: Column, findings: Findings, kept: Flags | None) -> Values | None:
    values = column.valid(findings) if column.valid else None
    if values is None or kept is None:
        return values
    return only(values, kept[findings.puzzles.positions])


def _graded_fields(origin: Origin, positions: Ints) -> dict[str, list[str | None]]:
    names = [name for name in _GRADED_FIELDS if name in origin.mapped]
    return {name: origin.mapped[name].take(to_arrow(positions)).to_pylist() for name in names}
