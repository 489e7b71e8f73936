"""The explain columns from a table, each in a pass or two instead of a sweep for every turn."""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Flags, Histories, Ints, Reasons
from mmpipe.engine.filters.arrays import first_turns, longest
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
from mmpipe.engine.filters.layout import SHELF, Layout, Notes, codes, fitting
from mmpipe.engine.jit import inlined


class Desk(NamedTuple):
    """The columns of a batch, all zeros at first, and room to work on one puzzle."""

    remaining: Ints  # (turn,)
    sole: Flags  # (turn,): the only turn to rule out some code
    conflict: Flags  # (turn,)
    opened: bool  # each puzzle's first entry of `remaining` is there already
    candidates: Bitsets  # (turn, shelf): the blocks that the turn does not rule out
    lanes: Bitsets  # for each block of a shelf, or for each turn
    turns: Ints  # a list of turns


def clear_desk(table: Layout, histories: Histories, openings: Ints | None) -> Desk:
    """`openings` is how many codes fit the first turn, for each puzzle that has one, if known."""
    remaining, turns = np.zeros(len(histories.guesses), np.int64), longest(histories)
    if openings is not None:
        remaining[first_turns(histories)] = openings
    return Desk(
        remaining=remaining,
        sole=np.zeros(len(remaining), np.bool_),
        conflict=np.zeros(len(remaining), np.bool_),
        opened=openings is not None,
        candidates=empty(turns * len(table.shelves), SHELF),
        lanes=table.blank_lanes(max(SHELF, turns)),
        turns=np.empty(turns, np.int64),
    )


def read_desk(desk: Desk, histories: Histories, feasible: Flags) -> Reasons:
    in_feasible = feasible.repeat(np.diff(histories.starts))
    return Reasons(
        remaining=desk.remaining,
        conflict=desk.conflict,
        conflict_known=~feasible,
        suspects=desk.sole & ~in_feasible,
        suspects_known=~feasible,
        redundant=~desk.sole & in_feasible,
        redundant_known=feasible,
        ran_out=np.zeros(len(histories), np.bool_),
    )


@inlined
def find_reasons(table: Layout, notes: Notes, desk: Desk, first: int, last: int) -> None:
    """Fill the columns for the turns `first:last`, whose notes and candidates are at hand."""
    if first < last:
        remaining, sole = desk.remaining[first:last], desk.sole[first:last]
        _count_remaining(table, notes, desk, remaining)
        _find_sole_objectors(table, notes, desk, sole)
        if remaining[-1] == 0:
            _find_conflict(table, notes, desk, remaining, sole, desk.conflict[first:last])


@inlined
def _candidates(table: Layout, desk: Desk, turn: int, shelf: int) -> Bitset:
    return load(desk.candidates, turn * len(table.shelves) + shelf)


@inlined
def _is_candidate(table: Layout, desk: Desk, turn: int, block: int) -> bool:
    return bool(has(desk.candidates, turn * len(table.shelves) * SHELF + block))


@inlined
def _count_remaining(table: Layout, notes: Notes, desk: Desk, remaining: Ints) -> None:
    """Apply one turn after another to each shelf, while it has a code left.

    If the first turn is counted already, only the blocks that pass two turns are visited.
    """
    start = int(desk.opened)
    for shelf in range(len(table.shelves) if start < len(remaining) else 0):
        places = _candidates(table, desk, 0, shelf) & _candidates(table, desk, start, shelf)
        total = 0
        for place in places:
            block = shelf * SHELF + place
            lanes = codes(table, block) & fitting(table, notes, 0, block)
            if desk.opened:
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
