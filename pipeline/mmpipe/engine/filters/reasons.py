"""The explain columns from a table, each in a pass or two instead of a sweep for every turn."""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, Reasons
from mmpipe.engine.filters.bitsets import (
    Bitset,
    Bitsets,
    empty,
    has,
    load,
    occupied,
    population,
    store,
)
from mmpipe.engine.filters.layout import (
    SHELF,
    VISITS_A_CALL,
    Layout,
    Notes,
    candidates,
    codes,
    fitting,
    note,
)
from mmpipe.engine.filters.openings import are_worth_counting, count_openings
from mmpipe.engine.filters.sweep import longest
from mmpipe.engine.jit import bare_kernel, inlined
from mmpipe.game.rules import Rules


class Desk(NamedTuple):
    """Room to work on one puzzle."""

    candidates: Bitsets  # (turn, shelf): the blocks that the turn does not rule out
    lanes: Bitsets  # for each block of a shelf, or for each turn
    turns: Ints  # a list of turns


def find_reasons(rules: Rules, table: Layout, histories: Histories, counts: Ints) -> Reasons:
    """Every column, for puzzles whose exact counts are known."""
    turns = longest(histories)
    notes = table.blank_notes(turns)
    desk = Desk(
        empty(turns * len(table.shelves), SHELF),
        table.blank_lanes(max(SHELF, turns)),
        np.empty(turns, np.int64),
    )
    batch = histories.starts, histories.guesses, histories.scores
    remaining = np.zeros(len(histories.guesses), np.int64)
    sole, conflict = np.zeros((2, len(remaining)), np.bool_)
    if opened := are_worth_counting(rules, table, len(histories)):
        firsts = histories.starts[:-1][np.diff(histories.starts) > 0]
        openings = histories.guesses.take(firsts, axis=0), histories.scores.take(firsts, axis=0)
        remaining[firsts] = count_openings(rules, table, *openings)
    done = 0
    while done < len(histories):
        done = _explain(table, notes, desk, *batch, opened, done, remaining, sole, conflict)
    feasible = counts > 0
    in_feasible = feasible.repeat(np.diff(histories.starts))
    return Reasons(
        remaining=remaining,
        conflict=conflict,
        conflict_known=~feasible,
        suspects=sole & ~in_feasible,
        suspects_known=~feasible,
        redundant=~sole & in_feasible,
        redundant_known=feasible,
        ran_out=np.zeros(len(histories), np.bool_),
    )


@bare_kernel
def _explain(
    table: Layout,
    notes: Notes,
    desk: Desk,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    opened: bool,
    puzzle: int,
    remaining: Ints,
    sole: Flags,
    conflict: Flags,
) -> int:
    """Explain puzzles from this one on, for a short while, and return the first that is left.

    Fills `remaining`, `sole` and `conflict`, each (turn,) and all zeros until then,
    except that if `opened` each puzzle's first entry of `remaining` is already there.
    """
    visits, shelves = 0, len(table.shelves)
    while puzzle < len(starts) - 1 and visits < VISITS_A_CALL:
        first, last = starts[puzzle], starts[puzzle + 1]
        for turn in range(last - first):
            note(table, notes, turn, guesses, scores, first + turn)
            for shelf in range(shelves):
                places = load(table.shelves, shelf) & candidates(table, notes, turn, shelf)
                store(desk.candidates, turn * shelves + shelf, places)
        if last > first:
            left = remaining[first:last]
            _count_remaining(table, notes, desk, opened, left)
            _find_sole_objectors(table, notes, desk, sole[first:last])
            if left[-1] == 0:
                _find_conflict(table, notes, desk, left, sole[first:last], conflict[first:last])
        visits += (last - first + 1) * len(table.floors)
        puzzle += 1
    return puzzle


@inlined
def _candidates(table: Layout, desk: Desk, turn: int, shelf: int) -> Bitset:
    return load(desk.candidates, turn * len(table.shelves) + shelf)


@inlined
def _is_candidate(table: Layout, desk: Desk, turn: int, block: int) -> bool:
    return bool(has(desk.candidates, turn * len(table.shelves) * SHELF + block))


