"""Cardinality constraints ("from `least` to `most` of these cells"), and their propagation.

A cell is a symbol at a position, and a constraint has at most one cell at each position. The first
constraints are the symbols' tallies; the rest are the turns' exact scores. A node of the search is
each symbol's `places`, and a position is open while more than one symbol may stand there.
"""

import math

import numpy as np

from mmpipe.engine.batch import Ints
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import (
    NOWHERE,
    ONE,
    Structs,
    Uint64s,
    capped_product,
    capped_sum,
    everywhere,
    first,
    only,
    size,
)
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.game.rules import MAX_LENGTH

CONSTRAINT = np.dtype(
    [
        ("least", np.int64),
        ("most", np.int64),
        # At the current node: the open positions whose cell is still possible, and the range for
        # those alone. A constraint that no choice of them can break does not bind.
        ("open", np.uint64),
        ("need", np.int64),
        ("room", np.int64),
        ("binds", np.bool_),
        ("tightness", np.float64),  # how little its number of cells is expected to vary
        ("cells", np.uint16, MAX_LENGTH),  # at each position: symbol * length + position
    ],
    align=True,
)


@inlined
def init_constraints(puzzle: Puzzle, constraints: Structs, where: Uint64s) -> None:
    """Fill in the constraints, and `where` (constraint, symbol): each one's cells, by symbol."""
    symbols = len(puzzle.places)
    for c in range(len(constraints)):
        for p in range(puzzle.length):
            symbol = c if c < symbols else np.int64(puzzle.guesses[c - symbols, p])
            constraints[c]["cells"][p] = symbol * puzzle.length + p
            where[c, symbol] |= only(p)
        if c >= symbols:
            constraints[c]["least"] = constraints[c]["most"] = puzzle.exact[c - symbols]


@inlined
def propagate(
    length: int, constraints: Structs, where: Uint64s, places: Uint64s
) -> tuple[bool, np.uint64]:
    """Remove the places that the constraints rule out, until nothing changes.

    Return whether a code may still fit, and the open positions.
    """
    symbols = len(places)
    while True:
        filled = open_positions = NOWHERE
        for symbol in range(symbols):
            open_positions |= filled & places[symbol]
            filled |= places[symbol]
        if filled != everywhere(length):
            return False, NOWHERE

        changed = False
        for c in range(len(constraints)):
            constraint = constraints[c]
            possible = NOWHERE
            if c < symbols:
                possible = places[c]
            else:
                for symbol in range(symbols):
                    possible |= places[symbol] & where[c, symbol]
            undecided, placed = possible & open_positions, size(possible & ~open_positions)
            need, room = constraint["least"] - placed, constraint["most"] - placed
            if room < 0 or need > min(room, size(undecided)):
                return False, NOWHERE
            constraint["open"] = undecided
            constraint["need"], constraint["room"] = max(need, 0), min(room, size(undecided))
            constraint["binds"] = (need > 0) | (room < size(undecided))
            if undecided and (room == 0 or need == size(undecided)):
                # It can take none of its open cells, or it must take them all.
                flip = NOWHERE if room == 0 else ~NOWHERE
                for symbol in range(symbols):
                    places[symbol] &= ~(undecided & (where[c, symbol] ^ flip))
                changed = True
        if not changed:
            return _tallies_add_up(constraints[:symbols], size(open_positions)), open_positions


@inlined
def _tallies_add_up(tallies: Structs, positions: int) -> bool:
    """Return whether the symbols can meet their tallies in this many positions, and fill them all.

    Where every position allows the same symbols, a code then exists, so no branch is a dead end.
    """
    need = room = 0
    for symbol in range(len(tallies)):
        need += tallies[symbol]["need"]
        room += tallies[symbol]["room"]
    return need <= positions <= room


