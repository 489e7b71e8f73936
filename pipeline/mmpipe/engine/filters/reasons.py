"""Compute the explain columns from a table, in a pass or two each rather than one per turn."""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Flags, Histories, Ints, Reasons
from mmpipe.engine.filters.arrays import first_turns, longest
from mmpipe.engine.filters.bitsets import (
    Bitset,
    Bitsets,
    add_popcounts,
    any_set,
    empty,
    has,
    load,
    store,
    sum_words,
    uniform,
    width,
)
from mmpipe.engine.filters.code_table import CodeTable, PreparedTurns, codes, fitting
from mmpipe.engine.jit import inlined


class ExplainBuffers(NamedTuple):
    """A batch's output columns, zeroed at first, and scratch buffers for one puzzle."""

    remaining: Ints  # (turn,)
    sole: Flags  # (turn,): the only turn to rule out some code
    conflict: Flags  # (turn,)
    first_counted: bool  # each puzzle's first entry of `remaining` is there already
    candidates: Bitsets  # (turn, group): the blocks that the turn does not rule out
    lanes: Bitsets  # for each block of a group, or for each turn
    turns: Ints  # the turns of the conflict found so far


def new_buffers(
    table: CodeTable, histories: Histories, first_counts: Ints | None
) -> ExplainBuffers:
    """Allocate a batch's buffers. `first_counts` is the result of `count_first_turns`."""
    remaining, turns = np.zeros(len(histories.guesses), np.int64), longest(histories)
    if first_counts is not None:
        remaining[first_turns(histories)] = first_counts
    group_size = 8 * table.groups.itemsize
    return ExplainBuffers(
        remaining=remaining,
        sole=np.zeros(len(remaining), np.bool_),
        conflict=np.zeros(len(remaining), np.bool_),
        first_counted=first_counts is not None,
        candidates=empty(turns * len(table.groups), group_size),
        lanes=table.new_lanes(max(group_size, turns)),
        turns=np.empty(turns, np.int64),
    )


def to_reasons(buffers: ExplainBuffers, histories: Histories, feasible: Flags) -> Reasons:
    """Return the explain columns from buffers that a sweep has filled."""
    in_feasible = feasible.repeat(np.diff(histories.starts))
    return Reasons(
        remaining=buffers.remaining,
        conflict=buffers.conflict,
        conflict_known=~feasible,
        suspects=buffers.sole & ~in_feasible,
        suspects_known=~feasible,
        redundant=~buffers.sole & in_feasible,
        redundant_known=feasible,
        ran_out=np.zeros(len(histories), np.bool_),
    )


@inlined
def find_reasons(
    table: CodeTable, prepared: PreparedTurns, buffers: ExplainBuffers, first: int, last: int
) -> None:
    """Fill the columns for the turns `first:last`, once their candidates are in the buffers."""
    if first < last:
        remaining, sole = buffers.remaining[first:last], buffers.sole[first:last]
        _count_remaining(table, prepared, buffers, remaining)
        _find_sole_eliminators(table, prepared, buffers, sole)
        if remaining[-1] == 0:
            _find_conflict(table, prepared, buffers, remaining, sole, buffers.conflict[first:last])


@inlined
def _candidates(table: CodeTable, buffers: ExplainBuffers, turn: int, group: int) -> Bitset:
    return load(buffers.candidates, turn * len(table.groups) + group)


@inlined
def _is_candidate(table: CodeTable, buffers: ExplainBuffers, turn: int, block: int) -> bool:
    return bool(has(buffers.candidates, turn * len(table.groups) * width(table.groups) + block))


@inlined
def _count_remaining(
    table: CodeTable, prepared: PreparedTurns, buffers: ExplainBuffers, remaining: Ints
) -> None:
    """Count the codes left after each turn, by applying the turns in order to each group.

    If the first turn is counted already, only the blocks that pass two turns are visited.
    """
    start, none = int(buffers.first_counted), uniform(False, buffers.lanes)
    for group in range(len(table.groups) if start < len(remaining) else 0):
        places = _candidates(table, buffers, 0, group) & _candidates(table, buffers, start, group)
        sums = none
        for place in places:
            block = group * width(table.groups) + place
            lanes = codes(table, block) & fitting(table, prepared, 0, block)
            if buffers.first_counted:
                lanes &= fitting(table, prepared, 1, block)
            store(buffers.lanes, place, lanes)
            sums = add_popcounts(sums, lanes)
        remaining[start] += sum_words(sums)
        for turn in range(start + 1, len(remaining)):
            if not any_set(sums):
                break
            places, sums = places & _candidates(table, buffers, turn, group), none
            for place in places:
                lanes = load(buffers.lanes, place) & fitting(
                    table, prepared, turn, group * width(table.groups) + place
                )
                store(buffers.lanes, place, lanes)
                sums = add_popcounts(sums, lanes)
            remaining[turn] += sum_words(sums)


