"""Add the constraints up, each times a multiplier, to see what none of them shows alone.

Give each constraint any whole number as its multiplier, and score each cell with the sum of its
constraints' multipliers. A code that fits takes from `need` to `room` of each constraint's open
cells, so its open cells score at least the sum of `min(multiplier * need, multiplier * room)`. If
the best cell of every open position together score less, no code fits; and if they do so with one
cell forced in, no code has that cell.

That holds whatever the multipliers are, and it is checked in int64, so it is a proof. Floating
point only proposes multipliers, and picks the cell to branch on. Nothing overflows: a step is at
most 2^7, a node takes fewer than 2^5 steps on a multiplier, a path has fewer than 2^15 nodes, a
cell has at most 2^10 constraints and a code 2^6 cells, so every sum is below 2^44.

Good multipliers come from reading exp(score) as each position's odds, and stepping each multiplier
so that the expected number of its constraint's cells is in range.
"""

import numpy as np

from mmpipe.engine.batch import Ints
from mmpipe.engine.jit import inlined
from mmpipe.engine.search.arithmetic import NOWHERE, ONE, Records, Words, first, only

UNIT = 64  # a score of this much multiplies the odds by e
LONGEST_STEP = 2 * UNIT
FAINTEST = 16 * UNIT  # a cell further behind its position's best is read as this far behind
EXP = np.exp(np.arange(-FAINTEST, LONGEST_STEP + 1) / UNIT)
SWEEPS = 2

#: Scratch space. `CELL` is indexed by cell, `LIVE` lists the open cells.
POSITION = np.dtype([("best", np.int64), ("odds", np.float64)])
LIVE = np.dtype([("cell", np.uint16), ("symbol", np.uint8), ("position", np.uint8)])


@inlined
def list_open_cells(length: int, places: Words, open_positions: np.uint64, live: Records) -> int:
    count = 0
    for symbol in range(len(places)):
        rest = places[symbol] & open_positions
        while rest:
            live[count]["symbol"], live[count]["position"] = symbol, first(rest)
            live[count]["cell"] = symbol * length + np.int64(first(rest))
            count += 1
            rest &= rest - ONE
    return count


@inlined
def read_odds(live: Records, scores: Ints, odds: Records, positions: Records) -> None:
    """Set each open cell's odds from its score, and each position's total."""
    _find_best(live, scores, positions)
    for p in range(len(positions)):
        positions[p]["odds"] = 0.0
    for i in range(len(live)):
        cell, position = live[i]["cell"], positions[live[i]["position"]]
        odds[cell] = EXP[np.uint64(max(FAINTEST + scores[cell] - position["best"], 0))]
        position["odds"] += odds[cell]


@inlined
def sweep(
    constraints: Records, multipliers: Ints, scores: Ints, odds: Records, positions: Records
) -> None:
    """Step each multiplier once."""
    for c in range(len(constraints)):
        constraint = constraints[c]
        if not constraint["open"] or not (constraint["binds"] or multipliers[c]):
            continue
        mean = square = 0.0
        rest = constraint["open"]
        while rest:
            chance = odds[constraint["cells"][first(rest)]] / positions[first(rest)]["odds"]
            mean += chance
            square += chance * chance
            rest &= rest - ONE
        step = _step_towards(constraint["need"], mean, mean - square)
        if constraint["need"] < constraint["room"]:  # within the range, the best multiplier is 0
            step = max(
                step, min(-multipliers[c], _step_towards(constraint["room"], mean, mean - square))
            )
        if abs(step) <= 1:
            continue
        multipliers[c] += step
        growth = EXP[np.uint64(FAINTEST + step)] - 1.0
        rest = constraint["open"]
        while rest:
            cell = constraint["cells"][first(rest)]
            gain = odds[cell] * growth
            scores[cell] += step
            odds[cell] += gain
            positions[first(rest)]["odds"] += gain
            rest &= rest - ONE


@inlined
def _step_towards(goal: int, mean: float, variance: float) -> int:
    """Newton's step, damped. Whatever the floats are, it is at most `LONGEST_STEP` either way."""
    gap = goal - mean
    step = LONGEST_STEP * gap / (2 * variance + abs(gap) + 1e-9)
    return int(step) if abs(step) <= LONGEST_STEP else 0


@inlined
def margin(
    constraints: Records,
    multipliers: Ints,
    live: Records,
    scores: Ints,
    positions: Records,
    open_positions: np.uint64,
) -> int:
    """By how much the best cells outscore the least that a fitting code can. Below 0: no code."""
    _find_best(live, scores, positions)
    total = 0
    while open_positions:
        total += positions[first(open_positions)]["best"]
        open_positions &= open_positions - ONE
    for c in range(len(constraints)):
        multiplier = multipliers[c]
        total -= min(multiplier * constraints[c]["need"], multiplier * constraints[c]["room"])
    return total


@inlined
def drop_hopeless(
    live: Records, scores: Ints, positions: Records, allowed: int, places: Words
) -> bool:
    """Take away each cell that is more than the margin behind its position's best."""
    dropped = False
    for i in range(len(live)):
        hopeless = positions[live[i]["position"]]["best"] - scores[live[i]["cell"]] > allowed
        places[live[i]["symbol"]] &= ~(only(live[i]["position"]) if hopeless else NOWHERE)
        dropped |= hopeless
    return dropped


@inlined
def most_uncertain(
    live: Records, odds: Records, positions: Records, places: Words, open_positions: np.uint64
) -> tuple[int, int]:
    """The (symbol, position) that is still open and whose chance is nearest a half."""
    choice, highest = 0, -2.0
    for i in range(len(live)):
        chance = odds[live[i]["cell"]] / positions[live[i]["position"]]["odds"]
        doubt = chance * (1.0 - chance)
        doubt = doubt if doubt >= 0.0 else -1.0
        is_open = places[live[i]["symbol"]] & open_positions & only(live[i]["position"])
        if is_open and doubt > highest:
            choice, highest = i, doubt
    return np.int64(live[choice]["symbol"]), np.int64(live[choice]["position"])


@inlined
def _find_best(live: Records, scores: Ints, positions: Records) -> None:
    for p in range(len(positions)):
        positions[p]["best"] = -(2**62)
    for i in range(len(live)):
        position = positions[live[i]["position"]]
        position["best"] = max(position["best"], scores[live[i]["cell"]])