@inlined
def check_common(puzzle: Puzzle, places: Uint64s, open_positions: np.uint64) -> tuple[bool, bool]:
    """Return whether the common scores can still be met, and whether they are sure to be."""
    held, common, reach = puzzle.held, puzzle.common, puzzle.reach
    sure = True
    for turn in range(len(common)):
        low = high = 0
        for symbol in range(len(places)):
            low += min(size(places[symbol] & ~open_positions) * reach, held[turn, symbol])
            high += min(size(places[symbol]) * reach, held[turn, symbol])
        if not low <= common[turn] <= min(high, low + size(open_positions) * reach):
            return False, False
        sure &= low == high
    return True, sure


# Counting the ways to fill a node's open positions directly, once every turn is sure to be met


#: Scratch space has a count for each subset of this many positions.
SUBSET_BITS = 10
CHOOSE = np.array([[math.comb(n, k) for k in range(MAX_LENGTH + 1)] for n in range(MAX_LENGTH + 1)])


@inlined
def count_fillings(
    tallies: Structs, places: Uint64s, open_positions: np.uint64, ways: Ints
) -> tuple[int, int]:
    """Return the count under the symbols' tallies (-1 if there is no quick way), and the work."""
    free = distinct = True
    for symbol in range(len(tallies)):
        free &= not tallies[symbol]["binds"]
        distinct &= tallies[symbol]["room"] <= 1
    positions = size(open_positions)
    if free:
        return _independently(places, open_positions), len(places) * positions
    if are_alike(places, open_positions):
        return _by_number(tallies, positions, ways), len(places) * positions**2
    if distinct and positions <= SUBSET_BITS:
        return _by_subset(places, tallies, open_positions, ways), len(
            places
        ) * positions << positions
    return -1, 0


@inlined
def are_alike(places: Uint64s, positions: np.uint64) -> bool:
    """Whether the same symbols may stand at each of these positions."""
    alike = True
    for symbol in range(len(places)):
        shared = places[symbol] & positions
        alike &= (shared == 0) | (shared == positions)
    return alike


@inlined
def _independently(places: Uint64s, open_positions: np.uint64) -> int:
    """Count when no tally binds: the product of each position's number of choices."""
    ways = 1
    while open_positions:
        choices = 0
        for symbol in range(len(places)):
            choices += size(places[symbol] & only(first(open_positions)))
        ways = capped_product(ways, choices)
        open_positions &= open_positions - ONE
    return ways


@inlined
def _by_number(tallies: Structs, positions: int, ways: Ints) -> int:
    """Count when all positions allow the same symbols.

    `ways[n]` is the number of ways in which the symbols so far can fill n given positions.
    """
    for n in range(positions + 1):
        ways[n] = n == 0
    for symbol in range(len(tallies)):
        for n in range(positions, -1, -1):
            total = 0
            for copies in range(tallies[symbol]["need"], min(tallies[symbol]["room"], n) + 1):
                total = capped_sum(total, capped_product(CHOOSE[n, copies], ways[n - copies]))
            ways[n] = total
    return int(ways[positions])


@inlined
def _by_subset(places: Uint64s, tallies: Structs, open_positions: np.uint64, ways: Ints) -> int:
    """Count when no symbol may come twice, by dynamic programming over subsets of positions.

    `ways[s]` is the number of ways in which the symbols so far can fill subset s.
    """
    subsets = 1 << size(open_positions)
    for subset in range(subsets):
        ways[subset] = subset == 0
    for symbol in range(len(tallies)):
        own, rest = 0, places[symbol] & open_positions  # its places, numbered among the open ones
        while rest:
            own |= 1 << size(open_positions & (only(first(rest)) - ONE))
            rest &= rest - ONE
        for subset in range(subsets - 1 if own else -1, -1, -1):
            total = 0 if tallies[symbol]["need"] else ways[subset]
            rest = np.uint64(subset & own)
            while rest:
                total = capped_sum(total, ways[np.uint64(subset) ^ only(first(rest))])
                rest &= rest - ONE
            ways[subset] = total
    return int(ways[subsets - 1])
