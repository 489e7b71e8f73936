"""How many codes fit each puzzle's first turn, which is most of the work of `remaining`.

Renaming the symbols and reordering the positions turns codes into codes, and changes no score.
So one turn leaves as many codes as any other with the same score and the same shape of guess,
as ABBC and FDFA have. A game has few such kinds of turn, and one of each is counted.
"""

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.filters.arrays import first_turns
from mmpipe.engine.filters.layout import Layout
from mmpipe.engine.filters.sweep import sweep
from mmpipe.game.rules import Rules

#: With fewer blocks to visit in the whole batch, sorting out the kinds is not worth its time.
WORTHWHILE = 100_000
LONGEST = 31  # a kind is a bit for each position and five numbers up to this, in an int64


def count_openings(rules: Rules, table: Layout, histories: Histories) -> Ints | None:
    """A count for each puzzle that has a turn, unless this is not the quicker way to them."""
    symmetric = rules.words is None and rules.length <= LONGEST
    if not symmetric or (len(histories) - 1) * len(table.floors) < WORTHWHILE:
        return None
    turns = first_turns(histories)
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    kinds, kind_of_turn = np.unique(_kinds(rules, guesses, scores), return_inverse=True)
    samples = np.empty(len(kinds), np.int64)
    samples[kind_of_turn] = np.arange(len(guesses))
    alone = Histories(np.arange(len(kinds) + 1), guesses[samples], scores[samples])
    return sweep(table, alone, examples=0).counts[kind_of_turn]


def _kinds(rules: Rules, guesses: Bytes, scores: Bytes) -> Ints:
    """A number for each turn. Turns that share one leave equally many codes."""
    symbols = np.ascontiguousarray(guesses.T)
    earlier = np.array([_tally(symbols[:p] == symbols[p]) for p in range(rules.length)])
    # How many symbols are first copies, how many are first or second, and so on, is the shape.
    kinds = np.zeros(len(guesses), np.int64)
    for copies in range(rules.length):
        kinds |= 1 << _tally(earlier <= copies).astype(np.int64)
    numbers = list(scores.T)
    if rules.banned_first >= 0:  # then neither that symbol nor the first position is like the rest
        banned = symbols == rules.banned_first
        numbers += [banned[0], _tally(banned), _tally(symbols == symbols[0])]
    for number in numbers:
        kinds = kinds * (LONGEST + 1) + number
    return kinds


def _tally(flags: Flags) -> Bytes:
    return np.add.reduce(flags, axis=0, dtype=np.uint8)  # type: ignore[no-any-return]
