"""Rename each puzzle's symbols canonically: puzzles that differ only by names get equal turns.

This is as hard as graph isomorphism, and the method is the usual one, individualisation and
refinement. Symbols are ranked by where they occur, beside which others and with which scores. That
nearly always leaves no tie, and then the ranks are the new names. Otherwise each symbol of the
first tie is put first in turn, the ranks are refined again, and so on down. Of the rankings without
ties that this reaches, the winner is the one that had the most distinct ranks at the earliest step,
and then gives the least sorted turns. Two that give equal turns reveal a symmetry of the puzzle,
which prunes the search.

Keys are stable across releases, so which ranking wins must never change: that fixes `_mix`, what
`_refine` hashes, and which tie is broken. Pruning may change freely.
"""

from typing import Any, NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel

#: The budget is counted in steps, so that a key does not depend on the machine or its load.
_STEPS_A_SECOND = 5e8
_STEPS_A_ROUND = 50

_ODD = np.uint64(0x9E3779B97F4A7C15)
_RANK_SHIFT = np.uint64(56)


class _Scratch(NamedTuple):
    """Buffers for one puzzle, whose symbols are numbered from 0 without gaps."""

    numbers: Ints  # (symbol of the alphabet,): its number in this puzzle
    ranks: Ints  # (depth, symbol): how many symbols rank strictly before it
    hashes: Uint64s  # (symbol,)
    path: Ints  # (depth,): the symbol that was put first there
    orbits: Ints  # (symbol,): the least symbol to which a known symmetry takes it
    guesses: Bytes  # (turn, position): as one ranking names them
    turns: Uint64s  # (turn, word): the same, packed and sorted
    best_ranks: Ints
    best_path: Ints
    best_distinct: Ints  # (depth,): the number of distinct ranks there
    best_turns: Uint64s


def rename(
    histories: Histories, symbols: int, fixed: int, budget_seconds: float
) -> tuple[Bytes, Flags]:
    """Return the renamed guesses, and which puzzles ran out of budget and have arbitrary ones.

    The symbol `fixed`, unless it is -1, is like no other, and is always renamed to 0.
    """
    turns = room_for_turns(histories)
    scratch = _Scratch(
        numbers=np.empty(symbols, np.int64),
        ranks=np.empty((symbols, symbols), np.int64),
        hashes=np.empty(symbols, np.uint64),
        path=np.empty(symbols, np.int64),
        orbits=np.empty(symbols, np.int64),
        guesses=np.empty((len(turns), histories.guesses.shape[1]), np.uint8),
        turns=turns,
        best_ranks=np.empty(symbols, np.int64),
        best_path=np.empty(symbols, np.int64),
        best_distinct=np.empty(symbols, np.int64),
        best_turns=np.empty_like(turns),
    )
    guesses, gave_up = np.empty_like(histories.guesses), np.empty(len(histories), np.bool_)
    _rename(*histories.arrays, fixed, budget_seconds * _STEPS_A_SECOND, scratch, guesses, gave_up)
    return guesses, gave_up


@kernel
def _rename(
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    fixed: int,
    steps: float,
    scratch: _Scratch,
    renamed: Bytes,
    gave_up: Flags,
) -> None:
    """Rename each puzzle by refinement and, if that leaves a tie, by a search of so many steps."""
    for puzzle in range(len(gave_up)):
        turns = slice(starts[puzzle], starts[puzzle + 1])
        named, ranks = renamed[turns], scratch.ranks[0]
        symbols = _start_ranks(guesses[turns], fixed, scratch.numbers, named, ranks)
        tied = _refine(named, scores[turns], ranks[:symbols], scratch.hashes)[0] < symbols
        found = tied and _search(named, scores[turns], symbols, steps, scratch)
        _translate(named, scratch.best_ranks if found else ranks, named)
        gave_up[puzzle] = tied and not found


@inlined
def _start_ranks(guesses: Bytes, fixed: int, numbers: Ints, numbered: Bytes, ranks: Ints) -> int:
    """Number the symbols that occur, and the fixed one, from 0, and return how many there are.

    `numbered` gets the guesses in those numbers. In `ranks`, all are tied but the fixed one.
    """
    for symbol in range(len(numbers)):
        numbers[symbol] = symbol == fixed
    for turn in range(len(guesses)):
        for position in range(guesses.shape[1]):
            numbers[guesses[turn, position]] = 1
    count = 0
    for symbol in range(len(numbers)):
        numbers[symbol], count = count, count + numbers[symbol]
    _translate(guesses, numbers, numbered)
    for symbol in range(count):
        ranks[symbol] = fixed >= 0 and symbol != numbers[fixed]
    return count


