"""Count codes by the score that they give a guess, and find the entropy of that score.

Each table numbers scores in its own way. Marks have so many numbers that a word table lists those
it meets; the other tables leave them all listed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Ints
from mmpipe.engine.filters.bitsets import WIDE, Bitsets, empty
from mmpipe.engine.jit import inlined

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
def take_entropy(counts: ScoreCounts, met: int, total: int) -> float:
    """Return the entropy of the score over the `total` codes counted, and clear the counts."""
    weighted = _n_log_n(total)
    for number in counts.met[:met]:
        weighted -= _n_log_n(counts.codes[number])
        counts.codes[number] = 0
    return weighted / total


@inlined
def _n_log_n(n: int) -> float:
    return float(N_LOG_N[uint64(n)]) if n < len(N_LOG_N) else n * math.log2(n)
