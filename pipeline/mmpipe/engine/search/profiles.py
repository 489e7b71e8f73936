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

import math
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.puzzle import Puzzle, Struct, Structs
from mmpipe.engine.search.weights import SWEEPS, UNIT, step_towards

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


# The same by branch and bound, for alphabets too wide for the plain enumeration
#
# This is the Lagrangian bound of `weights`, applied to tallies. Each common score is a sum of what
# the tallies gain, and so is the length. Give each sum a whole-number multiplier, and score each
# tally with its gains times their multipliers: the tallies of a code that fits score exactly the
# sums' totals times their multipliers. A node whose best tallies score less has no such code.
#
# Again the test is in int64 and holds for any multipliers. A step is at most 2^8, a path has at
# most 2^15 nodes of 2 steps, and each of 2^10 sums gains at most 2^14, so nothing passes 2^48.


#: A sum has the terms `first:last`. A term gains `min(tally * reach, held)`.
SUM = np.dtype([(name, np.int64) for name in ("first", "last", "total", "reach")])
TERM = np.dtype([("symbol", np.uint64), ("held", np.int64)])
RANGE = np.dtype([("least", np.int64), ("most", np.int64)])
TALLY = np.dtype([("score", np.int64), ("chance", np.float64), ("leverage", np.float64)])


class WeightedWalk(NamedTuple):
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
        best = np.empty_like(caps)
        self._walk = WeightedWalk(sums, terms, caps, ranges, multipliers, tallies, best)
        self._depth, self.finished = 0, False

    def take(self, most: int, quota: int) -> tuple[Bytes, int]:
        """Return the next profiles, as (profile, symbol), and the work that they took."""
        found = np.empty((most, len(self._walk.caps)), np.uint8)
        self._depth, count, work = _branch_on(self._walk, self._depth, found, quota)
        self.finished = self._depth < 0
        return found[:count], work


@kernel
def _branch_on(walk: WeightedWalk, depth: int, found: Bytes, quota: int) -> tuple[int, int, int]:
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
def _narrow(walk: WeightedWalk, ranges: Structs) -> bool:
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
def _weigh(walk: WeightedWalk, ranges: Structs, multipliers: Ints) -> bool:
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
def _add_gains(walk: WeightedWalk, a_sum: Struct, ranges: Structs, times: int) -> None:
    for term in walk.terms[a_sum["first"] : a_sum["last"]]:
        for tally in _between(ranges[term["symbol"]]):
            walk.tallies[term["symbol"], tally]["score"] += times * _gain(a_sum, term, tally)


@inlined
def _read_chances(walk: WeightedWalk, ranges: Structs) -> None:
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
def _step(walk: WeightedWalk, a_sum: Struct, ranges: Structs) -> int:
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
def _choose_branch(walk: WeightedWalk, ranges: Structs) -> tuple[int, int, int]:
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
