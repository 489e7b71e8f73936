"""The grade of one next guess, for `Game.grade`."""

import math
from contextlib import suppress

from pydantic import BaseModel, ConfigDict

from mmpipe.engine import play
from mmpipe.engine.batch import Effort
from mmpipe.game.codes import read_guess
from mmpipe.game.faults import Invalid
from mmpipe.game.hard_mode import hard_mode_objection
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.parsing.values import plain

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
