"""Vectorised validation: accept the valid rows of a table, a column at a time.

It never rejects a row. One that it does not accept goes to the model in `game.record`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import (
    all_of_size,
    bytes_of,
    decoded,
    is_valid,
    lists,
    offsets_of,
    strings_from,
    structs,
    to_arrow,
    to_numpy,
)
from mmpipe.columnar.distinct import Memo, distinct, distinct_array, is_json, only, value_type
from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.rescore import score_all
from mmpipe.game.codes import read_code
from mmpipe.game.history import (
    TURN_NAMES,
    has_score,
    read_score,
    score_names,
    turn_fields,
    written_guess,
)
from mmpipe.game.record import Context, read_expected_count, read_label
from mmpipe.game.rulebook import lists_codes, record_rules
from mmpipe.game.rules import ABSENT, EXACT, MAX_TURNS, NO_SYMBOL, SCORE_FIELDS, Rules, Score
from mmpipe.game.scoring import in_range, winning_score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import load_json
from mmpipe.parsing.values import absent
from mmpipe.read.json_columns import holds_text, open_cells, split_objects, texts_of
from mmpipe.read.query import TURNS, NotColumnar, items_of
from mmpipe.validate.mapping import MappedColumns
from mmpipe.validate.puzzles import Puzzles, only_turns, per_puzzle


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


def parse_codes(column: pa.Array, rules: Rules, pad_zeros: bool) -> tuple[Bytes, Flags]:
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


def parse_scores(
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


def parse_labels(column: pa.Array) -> tuple[Flags, Flags, Flags]:
    """Return each row's label, whether it has one, and whether it could be read."""
    if column.null_count == len(column):
        return np.zeros(len(column), bool), np.zeros(len(column), bool), np.ones(len(column), bool)

    def label_and_presence(written: Any) -> tuple[bool, bool]:
        label = read_label(written)
        return label is True, label is not None

    found, ok = read_each(*distinct(column), label_and_presence, 2)
    return found[:, 0] == 1, found[:, 1] == 1, ok


def parse_counts(column: pa.Array) -> tuple[Ints, Flags]:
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
    guesses, ok = parse_codes(guess, rules, context.pad_zeros)
    scores, score_ok, unscored = parse_scores(fields, turns, rules, context)
    return ParsedTurns(guesses, scores, ok & score_ok, unscored)


def _from_values(values: list[Any], choices: Any, rules: Rules, context: Context) -> ParsedTurns:
    """Parse whole turns, one at a time: bare codes, and shapes that have no quicker way."""

    def guess(turn: Any) -> bytes:
        return read_code(written_guess(fields(turn)), rules, context.pad_zeros)

    def fields(turn: Any) -> Any:
        return turn_fields(turn, rules, bare=context.score_from_secret)

    guesses, ok = read_each(values, choices, guess, rules.length)
    scores, score_ok, unscored = read_scores(values, choices, fields, rules, context)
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
    guesses, ok = parse_codes(text, rules, context.pad_zeros)
    if len(others := np.flatnonzero(np.diff(offsets_of(other)))):
        values, choices = distinct(other.take(to_arrow(others)))
        guesses[others], ok[others] = read_each(values, choices, other_guess, rules.length)
    values, choices = distinct(structs({"before": before, "after": after}))
    scores, score_ok, unscored = read_scores(values, choices, rest_fields, rules, context)
    return ParsedTurns(guesses, scores, ok & score_ok, unscored)


def _decoded_item(text: str | None) -> Any:
    """Decode one item of a list in a record, or return None. The brackets count as nesting."""
    with suppress(ValueError, Invalid):
        [[item]] = load_json(f"[[{text}]]")
        return item
    return None


def validate_columns(mapped: MappedColumns, positions: Ints, context: Context) -> Iterator[Puzzles]:
    """Yield the accepted rows, grouped by their rules. Raises NotColumnar."""
    columns = mapped.fields | {"history": turn_lists(mapped.fields["history"])}
    written, choices = distinct(columns.pop("rules"))
    games: dict[Rules | None, int] = {}
    numbers = [games.setdefault(_rules(each, context), len(games)) for each in written]
    sizes, ok = [len(positions)] * len(games), mapped.ok
    if len(games) > 1:
        choices = np.array(numbers, np.min_scalar_type(len(games)))[choices]
        order, sizes = np.argsort(choices, kind="stable"), np.bincount(choices).tolist()
        columns = {name: column.take(to_arrow(order)) for name, column in columns.items()}
        positions, ok = positions[order], ok[order]
    start = 0
    for rules, size in zip(games, sizes, strict=True):
        rows = slice(start, start := start + size)
        if rules is not None:
            fields = {name: column[rows] for name, column in columns.items()}
            plain = ok[rows]
            if mapped.pattern is not None and "searched" in fields:
                plain = plain & mapped.pattern.hides_no_turn(fields["searched"], rules)
            if len(puzzles := _accepted(rules, fields, positions[rows], plain, context)):
                yield puzzles


