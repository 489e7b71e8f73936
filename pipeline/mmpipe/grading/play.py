"""Grade how each game was played, turn by turn, and grade one next guess."""

import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from mmpipe.columnar.arrays import lists, to_arrow
from mmpipe.config.run import VerifySpec
from mmpipe.engine import play
from mmpipe.engine.batch import Effort, concatenate
from mmpipe.game.codes import read_guess
from mmpipe.game.history import hard_mode_objection
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import plain
from mmpipe.validate.puzzles import Puzzles


def play_columns(puzzles: Puzzles, spec: VerifySpec) -> dict[str, pa.Array]:
    """Return the columns of `verify.play` for some puzzles of one game.

    Three more are only for the summary: `turns_played`, which counts a last guess that was dropped
    or got no reply, `initial_bits`, which is log2 of the game's codes, and `ran_out`.
    """
    starts, effort = puzzles.histories.starts, Effort(0, "exact", spec.verify.budget_seconds)
    parts, initial_bits = [], np.empty(len(puzzles))
    for rules, histories, at in puzzles.games():
        parts.append(play.grade_turns(rules, histories, effort))
        initial_bits[at] = math.log2(rules.size)
    graded = concatenate(parts)
    measured = (graded.before > 0) & (graded.after > 0)
    ratios = np.divide(graded.before, graded.after, out=np.ones(len(measured)), where=measured)
    expected = graded.expected_bits
    left_out = puzzles.unanswered | (puzzles.won & spec.input.drop_winning_turn)
    return {
        "won": _won(puzzles),
        "consistent": lists(to_arrow(graded.consistent), starts),
        "repeated": lists(to_arrow(graded.repeated), starts),
        "bits": lists(to_arrow(np.log2(ratios), measured), starts),
        "expected_bits": lists(to_arrow(expected, ~np.isnan(expected)), starts),
        "turns_played": to_arrow(np.diff(starts) + left_out),
        "initial_bits": to_arrow(initial_bits),
        "ran_out": to_arrow(graded.ran_out),
    }


def _won(puzzles: Puzzles) -> pa.Array:
    """Say whether the last guess was the secret, where the feedback or a given secret shows it."""
    histories, known = puzzles.histories, puzzles.has_secret | ~puzzles.unanswered
    if puzzles.rules.feedback != "common":
        return to_arrow(puzzles.won, known)
    # With every symbol in common, the guess may still be the secret in another order.
    played = np.flatnonzero((np.diff(histories.starts) > 0) & ~puzzles.unanswered)
    last = histories.starts[played + 1] - 1
    all_common, is_secret = np.zeros((2, len(puzzles)), bool)
    all_common[played] = histories.scores[last, 0] == puzzles.rules.length
    is_secret[played] = (histories.guesses[last] == puzzles.secrets[played]).all(axis=1)
    won = puzzles.won | (all_common & is_secret)
    return to_arrow(won, known & (puzzles.has_secret | ~all_common))


_EFFORT = Effort()


class Grade(BaseModel):
    """How good a guess is, given the turns before it."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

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


def grade_guess(rules: Rules, history: list[tuple[Code, Score]], written: object) -> Grade:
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


def _legal_guess(rules: Rules, history: list[tuple[Code, Score]], written: object) -> Code | None:
    with suppress(Invalid):
        guess = read_guess(plain(written), rules)
        return None if hard_mode_objection(rules, history, guess) else guess
    return None
