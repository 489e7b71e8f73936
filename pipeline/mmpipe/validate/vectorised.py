"""Vectorised validation: accept the valid rows of a table, a column at a time.

It never rejects a row. One that it does not accept goes to the model in `game.record`. Plain codes
and counts are read with NumPy, and any other value by the model's own functions, once for each
distinct one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import (
    bytes_of,
    decoded,
    is_valid,
    lists,
    offsets_of,
    only,
    per_list,
    structs,
    to_arrow,
    to_numpy,
    value_type,
)
from mmpipe.columnar.distinct import distinct, distinct_array, is_json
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
from mmpipe.parsing.values import absent
from mmpipe.read.json_columns import holds_text, open_cells, typed
from mmpipe.read.query import TURNS, NotColumnar, items_of
from mmpipe.validate.mapping import MappedColumns, read_distinct
from mmpipe.validate.puzzles import Puzzles, only_turns


class _Scores(NamedTuple):
    """The parsed scores of some turns."""

    values: Bytes  # (turn, rules.score_width)
    ok: Flags  # the score was read, or the secret is to give it
    unscored: Flags  # the secret is to give it


class _Turns(NamedTuple):
    """The parsed guesses and scores of some turns."""

    guesses: Bytes  # (turn, position)
    scores: Bytes
    ok: Flags  # the guess was read, and the score is `ok`
    unscored: Flags


def validate_columns(mapped: MappedColumns, positions: Ints, context: Context) -> Iterator[Puzzles]:
    """Yield the accepted rows, grouped by their rules. Raises NotColumnar."""
    columns = mapped.fields | {"history": _turn_lists(mapped.fields["history"])}
    written, choices = distinct(columns.pop("rules"))
    games: dict[Rules | None, int] = {}
    numbers = [games.setdefault(_rules(each, context), len(games)) for each in written]
    sizes, ok = [len(positions)] * len(games), mapped.ok
    if len(games) > 1:
        choices = np.array(numbers, np.min_scalar_type(len(games)))[choices]
        order, sizes = np.argsort(choices, kind="stable"), np.bincount(choices).tolist()
        columns = {name: column.take(to_arrow(order)) for name, column in columns.items()}
        positions, ok = positions[order], ok[order]
    for rules, (start, stop) in zip(games, pairwise([0, *accumulate(sizes)]), strict=True):
        if rules is None:
            continue
        fields = {name: column[start:stop] for name, column in columns.items()}
        plain = ok[start:stop]
        if mapped.pattern is not None and "searched" in fields:
            plain = plain & mapped.pattern.hides_no_turn(fields["searched"], rules)
        if len(puzzles := _accepted(rules, fields, positions[start:stop], plain, context)):
            yield puzzles


def _rules(written: object, context: Context) -> Rules | None:
    """Return the rules that some rows have, or None to leave them to the model."""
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
    labels, label_ok = _numbers(fields["expected"], read_label)
    counts, count_ok = _numbers(fields.get("expected_count", pa.nulls(rows)), read_expected_count)
    histories, history_ok, unscored = _histories(fields["history"], rules, context)
    ok, starts = ok & label_ok & count_ok & history_ok, histories.starts
    if context.score_from_secret:
        ok &= has_secret | (per_list(unscored, starts) == 0)
        histories.scores[unscored] = score_all(rules, secrets, starts, histories.guesses)[unscored]
    if rules.hard_mode:
        ok = _obeys_hard_mode(histories, ok)
    won = _won(histories, rules)
    if context.drop_winning_turn:  # a win that is not the secret is left to the model
        both = np.flatnonzero(won & has_secret)
        ok[both] &= (histories.guesses[starts[both + 1] - 1] == secrets[both]).all(axis=1)
    kept = np.ones(starts[-1], bool) if ok.all() else np.repeat(ok, np.diff(starts))
    secret_checked, dropped_wins = has_secret, None
    if context.drop_winning_turn:
        wins, dropped_wins = starts[1:][won] - 1, np.zeros_like(secrets)
        kept[wins], dropped_wins[won] = False, histories.guesses[wins]
    if context.score_from_secret:
        has_own_score = per_list(kept & ~unscored, starts) > 0
        secret_checked = has_secret & (has_own_score | (per_list(unscored, starts) == 0))
    if not (ok.all() and kept.all()):
        lengths = np.diff(starts) - (won & context.drop_winning_turn)
        histories = only_turns(histories, kept, lengths[ok])
    taken = slice(None) if ok.all() else np.flatnonzero(ok)
    return Puzzles(
        rules,
        positions[taken],
        histories,
        secrets[taken],
        has_secret=has_secret[taken],
        labels=labels[taken] == 1,
        has_label=labels[taken] >= 0,
        won=won[taken],
        secret_checked=secret_checked[taken],
        expected_counts=counts[taken],
        unanswered=np.zeros(len(histories), bool),  # such a game is left to the model
        skipped_turns=np.zeros(0, np.int64),  # so is one with a turn to skip
        skipped_starts=np.zeros(len(histories) + 1, np.int64),
        dropped_wins=None if dropped_wins is None else dropped_wins[taken],
    )


def _histories(history: pa.Array, rules: Rules, context: Context) -> tuple[Histories, Flags, Flags]:
    """Parse lists of turns. Flag the valid lists, and the turns that the secret must score."""
    items, starts = items_of(history)
    turns = _parse_turns(items, rules, context)
    if rules.strict_guesses:
        turns.ok[:] &= legal(turns.guesses, rules)
    if rules.guesses is not None:
        turns.ok[:] &= _is_among(turns.guesses, rules.guesses)
    most = MAX_TURNS if rules.max_turns is None else min(MAX_TURNS, rules.max_turns)
    ok = is_valid(history) & (np.diff(starts) <= most)
    if not turns.ok.all():
        ok &= per_list(~turns.ok, starts) == 0
    return Histories(starts, turns.guesses, turns.scores), ok, turns.unscored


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
    obeys: Flags = per_list(broken, starts) == 0
    return ok & obeys


# From a column of histories to guesses and scores.


def _turn_lists(history: pa.Array) -> pa.Array:
    """Return histories as a list column, null where the model must read one. Raises NotColumnar."""
    history = open_cells(history, TURNS).values if holds_text(history) else history
    if pa.types.is_list(value_type(history)):
        return decoded(history)
    if pa.types.is_struct(history.type):
        return _zipped(history)
    raise NotColumnar("the history is no list of turns, nor an object of lists")


def _zipped(history: pa.StructArray) -> pa.Array:
    """Turn an object of lists into a list of objects."""
    fields = {
        name: open_cells(column, None).values if is_json(value_type(column)) else column
        for name, column in _object_fields(history).items()
    }
    scores = set(map(score_names("pegs").get, fields))
    if "guess" not in fields or not {"exact", "marks", "feedback"} & scores:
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


def _parse_turns(turns: pa.Array, rules: Rules, context: Context) -> _Turns:
    """Parse a column of turns. Unless they are objects or lists, each distinct one once."""
    if (fields := _fields(turns, context)) is not None:
        guess = fields.get("guess", pa.nulls(len(turns)))
        guesses, ok = parse_codes(guess, rules, context.pad_zeros)
        scores = _parse_scores(fields, len(turns), rules, context)
        return _Turns(guesses, scores.values, ok & scores.ok, scores.unscored)
    values, choices = distinct_array(turns)
    opened = open_cells(values, TURNS).values if is_json(values.type) else values
    if opened.null_count < len(opened) / 2 and _fields(opened, context) is not None:
        parsed = _parse_turns(opened, rules, context)
    else:
        parsed = _parse_whole_turns(values, rules, context)
    return _Turns._make(array.take(choices, axis=0) for array in parsed)


def _fields(turns: pa.Array, context: Context) -> dict[str, pa.Array] | None:
    """Return the turns' guess and score fields, or None if the turns must be parsed whole."""
    if pa.types.is_struct(turns.type):
        return _object_fields(turns)
    if pa.types.is_list(turns.type) and not context.score_from_secret:  # or it may be a bare code
        return _list_fields(turns)
    return None


