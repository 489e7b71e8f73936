"""NumPy steps that the filters share."""

import numpy as np

from mmpipe.engine.batch import Bytes, Histories, Ints
from mmpipe.engine.filters.bitsets import Bitsets, pack
from mmpipe.engine.filters.layout import SHELF

NO_SYMBOL = 255


def longest(histories: Histories) -> int:
    """The most turns that a puzzle has."""
    if len(histories) <= 1:
        return len(histories.guesses)
    return int(np.diff(histories.starts).max())


def first_turns(histories: Histories) -> Ints:
    """The first turn of each puzzle that has one."""
    return histories.starts[:-1][np.diff(histories.starts) > 0]


def runs(count: int, size: int) -> int:
    """How many runs of this size it takes to hold so many things."""
    return -(-count // size)


def arrangements(supply: tuple[int, ...], length: int) -> Bytes:
    """In order, the strings that use each symbol s at most `supply[s]` times: (string, position).

    >>> arrangements((2, 1), 2).tolist()
    [[0, 0], [0, 1], [1, 0]]
    """
    strings, left = np.zeros((1, length), np.uint8), np.array([supply], np.uint8)
    for position in range(length):
        parents, symbols = np.nonzero(left)
        strings = strings.take(parents, axis=0)
        strings[:, position] = symbols
        if position < length - 1:
            left = left.take(parents, axis=0)
            left[np.arange(len(left)), symbols] -= 1
    return strings


def in_lanes(strings: Bytes, lanes: int) -> Bytes:
    """Strings (string, position) as (run, position, lane), the last run padded with NO_SYMBOL."""
    count, length = strings.shape
    padded = np.full((runs(count, lanes), lanes, length), NO_SYMBOL, np.uint8)
    padded.reshape(len(padded) * lanes, length)[:count] = strings
    return np.ascontiguousarray(padded.transpose(0, 2, 1))


def shelves_of(blocks: int) -> Bitsets:
    return pack((np.arange(runs(blocks, SHELF) * SHELF) < blocks).reshape(-1, SHELF))
