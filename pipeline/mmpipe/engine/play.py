"""Grade the guesses of a game: what each could have known, and how much it stood to learn."""

import threading
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import (
    Effort,
    Floats,
    Histories,
    History,
    Play,
    size_or_unknown,
)
from mmpipe.engine.feedback import number_of_scores, revealed
from mmpipe.engine.filters.arrays import first_turns, longest
from mmpipe.engine.filters.code_table import VISITS_PER_CALL, CodeTable
from mmpipe.engine.filters.entropy import EntropyBuffers, follow, new_buffers
from mmpipe.engine.filters.first_turn import group_guesses
from mmpipe.engine.filters.tables import TABLES
from mmpipe.engine.filters.words import LONGEST_MARKS
from mmpipe.engine.guesses import check_guesses
from mmpipe.engine.play_by_solving import PrefixSolver, follow_by_solving
from mmpipe.game.rules import Code, Rules


class GuessGrade(NamedTuple):
    """The grade of a next guess, in the terms of `Play`."""

    remaining: int  # the codes left before it; -1 if not established
    consistent: bool
    repeated: bool
    expected_bits: float  # NaN if not established


def grade_turns(rules: Rules, histories: Histories, effort: Effort) -> Play:
    """Grade every turn. Without a table, each puzzle has a budget of its own for this."""
    if (table := _table(rules, histories)) is None:
        after, bits, ran_out = follow_by_solving(rules, histories, effort)
        histories = histories.slice(0, len(ran_out))
    else:
        bits, ran_out = _opening_bits(rules, table, histories), np.zeros(len(histories), np.bool_)
        after = follow(rules, table, _buffers(rules, table), histories, bits)
    before = np.roll(after, 1)
    before[first_turns(histories)] = size_or_unknown(rules)
    return Play(before, after, *check_guesses(rules, histories), bits, ran_out)


def grade_guess(rules: Rules, history: History, guess: Code | None, effort: Effort) -> GuessGrade:
    """Grade one next guess. For None, a guess that could not be read, only count the codes left.

    Threads may call it at once. As in `Histories`, every score must be in range.
    """
    unscored = guess or bytes(rules.length), (0,) * rules.score_width
    game, turns = Histories.of(rules, [[*history, unscored]]), len(history)
    if (table := _table(rules, game)) is None:
        solver = PrefixSolver(rules, game.guesses, game.scores, effort.budget_seconds)
        remaining = solver.count(turns)
        expected = solver.expected_bits(turns, remaining) if guess else np.nan
    else:
        bits = np.zeros(turns + 1)
        bits[turns] = np.nan if guess else 0.0
        after = follow(rules, table, _buffers(rules, table), game, bits)
        remaining, expected = after.item(turns - 1) if turns else rules.size, bits.item(turns)
    if guess is None:
        return GuessGrade(remaining, False, False, np.nan)
    consistent, repeated = check_guesses(rules, game)
    return GuessGrade(remaining, consistent.item(turns), repeated.item(turns), expected)


def _opening_bits(rules: Rules, table: CodeTable, histories: Histories) -> Floats:
    """Return the entropy of each first guess, from one guess of its kind, and NaN for other turns.

    A first guess splits every code of the game, so it would be most of the work.
    """
    bits, firsts = np.full(len(histories.guesses), np.nan), first_turns(histories)
    if len(firsts) > 1:
        samples, groups = group_guesses(rules, histories.guesses.take(firsts, axis=0))
        turns, openings = firsts[samples], np.full(len(samples), np.nan)
        starts = np.arange(len(turns) + 1)
        alone = Histories(starts, histories.guesses[turns], histories.scores[turns])
        follow(rules, table, _buffers(rules, table), alone, openings)
        bits[firsts] = openings[groups]
    return bits


def _table(rules: Rules, histories: Histories) -> CodeTable | None:
    """Return the table that can follow these games, if there is one."""
    if revealed(rules).marks and rules.length > LONGEST_MARKS:
        return None
    # Without a table, each score that a guess might get would be a puzzle to solve.
    table = TABLES.get(rules, len(histories.guesses) * number_of_scores(rules))
    # A kernel cannot be stopped midway through a puzzle, so it only gets those that are soon done.
    if table is None or longest(histories) * len(table.min_keys) > VISITS_PER_CALL:
        return None
    return table


_LAST = threading.local()


def _buffers(rules: Rules, table: CodeTable) -> EntropyBuffers:
    """Return this thread's buffers for a game. Making them takes longer than grading a guess."""
    if getattr(_LAST, "rules", None) is not rules:
        _LAST.buffers, _LAST.rules = new_buffers(rules, table), rules
    buffers: EntropyBuffers = _LAST.buffers
    return buffers
