"""Enumerate profiles by branch and bound, for alphabets too wide for the plain enumeration.

This is the Lagrangian bound of `weights`, applied to tallies. Each common score is a sum of what
the tallies gain, and so is the length. Give each sum a whole-number multiplier, and score each
tally with its gains times their multipliers: the tallies of a code that fits score exactly the
sums' totals times their multipliers. A node whose best tallies score less has no such code.

Again the test is in int64 and holds for any multipliers. A step is at most 2^8, a path has at most
2^15 nodes of 2 steps, and each of 2^10 sums gains at most 2^14, so nothing passes 2^48.
"""

import math
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.arithmetic import Struct, Structs
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.engine.search.weights import SWEEPS, UNIT, step_towards

#: A sum has the terms `first:last`. A term gains `min(tally * reach, held)`.
SUM = np.dtype([(name, np.int64) for name in ("first", "last", "total", "reach")])
TERM = np.dtype([("symbol", np.uint64), ("held", np.int64)])
RANGE = np.dtype([("least", np.int64), ("most", np.int64)])
TALLY = np.dtype([("score", np.int64), ("chance", np.float64), ("leverage", np.float64)])


class WalkState(NamedTuple):
    sums: Structs  # (sum,): the length, then each common score
    terms: Structs  # (term,)
    caps: Ints  # (symbol,)
    ranges: Structs  # (depth, symbol)
    multipliers: Ints  # (depth, sum)
    tallies: Structs  # (symbol, tally): scratch space
    best: Ints  # (symbol,): scratch space


class WeightedProfiles:
    """Enumerates the same profiles as `Profiles`, in another order."""

    def __init__(self, puzzle: Puzzle, caps: Ints) -> None:
        held = np.vstack([np.full(len(caps), puzzle.length, np.uint8), puzzle.held])
        rows, symbols = np.nonzero(held)
        sums, terms = np.empty(len(held), SUM), np.empty(len(rows), TERM)
        terms["symbol"], terms["held"] = symbols, held[rows, symbols]
        starts = np.searchsorted(rows, np.arange(len(held) + 1))
        sums["first"], sums["last"] = starts[:-1], starts[1:]
        sums["total"] = [puzzle.length, *puzzle.common]
        sums["reach"] = [1, *[puzzle.reach] * len(puzzle.common)]

        depths = int(caps.sum()) + 1  # each split narrows a range below its cap
        ranges = np.empty((depths, len(caps)), RANGE)
        ranges["least"][0], ranges["most"][0] = puzzle.least, puzzle.most
        multipliers = np.zeros((depths, len(sums)), np.int64)
        tallies = np.empty((len(caps), puzzle.length + 1), TALLY)
        self._walk = WalkState(sums, terms, caps, ranges, multipliers, tallies, np.empty_like(caps))
        self._depth, self.finished = 0, False

    def take(self, most: int, quota: int) -> tuple[Bytes, int]:
        """Return the next profiles, as (profile, symbol), and the work that they took."""
        found = np.empty((most, len(self._walk.caps)), np.uint8)
        self._depth, count, work = _walk_on(self._walk, self._depth, found, quota)
        self.finished = self._depth < 0
        return found[:count], work


@kernel
def _walk_on(walk: WalkState, depth: int, found: Bytes, quota: int) -> tuple[int, int, int]:
    """Go depth first until `found` is full or the quota is spent; return (depth, found, work)."""
    count = work = 0
    while depth >= 0 and count < len(found) and work < quota:
        ranges, multipliers = walk.ranges[depth], walk.multipliers[depth]
        work += 200 + 30 * len(walk.terms)
        if not _narrow(walk, ranges):
            depth -= 1
            continue
        decided = True
        for s in range(len(ranges)):
            found[count, s] = min(ranges[s]["least"], walk.caps[s])
            decided &= found[count, s] == min(ranges[s]["most"], walk.caps[s])
        if decided or not _weigh(walk, ranges, multipliers):
            count += decided
            depth -= 1
            continue
        symbol, tally, likely = _choose_branch(walk, ranges)
        if symbol < 0:  # the weights decided every symbol: look again
            continue
        for s in range(len(ranges)):
            walk.ranges[depth + 1, s] = ranges[s]
        for i in range(len(multipliers)):
            walk.multipliers[depth + 1, i] = multipliers[i]
        walk.ranges[depth + likely, symbol]["least"] = tally
        walk.ranges[depth + 1 - likely, symbol]["most"] = tally - 1
        depth += 1
    return depth, count, work


@inlined
def _gain(a_sum: Struct, term: Struct, tally: int) -> int:
    return int(min(tally * a_sum["reach"], term["held"]))


