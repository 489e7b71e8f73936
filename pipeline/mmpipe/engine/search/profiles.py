"""Enumerate the profiles (vectors of symbol counts) that meet every common score.

Common scores depend only on a code's tallies, and not on any copy of a symbol past that symbol's
`cap`. A code's profile is its tallies, each cut at its cap: every code has exactly one.

The enumeration, a depth-first "walk", prunes by keeping budgets. A guess has `common` symbols that
the code shares and `length - common` that it lacks. Each symbol's tally spends some of both, and
both add up to the length, so a profile that overspends neither meets the score exactly. Two more
budgets only cut the walk short: the code's `length - common` symbols that the guess lacks, and its
length.

A budget is one byte, eight to a word. Budgets and costs are at most 64, and each byte starts with
its top bit set: overspending clears that bit and never borrows from the next byte.
"""

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import bare_kernel, inlined
from mmpipe.engine.search.arithmetic import Structs, Uint64s
from mmpipe.engine.search.puzzle import Puzzle

GUARD_BIT = 0x80  # stays set until a budget is overspent
ALL_GUARD_BITS = np.uint64(0x8080808080808080)
#: A tally that a symbol may have, and the most copies that it can stand for.
OPTION = np.dtype([("symbol", np.uint64), ("tally", np.int64), ("room", np.int64)])


def caps_of(puzzle: Puzzle) -> Ints:
    """Return, for each symbol, the tally past which no common score changes."""
    caps = np.empty(len(puzzle.places), np.int64)
    _find_caps(puzzle.held, puzzle.reach, puzzle.least, puzzle.most, caps)
    return caps


class Profiles:
    """A resumable depth-first enumeration of a puzzle's profiles."""

    def __init__(self, puzzle: Puzzle, caps: Ints) -> None:
        symbols, words = len(caps), (3 * len(puzzle.common) + 8) // 8
        options = sum(caps.tolist()) + symbols
        self.finished = False
        self._length, self._depth = puzzle.length, 0
        self._options = np.empty(options, OPTION)
        self._starts = np.empty(symbols + 1, np.int64)
        self._costs = np.zeros((options, words), np.uint64)
        self._budgets = np.zeros((symbols + 1, words), np.uint64)
        self._cursors = np.zeros(symbols + 1, np.int64)
        costs, budgets = self._costs.view(np.uint8), self._budgets[0].view(np.uint8)
        _list_options(
            puzzle, caps, np.zeros(symbols, np.int64), self._options, self._starts, costs, budgets
        )

    def take(self, most: int, quota: int) -> tuple[Bytes, int]:
        """Return the next profiles, as (profile, symbol), and the work that they took."""
        found = np.empty((most, len(self._starts) - 1), np.uint8)
        self._depth, count, work = _walk(
            self._length,
            self._options,
            self._starts,
            self._costs,
            self._budgets,
            self._cursors,
            self._depth,
            found,
            quota,
        )
        self.finished = self._depth < 0
        return found[:count], work


@bare_kernel
def _find_caps(held: Bytes, reach: int, least: Ints, most: Ints, caps: Ints) -> None:
    for symbol in range(len(caps)):
        cap = least[symbol]
        for turn in range(len(held)):
            cap = max(cap, (held[turn, symbol] + reach - 1) // reach)
        caps[symbol] = min(cap, most[symbol])


@bare_kernel
def _list_options(
    puzzle: Puzzle,
    caps: Ints,
    guessed: Ints,
    options: Structs,
    starts: Ints,
    costs: Bytes,
    budgets: Bytes,
) -> None:
    """List the options at depth d in `starts[d]:starts[d + 1]`, with their costs (option, budget).

    Each depth has one symbol. The most guessed come first, because they spend budgets soonest; and
    tallies near the average come first, because most codes have them. `guessed` starts as zeros.
    """
    length, turns = puzzle.length, len(puzzle.common)
    for budget in range(len(budgets)):
        budgets[budget] = GUARD_BIT
    for turn in range(turns):
        budgets[3 * turn] += puzzle.common[turn]
        budgets[3 * turn + 1] += length - puzzle.common[turn]
        budgets[3 * turn + 2] += length - puzzle.common[turn]
        for symbol in range(len(caps)):
            guessed[symbol] += puzzle.held[turn, symbol]
    budgets[3 * turns] += length

    option = starts[0] = 0
    for depth in range(len(caps)):
        symbol = _take_largest(guessed)
        cap = caps[symbol]
        average = min(length // len(caps), cap)
        for step in range(2 * cap + 1):
            tally = average + (step + 1) // 2 if step % 2 else average - step // 2
            if not puzzle.least[symbol] <= tally <= cap:
                continue
            options[option]["symbol"], options[option]["tally"] = symbol, tally
            options[option]["room"] = puzzle.most[symbol] if tally == cap else tally
            for turn in range(turns):
                held = puzzle.held[turn, symbol]
                shared = min(tally * puzzle.reach, held)
                costs[option, 3 * turn] = shared
                costs[option, 3 * turn + 1] = held - shared
                costs[option, 3 * turn + 2] = tally - shared if puzzle.reach == 1 else 0
            costs[option, 3 * turns] = tally
            option += 1
        starts[depth + 1] = option


@inlined
def _take_largest(counts: Ints) -> int:
    largest = 0
    for i in range(len(counts)):
        largest = i if counts[i] > counts[largest] else largest
    counts[largest] = -1
    return largest


@bare_kernel
def _walk(
    length: int,
    options: Structs,
    starts: Ints,
    costs: Uint64s,
    budgets: Uint64s,
    cursors: Ints,
    depth: int,
    found: Bytes,
    quota: int,
) -> tuple[int, int, int]:
    """Go depth first until `found` is full or the quota is spent; return (depth, found, work).

    `cursors[d]` is the next option at depth d and `budgets[d]` what is left before it, for each d
    up to `depth`. The walk is over at a depth of -1.
    """
    symbols, words = len(starts) - 1, costs.shape[1]
    count = work = 0
    while depth >= 0 and count < len(found) and work < quota:
        if depth == symbols:
            room = 0
            for d in range(symbols):
                chosen = options[cursors[d] - 1]
                found[count, chosen["symbol"]] = chosen["tally"]
                room += chosen["room"]
            count += room >= length
            work += symbols
            depth -= 1
        elif cursors[depth] == starts[depth + 1]:
            depth -= 1
        else:
            option, guards = cursors[depth], ALL_GUARD_BITS
            cursors[depth] += 1
            for word in range(words):
                left = budgets[depth + 1, word] = budgets[depth, word] - costs[option, word]
                guards &= left
            work += 8 + words
            if guards == ALL_GUARD_BITS:
                depth += 1
                cursors[depth] = starts[depth]
    return depth, count, work