def _object_fields(turns: pa.StructArray) -> dict[str, pa.Array]:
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


def _list_fields(turns: pa.ListArray) -> dict[str, pa.Array]:
    """Return the guess and the feedback of turns such as `["crane", "--GG-"]`."""
    items, starts = items_of(turns)
    lengths = np.diff(starts)
    width = int(np.bincount(lengths, minlength=1).argmax())
    if width < 2:
        return {}
    usual = is_valid(turns) & (lengths == width)
    guess = typed(items.take(to_arrow(starts[:-1], usual)))
    rest = (starts[:-1, None] + np.arange(1, width)).ravel()
    feedback = typed(items.take(to_arrow(rest, np.repeat(usual, width - 1))))
    if width > 2:
        feedback = lists(feedback, np.arange(len(turns) + 1) * (width - 1))
    return {"guess": guess, "feedback": feedback}


def _parse_whole_turns(turns: pa.Array, rules: Rules, context: Context) -> _Turns:
    """Parse turns one at a time: bare codes, and shapes that have no quicker way."""

    def guess(turn: Any) -> bytes:
        return read_code(written_guess(fields(turn)), rules, context.pad_zeros)

    def fields(turn: Any) -> Any:
        return turn_fields(turn, rules, bare=context.score_from_secret)

    values, choices = distinct(turns)
    guesses, ok = _read_each(values, choices, guess, rules.length)
    scores = _read_scores(values, choices, fields, rules, context)
    return _Turns(guesses, scores.values, ok & scores.ok, scores.unscored)


# From a column of one field to its values.


