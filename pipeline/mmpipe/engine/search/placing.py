"""Find the codes that have given profiles, by backtracking with constraint propagation.

A node either fails, or is counted, or splits on one cell: first with that cell, then without it.
Only the first half goes a level deeper, and it fills a position, so the stack is never deeper than
the length.
"""

import math
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.puzzle import (
    NOWHERE,
    ONE,
    Puzzle,
    Structs,
    capped_product,
    capped_sum,
    everywhere,
    first,
    only,
    size,
)
from mmpipe.engine.search.weights import (
    CELL,
    OPEN_CELL,
    POSITION,
    choose_branch,
    list_open_cells,
    weigh,
)
from mmpipe.game.rules import MAX_LENGTH

#: With fewer open cells than this, the Lagrangian bound costs more than it saves.
WEIGH_FROM = 8

#: `depth` nodes are on the stack; with none, the next profile is due.
PROGRESS = np.dtype([(name, np.int64) for name in ("count", "kept", "depth", "work")])


class SearchTree(NamedTuple):
    """The state that a search keeps between slices of work, and its scratch buffers."""

    progress: Structs  # (1,)
    examples: Bytes  # (example + 1, position); the last row is the current code
    constraints: Structs  # (constraint,)
    where: Uint64s  # (constraint, symbol)
    places: Uint64s  # (depth, symbol)
    multipliers: Ints  # (depth, constraint)
    scores: Ints  # (depth, cell)
    open_cells: Structs  # (cell,): scratch space for a list of them
    cells: Structs  # (cell,)
    positions: Structs  # (position,)
    ways: Ints  # (subset,)

    @staticmethod
    def of(puzzle: Puzzle, examples: int) -> "SearchTree":
        """Allocate a tree, which also serves any puzzle of the same game with fewer turns."""
        length, symbols = puzzle.length, len(puzzle.places)
        constraints, cells = symbols + len(puzzle.exact), symbols * length
        return SearchTree(
            np.zeros(1, PROGRESS),
            np.empty((examples + 1, length), np.uint8),
            np.empty(constraints, CONSTRAINT),
            np.zeros((constraints, symbols), np.uint64),
            np.empty((length + 1, symbols), np.uint64),
            np.empty((length + 1, constraints), np.int64),
            np.empty((length + 1, cells), np.int64),
            np.empty(cells, OPEN_CELL),
            np.empty(cells, CELL),
            np.empty(length, POSITION),
            np.empty(1 << SUBSET_BITS, np.int64),
        )


@inlined
def cleared(tree: SearchTree, constraints: int) -> SearchTree:
    """Return an empty tree of this many constraints, in the memory of one that has as many."""
    progress = tree.progress[0]
    progress["count"] = progress["kept"] = progress["depth"] = 0
    for c in range(constraints):
        for symbol in range(tree.where.shape[1]):
            tree.where[c, symbol] = 0
    return SearchTree(
        tree.progress,
        tree.examples,
        tree.constraints[:constraints],
        tree.where[:constraints],
        tree.places,
        tree.multipliers,
        tree.scores,
        tree.open_cells,
        tree.cells,
        tree.positions,
        tree.ways,
    )


@kernel
def place(
    puzzle: Puzzle,
    tree: SearchTree,
    caps: Ints,
    profiles: Bytes,
    watch_common: bool,
    ordered: bool,
    goal: int,
    quota: int,
) -> tuple[int, bool]:
    """Search on, through `profiles` (profile, symbol), until the quota of work is spent.

    Stop early once there are `goal` codes and every example; but when `ordered`, go on looking for
    earlier examples, and count only the codes met on the way. With `watch_common`, the profiles
    need not meet the common scores. Return the profiles begun, and whether the goal was reached.
    """
    progress = tree.progress[0]
    if not tree.where[0, 0]:  # the first slice
        _init_constraints(puzzle, tree.constraints, tree.where)
    begun = progress["work"] = 0
    while progress["work"] < quota:
        if progress["count"] >= goal and progress["kept"] + 1 == len(tree.examples) and not ordered:
            return begun, True
        if progress["depth"] == 0:
            if begun == len(profiles):
                break
            _make_root(puzzle, tree, caps, profiles[begun])
            begun += 1
            progress["depth"] = 1
        progress["depth"] += _visit(puzzle, tree, progress["depth"] - 1, watch_common, ordered) - 1
    return begun, False