@inlined
def _find_sole_eliminators(
    table: CodeTable, prepared: PreparedTurns, buffers: ExplainBuffers, sole: Flags
) -> None:
    """Flag each turn that is the only one to rule out some code.

    Without such a turn the count grows; without any other, it stays. So the flagged turns are the
    suspects of an infeasible puzzle, and the others are the redundant turns of a feasible one.
    """
    turns = unflagged = len(sole)
    for group in range(len(table.groups)):
        missing_none = missing_one = load(table.groups, group)  # at most one, that is
        for turn in range(turns):
            places = _candidates(table, buffers, turn, group)
            missing_none, missing_one = missing_none & places, missing_one & places | missing_none
        # Blocks that a single turn rules out whole need only hold a code that fits the others.
        for turn in range(turns):
            if sole[turn]:
                continue
            for place in missing_one & ~_candidates(table, buffers, turn, group):
                block = group * width(table.groups) + place
                lanes = codes(table, block)
                for other in range(turns - 1):
                    lanes &= fitting(table, prepared, other + (other >= turn), block)
                if any_set(lanes):
                    sole[turn], unflagged = True, unflagged - 1
                    break
        for place in missing_none:
            if not unflagged:
                return
            block = group * width(table.groups) + place
            failing_none = failing_one = codes(table, block)
            for turn in range(turns):
                lanes = fitting(table, prepared, turn, block)
                store(buffers.lanes, turn, lanes)
                failing_none, failing_one = failing_none & lanes, failing_one & lanes | failing_none
            unflagged = 0
            for turn in range(turns):
                sole[turn] |= any_set(failing_one & ~load(buffers.lanes, turn))
                unflagged += not sole[turn]
        if not unflagged:
            return


@inlined
def _find_conflict(
    table: CodeTable,
    prepared: PreparedTurns,
    buffers: ExplainBuffers,
    remaining: Ints,
    sole: Flags,
    conflict: Flags,
) -> None:
    """Flag the turns that the deletion filter keeps, when it works from the last turn back.

    The first to stay is the one that leaves no code. The next is the earliest turn that, with
    those before it and those that stayed, leaves none; and so on, until those alone leave none.
    """
    turn = kept = 0
    while remaining[turn]:
        turn += 1
    while turn >= 0:
        conflict[turn], buffers.turns[kept] = True, turn
        kept += 1
        if turn == 0 or sole[turn - 1]:  # a suspect is in every conflict
            turn -= 1
        else:
            turn = _longest_prefix(table, prepared, buffers, kept, turn - 1)


@inlined
def _longest_prefix(
    table: CodeTable, prepared: PreparedTurns, buffers: ExplainBuffers, kept: int, most: int
) -> int:
    """Return the longest prefix of the history that any code fits, together with the kept turns.

    The kept turns are `buffers.turns[:kept]`, and the result is -1 if no code fits them. The caller
    knows that it is at most `most`.
    """
    best = -1
    for group in range(len(table.groups)):
        places = load(table.groups, group)
        for i in range(kept):
            places &= _candidates(table, buffers, buffers.turns[i], group)
        for turn in range(best + 1):
            places &= _candidates(table, buffers, turn, group)
        for place in places:
            block = group * width(table.groups) + place
            lanes = codes(table, block)
            for i in range(kept):
                lanes &= fitting(table, prepared, buffers.turns[i], block)
            run = 0
            while any_set(lanes):
                best = max(best, run)
                if best == most:
                    return best
                if not _is_candidate(table, buffers, run, block):
                    break
                lanes &= fitting(table, prepared, run, block)
                run += 1
    return best