def _rules(written: object, context: Context) -> Rules | None:
    with suppress(Invalid):
        if not lists_codes(written):  # each such row is a game of its own, so the model is quicker
            return record_rules(None if absent(written) else written, context.rules)
    return None


def _accepted(
    rules: Rules, fields: dict[str, pa.Array], positions: Ints, ok: Flags, context: Context
) -> Puzzles:
    """Return the rows of one game that are `ok` so far, and valid."""
    secret, rows = fields["secret"], len(positions)
    secrets, has_secret = parse_codes(secret, rules, context.pad_zeros)
    if secret.null_count < rows:
        ok = ok & ((has_secret & legal(secrets, rules)) | ~is_valid(secret))
    labels, has_label, label_ok = parse_labels(fields["expected"])
    counts, count_ok = parse_counts(fields.get("expected_count", pa.nulls(rows)))
    histories, history_ok, derived = _histories(fields["history"], rules, context)
    ok, secret_checked = ok & label_ok & count_ok & history_ok, has_secret
    if derived is not None:
        ok &= has_secret | (per_puzzle(derived, histories.starts) == 0)
        scores = score_all(rules, secrets, histories.starts, histories.guesses)
        histories.scores[derived] = scores[derived]
    if rules.hard_mode:
        ok = _obeys_hard_mode(histories, ok)
    won = _won(histories, rules)
    if derived is not None:
        logged = ~derived
        logged[histories.starts[1:][won & context.drop_winning_turn] - 1] = False
        any_logged = per_puzzle(logged, histories.starts) > 0
        secret_checked = has_secret & (any_logged | (per_puzzle(derived, histories.starts) == 0))
    if context.drop_winning_turn or not ok.all():
        histories = _selected(histories, ok, won & context.drop_winning_turn)
    taken = slice(None) if ok.all() else np.flatnonzero(ok)
    skips = context.skip_bad_turns  # a row with a turn to skip is left to the model
    return Puzzles(
        rules,
        positions[taken],
        histories,
        secrets[taken],
        has_secret=has_secret[taken],
        labels=labels[taken],
        has_label=has_label[taken],
        won=won[taken],
        unanswered=np.zeros(len(histories), bool),  # such a game is left to the model
        secret_checked=secret_checked[taken],
        expected_counts=counts[taken],
        skipped_turns=np.zeros(0, np.int64) if skips else None,
        skipped_starts=np.zeros(len(histories) + 1, np.int64) if skips else None,
    )


def _histories(
    history: pa.Array, rules: Rules, context: Context
) -> tuple[Histories, Flags, Flags | None]:
    """Parse lists of turns. Flag the valid lists, and the turns that the secret must score."""
    items, starts = items_of(history)
    turns = parse_turns(items, rules, context)
    if rules.strict_guesses:
        turns.ok[:] &= legal(turns.guesses, rules)
    most = MAX_TURNS if rules.max_turns is None else min(MAX_TURNS, rules.max_turns)
    ok = is_valid(history) & (np.diff(starts) <= most)
    if not turns.ok.all():
        ok &= per_puzzle(~turns.ok, starts) == 0
    derived = turns.unscored if context.score_from_secret else None
    return Histories(starts, turns.guesses, turns.scores), ok, derived


def _selected(histories: Histories, ok: Flags, drop_last: Flags) -> Histories:
    """Return the histories that are `ok`, some without their last turn."""
    lengths = np.diff(histories.starts)
    kept = np.repeat(ok, lengths)
    kept[histories.starts[1:][drop_last] - 1] = False
    return only_turns(histories, kept, (lengths - drop_last)[ok])


def _won(histories: Histories, rules: Rules) -> Flags:
    """Flag the histories whose last turn is all exact."""
    if (winning := winning_score(rules)) is None or not len(histories.scores):
        return np.zeros(len(histories), bool)
    won = np.diff(histories.starts) > 0
    last = histories.scores.take(histories.starts[1:] - 1, axis=0)
    for at, value in enumerate(winning):
        won &= last[:, at] == value
    return won


def _obeys_hard_mode(histories: Histories, ok: Flags) -> Flags:
    """Flag the `ok` histories in which each guess uses the hints of every turn before it."""
    starts, guesses, marks = histories.starts, histories.guesses, histories.scores
    ends = np.repeat(np.where(ok, starts[1:], 0), np.diff(starts))
    broken = np.zeros(len(guesses), bool)
    turns, gap = np.arange(len(guesses)), 1
    while len(turns := turns[turns + gap < ends[turns]]):
        hinted, hints, later = guesses[turns], marks[turns], guesses[turns + gap]
        broken[turns] |= ((hints == EXACT) & (later != hinted)).any(axis=1)
        for symbol in hinted.T[:, :, None]:
            needed = ((hinted == symbol) & (hints != ABSENT)).sum(axis=1)
            broken[turns] |= (later == symbol).sum(axis=1) < needed
        gap += 1
    obeys: Flags = per_puzzle(broken, starts) == 0
    return ok & obeys
