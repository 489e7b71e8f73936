"""Vectorised validation: accept the valid rows of a table, a column at a time.

It never rejects a row. One that it does not accept goes to the model in `game.record`.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import is_valid, to_arrow
from mmpipe.columnar.distinct import distinct
from mmpipe.engine.batch import Flags, Histories, Ints
from mmpipe.engine.rescore import score_all
from mmpipe.game.faults import Invalid
from mmpipe.game.record import Context
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import ABSENT, EXACT, MAX_TURNS, Rules
from mmpipe.game.scoring import winning_score
from mmpipe.parsing.values import absent
from mmpipe.read.query_columns import items_of
from mmpipe.validate import vectorised_values
from mmpipe.validate.mapping import MappedColumns
from mmpipe.validate.puzzles import Puzzles, only_turns, per_puzzle
from mmpipe.validate.vectorised_turns import parse_turns, turn_lists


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
        return record_rules(None if absent(written) else written, context.rules)
    return None


def _accepted(
    rules: Rules, fields: dict[str, pa.Array], positions: Ints, ok: Flags, context: Context
) -> Puzzles:
    """Return the rows of one game that are `ok` so far, and valid."""
    secret, rows = fields["secret"], len(positions)
    secrets, has_secret = vectorised_values.codes(secret, rules, context.pad_zeros)
    if secret.null_count < rows:
        ok = ok & ((has_secret & vectorised_values.legal(secrets, rules)) | ~is_valid(secret))
    labels, has_label, label_ok = vectorised_values.labels(fields["expected"])
    counts, count_ok = vectorised_values.counts(fields.get("expected_count", pa.nulls(rows)))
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
        turns.ok[:] &= vectorised_values.legal(turns.guesses, rules)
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