@inlined
def _translate(guesses: Bytes, names: Ints, renamed: Bytes) -> None:
    for turn in range(len(guesses)):
        for position in range(guesses.shape[1]):
            renamed[turn, position] = names[guesses[turn, position]]


@inlined
def _refine(guesses: Bytes, scores: Bytes, ranks: Ints, hashes: Uint64s) -> tuple[int, int]:
    """Split ties by each symbol's turns, until no more split. Return (distinct ranks, rounds).

    A collision of hashes only leaves a tie for the search to break.
    """
    symbols, distinct, rounds = len(ranks), 0, 0
    while True:
        for symbol in range(symbols):
            hashes[symbol] = 0
        for turn in range(len(guesses)):
            mixed = _ODD
            for at in range(scores.shape[1]):
                mixed = (mixed + np.uint64(scores[turn, at])) * _ODD
            for position in range(guesses.shape[1]):
                mixed = (mixed + np.uint64(ranks[guesses[turn, position]])) * _ODD
            for position in range(guesses.shape[1]):
                hashes[guesses[turn, position]] += _mix(mixed + np.uint64(position))
        before, distinct, rounds = distinct, _rank_again(ranks, hashes), rounds + 1
        if (distinct == before) | (distinct == symbols):
            return distinct, rounds


@inlined
def _mix(word: Any) -> Any:
    word = (word ^ word >> np.uint64(32)) * _ODD
    return (word ^ word >> np.uint64(29)) * _ODD


@inlined
def _rank_again(ranks: Ints, hashes: Uint64s) -> int:
    """Rank symbols by their rank and then their hash, and return how many ranks there are."""
    for symbol in range(len(ranks)):
        hashes[symbol] = np.uint64(ranks[symbol]) << _RANK_SHIFT | hashes[symbol] >> np.uint64(8)
    for symbol in range(len(ranks)):
        rank = 0
        for other in range(len(ranks)):
            rank += hashes[other] < hashes[symbol]
        ranks[symbol] = rank
    for symbol in range(len(ranks)):
        hashes[symbol] = 0
    distinct = 0
    for rank in ranks:
        distinct += hashes[rank] == 0
        hashes[rank] = 1
    return distinct


