"""Place symbols depth first, to find the codes that have given profiles.

A node either fails, or fits however its open positions are filled, or splits on one cell: first
with that cell, then without it. Only the first half goes a level deeper, and it fills a position.
"""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import bare_kernel, inlined
from mmpipe.engine.search.arithmetic import (
    ONE,
    Records,
    Words,
    capped_product,
    capped_sum,
    first,
    only,
    size,
)
from mmpipe.engine.search.constraints import CONSTRAINT, check_common, lay_out, propagate
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.engine.search.weights import (
    CELL,
    OPEN_CELL,
    POSITION,
    Scales,
    list_open_cells,
    most_telling,
    weigh,
)

#: With fewer open positions than this, weights cost more than they save.
WEIGH_FROM = 5

PROGRESS = np.dtype(
    [
        ("started", np.bool_),
        ("depth", np.int64),  # the nodes on the stack; with none, the next profile is due
        ("count", np.int64),
        ("kept", np.int64),
    ],
    align=True,
)


class Tree(NamedTuple):
    """All that a search keeps between slices of work, and its scratch space."""

    progress: Records  # (1,)
    examples: Bytes  # (example, position)
    constraints: Records  # (constraint,)
    where: Words  # (constraint, symbol)
    places: Words  # (depth, symbol)
    multipliers: Ints  # (depth, constraint)
    scores: Ints  # (depth, cell)
    open_cells: Records  # (cell,): room for a list of them
    scales: Scales
    code: Bytes  # (position,)

    @staticmethod
    def of(puzzle: Puzzle, examples: int) -> "Tree":
        length, symbols = puzzle.length, len(puzzle.places)
        constraints, cells = symbols + len(puzzle.exact), symbols * length
        return Tree(
            np.zeros(1, PROGRESS),
            np.empty((examples, length), np.uint8),
            np.empty(constraints, CONSTRAINT),
            np.zeros((constraints, symbols), np.uint64),
            np.empty((length + 1, symbols), np.uint64),
            np.empty((length + 1, constraints), np.int64),
            np.empty((length + 1, cells), np.int64),
            np.empty(cells, OPEN_CELL),
            Scales(np.empty(cells, CELL), np.empty(length, POSITION)),
            np.empty(length, np.uint8),
        )


@bare_kernel
def place(
    puzzle: Puzzle,
    tree: Tree,
    caps: Ints,
    profiles: Bytes,
    watch_common: bool,
    ordered: bool,
    goal: int,
    quota: int,
) -> tuple[int, int, bool]:
    """Search on, through `profiles` (profile, symbol), until the quota of work is spent.

    Stop early once there are `goal` codes and every example; but when `ordered`, go on looking for
    earlier examples, and count only the codes met on the way. With `watch_common`, the profiles
    need not meet the common scores. Return (profiles begun, work, whether the goal was reached).
    """
    progress, constraints, length = tree.progress[0], tree.constraints, puzzle.length
    if not progress["started"]:
        lay_out(puzzle, constraints, tree.where)
        progress["started"] = True
    symbols = len(puzzle.places)
    begun = work = 0
    while work < quota:
        wants_examples = progress["kept"] < len(tree.examples)
        if progress["count"] >= goal and not wants_examples and not ordered:
            return begun, work, True
        if progress["depth"] == 0:
            if begun == len(profiles):
                break
            _plant(puzzle, tree, caps, profiles[begun])
            begun += 1
            progress["depth"] = 1
        progress["depth"] -= 1
        depth = progress["depth"]
        places = tree.places[depth]

        work += 100 + 10 * len(constraints) + symbols * len(puzzle.exact)
        alive, open_positions = propagate(length, constraints, tree.where, places)
        all_fit = True
        if alive and watch_common:
            work += symbols * len(puzzle.common)
            alive, all_fit = check_common(
                puzzle.held, puzzle.common, puzzle.reach, places, open_positions
            )
        if not alive:
            continue
        for c in range(len(constraints)):
            all_fit &= not constraints[c]["binds"]
        if all_fit and not (wants_examples or ordered):
            progress["count"] = capped_sum(progress["count"], _fillings(places, open_positions))
            continue

        if all_fit or ordered or size(open_positions) < WEIGH_FROM:
            _spell_first(places, tree.code)
        if ordered and not wants_examples and not _precedes(tree.code, tree.examples[-1]):
            continue
        if not open_positions:
            progress["count"] = capped_sum(progress["count"], 1)
            work += length * _keep(tree.code, tree.examples, progress["kept"], ordered)
            progress["kept"] += wants_examples
            continue

        position = np.int64(first(open_positions))
        symbol = np.int64(tree.code[position])
        if not all_fit and size(open_positions) >= WEIGH_FROM:
            work += 8 * size(open_positions) * len(constraints)
            multipliers, scores = tree.multipliers[depth], tree.scores[depth]
            listed = list_open_cells(length, places, open_positions, tree.open_cells)
            weighed = tree.open_cells[:listed]
            alive, dropped = weigh(
                constraints, multipliers, scores, places, open_positions, weighed, tree.scales
            )
            if dropped:
                alive, open_positions = propagate(length, constraints, tree.where, places)
            if not alive:
                continue
            if dropped and (ordered or not open_positions):
                progress["depth"] += 1
                continue
            if not ordered:
                symbol, position = most_telling(
                    constraints, weighed, places, open_positions, tree.scales
                )
        _split(tree, depth, symbol, position)
        progress["depth"] += 2
    return begun, work, False


@inlined
def _plant(puzzle: Puzzle, tree: Tree, caps: Ints, profile: Bytes) -> None:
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
    for cell in range(tree.scores.shape[1]):
        tree.scores[0, cell] = 0


@inlined
def _split(tree: Tree, depth: int, symbol: int, position: int) -> None:
    """Put the node with a cell on top of the node without it."""
    for other in range(tree.places.shape[1]):
        tree.places[depth + 1, other] = tree.places[depth, other] & ~only(position)
    tree.places[depth + 1, symbol] |= only(position)
    tree.places[depth, symbol] &= ~only(position)
    _copy(tree.multipliers[depth], tree.multipliers[depth + 1])
    _copy(tree.scores[depth], tree.scores[depth + 1])


@inlined
def _copy(source: Ints, target: Ints) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _fillings(places: Words, open_positions: np.uint64) -> int:
    """In how many ways the open positions can be filled."""
    ways = 1
    while open_positions:
        choices = 0
        for symbol in range(len(places)):
            choices += size(places[symbol] & only(first(open_positions)))
        ways = capped_product(ways, choices)
        open_positions &= open_positions - ONE
    return ways


@inlined
def _spell_first(places: Words, code: Bytes) -> None:
    """Write each position's first symbol. No code under the node comes before that."""
    spelled = np.uint64(0)
    for symbol in range(len(places)):
        rest = places[symbol] & ~spelled
        spelled |= rest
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
    """Add an example, in place of the last if there is no room. Return how many rows moved."""
    row = last = min(kept, len(examples) - 1)
    while ordered and row > 0 and _precedes(code, examples[row - 1]):
        for p in range(len(code)):
            examples[row, p] = examples[row - 1, p]
        row -= 1
    for p in range(len(code)):
        examples[row, p] = code[p]
    return last - row
