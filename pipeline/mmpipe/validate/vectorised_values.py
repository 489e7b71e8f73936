"""Parse Arrow columns of codes, scores and labels into NumPy arrays.

The commonest forms are read straight from their buffers. For any other, the model's own reader
is called once for each distinct value. Each function also says which rows it could read.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import bytes_of, is_valid, offsets_of, structs, to_arrow, to_numpy
from mmpipe.columnar.to_json import json_text
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.game.codes import read_code
from mmpipe.game.faults import Invalid
from mmpipe.game.record import read_label
from mmpipe.game.rules import NO_SYMBOL, SCORE_FIELDS, Rules, Score
from mmpipe.game.scoring import in_range
from mmpipe.game.turns import read_score, score_names


def distinct(column: pa.Array) -> tuple[list[Any], Ints]:
    """Return a column's distinct values, null included, and each row's index into them."""
    if column.null_count == len(column):
        return [None], np.zeros(len(column), np.int64)
    encoded = (json_text(column) if column.type.num_fields else column).dictionary_encode()
    kinds = len(encoded.dictionary)
    choices = to_numpy(encoded.indices).astype(np.int64)
    if encoded.null_count:
        choices[~is_valid(encoded.indices)] = kinds
    examples = np.full(kinds + 1, -1)
    examples[choices] = np.arange(len(column))
    used = examples >= 0
    values = column.take(to_arrow(examples[used])).to_pylist()
    return values, choices if used[:kinds].all() else (np.cumsum(used) - 1)[choices]


def _read_each(
    column: pa.Array, read: Callable[[Any], Sequence[int] | None], width: int
) -> tuple[Bytes, Flags]:
    values, choices = distinct(column)
    table, ok = np.zeros((len(values), width), np.uint8), np.zeros(len(values), bool)
    for at, value in enumerate(values):
        try:
            numbers = read(value)
        except (Invalid, ValueError):
            continue
        if numbers is not None:
            table[at], ok[at] = tuple(numbers), True
    return table.take(choices, axis=0), ok.take(choices)


def codes(column: pa.Array, rules: Rules, pad_zeros: bool) -> tuple[Bytes, Flags]:
    """Parse codes into a (row, position) array, and flag the rows that hold one."""
    rows, length, valid = len(column), rules.length, is_valid(column)
    if column.type == pa.string() and not rules.separator:
        ok = valid & (np.diff(offsets_of(column)) == length)
        sized = column if ok.all() else column.filter(to_arrow(ok))
        found = _numbers(bytes_of(sized), rules).reshape(-1, length)
        if len(found) < rows:
            found = _spread(found, ok)
        if found.max(initial=0) == NO_SYMBOL:
            ok[np.flatnonzero(found == NO_SYMBOL) // length] = False
    else:
        found, ok = np.zeros((rows, length), np.uint8), np.zeros(rows, bool)
    if (rest := valid & ~ok).any():
        others = column.filter(to_arrow(rest))
        found[rest], ok[rest] = _read_each(others, lambda v: read_code(v, rules, pad_zeros), length)
    return found, ok


def _numbers(letters: Bytes, rules: Rules) -> Bytes:
    if rules.ascii_start is not None:  # subtracting is ten times as quick as translating
        numbers = letters - np.uint8(rules.ascii_start)  # what is too low wraps to too high
        if numbers.max(initial=0) < rules.symbols:
            return numbers
    return np.frombuffer(bytearray(letters).translate(rules.from_ascii), np.uint8)


def _spread(found: Bytes, where: Flags) -> Bytes:
    """Scatter rows to the flagged positions of an array of zeros."""
    whole = np.zeros((len(where), found.shape[1]), np.uint8)
    row = f"V{found.shape[1]}"
    whole.view(row)[:, 0][where] = found.view(row)[:, 0]
    return whole


def legal(found: Bytes, rules: Rules) -> Flags:
    """Flag the codes that the rules allow as a secret."""
    if rules.words is not None:
        words, asked = (
            np.frombuffer(rules.words, f"S{rules.length}"),
            found.view(f"S{rules.length}"),
        )
        nearest = np.minimum(np.searchsorted(words, asked[:, 0]), len(words) - 1)
        return np.asarray(words[nearest] == asked[:, 0])
    ok = np.ones(len(found), bool) if rules.banned_first < 0 else found[:, 0] != rules.banned_first
    if not rules.repeats:
        positions = found.T.copy()
        for gap in range(1, rules.length):
            ok &= (positions[gap:] != positions[:-gap]).all(axis=0)
    return ok


def scores(fields: dict[str, pa.Array], rules: Rules, turns: int) -> tuple[Bytes, Flags]:
    """Parse turns' fields into a (turn, score_width) array, and flag the scores in range."""
    names, wanted = score_names(rules.feedback), SCORE_FIELDS[rules.feedback]
    given = {k: v for k, v in fields.items() if k in names and v.null_count < turns}
    numbers = {names[k]: v for k, v in given.items() if pa.types.is_integer(v.type)}
    if len(given) == len(wanted) and set(numbers) == set(wanted) and "marks" not in wanted:
        return _counts([numbers[field] for field in wanted], rules.length)
    if not given:
        return np.zeros((turns, rules.score_width), np.uint8), np.zeros(turns, bool)

    def parse(turn: dict[str, Any]) -> Score | None:
        score = read_score(turn, None, rules)
        return score if in_range(rules, score) else None

    return _read_each(structs(given), parse, rules.score_width)


def _counts(columns: list[pa.Array], length: int) -> tuple[Bytes, Flags]:
    turns = len(columns[0])
    ok, total = np.ones(turns, bool), np.zeros(turns, np.uint8)
    packed = np.zeros(turns, f"<u{len(columns)}")
    for at, column in enumerate(columns):
        values = to_numpy(column)
        unsigned = values.view(f"u{values.itemsize}")  # below zero, it is far above the length
        if column.null_count or unsigned.max() > length:
            ok &= is_valid(column) & (unsigned <= length)
        small = values.astype(np.uint8)
        total += small
        packed |= small.astype(packed.dtype) << 8 * at
    return packed.view(np.uint8).reshape(turns, -1), ok & (total <= length)


def labels(column: pa.Array) -> tuple[Flags, Flags, Flags]:
    """Return each row's label, whether it has one, and whether it could be read."""
    if column.null_count == len(column):
        return np.zeros(len(column), bool), np.zeros(len(column), bool), np.ones(len(column), bool)

    def label_and_presence(written: Any) -> tuple[bool, bool]:
        label = read_label(written)
        return label is True, label is not None

    found, ok = _read_each(column, label_and_presence, 2)
    return found[:, 0] == 1, found[:, 1] == 1, ok