@inlined
def _search(guesses: Bytes, scores: Bytes, symbols: int, steps: float, scratch: _Scratch) -> bool:
    """Break the ties of `ranks[0]` in every way, into `best_ranks`. False if the steps run out."""
    path, orbits = scratch.path, scratch.orbits[:symbols]
    for symbol in range(symbols):
        orbits[symbol] = symbol
    depth, path[0] = 0, -1
    is_ahead = True  # this branch beats the best so far, whatever its turns
    # Every symmetry found so far fixes the path down to this depth, so `orbits` holds there.
    orbits_depth = symbols
    while depth >= 0 and steps >= 0:
        above, ranks = scratch.ranks[depth, :symbols], scratch.ranks[depth + 1, :symbols]
        path[depth] = _next_tied(above, path[depth], orbits, depth <= orbits_depth)
        if path[depth] < 0:
            depth -= 1
            orbits_depth = min(orbits_depth, depth)
            continue
        _put_first(path[depth], above, ranks)
        distinct, rounds = _refine(guesses, scores, ranks, scratch.hashes)
        steps -= rounds * (_STEPS_A_ROUND + 2 * guesses.size + symbols * symbols // 6)
        if not is_ahead and distinct < scratch.best_distinct[depth]:
            continue
        is_ahead = is_ahead or distinct > scratch.best_distinct[depth]
        scratch.best_distinct[depth] = distinct
        if distinct < symbols:
            depth += 1
            path[depth] = -1
        else:
            steps -= guesses.size + len(guesses) * len(guesses) * scratch.turns.shape[1] // 2
            depth = _visit_leaf(guesses, scores, ranks, depth, is_ahead, scratch)
            is_ahead, orbits_depth = False, min(orbits_depth, depth)
    return depth < 0


@inlined
def _put_first(chosen: int, above: Ints, ranks: Ints) -> None:
    """Copy the ranks `above`, with the chosen symbol before those that were tied with it."""
    for symbol in range(len(ranks)):
        ranks[symbol] = above[symbol] + (above[symbol] == above[chosen] and symbol != chosen)


@inlined
def _next_tied(ranks: Ints, after: int, orbits: Ints, one_of_each_orbit: bool) -> int:
    """Return the next symbol of the first tie, or -1."""
    tied = 0
    while _count(ranks, tied) == 1:
        tied += 1
    for symbol in range(after + 1, len(ranks)):
        if ranks[symbol] == tied and (orbits[symbol] == symbol or not one_of_each_orbit):
            return symbol
    return -1


@inlined
def _count(ranks: Ints, rank: int) -> int:
    count = 0
    for symbol in range(len(ranks)):
        count += ranks[symbol] == rank
    return count


@inlined
def _visit_leaf(
    guesses: Bytes, scores: Bytes, ranks: Ints, depth: int, is_ahead: bool, scratch: _Scratch
) -> int:
    """Compare a ranking without ties with the best, and return the depth at which to go on."""
    turns, order = len(guesses), -1 if is_ahead else 0
    _translate(guesses, ranks, scratch.guesses)
    pack_turns(scratch.guesses[:turns], scores, scratch.turns)
    sort_turns(scratch.turns, turns)
    for turn in range(turns):
        order = order or compare(scratch.turns[turn], scratch.best_turns[turn])
    if order < 0:
        for turn in range(turns):
            for column in range(scratch.turns.shape[1]):
                scratch.best_turns[turn, column] = scratch.turns[turn, column]
        for at in range(len(ranks)):
            scratch.best_ranks[at], scratch.best_path[at] = ranks[at], scratch.path[at]
    if order != 0:
        return depth
    # A symmetry takes this branch to the best one's, from where they part, and that is done.
    _join_orbits(ranks, scratch.best_ranks, scratch.orbits)
    parting = 0
    while scratch.path[parting] == scratch.best_path[parting]:
        parting += 1
    return parting


@inlined
def _join_orbits(ranks: Ints, best_ranks: Ints, orbits: Ints) -> None:
    """Join each symbol's orbit with that of the symbol that has its rank in the best ranking."""
    for symbol in range(len(ranks)):
        image = 0
        while best_ranks[image] != ranks[symbol]:
            image += 1
        kept, gone = min(orbits[symbol], orbits[image]), max(orbits[symbol], orbits[image])
        for other in range(len(ranks)):
            orbits[other] = kept if orbits[other] == gone else orbits[other]


# Turns packed into 64-bit words, which is the form in which they are sorted and hashed
#
# A turn is a byte for each symbol of its guess, then a byte for each number of its score, then
# zeros up to a multiple of 8. Words are little-endian, and turns sort as tuples of words.


def room_for_turns(histories: Histories) -> Uint64s:
    """Return an array (turn, word) that can hold the longest of these histories."""
    size = histories.guesses.shape[1] + histories.scores.shape[1]
    return np.empty((np.diff(histories.starts).max(initial=0), -(-size // 8)), np.uint64)


@inlined
def pack_turns(guesses: Bytes, scores: Bytes, packed: Uint64s) -> None:
    """Write one puzzle's turns into the first rows of `packed`."""
    for turn in range(len(guesses)):
        word = np.uint64(0)
        for at in range(guesses.shape[1]):
            word = _append(word, guesses[turn, at], at, packed[turn])
        for at in range(scores.shape[1]):
            word = _append(word, scores[turn, at], guesses.shape[1] + at, packed[turn])


@inlined
def _append(word: Any, byte: int, at: int, words: Uint64s) -> Any:
    """Add byte number `at` to the word that is being filled, and store and return that."""
    word = (word if at & 7 else np.uint64(0)) | np.uint64(byte) << np.uint64(8 * (at & 7))
    words[at >> 3] = word
    return word


@inlined
def sort_turns(packed: Uint64s, turns: int) -> None:
    """Sort the first rows in place, by insertion, since histories are short."""
    for last in range(1, turns):
        at = last
        while at and compare(packed[at], packed[at - 1]) < 0:
            for column in range(packed.shape[1]):
                moved = packed[at, column]
                packed[at, column] = packed[at - 1, column]
                packed[at - 1, column] = moved
            at -= 1


@inlined
def compare(first: Uint64s, second: Uint64s) -> int:
    """Return -1, 0 or 1 as the first words sort before, with or after the second."""
    for at in range(len(first)):
        if first[at] != second[at]:
            return -1 if first[at] < second[at] else 1
    return 0
