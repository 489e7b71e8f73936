"""The interface between the kernels and a table of all the codes of a game.

A table splits the codes into blocks, and gives each code of a block a lane: one bit of a bitset.
Blocks come in groups, so that one bitset can also say which blocks of a group need a visit.
A code fits a turn when its block is among the `candidates` and its lane is `fitting`.

Each table is a named tuple of arrays. Python calls its `new_` methods. The others run only in
compiled code, where they are called as functions: `fitting(table, prepared, turn, block)`.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.bitsets import WIDE, Bitset, Bitsets, empty, pack
from mmpipe.engine.jit import inlined, inlined_method
from mmpipe.game.rules import NO_SYMBOL

#: Test for an empty bitset only after this many turns. Before that, the test seldom pays.
EARLY_EXIT_AFTER = 8

#: A kernel returns after about this many (turn, block) visits, so that Python can handle signals.
VISITS_PER_CALL = 20_000_000

#: Scratch buffers for what a table precomputes about one puzzle's turns. Each table has its own.
PreparedTurns = Any


class TableSize(NamedTuple):
    """Upper bounds on a table's size, known before it is built."""

    blocks: int
    bytes: int


class CodeTable(Protocol):
    @property
    def min_keys(self) -> Ints:
        """(block,): a lower bound on the sort keys of the block's codes."""

    @property
    def groups(self) -> Bitsets:
        """(group,): the blocks that exist. The last group is seldom full."""

    def new_lanes(self, count: int) -> Bitsets:
        """Allocate bitsets for the lanes of this many blocks."""

    def new_counts(self) -> "ScoreCounts":
        """Allocate the buffers that `count_scores` fills."""

    def new_turns(self, turns: int) -> PreparedTurns:
        """Allocate the buffers that `prepare_turn` fills, for this many turns."""

    def prepare_turn(
        self, prepared: PreparedTurns, turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        """Precompute `turn` of a puzzle from `row` of the batch. Turns come in order, from 0."""

    def candidates(self, prepared: PreparedTurns, turn: int, group: int) -> Bitset:
        """Return the blocks of the group that may hold a code that fits the turn."""

    def codes(self, block: int) -> Bitset:
        """Return the lanes that hold a legal secret."""

    def fitting(self, prepared: PreparedTurns, turn: int, block: int) -> Bitset:
        """Return the lanes of a candidate block that fit the turn, and maybe empty lanes too."""

    def survivors(self, prepared: PreparedTurns, turns: int, block: int) -> Bitset:
        """Return the codes that fit every turn. The block must be a candidate for them all."""

    def count_scores(
        self, prepared: PreparedTurns, block: int, lanes: Bitset, counts: "ScoreCounts", met: int
    ) -> int:
        """Count these codes by the score that they give a guess, and return how many are listed.

        `met` scores were listed before. The guess must be prepared as turn 0, with the top score.
        """

    def key(self, block: int, lane: int) -> int:
        """Return a code's sort key, for alphabet order. Within a block it grows with the lane."""

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        """Write the code that has this key into `codes[row]`."""


prepare_turn = inlined_method(CodeTable.prepare_turn)
candidates = inlined_method(CodeTable.candidates)
codes = inlined_method(CodeTable.codes)
fitting = inlined_method(CodeTable.fitting)
survivors = inlined_method(CodeTable.survivors)
count_scores = inlined_method(CodeTable.count_scores)
key = inlined_method(CodeTable.key)
decode = inlined_method(CodeTable.decode)


# Counting codes by the score that they give a guess
#
# Each table numbers scores in its own way. Marks have so many numbers that a word table lists those
# it meets; the other tables leave them all listed.


#: n log2 n for the usual counts, since a logarithm costs as much as counting.
N_LOG_N = np.array([0.0] + [n * math.log2(n) for n in range(1, 1024)])


class ScoreCounts(NamedTuple):
    codes: Ints  # (number,): zeros between uses
    met: NDArray[np.uint16]  # first the numbers whose count may be above zero
    lanes: Bitsets  # (1,): scratch space for a word table
    numbers: NDArray[np.uint16]  # (64,): likewise


def new_counts(numbers: int) -> ScoreCounts:
    """Allocate the counts for scores that are numbered below `numbers`."""
    codes, met = np.zeros(numbers, np.int64), np.arange(numbers + 1).astype(np.uint16)
    return ScoreCounts(codes, met, empty(1, WIDE), empty(1, WIDE).view(np.uint16))


@inlined
def record(counts: ScoreCounts, met: int, number: int) -> int:
    """Count a code under a score. `met` scores are listed so far: return how many are now."""
    before = counts.codes[uint64(number)]
    counts.codes[uint64(number)], counts.met[uint64(met)] = before + 1, number
    return int(met + (before == 0))


@inlined
def take_split(counts: ScoreCounts, met: int, total: int) -> tuple[float, int]:
    """Return the score's entropy over the `total` codes and the largest count, and clear all."""
    weighted, largest = _n_log_n(total), 0
    for number in counts.met[:met]:
        weighted -= _n_log_n(counts.codes[number])
        largest, counts.codes[number] = max(largest, counts.codes[number]), 0
    return weighted / total, largest


@inlined
def _n_log_n(n: int) -> float:
    return float(N_LOG_N[uint64(n)]) if n < len(N_LOG_N) else n * math.log2(n)


# Building a table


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