@inlined
def _narrow(walk: WalkState, ranges: Structs) -> bool:
    """Narrow the ranges to what each sum allows. Return whether every sum can still be met."""
    changed = True
    while changed:
        changed = False
        for a_sum in walk.sums:
            terms = walk.terms[a_sum["first"] : a_sum["last"]]
            missing, excess = a_sum["total"], -a_sum["total"]  # at the least, and at the most
            for term in terms:
                missing -= _gain(a_sum, term, ranges[term["symbol"]]["least"])
                excess += _gain(a_sum, term, ranges[term["symbol"]]["most"])
            if missing < 0 or excess < 0:
                return False
            for term in terms:
                span = ranges[term["symbol"]]
                least, most = span["least"], span["most"]
                low, high = _gain(a_sum, term, least), _gain(a_sum, term, most)
                while _gain(a_sum, term, most) > low + missing:
                    most, changed = most - 1, True
                while _gain(a_sum, term, least) < high - excess:
                    least, changed = least + 1, True
                if least > most:
                    return False
                span["least"], span["most"] = least, most
    return True


@inlined
def _weigh(walk: WalkState, ranges: Structs, multipliers: Ints) -> bool:
    """Improve the multipliers, and cut off the tallies that they rule out. False: no code fits."""
    for s in range(len(ranges)):
        for tally in _between(ranges[s]):
            walk.tallies[s, tally]["score"], walk.tallies[s, tally]["leverage"] = 0, 0.0
            walk.tallies[s, tally]["chance"] = 1.0
    for i in range(len(multipliers)):
        _add_gains(walk, walk.sums[i], ranges, multipliers[i])
    _read_chances(walk, ranges)
    for _ in range(SWEEPS):
        for i in range(len(multipliers)):
            multipliers[i] += _step(walk, walk.sums[i], ranges)
    _read_chances(walk, ranges)

    margin = 0
    for s in range(len(ranges)):
        margin += walk.best[s]
    for i in range(len(multipliers)):
        margin -= multipliers[i] * walk.sums[i]["total"]
    if margin < 0:
        return False
    for s in range(len(ranges)):
        while walk.best[s] - walk.tallies[s, ranges[s]["least"]]["score"] > margin:
            ranges[s]["least"] += 1
        while walk.best[s] - walk.tallies[s, ranges[s]["most"]]["score"] > margin:
            ranges[s]["most"] -= 1
    return True


@inlined
def _between(span: Struct) -> range:
    return range(span["least"], span["most"] + 1)


@inlined
def _add_gains(walk: WalkState, a_sum: Struct, ranges: Structs, times: int) -> None:
    for term in walk.terms[a_sum["first"] : a_sum["last"]]:
        for tally in _between(ranges[term["symbol"]]):
            walk.tallies[term["symbol"], tally]["score"] += times * _gain(a_sum, term, tally)


@inlined
def _read_chances(walk: WalkState, ranges: Structs) -> None:
    for s in range(len(ranges)):
        tallies = walk.tallies[s, ranges[s]["least"] : ranges[s]["most"] + 1]
        walk.best[s] = tallies[0]["score"]
        for tally in tallies:
            walk.best[s] = max(walk.best[s], tally["score"])
        total = 0.0
        for tally in tallies:
            tally["chance"] = math.exp((tally["score"] - walk.best[s]) / UNIT)
            total += tally["chance"]
        for tally in tallies:
            tally["chance"] /= total


@inlined
def _step(walk: WalkState, a_sum: Struct, ranges: Structs) -> int:
    """Choose a change to one multiplier, apply it to the scores and chances, and return it."""
    terms = walk.terms[a_sum["first"] : a_sum["last"]]
    mean = variance = 0.0
    for term in terms:
        expected = squares = 0.0
        for tally in _between(ranges[term["symbol"]]):
            gain, chance = _gain(a_sum, term, tally), walk.tallies[term["symbol"], tally]["chance"]
            expected += chance * gain
            squares += chance * gain * gain
        mean += expected
        variance += squares - expected * expected
    step = step_towards(a_sum["total"], mean, variance)
    growth, tightness = math.exp(step / UNIT), 1.0 / (variance + 0.3)
    for term in terms:
        span = ranges[term["symbol"]]
        gained, factor, total = _gain(a_sum, term, span["least"]), 1.0, 0.0
        for tally in _between(span):
            entry = walk.tallies[term["symbol"], tally]
            while gained < _gain(a_sum, term, tally):
                gained, factor = gained + 1, factor * growth
                entry["leverage"] += tightness
            entry["score"] += step * gained
            entry["chance"] *= factor
            total += entry["chance"]
        for tally in _between(span):
            walk.tallies[term["symbol"], tally]["chance"] /= total
    return step


@inlined
def _choose_branch(walk: WalkState, ranges: Structs) -> tuple[int, int, int]:
    """Choose a branch "symbol has at least this tally": (symbol or -1, tally, 1 if likely)."""
    choice, highest = (-1, 0, 0), -2.0
    for s in range(len(ranges)):
        below = 0.0
        for tally in range(ranges[s]["least"] + 1, min(ranges[s]["most"], walk.caps[s]) + 1):
            below += walk.tallies[s, tally - 1]["chance"]
            worth = below * (1.0 - below) * walk.tallies[s, tally]["leverage"]
            worth = worth if worth >= 0.0 else -1.0  # so that even NaN leaves a choice
            if worth > highest:
                choice, highest = (s, tally, int(below < 0.5)), worth
    return choice
