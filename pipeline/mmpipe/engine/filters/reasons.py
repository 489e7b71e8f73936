"""Count the codes left after each turn, and find the suspect and redundant turns, from a table."""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.filters.bitsets import (
    Bitset,
    Bitsets,
    add_popcounts,
    any_set,
    empty,
    load,
    store,
    sum_words,
    uniform,
    width,
)
from mmpipe.engine.filters.code_table import (
    VISITS_PER_CALL,
    CodeTable,
    PreparedTurns,
    candidates,
    codes,
    fitting,
    prepare_turn,
)
from mmpipe.engine.filters.first_turn import count_first_turns
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import Rules


class _Buffers(NamedTuple):
    """Scratch space for one puzzle."""

    candidates: Bitsets  # (turn, group): the blocks that the turn does not rule out
    lanes: Bitsets  # for each block of a group, or for each turn
    first_counted: bool  # each puzzle's first entry of `remaining` is there already


def find_reasons(rules: Rules, table: CodeTable, histories: Histories) -> tuple[Ints, Flags]:
    """Return the codes left after each turn, and whether it alone rules out some code."""
    turns, group_size = histories.longest, 8 * table.groups.itemsize
    prepared, lanes = table.new_turns(turns), table.new_lanes(max(group_size, turns))
    remaining = np.zeros(len(histories.guesses), np.int64)
    if (first_counts := count_first_turns(rules, table, histories)) is not None:
        remaining[histories.first_turns] = first_counts
    passing = empty(turns * len(table.groups), group_size)
    buffers = _Buffers(passing, lanes, first_counted=first_counts is not None)
    sole, done = np.zeros(len(remaining), np.bool_), 0
    batch = histories.starts, histories.guesses, histories.scores
    while done < len(histories):
        done = _find_reasons(table, prepared, buffers, *batch, done, remaining, sole)
    return remaining, sole


@kernel
def _find_reasons(
    table: CodeTable,
    prepared: PreparedTurns,
    buffers: _Buffers,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    puzzle: int,
    remaining: Ints,
    sole: Flags,
) -> int:
    """Do puzzles from `puzzle` on, for a bounded amount of work. Return the first not done."""
    visits, groups = 0, len(table.groups)
    while puzzle < len(starts) - 1 and visits < VISITS_PER_CALL:
        first, last = starts[puzzle], starts[puzzle + 1]
        for turn in range(last - first):
            prepare_turn(table, prepared, turn, guesses, scores, first + turn)
            for group in range(groups):
                places = candidates(table, prepared, turn, group) & load(table.groups, group)
                store(buffers.candidates, turn * groups + group, places)
        if first < last:
            _count_remaining(table, prepared, buffers, remaining[first:last])
            _find_sole_eliminators(table, prepared, buffers, sole[first:last])
        visits += (last - first + 1) * len(table.min_keys)
        puzzle += 1
    return puzzle


@inlined
def _candidates(table: CodeTable, buffers: _Buffers, turn: int, group: int) -> Bitset:
    return load(buffers.candidates, turn * len(table.groups) + group)


@inlined
def _count_remaining(
    table: CodeTable, prepared: PreparedTurns, buffers: _Buffers, remaining: Ints
) -> None:
    """Count the codes left after each turn, by applying the turns in order to each group.

    If the first turn is counted already, only the blocks that pass two turns are visited.
    """
    start, none = 1 if buffers.first_counted else 0, uniform(False, buffers.lanes)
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
    table: CodeTable, prepared: PreparedTurns, buffers: _Buffers, sole: Flags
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
