"""Cardinality constraints ("from `least` to `most` of these cells"), and their propagation.

A cell is a symbol at a position, and a constraint has at most one cell at each position. The first
constraints are the symbols' tallies; the rest are the turns' exact scores. A node of the search is
each symbol's `places`, and a position is open while more than one symbol may stand there.
"""

import numpy as np

from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import NOWHERE, Structs, Uint64s, everywhere, only, size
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
