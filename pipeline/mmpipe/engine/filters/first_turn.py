"""Share the work on first turns, which is most of the work of `remaining` and `expected_bits`.

Scores are unchanged by renaming symbols and reordering positions. So two turns leave equally many
codes if they have the same score and their guesses have the same shape, as ABBC and FDFA do. A game
has few such kinds of turn, and only one of each kind is counted.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.filters.code_table import CodeTable
from mmpipe.engine.filters.sweep import sweep
from mmpipe.game.rules import Rules

#: With fewer blocks to visit in the whole batch, grouping the turns costs more than it saves.
MIN_VISITS = 100_000
LONGEST = 31  # a kind is a bit for each position and five numbers up to this, in an int64


def count_first_turns(rules: Rules, table: CodeTable, histories: Histories) -> Ints | None:
    """Return a count for each puzzle that has a turn, or None if symmetry would save no time."""
    if not _is_symmetric(rules) or (len(histories) - 1) * len(table.min_keys) < MIN_VISITS:
        return None
    turns = histories.first_turns
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    samples, kind_of_turn = _group(_kinds(rules, guesses, scores))
    alone = Histories(np.arange(len(samples) + 1), guesses[samples], scores[samples])
    return sweep(table, alone, examples=0).counts[kind_of_turn]


def group_guesses(rules: Rules, guesses: Bytes) -> tuple[Ints, Ints]:
    """Group first guesses that split the codes alike.

    Return the index of one guess of each group, and each guess's group.
    """
    if _is_symmetric(rules):
        return _group(_kinds(rules, guesses, scores=guesses[:, :0]))
    if rules.length < 8:  # then a guess fits an int64, which sorts much faster than a string
        return _group(guesses @ (256 ** np.arange(rules.length)))
    return _group(guesses.view(f"S{rules.length}").ravel())


def _is_symmetric(rules: Rules) -> bool:
    return rules.words is None and rules.length <= LONGEST


def _group(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the index of one item for each distinct key, and each item's place among those."""
    distinct, group_of_item = np.unique(keys, return_inverse=True)
    samples = np.empty(len(distinct), np.int64)
    samples[group_of_item] = np.arange(len(keys))
    return samples, group_of_item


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