@inlined
def _visit(puzzle: Puzzle, tree: SearchTree, depth: int, watch_common: bool, ordered: bool) -> int:
    """Work on the top node, and return how many nodes stand in its place: 0, 1 or 2."""
    progress, constraints, places = tree.progress[0], tree.constraints, tree.places[depth]
    length, symbols, code = puzzle.length, len(places), tree.examples[-1]
    wants_examples = progress["kept"] + 1 < len(tree.examples)

    progress["work"] += 100 + 10 * len(constraints) + symbols * len(puzzle.exact)
    alive, open_positions = _propagate(length, constraints, tree.where, places)
    turns_met = True
    if alive and watch_common:
        progress["work"] += symbols * len(puzzle.common)
        alive, turns_met = _check_common(puzzle, places, open_positions)
    if not alive:
        return 0
    for c in range(symbols, len(constraints)):
        turns_met &= not constraints[c]["binds"]

    if turns_met and not (wants_examples or ordered):
        codes, work = _count_fillings(constraints[:symbols], places, open_positions, tree.ways)
        if codes >= 0:
            progress["count"] = capped_sum(progress["count"], codes)
            progress["work"] += work
            return 0

    open_cells = tree.open_cells[: list_open_cells(places, open_positions, length, tree.open_cells)]
    progress["work"] += 4 * len(open_cells)
    # Once the turns are met, filling from the left leaves the other positions alike, if they are.
    skip_weights = len(open_cells) < WEIGH_FROM or (
        turns_met and _are_alike(places, open_positions & (open_positions - ONE))
    )
    if ordered or skip_weights:
        _smallest_code(places, code)
    if ordered and not wants_examples and not _precedes(code, tree.examples[-2]):
        return 0
    if not open_positions:
        progress["count"] = capped_sum(progress["count"], 1)
        progress["work"] += length * _keep(code, tree.examples[:-1], progress["kept"], ordered)
        progress["kept"] += wants_examples
        return 0

    symbol, position = code[first(open_positions)], first(open_positions)
    if not skip_weights:
        progress["work"] += 10 * len(open_cells) + 3 * size(open_positions) * len(constraints)
        alive, dropped = weigh(
            constraints,
            tree.multipliers[depth],
            tree.scores[depth],
            places,
            open_positions,
            open_cells,
            tree.cells,
            tree.positions,
        )
        if dropped:
            alive, open_positions = _propagate(length, constraints, tree.where, places)
        if not alive:
            return 0
        if dropped and (ordered or not open_positions):
            return 1
        if not ordered:
            symbol, position = choose_branch(
                constraints, places, open_positions, open_cells, tree.cells, tree.positions
            )
    _split(tree, depth, symbol, only(position))
    return 2


@inlined
def _make_root(puzzle: Puzzle, tree: SearchTree, caps: Ints, profile: Bytes) -> None:
    """Make the root node of a profile. A tally at its cap may be more, if the length allows."""
    spare = puzzle.length
    for symbol in range(len(caps)):
        spare -= profile[symbol]
    for symbol in range(len(caps)):
        tally = np.int64(profile[symbol])
        most = tally + spare if tally == caps[symbol] else tally
        tree.constraints[symbol]["least"] = max(tally, puzzle.least[symbol])
        tree.constraints[symbol]["most"] = min(most, puzzle.most[symbol])
        tree.places[0, symbol] = puzzle.places[symbol]
    for c in range(len(tree.constraints)):
        tree.multipliers[0, c] = 0
    for cell in range(len(tree.cells)):
        tree.scores[0, cell] = 0
    tree.progress[0]["work"] += len(tree.cells) // 4


@inlined
def _split(tree: SearchTree, depth: int, symbol: int, position: np.uint64) -> None:
    """Branch on a cell: push a node that has it, above the current node, which loses it."""
    places, child = tree.places[depth], tree.places[depth + 1]
    for other in range(len(places)):
        child[other] = places[other] & ~position
    child[symbol] |= position
    places[symbol] &= ~position
    _copy(tree.multipliers[depth, : len(tree.constraints)], tree.multipliers[depth + 1])
    _copy(tree.scores[depth], tree.scores[depth + 1])
    tree.progress[0]["work"] += len(tree.cells) // 4


@inlined
def _copy(source: Ints, target: Ints) -> None:
    for i in range(len(source)):
        target[i] = source[i]


# Building example codes, and keeping the first few in alphabet order


@inlined
def _smallest_code(places: Uint64s, code: Bytes) -> None:
    """Write each position's lowest possible symbol: a lower bound on the codes of this node."""
    written = NOWHERE
    for symbol in range(len(places)):
        rest = places[symbol] & ~written
        written |= rest
        while rest:
            code[first(rest)] = symbol
            rest &= rest - ONE


@inlined
def _precedes(code: Bytes, other: Bytes) -> bool:
    for p in range(len(code)):
        if code[p] != other[p]:
            return bool(code[p] < other[p])
    return False


@inlined
def _keep(code: Bytes, examples: Bytes, kept: int, ordered: bool) -> int:
    """Insert an example, replacing the last if the array is full. Return how many rows moved."""
    row = last = min(kept, len(examples) - 1)
    while ordered and row > 0 and _precedes(code, examples[row - 1]):
        for p in range(len(code)):
            examples[row, p] = examples[row - 1, p]
        row -= 1
    for p in range(len(code)):
        examples[row, p] = code[p]
    return last - row


# Cardinality constraints ("from `least` to `most` of these cells"), and their propagation
#
# A cell is a symbol at a position, and a constraint has at most one cell at each position. The
# first constraints are the symbols' tallies; the rest are the turns' exact scores. A node of the
# search is each symbol's `places`, and a position is open while more than one symbol may stand
# there.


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
def _init_constraints(puzzle: Puzzle, constraints: Structs, where: Uint64s) -> None:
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
def _propagate(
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
def _check_common(puzzle: Puzzle, places: Uint64s, open_positions: np.uint64) -> tuple[bool, bool]:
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
def _count_fillings(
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
    if _are_alike(places, open_positions):
        return _by_number(tallies, positions, ways), len(places) * positions**2
    if distinct and positions <= SUBSET_BITS:
        work = len(places) * positions << positions
        return _by_subset(places, tallies, open_positions, ways), work
    return -1, 0


@inlined
def _are_alike(places: Uint64s, positions: np.uint64) -> bool:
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
