"""Turn a column's values into an Arrow array."""

from typing import assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import (
    coded,
    decoded,
    even_offsets,
    lists,
    nulls,
    strings,
    strings_from,
    structs,
    to_arrow,
)
from mmpipe.engine.batch import Bytes, Flags, Histories
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Rules
from mmpipe.results.schema import TURN
from mmpipe.results.values import Ascii, Categories, Codes, Lists, Scalars, Turns, Values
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
