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

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.arithmetic import Structs, Uint64s
from mmpipe.engine.search.puzzle import Puzzle

GUARD_BIT = 0x80  # stays set until a budget is overspent
ALL_GUARD_BITS = np.uint64(0x8080808080808080)
#: A tally that a symbol may have, and the most copies that it can stand for.
OPTION = np.dtype([("symbol", np.uint64), ("tally", np.int64), ("room", np.int64)])


def caps_of(puzzle: Puzzle) -> Ints:
    """Return, for each symbol, the tally past which no common score changes."""
    caps = np.empty(len(puzzle.places), np.int64)
    find_caps(puzzle.held, puzzle.reach, puzzle.least, puzzle.most, caps)
    return caps


class Walk(NamedTuple):
    """The state of an enumeration. Each depth has one symbol."""

    depth: Ints  # (1,); -1 once the walk is over
    options: Structs  # (option,)
    starts: Ints  # (depth + 1,): the options at depth d are `starts[d]:starts[d + 1]`
    cursors: Ints  # (depth + 1,): the next option
    costs: Uint64s  # (option, word)
    budgets: Uint64s  # (depth + 1, word): what is left before that depth
    cost_bytes: Bytes  # (option, budget): a view of `costs`
    first_budgets: Bytes  # (budget,): a view of `budgets[0]`

    @staticmethod
    def blank(symbols: int, turns: int, options: int) -> "Walk":
        """Allocate a walk with room for this many common scores and options."""
        words = 3 * turns // 8 + 1
        costs = np.empty((options, words), np.uint64)
        budgets = np.empty((symbols + 1, words), np.uint64)
        return Walk(
            np.empty(1, np.int64),
            np.empty(options, OPTION),
            np.empty(symbols + 1, np.int64),
            np.empty(symbols + 1, np.int64),
            costs,
            budgets,
            costs.view(np.uint8),
            budgets[0].view(np.uint8),
        )


class Profiles:
    """A resumable depth-first enumeration of a puzzle's profiles."""

    def __init__(self, puzzle: Puzzle, caps: Ints, begun: Walk | None = None) -> None:
        if begun is None:
            begun = Walk.blank(len(caps), len(puzzle.common), sum(caps.tolist()) + len(caps))
            begin_walk(puzzle, caps, begun)
        self._puzzle, self._walk = puzzle, begun
        self.finished = bool(begun.depth[0] < 0)

    def take(self, most: int, quota: int) -> tuple[Bytes, int]:
        """Return the next profiles, as (profile, symbol), and the work that they took."""
        found = np.empty((most, len(self._puzzle.places)), np.uint8)
        count, work = walk_on(self._puzzle, self._walk, found, quota)
        self.finished = bool(self._walk.depth[0] < 0)
        return found[:count], work


@kernel
def find_caps(held: Bytes, reach: int, least: Ints, most: Ints, caps: Ints) -> None:
    for symbol in range(len(caps)):
        cap = least[symbol]
        for turn in range(len(held)):
            cap = max(cap, (held[turn, symbol] + reach - 1) // reach)
        caps[symbol] = min(cap, most[symbol])


@kernel
def begin_walk(puzzle: Puzzle, caps: Ints, walk: Walk) -> None:
    """List each depth's options with their costs, and go to the start.

    The most guessed symbols come first, because they spend budgets soonest; and tallies near the
    average come first, because most codes have them.
    """
    length, turns = puzzle.length, len(puzzle.common)
    options, starts, costs, budgets = walk.options, walk.starts, walk.cost_bytes, walk.first_budgets
    guessed = walk.cursors[:-1]  # which are free until the walk begins
    for symbol in range(len(caps)):
        guessed[symbol] = 0
    for budget in range(8 * _words(puzzle)):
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
            for budget in range(3 * turns, 8 * _words(puzzle)):
                costs[option, budget] = tally if budget == 3 * turns else 0
            option += 1
        starts[depth + 1] = option
    walk.depth[0] = walk.cursors[0] = 0


@inlined
def _words(puzzle: Puzzle) -> int:
    """Return how many words hold the budgets: three for each common score, and the length."""
    return 3 * len(puzzle.common) // 8 + 1


@inlined
def _take_largest(counts: Ints) -> int:
    largest = 0
    for i in range(len(counts)):
        largest = i if counts[i] > counts[largest] else largest
    counts[largest] = -1
    return largest


@kernel
def walk_on(puzzle: Puzzle, walk: Walk, found: Bytes, quota: int) -> tuple[int, int]:
    """Go depth first until `found` is full or the quota is spent; return (found, work)."""
    options, starts, cursors = walk.options, walk.starts, walk.cursors
    costs, budgets, words = walk.costs, walk.budgets, _words(puzzle)
    symbols, depth = len(puzzle.places), walk.depth[0]
    count = work = 0
    while depth >= 0 and count < len(found) and work < quota:
        if depth == symbols:
            room = 0
            for d in range(symbols):
                chosen = options[cursors[d] - 1]
                found[count, chosen["symbol"]] = chosen["tally"]
                room += chosen["room"]
            count += room >= puzzle.length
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
    walk.depth[0] = depth
    return count, work
