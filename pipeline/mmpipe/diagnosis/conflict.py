"""Find the conflict of a small puzzle, for the boards of a run without `explain`."""

import numpy as np

from mmpipe.engine.batch import Flags, Histories, History, Ints, code_array
from mmpipe.engine.conflict import deletion_filter
from mmpipe.engine.reference import all_codes
from mmpipe.game.rules import Rules

_MOST_SYMBOLS = 8_000_000
_MOST_TURNS = 50


def quick_conflict(rules: Rules, history: History) -> list[int]:
    """Return a minimal set of contradictory turns, numbered from 1; [] if none or too large."""
    if len(history) > _MOST_TURNS or rules.size * rules.length * len(history) > _MOST_SYMBOLS:
        return []
    from mmpipe.engine.rescore import fits  # it loads numba

    codes, puzzle = code_array(list(all_codes(rules)), rules.length), Histories.of(rules, [history])
    turns = (np.full(len(codes), turn) for turn in range(len(history)))
    fitting = np.array([fits(rules, codes, puzzle, turn, turn + 1) for turn in turns])
    if fitting.all(axis=0).any():
        return []

    def count(asked: Flags, turns: Flags) -> tuple[Ints, Flags]:
        return fitting[turns].all(axis=0).sum(keepdims=True), asked

    conflict, _ = deletion_filter(puzzle, np.ones(len(history), np.bool_), count)
    return [int(turn) + 1 for turn in np.flatnonzero(conflict)]
