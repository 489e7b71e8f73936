"""Turns packed into 64-bit words, which is the form in which they are sorted and hashed.

A turn is a byte for each symbol of its guess, then a byte for each number of its score, then zeros
up to a multiple of 8. Words are little-endian, and turns sort as tuples of words.
"""

from typing import Any

import numpy as np

from mmpipe.engine.batch import Bytes, Histories
from mmpipe.engine.canonical.siphash import Words
from mmpipe.engine.jit import inlined


def room_for_turns(histories: Histories) -> Words:
    """Return an array (turn, word) that can hold the longest of these histories."""
    size = histories.guesses.shape[1] + histories.scores.shape[1]
    return np.empty((np.diff(histories.starts).max(initial=0), -(-size // 8)), np.uint64)


@inlined
def pack_turns(guesses: Bytes, scores: Bytes, packed: Words) -> None:
    """Write one puzzle's turns into the first rows of `packed`."""
    for turn in range(len(guesses)):
        word = np.uint64(0)
        for at in range(guesses.shape[1]):
            word = _append(word, guesses[turn, at], at, packed[turn])
        for at in range(scores.shape[1]):
            word = _append(word, scores[turn, at], guesses.shape[1] + at, packed[turn])


@inlined
def _append(word: Any, byte: int, at: int, words: Words) -> Any:
    """Add byte number `at` to the word that is being filled, and store and return that."""
    word = (word if at & 7 else np.uint64(0)) | np.uint64(byte) << np.uint64(8 * (at & 7))
    words[at >> 3] = word
    return word


@inlined
def sort_turns(packed: Words, turns: int) -> None:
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
def compare(first: Words, second: Words) -> int:
    """Return -1, 0 or 1 as the first words sort before, with or after the second."""
    for at in range(len(first)):
        if first[at] != second[at]:
            return -1 if first[at] < second[at] else 1
    return 0
