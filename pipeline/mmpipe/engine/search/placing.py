"""Find the codes that have given profiles, by backtracking with constraint propagation.

A node either fails, or is counted, or splits on one cell: first with that cell, then without it.
Only the first half goes a level deeper, and it fills a position, so the stack is never deeper than
the length.
"""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.arithmetic import (
    NOWHERE,
    ONE,
    Structs,
    Uint64s,
    capped_sum,
    first,
    only,
    size,
)
from mmpipe.engine.search.constraints import (
    CONSTRAINT,
    SUBSET_BITS,
    are_alike,
    check_common,
    count_fillings,
    init_constraints,
    propagate,
)
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.engine.search.weights import (
    CELL,
    OPEN_CELL,
    POSITION,
    choose_branch,
    list_open_cells,
    weigh,
)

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
        init_constraints(puzzle, tree.constraints, tree.where)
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
    alive, open_positions = propagate(length, constraints, tree.where, places)
    turns_met = True
    if alive and watch_common:
        progress["work"] += symbols * len(puzzle.common)
        alive, turns_met = check_common(puzzle, places, open_positions)
    if not alive:
        return 0
    for c in range(symbols, len(constraints)):
        turns_met &= not constraints[c]["binds"]

    if turns_met and not (wants_examples or ordered):
        codes, work = count_fillings(constraints[:symbols], places, open_positions, tree.ways)
        if codes >= 0:
            progress["count"] = capped_sum(progress["count"], codes)
            progress["work"] += work
            return 0

    open_cells = tree.open_cells[: list_open_cells(places, open_positions, length, tree.open_cells)]
    progress["work"] += 4 * len(open_cells)
    # Once the turns are met, filling from the left leaves the other positions alike, if they are.
    skip_weights = len(open_cells) < WEIGH_FROM or (
        turns_met and are_alike(places, open_positions & (open_positions - ONE))
    )
    if ordered or skip_weights:
        smallest_code(places, code)
    if ordered and not wants_examples and not precedes(code, tree.examples[-2]):
        return 0
    if not open_positions:
        progress["count"] = capped_sum(progress["count"], 1)
        progress["work"] += length * keep(code, tree.examples[:-1], progress["kept"], ordered)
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
            alive, open_positions = propagate(length, constraints, tree.where, places)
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
def smallest_code(places: Uint64s, code: Bytes) -> None:
    """Write each position's lowest possible symbol: a lower bound on the codes of this node."""
    written = NOWHERE
    for symbol in range(len(places)):
        rest = places[symbol] & ~written
        written |= rest
        while rest:
            code[first(rest)] = symbol
            rest &= rest - ONE


@inlined
def precedes(code: Bytes, other: Bytes) -> bool:
    for p in range(len(code)):
        if code[p] != other[p]:
            return bool(code[p] < other[p])
    return False


@inlined
def keep(code: Bytes, examples: Bytes, kept: int, ordered: bool) -> int:
    """Insert an example, replacing the last if the array is full. Return how many rows moved."""
    row = last = min(kept, len(examples) - 1)
    while ordered and row > 0 and precedes(code, examples[row - 1]):
        for p in range(len(code)):
            examples[row, p] = examples[row - 1, p]
        row -= 1
    for p in range(len(code)):
        examples[row, p] = code[p]
    return last - row
