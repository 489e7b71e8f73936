"""Count the codes that fit each puzzle's first turn, which is most of the work of `remaining`.

Scores are unchanged by renaming symbols and reordering positions. So two turns leave equally many
codes if they have the same score and their guesses have the same shape, as ABBC and FDFA do. A game
has few such kinds of turn, and only one of each kind is counted.
"""

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.filters.arrays import first_turns
from mmpipe.engine.filters.code_table import CodeTable
from mmpipe.engine.filters.sweep import sweep
from mmpipe.game.rules import Rules

#: With fewer blocks to visit in the whole batch, grouping the turns costs more than it saves.
MIN_VISITS = 100_000
LONGEST = 31  # a kind is a bit for each position and five numbers up to this, in an int64


def count_first_turns(rules: Rules, table: CodeTable, histories: Histories) -> Ints | None:
    """Return a count for each puzzle that has a turn, or None if symmetry would save no time."""
    symmetric = rules.words is None and rules.length <= LONGEST
    if not symmetric or (len(histories) - 1) * len(table.min_keys) < MIN_VISITS:
        return None
    turns = first_turns(histories)
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    kinds, kind_of_turn = np.unique(_kinds(rules, guesses, scores), return_inverse=True)
    samples = np.empty(len(kinds), np.int64)
    samples[kind_of_turn] = np.arange(len(guesses))
    alone = Histories(np.arange(len(kinds) + 1), guesses[samples], scores[samples])
    return sweep(table, alone, examples=0).counts[kind_of_turn]


def _kinds(rules: Rules, guesses: Bytes, scores: Bytes) -> Ints:
    """Number each turn by its kind. Turns of one kind leave equally many codes."""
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