@inlined
def _count_remaining(
    table: Layout, notes: Notes, desk: Desk, opened: bool, remaining: Ints
) -> None:
    """Apply one turn after another to each shelf, while it has a code left.

    If the first turn is `opened`, that is counted already, only blocks that pass two are visited.
    """
    start = int(opened)
    for shelf in range(len(table.shelves) if start < len(remaining) else 0):
        places = _candidates(table, desk, 0, shelf) & _candidates(table, desk, start, shelf)
        total = 0
        for place in places:
            block = shelf * SHELF + place
            lanes = codes(table, block) & fitting(table, notes, 0, block)
            if opened:
                lanes &= fitting(table, notes, 1, block)
            store(desk.lanes, place, lanes)
            total += population(lanes)
        remaining[start] += total
        for turn in range(start + 1, len(remaining)):
            if not total:
                break
            places, total = places & _candidates(table, desk, turn, shelf), 0
            for place in places:
                lanes = load(desk.lanes, place) & fitting(table, notes, turn, shelf * SHELF + place)
                store(desk.lanes, place, lanes)
                total += population(lanes)
            remaining[turn] += total


@inlined
def _find_sole_objectors(table: Layout, notes: Notes, desk: Desk, sole: Flags) -> None:
    """Flag each turn that is the only one to rule out some code.

    Without such a turn the count grows; without any other, it stays. So the flagged turns are the
    suspects of an infeasible puzzle, and the others are the redundant turns of a feasible one.
    """
    turns = unflagged = len(sole)
    for shelf in range(len(table.shelves)):
        missing_none = missing_one = load(table.shelves, shelf)  # at most one, that is
        for turn in range(turns):
            places = _candidates(table, desk, turn, shelf)
            missing_none, missing_one = missing_none & places, missing_one & places | missing_none
        # Blocks that a single turn rules out whole need only hold a code that fits the others.
        for turn in range(turns):
            if sole[turn]:
                continue
            for place in missing_one & ~_candidates(table, desk, turn, shelf):
                block = shelf * SHELF + place
                lanes = codes(table, block)
                for other in range(turns - 1):
                    lanes &= fitting(table, notes, other + (other >= turn), block)
                if occupied(lanes):
                    sole[turn], unflagged = True, unflagged - 1
                    break
        for place in missing_none:
            if not unflagged:
                return
            block = shelf * SHELF + place
            failing_none = failing_one = codes(table, block)
            for turn in range(turns):
                lanes = fitting(table, notes, turn, block)
                store(desk.lanes, turn, lanes)
                failing_none, failing_one = failing_none & lanes, failing_one & lanes | failing_none
            unflagged = 0
            for turn in range(turns):
                sole[turn] |= occupied(failing_one & ~load(desk.lanes, turn))
                unflagged += not sole[turn]
        if not unflagged:
            return


@inlined
def _find_conflict(
    table: Layout, notes: Notes, desk: Desk, remaining: Ints, sole: Flags, conflict: Flags
) -> None:
    """Flag the turns that stay when, from the last, each is dropped if the rest still conflict.

    The first to stay is the one that leaves no code. The next is the earliest turn that, with
    those before it and those that stayed, leaves none; and so on, until those alone leave none.
    """
    turn = kept = 0
    while remaining[turn]:
        turn += 1
    while turn >= 0:
        conflict[turn], desk.turns[kept] = True, turn
        kept += 1
        if turn == 0 or sole[turn - 1]:  # a suspect is in every conflict
            turn -= 1
        else:
            turn = _longest_run(table, notes, desk, kept, turn - 1)


@inlined
def _longest_run(table: Layout, notes: Notes, desk: Desk, kept: int, most: int) -> int:
    """Of the codes that fit `desk.turns[:kept]`: how many opening turns the best fits; -1 if none.

    It is known that none fits more than `most`.
    """
    best = -1
    for shelf in range(len(table.shelves)):
        places = load(table.shelves, shelf)
        for i in range(kept):
            places &= _candidates(table, desk, desk.turns[i], shelf)
        for turn in range(best + 1):
            places &= _candidates(table, desk, turn, shelf)
        for place in places:
            block = shelf * SHELF + place
            lanes = codes(table, block)
            for i in range(kept):
                lanes &= fitting(table, notes, desk.turns[i], block)
            run = 0
            while occupied(lanes):
                best = max(best, run)
                if best == most:
                    return best
                if not _is_candidate(table, desk, run, block):
                    break
                lanes &= fitting(table, notes, run, block)
                run += 1
    return best
