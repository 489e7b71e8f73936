"""Count the ways to fill a node's open positions directly, once every turn is sure to be met."""

import math

import numpy as np

from mmpipe.engine.batch import Ints
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import (
    ONE,
    Structs,
    Uint64s,
    capped_product,
    capped_sum,
    first,
    only,
    size,
)
from mmpipe.game.rules import MAX_LENGTH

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
