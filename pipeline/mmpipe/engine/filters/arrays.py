"""NumPy helpers that the tables share."""

import numpy as np

from mmpipe.engine.batch import Bytes, Histories, Ints
from mmpipe.engine.filters.bitsets import Bitsets, pack
from mmpipe.game.rules import NO_SYMBOL


def longest(histories: Histories) -> int:
    """Return the largest number of turns in any puzzle."""
    if len(histories) <= 1:
        return len(histories.guesses)
    return int(np.diff(histories.starts).max())


def first_turns(histories: Histories) -> Ints:
    """Return the index of the first turn of each puzzle that has one."""
    return histories.starts[:-1][np.diff(histories.starts) > 0]


def ceil_div(count: int, size: int) -> int:
    """Divide, rounding up."""
    return -(-count // size)


def arrangements(supply: tuple[int, ...], length: int) -> Bytes:
    """List in order the strings that use symbol s at most `supply[s]` times: (string, position).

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
    """Split strings (string, position) into (block, position, lane), padded with NO_SYMBOL."""
    count, length = strings.shape
    padded = np.full((ceil_div(count, lanes), lanes, length), NO_SYMBOL, np.uint8)
    padded.reshape(len(padded) * lanes, length)[:count] = strings
    return np.ascontiguousarray(padded.transpose(0, 2, 1))


def group_masks(blocks: int, size: int) -> Bitsets:
    """Return a bitset for each group of this size, with a bit set for each block that exists."""
    return pack((np.arange(ceil_div(blocks, size) * size) < blocks).reshape(-1, size))
