"""Vectorised validation: accept the valid rows of a table, a column at a time.

It never rejects a row. One that it does not accept goes to the model in `game.record`.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, strings, to_arrow
from mmpipe.engine.batch import Flags, Histories, Ints
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Context, read_id
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import MAX_TURNS, Rules
from mmpipe.game.scoring import winning_score
from mmpipe.parsing.json_text import as_text
from mmpipe.read.query import NotColumnar
from mmpipe.validate import vectorised_values
from mmpipe.validate.puzzles import Puzzles, only_turns, per_puzzle


def text_column(column: pa.Array, is_id: bool) -> pa.Array:
    """Convert ids or kept fields to text. Raises Invalid, or ArrowInvalid for broken UTF-8."""
    column = decoded(column)
    if column.type == pa.null():
        return pa.nulls(len(column), pa.string())
    if column.type == pa.string():
        column.validate(full=True)
        return column
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    return strings(list(map(read_id if is_id else as_text, column.to_pylist())))


def validate_columns(
    fields: dict[str, pa.Array], positions: Ints, context: Context
) -> Iterator[Puzzles]:
    """Yield the accepted rows, grouped by their rules. Raises NotColumnar."""
    kind = fields["history"].type
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)):
        raise NotColumnar
    names = [name.lower() for name in kind.value_type.names]
    if "guess" not in names or len(set(names)) < len(names):
        raise NotColumnar
    columns = [fields["history"], decoded(fields["secret"]), decoded(fields["expected"])]
    written, choices = vectorised_values.distinct(fields["rules"])
    games: dict[Rules | None, int] = {}
    numbers = [games.setdefault(_rules(text, context), len(games)) for text in written]
    sizes = [len(positions)]
    if len(games) > 1:
        choices = np.array(numbers, np.min_scalar_type(len(games)))[choices]
        order, sizes = np.argsort(choices, kind="stable"), np.bincount(choices).tolist()
        columns, positions = [column.take(to_arrow(order)) for column in columns], positions[order]
    start = 0
    for rules, size in zip(games, sizes, strict=True):
        rows = slice(start, start := start + size)
        if rules is not None:
            history, secret, expected = (column[rows] for column in columns)
            if len(
                puzzles := _accepted(rules, positions[rows], history, secret, expected, context)
            ):
                yield puzzles


def _rules(written: object, context: Context) -> Rules | None:
    with suppress(Invalid):
        return record_rules(written, context.rules)
    return None


def _accepted(
    rules: Rules,
    positions: Ints,
    history: pa.Array,
    secret: pa.Array,
    expected: pa.Array,
    context: Context,
) -> Puzzles:
    histories, ok = _histories(history, rules, context.pad_zeros)
    secrets, has_secret = vectorised_values.codes(secret, rules, context.pad_zeros)
    if secret.null_count < len(secret):
        ok &= (has_secret & vectorised_values.legal(secrets, rules)) | ~is_valid(secret)
    labels, has_label, label_ok = vectorised_values.labels(expected)
    ok &= label_ok
    if ok.all() and not context.drop_winning_turn:
        return Puzzles(rules, positions, histories, secrets, has_secret, labels, has_label)
    lengths = np.diff(histories.starts)
    kept = np.repeat(ok, lengths)
    if context.drop_winning_turn:
        won = _won(histories, rules)
        kept[histories.starts[1:][won] - 1] = False
        lengths -= won
    histories = only_turns(histories, kept, lengths[ok])
    secrets = secrets.compress(ok, axis=0)
    return Puzzles(
        rules, positions[ok], histories, secrets, has_secret[ok], labels[ok], has_label[ok]
    )


def _histories(history: pa.Array, rules: Rules, pad_zeros: bool) -> tuple[Histories, Flags]:
    offsets = offsets_of(history)
    turns = history.values[offsets[0] : offsets[-1]]
    starts = offsets.astype(np.int64) - offsets[0]
    names = [name.lower() for name in turns.type.names]
    fields = dict(zip(names, map(decoded, turns.flatten()), strict=True))
    guesses, turn_ok = vectorised_values.codes(fields["guess"], rules, pad_zeros)
    scores, score_ok = vectorised_values.scores(fields, rules, len(turns))
    turn_ok &= score_ok
    if rules.strict_guesses:
        turn_ok &= vectorised_values.legal(guesses, rules)
    most = MAX_TURNS if rules.max_turns is None else min(MAX_TURNS, rules.max_turns)
    ok = is_valid(history) & (np.diff(offsets) <= most)
    if not turn_ok.all():
        ok &= per_puzzle(~turn_ok, starts) == 0
    return Histories(starts, guesses, scores), ok


def _won(histories: Histories, rules: Rules) -> Flags:
    """Flag the histories whose last turn is all exact."""
    if (winning := winning_score(rules)) is None:
        return np.zeros(len(histories.starts) - 1, bool)
    won = np.diff(histories.starts) > 0
    last = histories.scores[histories.starts[1:][won] - 1]
    won[won.copy()] = (last == winning).all(axis=1)
    return won