def parse_codes(column: pa.Array, rules: Rules, pad_zeros: bool) -> tuple[Bytes, Flags]:
    """Parse codes into a (row, position) array, and flag the rows that hold one."""
    found, ok = _plain_codes(column, rules)
    if not ok.all() and (rest := is_valid(column) & ~ok).any():
        values, choices = distinct(column.filter(to_arrow(rest)))
        found[rest], ok[rest] = _read_each(
            values, choices, lambda value: read_code(value, rules, pad_zeros), rules.length
        )
    return found, ok


def _plain_codes(column: pa.Array, rules: Rules) -> tuple[Bytes, Flags]:
    """Parse the codes that are just their symbols, in ASCII, and flag them."""
    rows, length = len(column), rules.length
    if value_type(column) != pa.string() or rules.separator or column.null_count == rows:
        return np.zeros((rows, length), np.uint8), np.zeros(rows, bool)
    ok = is_valid(column)
    if isinstance(column, pa.DictionaryArray) and len(column.dictionary) < rows:
        codes, plain = _plain_codes(column.dictionary, rules)
        choices = to_numpy(column.indices)
        ok = ok if plain.all() else ok & plain.take(choices, mode="clip")
        found = codes.take(choices, axis=0, mode="clip")  # a null's index is arbitrary
        return found * ok[:, None] if column.null_count else found, ok
    column = decoded(column)
    ok &= np.diff(offsets_of(column)) == length
    letters = bytes_of(column if ok.all() else column.filter(to_arrow(ok)))
    found = np.frombuffer(bytearray(letters).translate(rules.from_ascii), np.uint8)
    found = found.reshape(-1, length)
    if len(found) < rows:
        sized, found = found, np.zeros((rows, length), np.uint8)
        found[ok] = sized
    if found.max(initial=0) == NO_SYMBOL:
        ok[np.flatnonzero(found == NO_SYMBOL) // length] = False
    return found, ok


def legal(codes: Bytes, rules: Rules) -> Flags:
    """Flag the codes that the rules allow as a secret. The engine's `legal` needs compiling."""
    if rules.words is not None:
        return _is_among(codes, rules.words)
    ok = np.ones(len(codes), bool) if rules.banned_first < 0 else codes[:, 0] != rules.banned_first
    if not rules.repeats:
        positions = codes.T.copy()
        for gap in range(1, rules.length):
            ok &= (positions[gap:] != positions[:-gap]).all(axis=0)
    return ok


def _is_among(codes: Bytes, words: bytes) -> Flags:
    """Flag the codes that are in a sorted list, whose words stand end to end."""
    word = f"S{codes.shape[1]}"
    listed, asked = np.frombuffer(words, word), codes.view(word)[:, 0]
    return np.asarray(listed.take(np.searchsorted(listed, asked), mode="clip") == asked)


def _parse_scores(
    fields: dict[str, pa.Array], turns: int, rules: Rules, context: Context
) -> _Scores:
    """Parse the score fields of some turns."""
    names, wanted = score_names(rules.feedback), SCORE_FIELDS[rules.feedback]
    given = {name: column for name, column in fields.items() if name in names}
    counts = {names[name]: each for name, each in given.items() if pa.types.is_integer(each.type)}
    are_counts = len(given) == len(wanted) and counts.keys() == set(wanted)
    if are_counts and "marks" not in wanted and not context.score_from_secret:
        scores, ok = _interleaved([counts[name] for name in wanted], rules.length)
        return _Scores(scores, ok, unscored=np.zeros(turns, bool))
    values, choices = distinct(structs(given or {"": pa.nulls(turns)}))
    return _read_scores(values, choices, dict, rules, context)


def _read_scores(
    values: Sequence[Any],
    choices: Ints,
    fields_of: Callable[[Any], Mapping[Any, Any]],
    rules: Rules,
    context: Context,
) -> _Scores:
    """Parse the score of each distinct turn, and return them by row."""
    width = rules.score_width

    def score_and_flag(value: Any) -> Score | None:
        turn = fields_of(value)
        if context.score_from_secret and not has_score(turn, rules):
            return *bytes(width), True
        score = read_score(turn, None, rules)
        return (*score, False) if in_range(rules, score) else None

    table, ok = _read_each(values, np.arange(len(values)), score_and_flag, width + 1)
    found, unscored = np.ascontiguousarray(table[:, :width]), table[:, width] == 1
    return _Scores(found.take(choices, axis=0), ok.take(choices), unscored.take(choices))


def _interleaved(columns: list[pa.Array], length: int) -> tuple[Bytes, Flags]:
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
        ok &= scores[:, 0] + scores[:, 1] <= length
    return scores, ok


def _numbers(column: pa.Array, read: Callable[[Any], int | None]) -> tuple[Ints, Flags]:
    """Return what `read` makes of each row, with -1 for None, and flag where it succeeds."""
    numbers, choices, ok = read_distinct(column, read)
    found = np.array([-1 if number is None else number for number in numbers], np.int64)
    return found.take(choices), ok


def _read_each(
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
