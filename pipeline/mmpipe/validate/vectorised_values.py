"""Parse Arrow columns of codes, scores and labels into NumPy arrays.

The commonest forms are read straight from their buffers. For any other, the model's own reader
is called once for each distinct value. Each function also says which rows it could read.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import (
    all_of_size,
    bytes_of,
    decoded,
    is_valid,
    offsets_of,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.columnar.distinct import distinct, value_type
from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.game.codes import read_code
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Context, read_expected_count, read_label
from mmpipe.game.rules import NO_SYMBOL, SCORE_FIELDS, Rules, Score
from mmpipe.game.scoring import in_range
from mmpipe.game.turns import has_score, read_score, score_names


def read_each(
    values: Sequence[Any], choices: Ints, read: Callable[[Any], Sequence[int] | None], width: int
) -> tuple[Bytes, Flags]:
    """Parse each value into `width` small numbers. Return those, and the successes, by row."""
    table, ok = bytearray(), np.zeros(len(values), bool)
    for at, value in enumerate(values):
        try:
            numbers = read(value)
        except (Invalid, ValueError):
            numbers = None
        table.extend(bytes(width) if numbers is None else numbers)
        ok[at] = numbers is not None
    return np.frombuffer(table, np.uint8).reshape(-1, width).take(choices, axis=0), ok.take(choices)


def codes(column: pa.Array, rules: Rules, pad_zeros: bool) -> tuple[Bytes, Flags]:
    """Parse codes into a (row, position) array, and flag the rows that hold one."""
    is_coded = isinstance(column, pa.DictionaryArray) and len(column.dictionary) < len(column)
    # A dictionary may hold other games' codes, so only a plain one is parsed whole.
    found = _plain_codes(column.dictionary, rules) if is_coded and not column.null_count else None
    if found is not None:
        return found.take(to_numpy(column.indices), axis=0), is_valid(column)
    column = decoded(column) if value_type(column) == pa.string() else column
    rows, length, valid = len(column), rules.length, is_valid(column)
    if (found := _plain_codes(column, rules)) is not None:
        return found, valid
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
        values, choices = distinct(column if rest.all() else column.filter(to_arrow(rest)))
        read = read_each(values, choices, lambda value: read_code(value, rules, pad_zeros), length)
        if rest.all():
            return read
        found[rest], ok[rest] = read
    return found, ok


def _plain_codes(column: pa.Array, rules: Rules) -> Bytes | None:
    """Parse codes at once if every one is just its symbols, in ASCII."""
    is_text = column.type == pa.string() and not column.null_count and not rules.separator
    if not (is_text and all_of_size(column, rules.length)):
        return None
    found = _numbers(bytes_of(column), rules).reshape(-1, rules.length)
    return found if found.max(initial=0) < NO_SYMBOL else None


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


def scores(
    fields: dict[str, pa.Array], turns: int, rules: Rules, context: Context
) -> tuple[Bytes, Flags, Flags]:
    """Parse the score fields of some turns. Returns what `read_scores` does."""
    names, wanted = score_names(rules.feedback), SCORE_FIELDS[rules.feedback]
    given = {name: column for name, column in fields.items() if name in names}
    numbers = {names[name]: _as_integers(column) for name, column in given.items()}
    columns = [column for field in wanted if (column := numbers.get(field)) is not None]
    all_counts = len(given) == len(columns) == len(wanted) and "marks" not in wanted
    if all_counts and not context.score_from_secret:
        return *_packed(columns, rules.length), np.zeros(turns, bool)
    values, choices = distinct(structs(given or {"": pa.nulls(turns)}))
    return read_scores(values, choices, dict, rules, context)


def read_scores(
    values: Sequence[Any],
    choices: Ints,
    fields_of: Callable[[Any], Mapping[Any, Any]],
    rules: Rules,
    context: Context,
) -> tuple[Bytes, Flags, Flags]:
    """Parse each distinct turn's score.

    Returns a (turn, score_width) array, flags for the turns that are acceptable, and flags for
    those of them that the secret is to score.
    """
    width = rules.score_width

    def score_and_flag(value: Any) -> Score | None:
        turn = fields_of(value)
        if context.score_from_secret and not has_score(turn, rules):
            return *bytes(width), True
        score = read_score(turn, None, rules)
        return (*score, False) if in_range(rules, score) else None

    table, ok = read_each(values, np.arange(len(values)), score_and_flag, width + 1)
    found, unscored = np.ascontiguousarray(table[:, :width]), table[:, width] == 1
    return found.take(choices, axis=0), ok.take(choices), unscored.take(choices)


def _as_integers(column: pa.Array) -> pa.Array | None:
    """Return a column of integers, or of single digits as CSV holds them, as integers."""
    if pa.types.is_integer(column.type):
        return column
    if column.type == pa.string() and (np.diff(offsets_of(column)) == 1).all():
        digits = bytes_of(column) - np.uint8(ord("0"))
        if digits.max(initial=0) < 10:
            return to_arrow(digits, is_valid(column))
    return None


def _packed(columns: list[pa.Array], length: int) -> tuple[Bytes, Flags]:
    """Interleave columns of counts into a (turn, count) array, and flag the scores in range."""
    turns = len(columns[0])
    ok, scores = np.ones(turns, bool), np.empty((turns, len(columns)), np.uint8)
    for at, column in enumerate(columns):
        values = to_numpy(column)
        unsigned = values.view(f"u{values.itemsize}")  # below zero, it is far above the length
        if column.null_count or unsigned.max(initial=0) > length:
            ok &= is_valid(column) & (unsigned <= length)
        scores[:, at] = unsigned
    if len(columns) == 2:
        totals = scores.view("<u2")[:, 0] * np.uint16(0x101)  # the high byte is the sum of both
        if totals.max(initial=0) >> 8 > length:
            ok &= totals >> 8 <= length
    return scores, ok


def labels(column: pa.Array) -> tuple[Flags, Flags, Flags]:
    """Return each row's label, whether it has one, and whether it could be read."""
    if column.null_count == len(column):
        return np.zeros(len(column), bool), np.zeros(len(column), bool), np.ones(len(column), bool)

    def label_and_presence(written: Any) -> tuple[bool, bool]:
        label = read_label(written)
        return label is True, label is not None

    found, ok = read_each(*distinct(column), label_and_presence, 2)
    return found[:, 0] == 1, found[:, 1] == 1, ok


def counts(column: pa.Array) -> tuple[Ints, Flags]:
    """Return each row's expected count or -1, and whether it could be read."""
    if column.null_count == len(column):
        return np.full(len(column), -1), np.ones(len(column), bool)
    values, choices = distinct(column)
    found, ok = np.full(len(values), -1), np.zeros(len(values), bool)
    for at, value in enumerate(values):
        with suppress(Invalid):
            count = read_expected_count(value)
            found[at], ok[at] = -1 if count is None else count, True
    return found.take(choices), ok.take(choices)
