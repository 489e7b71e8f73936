"""Find a small puzzle's conflict in NumPy alone, so that the report need not load numba."""

import numpy as np

from mmpipe.diagnosis.naming import every_code
from mmpipe.diagnosis.scorers import Pairs, as_scores, standard
from mmpipe.engine.batch import Flags, Histories, History, Ints, code_array
from mmpipe.engine.conflict import deletion_filter
from mmpipe.game.rules import Rules

_MOST_SYMBOLS = 8_000_000
_MOST_TURNS = 50


def quick_conflict(rules: Rules, history: History) -> list[int]:
    """Return a minimal set of contradictory turns, numbered from 1; [] if none or too large."""
    if len(history) > _MOST_TURNS or rules.size * rules.length * len(history) > _MOST_SYMBOLS:
        return []
    if (codes := every_code(rules)) is None:
        return []
    fits = np.empty((len(history), codes.shape[1]), np.bool_)
    for turn, (guess, logged) in enumerate(history):
        guesses = code_array([guess], rules.length).T.repeat(codes.shape[1], axis=1)
        given = as_scores(rules, standard(Pairs(rules, codes, guesses)))
        fits[turn] = (np.array(logged, np.int16)[:, None] == given.T).all(axis=0)
    if fits.all(axis=0).any():
        return []

    def count(asked: Flags, turns: Flags) -> tuple[Ints, Flags]:
        return fits[turns].all(axis=0).sum(keepdims=True), asked

    every_turn = np.ones(len(history), np.bool_)
    conflict, _ = deletion_filter(Histories.of(rules, [history]), every_turn, count)
    return [int(turn) + 1 for turn in np.flatnonzero(conflict)]
