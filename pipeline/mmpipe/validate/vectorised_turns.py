"""Parse a column of histories, in any of the shapes that `game.history` reads."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import (
    bytes_of,
    decoded,
    is_valid,
    lists,
    offsets_of,
    strings_from,
    structs,
    to_arrow,
)
from mmpipe.columnar.distinct import distinct, distinct_array, is_json, only, value_type
from mmpipe.columnar.memo import Memo
from mmpipe.engine.batch import Bytes, Flags
from mmpipe.game.codes import read_code
from mmpipe.game.faults import Invalid
from mmpipe.game.history import turn_fields, written_guess
from mmpipe.game.record import Context
from mmpipe.game.rules import Rules
from mmpipe.game.turns import TURN_NAMES, score_names
from mmpipe.parsing.json_text import load_json
from mmpipe.read.query import TURNS
from mmpipe.read.query_columns import NotColumnar, items_of
from mmpipe.validate import vectorised_values
from mmpipe.validate.cells import holds_text, open_cells, split_objects, texts_of
from mmpipe.validate.vectorised_values import read_each

# A turn's JSON text, cut around its guess: the first item of a list, or an object's `guess`.
_AROUND_GUESS = (
    r'(?s)^(?P<before>\[\s*|\{.*?"(?i:guess)"\s*:\s*)'
    r'(?:"(?P<text>[^"\\\x00-\x1f]+)"|(?P<other>"(?:[^"\\]|\\.)*"|\[[^\[\]{}]*\]|[0-9][0-9.]*))'
    r"(?P<after>.*)$"
)
_KEY_NOT_IN_LOWER_CASE = r'[^a-z_"][a-z_]*"\s*:'
# What stands in for the guess while the rest is decoded. It is JSON only where a value belongs.
_HOLE, _HOLE_TEXT = "\0", '"\\u0000"'


class ParsedTurns(NamedTuple):
    guesses: Bytes  # (turn, position)
    scores: Bytes  # (turn, rules.score_width)
    ok: Flags  # the guess was read, and so was the score unless the secret is to give it
    unscored: Flags  # the secret is to give the score

    def packed(self) -> pa.Array:
        """Return each turn as one string of bytes."""
        table = np.column_stack(self)
        return strings_from(table.ravel(), np.arange(len(table) + 1) * table.shape[1])

    @classmethod
    def unpacked(cls, data: Bytes, rules: Rules) -> Self:
        table = data.reshape(-1, rules.length + rules.score_width + 2)
        guesses, scores = table[:, : rules.length], table[:, rules.length : -2]
        return cls(guesses.copy(), scores.copy(), table[:, -2] == 1, table[:, -1] == 1)


def turn_lists(history: pa.Array) -> pa.Array:
    """Return histories as a list column, null where the model must read one. Raises NotColumnar."""
    history = _opened(history) if holds_text(history) else history
    if pa.types.is_list(value_type(history)):
        return decoded(history)
    if pa.types.is_struct(history.type):
        return _zipped(history)
    raise NotColumnar("the history is no list of turns, nor an object of lists")


def _opened(cells: pa.Array) -> pa.Array:
    """Parse histories from their JSON texts: lists of turns, or else objects of lists."""
    texts = texts_of(cells)
    if not "".join(texts[:1].drop_null().to_pylist()).startswith("{"):
        split = split_objects(texts)
        return open_cells(texts, TURNS).values if split is None else split
    # The model finds a key in any case, and these are looked up as they are spelt.
    spelt_otherwise = pc.match_substring_regex(texts, _KEY_NOT_IN_LOWER_CASE)
    texts = pc.if_else(spelt_otherwise, pa.nulls(len(texts), pa.string()), texts)
    return open_cells(texts, dict.fromkeys(TURN_NAMES)).values


def _turn_columns(turns: pa.StructArray) -> dict[str, pa.Array]:
    """Return the fields that may hold a guess or a score, by their names in lower case.

    A turn that has a field in its rarer spelling loses its guess, and so goes to the model.
    """
    fields: dict[str, pa.Array] = {}
    usual = np.ones(len(turns), bool)
    pairs = zip(map(str.lower, turns.type.names), turns.flatten(), strict=True)
    for name, column in sorted(pairs, key=lambda pair: pair[1].null_count):
        if name in fields:
            usual &= ~is_valid(column)
        elif name in TURN_NAMES and column.null_count < len(turns):
            fields[name] = column
    if "guess" in fields and not usual.all():
        fields["guess"] = only(fields["guess"], usual)
    return fields


def _zipped(history: pa.StructArray) -> pa.Array:
    """Turn an object of lists into a list of objects."""
    fields = _turn_columns(history)
    if "guess" not in fields or not {"exact", "marks", "feedback"} & _score_fields(fields):
        raise NotColumnar("the history is a map from guess to score")
    if not all(pa.types.is_list(column.type) for column in fields.values()):
        raise NotColumnar("the history is an object whose fields are not all lists")
    lengths = np.diff(offsets_of(fields["guess"]))
    ok = is_valid(history)
    for column in fields.values():
        ok = ok & is_valid(column) & (np.diff(offsets_of(column)) == lengths)
    split = {name: items_of(only(column, ok)) for name, column in fields.items()}
    return lists(
        structs({name: items for name, (items, _) in split.items()}), split["guess"][1], ok
    )


def _score_fields(fields: dict[str, pa.Array]) -> set[str | None]:
    return set(map(score_names("pegs").get, fields))


def parse_turns(turns: pa.Array, rules: Rules, context: Context) -> ParsedTurns:
    """Parse a column of turns. Each distinct one is parsed once, unless it has typed fields."""
    if pa.types.is_struct(turns.type):
        return _from_fields(_turn_columns(turns), len(turns), rules, context)
    if pa.types.is_list(turns.type) and not context.score_from_secret:
        return _from_fields(_list_columns(turns), len(turns), rules, context)
    values, choices = distinct_array(turns)
    if pa.types.is_struct(values.type):
        parsed = parse_turns(values, rules, context)
    elif is_json(values.type):
        packed = bytes_of(_json_parser(rules, context)(values.storage))
        parsed = ParsedTurns.unpacked(packed, rules)
    else:
        parsed = _from_values(*distinct(values), rules, context)
    return ParsedTurns._make(array.take(choices, axis=0) for array in parsed)


def _list_columns(turns: pa.ListArray) -> dict[str, pa.Array]:
    """Return the guess and the feedback of turns such as `["crane", "--GG-"]`."""
    items, starts = items_of(turns)
    lengths = np.diff(starts)
    width = int(np.bincount(lengths, minlength=1).argmax())
    if width < 2:
        return {}
    usual = is_valid(turns) & (lengths == width)
    guess = items.take(to_arrow(starts[:-1], usual))
    rest = (starts[:-1, None] + np.arange(1, width)).ravel()
    feedback = items.take(to_arrow(rest, np.repeat(usual, width - 1)))
    if width > 2:
        feedback = lists(feedback, np.arange(len(turns) + 1) * (width - 1))
    return {"guess": guess, "feedback": feedback}


def _from_fields(
    fields: dict[str, pa.Array], turns: int, rules: Rules, context: Context
) -> ParsedTurns:
    guess = fields.get("guess", pa.nulls(turns))
    guesses, ok = vectorised_values.codes(guess, rules, context.pad_zeros)
    scores, score_ok, unscored = vectorised_values.scores(fields, turns, rules, context)
    return ParsedTurns(guesses, scores, ok & score_ok, unscored)


def _from_values(values: list[Any], choices: Any, rules: Rules, context: Context) -> ParsedTurns:
    """Parse whole turns, one at a time: bare codes, and shapes that have no quicker way."""

    def guess(turn: Any) -> bytes:
        return read_code(written_guess(fields(turn)), rules, context.pad_zeros)

    def fields(turn: Any) -> Any:
        return turn_fields(turn, rules, bare=context.score_from_secret)

    guesses, ok = read_each(values, choices, guess, rules.length)
    scores, score_ok, unscored = vectorised_values.read_scores(
        values, choices, fields, rules, context
    )
    return ParsedTurns(guesses, scores, ok & score_ok, unscored)


@lru_cache(maxsize=8)
def _json_parser(rules: Rules, context: Context) -> Memo:
    return Memo(lambda texts: _from_json(texts, rules, context).packed())


def _from_json(texts: pa.Array, rules: Rules, context: Context) -> ParsedTurns:
    """Parse turns from their JSON texts: each distinct guess once, and each distinct rest once."""
    if context.score_from_secret:  # a list may then be a bare code, so it cannot be cut
        values = [_decoded_item(text) for text in texts.to_pylist()]
        return _from_values(values, np.arange(len(values)), rules, context)

    def other_guess(text: str | None) -> bytes:
        return read_code(_decoded_item(text), rules, context.pad_zeros)

    def rest_fields(rest: dict[str, str | None]) -> Any:
        turn = _decoded_item(f"{rest['before']}{_HOLE_TEXT}{rest['after']}")
        fields = turn_fields(turn, rules, bare=False)
        if written_guess(fields) != _HOLE or "\\u0000" in f"{rest['before']}{rest['after']}":
            raise ValueError("what was cut out is not the guess")
        return fields

    before, text, other, after = pc.extract_regex(texts, _AROUND_GUESS).flatten()
    guesses, ok = vectorised_values.codes(text, rules, context.pad_zeros)
    if len(others := np.flatnonzero(np.diff(offsets_of(other)))):
        values, choices = distinct(other.take(to_arrow(others)))
        guesses[others], ok[others] = read_each(values, choices, other_guess, rules.length)
    values, choices = distinct(structs({"before": before, "after": after}))
    scores, score_ok, unscored = vectorised_values.read_scores(
        values, choices, rest_fields, rules, context
    )
    return ParsedTurns(guesses, scores, ok & score_ok, unscored)


def _decoded_item(text: str | None) -> Any:
    """Decode one item of a list in a record, or return None. The brackets count as nesting."""
    with suppress(ValueError, Invalid):
        [[item]] = load_json(f"[[{text}]]")
        return item
    return None
