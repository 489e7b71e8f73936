"""Check each guess against the turns before it: could it be the secret, and is it a repeat?"""

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.jit import bare_kernel, inlined
from mmpipe.engine.rescore import mark_guess
from mmpipe.game.rules import MAX_LENGTH, NO_SYMBOL, Rules


def check_guesses(rules: Rules, histories: Histories) -> tuple[Flags, Flags]:
    """Return the turns whose guess is consistent, and those whose guess is repeated."""
    consistent = np.empty(len(histories.guesses), np.bool_)
    repeated = np.empty_like(consistent)
    _check(
        *revealed(rules),
        rules.scoring == "anywhere",
        rules.repeats,
        rules.banned_first,
        np.frombuffer(rules.words or b"", np.uint8),
        histories.starts,
        histories.guesses,
        histories.scores,
        np.zeros(NO_SYMBOL, np.int64),
        np.empty((1, MAX_LENGTH), np.uint8),
        consistent,
        repeated,
    )
    return consistent, repeated


@bare_kernel
def _check(
    tells_marks: bool,
    tells_exact: bool,
    tells_common: bool,
    anywhere: bool,
    repeats: bool,
    banned_first: int,
    words: Bytes,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    spare: Ints,
    marks: Bytes,
    consistent: Flags,
    repeated: Flags,
) -> None:
    """Fill `consistent` and `repeated`. The arguments are flat, as numba passes those fastest."""
    for puzzle in range(len(starts) - 1):
        first = starts[puzzle]
        for turn in range(first, starts[puzzle + 1]):
            fits, seen = True, False
            for earlier in range(first, turn):
                seen |= _equal(guesses, turn, guesses, earlier)
                if not fits:
                    continue
                exact, near = mark_guess(guesses, turn, guesses, earlier, anywhere, spare, marks, 0)
                if tells_marks:
                    fits = _equal(marks, 0, scores, earlier)
                elif tells_exact and tells_common:
                    fits = (exact == scores[earlier, 0]) & (near == scores[earlier, 1])
                else:
                    fits = exact + near * tells_common == scores[earlier, 0]
            repeated[turn] = seen
            consistent[turn] = fits and _is_legal(guesses[turn], repeats, banned_first, words)


@inlined
def _equal(rows: Bytes, row: int, others: Bytes, other: int) -> bool:
    equal = True
    for p in range(uint64(others.shape[1])):
        equal &= rows[uint64(row), p] == others[uint64(other), p]
    return equal


@inlined
def _is_legal(code: Bytes, repeats: bool, banned_first: int, words: Bytes) -> bool:
    if len(words):
        return _is_listed(code, words)
    legal = bool(code[0] != banned_first)
    for p in range(0 if repeats else len(code)):
        for q in range(p):
            legal &= code[p] != code[q]
    return legal


@inlined
def _is_listed(code: Bytes, words: Bytes) -> bool:
    """Look a code up in the sorted, concatenated words, by binary search."""
    length = len(code)
    low, high = 0, len(words) // length
    while low < high:
        middle, p = (low + high) // 2, 0
        while p < length and words[middle * length + p] == code[p]:
            p += 1
        if p == length:
            return True
        low, high = (middle + 1, high) if words[middle * length + p] < code[p] else (low, middle)
    return False
