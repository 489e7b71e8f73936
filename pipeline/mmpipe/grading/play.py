"""Grade how each game was played, turn by turn, and grade or choose one next guess."""

import math
from contextlib import suppress
from typing import get_args

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict

from mmpipe.columnar.arrays import lists, to_arrow
from mmpipe.config.run import VerifySpec
from mmpipe.engine import play
from mmpipe.engine.batch import Effort, Floats, History, concatenate
from mmpipe.engine.best import Strategy, best_guess, with_best_bits
from mmpipe.errors import ConfigError
from mmpipe.game.codes import read_guess
from mmpipe.game.history import hard_mode_objection
from mmpipe.game.rules import Code, Rules
from mmpipe.game.scoring import winning_score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.settings import Documented
from mmpipe.parsing.values import plain, shown
from mmpipe.validate.puzzles import Puzzles


def play_columns(puzzles: Puzzles, spec: VerifySpec) -> dict[str, pa.Array]:
    """Return the columns of `verify.play` for some puzzles of one game.

    Three more are only for the summary: `turns_played`, which counts a last guess that was dropped
    or got no reply, `initial_bits`, which is log2 of the game's codes, and `ran_out`.
    """
    starts, effort = puzzles.histories.starts, Effort(0, "exact", spec.verify.budget_seconds)
    parts, initial_bits = [], np.empty(len(puzzles))
    seeks_best = spec.verify.play == "best"
    for rules, histories, at in puzzles.games():
        part = play.grade_turns(rules, histories, effort)
        parts.append(with_best_bits(rules, histories, effort, part) if seeks_best else part)
        initial_bits[at] = math.log2(rules.size)
    graded = concatenate(parts)
    measured = (graded.before > 0) & (graded.after > 0)
    ratios = np.divide(graded.before, graded.after, out=np.ones(len(measured)), where=measured)
    left_out = puzzles.unanswered | (puzzles.won & spec.input.drop_winning_turn)
    return {
        "won": _won(puzzles),
        "consistent": lists(to_arrow(graded.consistent), starts),
        "repeated": lists(to_arrow(graded.repeated), starts),
        "bits": lists(to_arrow(np.log2(ratios), measured), starts),
        "expected_bits": lists(_nan_as_null(graded.expected_bits), starts),
        **({"best_bits": lists(_nan_as_null(graded.best_bits), starts)} if seeks_best else {}),
        "turns_played": to_arrow(np.diff(starts) + left_out),
        "initial_bits": to_arrow(initial_bits),
        "ran_out": to_arrow(graded.ran_out),
    }


def _nan_as_null(values: Floats) -> pa.Array:
    return to_arrow(values, ~np.isnan(values))


def _won(puzzles: Puzzles) -> pa.Array:
    """Say whether the last guess was the secret, where the feedback or a given secret shows it.

    A game that goes on after a win is not a loss: its turns may be logged in another order.
    """
    rules, histories, won = puzzles.rules, puzzles.histories, puzzles.won.copy()
    known = puzzles.has_secret | ~puzzles.unanswered
    owners, places = histories.owners_and_places()
    winning = (histories.scores == (winning_score(rules) or rules.length)).all(axis=1)
    if rules.feedback == "common":
        # With every symbol in common, the guess may still be the secret in another order.
        last = (places == np.diff(histories.starts)[owners] - 1) & ~puzzles.unanswered[owners]
        known[owners[winning & last & ~puzzles.has_secret[owners]]] = False
        is_secret = (histories.guesses == puzzles.secrets[owners]).all(axis=1)
        winning &= puzzles.has_secret[owners] & is_secret
        won[owners[winning & last]] = True
    known[owners[winning & ~won[owners]]] = False
    return to_arrow(won, known)


# One next guess


_EFFORT = Effort()


class Grade(Documented):
    """How good a guess is, given the turns before it."""

    model_config = ConfigDict(frozen=True)

    legal: bool
    """The rules allow the guess. If not, it is neither consistent nor repeated."""
    consistent: bool
    """The guess could be the secret."""
    repeated: bool
    """The guess was made before."""
    remaining: int | None
    """The codes left before the guess; None if not established."""
    expected_bits: float | None
    """The entropy of the guess's score over those codes; None if illegal or not established."""


def grade_guess(rules: Rules, history: History, written: object) -> Grade:
    """Grade a guess as a player wrote it, after a valid history."""
    guess = _legal_guess(rules, history, written)
    found = play.grade_guess(rules, history, guess, _EFFORT)
    return Grade(
        legal=guess is not None,
        consistent=found.consistent,
        repeated=found.repeated,
        remaining=found.remaining if found.remaining >= 0 else None,
        expected_bits=None if math.isnan(found.expected_bits) else found.expected_bits,
    )


def _legal_guess(rules: Rules, history: History, written: object) -> Code | None:
    with suppress(Invalid):
        guess = read_guess(plain(written), rules)
        if _has_a_turn_left(rules, history) and not hard_mode_objection(rules, history, guess):
            return guess
    return None


def _has_a_turn_left(rules: Rules, history: History) -> bool:
    return rules.max_turns is None or len(history) < rules.max_turns


class BestGuess(Documented):
    """The best legal guess, given the turns before it."""

    model_config = ConfigDict(frozen=True)

    guess: str
    expected_bits: float
    """The entropy of its score over the codes left."""
    worst_case: int
    """The most codes that its score could leave."""


def choose_guess(
    rules: Rules, history: History, strategy: Strategy, seconds: float
) -> BestGuess | None:
    """Return the best guess after a valid history, if there is one and it is found in time."""
    if strategy not in get_args(Strategy):
        raise ConfigError(f"strategy must be entropy or minimax, not {shown(strategy)}")
    if not _has_a_turn_left(rules, history):
        return None
    if (found := best_guess(rules, history, strategy, seconds)) is None:
        return None
    guess = rules.format_code(found.guess)
    return BestGuess(guess=guess, expected_bits=found.expected_bits, worst_case=found.worst_case)
