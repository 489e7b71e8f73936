"""Prune search nodes by Lagrangian relaxation: a weighted sum of all the constraints.

Give each constraint any whole number as its multiplier, and score each cell with the sum of its
constraints' multipliers. A code that fits takes from `need` to `room` of each constraint's open
cells, so its open cells score at least the sum of `min(multiplier * need, multiplier * room)`. If
the best cells of the open positions together score less, no code fits; and if they do so with one
cell forced in, no code has that cell.

That holds whatever the multipliers are, and it is checked in int64, so it is a proof. Floating
point only proposes multipliers, and picks the cell to branch on. Nothing overflows: a step is at
most 2^8, a node takes 2 steps on a multiplier, a path has at most 2^15 nodes, and a code has 2^6
cells of at most 2^10 constraints each, so no sum passes 2^41.

Good multipliers come from reading exp(score) as each position's odds, and stepping each multiplier
so that the expected number of its constraint's cells is in range.
"""

import numpy as np

from mmpipe.engine.batch import Ints, Uint64s
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.puzzle import NOWHERE, ONE, Struct, Structs, first, only

UNIT = 64  # a score of this much multiplies the odds by e
LONGEST_STEP = 4 * UNIT
SHORTEST_STEP = UNIT // 16
LARGEST_GAP = 16 * UNIT  # a cell further behind its position's best is read as this far behind
EXP = np.exp(np.arange(-LARGEST_GAP, LONGEST_STEP + 1) / UNIT)
SWEEPS = 2

#: `leverage` is the sum of the tightness of a cell's constraints, and guides branching.
CELL = np.dtype([("odds", np.float64), ("leverage", np.float64)])
POSITION = np.dtype([("best", np.int64), ("odds", np.float64)])
OPEN_CELL = np.dtype([("cell", np.uint16), ("symbol", np.uint8), ("position", np.uint8)])


@inlined
def weigh(
    constraints: Structs,
    multipliers: Ints,
    scores: Ints,
    places: Uint64s,
    open_positions: np.uint64,
    open_cells: Structs,
    cells: Structs,
    positions: Structs,
) -> tuple[bool, bool]:
    """Improve the multipliers, and take away the places that they rule out.

    Return whether a code may still fit, and whether a place was removed.
    """
    _read_odds(open_cells, scores, cells, positions)
    for _ in range(SWEEPS):
        for c in range(len(constraints)):
            if constraints[c]["open"] and (constraints[c]["binds"] or multipliers[c]):
                multipliers[c] += _step(constraints[c], multipliers[c], scores, cells, positions)

    _find_best(open_cells, scores, positions)
    margin = _margin(constraints, multipliers, positions, open_positions)
    if margin < 0:
        return False, False
    dropped = False
    for i in range(len(open_cells)):
        cell = open_cells[i]
        hopeless = positions[cell["position"]]["best"] - scores[cell["cell"]] > margin
        places[cell["symbol"]] &= ~(only(cell["position"]) if hopeless else NOWHERE)
        dropped |= hopeless
    return True, dropped


@inlined
def choose_branch(
    constraints: Structs,
    places: Uint64s,
    open_positions: np.uint64,
    open_cells: Structs,
    cells: Structs,
    positions: Structs,
) -> tuple[int, int]:
    """Choose the (symbol, position) to branch on: most uncertain, in the tightest constraints."""
    for c in range(len(constraints)):
        constraint = constraints[c]
        rest = constraint["open"] if constraint["binds"] else NOWHERE
        while rest:
            cells[constraint["cells"][first(rest)]]["leverage"] += constraint["tightness"]
            rest &= rest - ONE
    choice, highest = open_cells[0], -2.0
    for i in range(len(open_cells)):
        cell = cells[open_cells[i]["cell"]]
        chance = cell["odds"] / positions[open_cells[i]["position"]]["odds"]
        worth = chance * (1.0 - chance) * cell["leverage"]
        worth = worth if worth >= 0.0 else -1.0  # so that even NaN leaves a choice
        is_open = places[open_cells[i]["symbol"]] & open_positions & only(open_cells[i]["position"])
        if (is_open != 0) & (worth > highest):
            choice, highest = open_cells[i], worth
    return choice["symbol"], choice["position"]


@inlined
def _margin(
    constraints: Structs, multipliers: Ints, positions: Structs, open_positions: np.uint64
) -> int:
    """Return the best cells' score less the least that a fitting code scores. Below 0: no code."""
    margin = 0
    while open_positions:
        margin += positions[first(open_positions)]["best"]
        open_positions &= open_positions - ONE
    for c in range(len(constraints)):
        multiplier = multipliers[c]
        margin -= min(multiplier * constraints[c]["need"], multiplier * constraints[c]["room"])
    return margin


@inlined
def _step(
    constraint: Struct, multiplier: int, scores: Ints, cells: Structs, positions: Structs
) -> int:
    """Choose a change to one multiplier, add it to the scores of the open cells, and return it."""
    mean = squares = 0.0
    rest = constraint["open"]
    while rest:
        chance = cells[constraint["cells"][first(rest)]]["odds"] / positions[first(rest)]["odds"]
        mean += chance
        squares += chance * chance
        rest &= rest - ONE
    variance = mean - squares
    constraint["tightness"] = 1.0 / (variance + 0.3)

    step = step_towards(constraint["need"], mean, variance)
    if constraint["need"] < constraint["room"]:  # inside a range, the best multiplier is 0
        step = max(step, min(-multiplier, step_towards(constraint["room"], mean, variance)))
    if abs(step) < SHORTEST_STEP:
        return 0
    growth = EXP[np.uint64(LARGEST_GAP + step)] - 1.0
    rest = constraint["open"]
    while rest:
        cell = constraint["cells"][first(rest)]
        gain = cells[cell]["odds"] * growth
        scores[cell] += step
        cells[cell]["odds"] += gain
        positions[first(rest)]["odds"] += gain
        rest &= rest - ONE
    return step


@inlined
def step_towards(goal: int, mean: float, variance: float) -> int:
    """Return 1.6 times Newton's step, which converges faster, capped at `LONGEST_STEP`."""
    gap = goal - mean
    step = LONGEST_STEP * gap / (2.5 * variance + abs(gap) + 1e-9)
    return int(step) if abs(step) <= LONGEST_STEP else 0


@inlined
def list_open_cells(places: Uint64s, open_positions: np.uint64, length: int, room: Structs) -> int:
    count = 0
    for symbol in range(len(places)):
        rest = places[symbol] & open_positions
        while rest:
            room[count]["symbol"], room[count]["position"] = symbol, first(rest)
            room[count]["cell"] = symbol * length + np.int64(first(rest))
            count += 1
            rest &= rest - ONE
    return count


@inlined
def _read_odds(open_cells: Structs, scores: Ints, cells: Structs, positions: Structs) -> None:
    """Set each open cell's odds from its score, and each position's total."""
    _find_best(open_cells, scores, positions)
    for p in range(len(positions)):
        positions[p]["odds"] = 0.0
    for i in range(len(open_cells)):
        cell, position = open_cells[i]["cell"], positions[open_cells[i]["position"]]
        odds = EXP[np.uint64(max(LARGEST_GAP + scores[cell] - position["best"], 0))]
        cells[cell]["odds"], cells[cell]["leverage"] = odds, 0.5
        position["odds"] += odds


@inlined
def _find_best(open_cells: Structs, scores: Ints, positions: Structs) -> None:
    for p in range(len(positions)):
        positions[p]["best"] = -(2**62)
    for i in range(len(open_cells)):
        position = positions[open_cells[i]["position"]]
        position["best"] = max(position["best"], scores[open_cells[i]["cell"]])
