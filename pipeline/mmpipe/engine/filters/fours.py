"""The table for `pegs` feedback on four positions and few symbols, where a turn is two look-ups.

These are Mastermind and Bulls and Cows. As in `multisets`, a block is the permutations of one
multiset, but here they are so few that what that table computes can all be stored:

- the blocks that share so many symbols with a guess, for each multiset that a guess can be;
- the lanes that match a guess in so many positions, for each guess written in ranks. A symbol's
  rank in a block is where it first stands in the sorted multiset, so ABBD has ranks 0113.
"""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.bitsets import (
    NARROW,
    SINGLE,
    Bitset,
    Bitsets,
    empty,
    load,
    pack,
    popcount,
)
from mmpipe.engine.filters.code_table import (
    ScoreCounts,
    TableSize,
    arrangements,
    ceil_div,
    codes,
    fitting,
    group_masks,
    new_counts,
)
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import Rules

LENGTH, MOST_SYMBOLS = 4, 10
GROUP_SIZE = NARROW  # blocks
LANES = math.factorial(LENGTH)
PAIRS = MOST_SYMBOLS**2  # of symbols
SCORES = LENGTH + 1  # the values of a count
RANKS = LENGTH + 1  # the last is for a symbol that a block lacks
PAGES = 2 ** (LENGTH - 1)  # the ways for a sorted multiset to repeat symbols, such as 0113

#: A prepared turn: the guess as two pairs of symbols and as a multiset, and where its score leads.
TURN = np.dtype([(name, np.uint32) for name in ("left", "right", "multiset", "exact", "sharing")])


class FoursTable(NamedTuple):
    min_keys: Ints
    groups: Bitsets
    multiset: NDArray[np.uint16]  # (pair * pair,): the number of each guess's multiset
    shared: Bytes  # (multiset, block): exact plus misplaced
    sharing: Bitsets  # (multiset, exact plus misplaced, group): the blocks with that count
    offsets: NDArray[np.uint16]  # (block, side * pair): what a pair adds to a place in `matching`
    matching: Bitsets  # (page, pair of ranks, pair of ranks, exact): the lanes with that count
    legal: Bitsets  # (block,)
    keys: NDArray[np.uint32]  # (block * lane,): a byte for each symbol

    def new_lanes(self, count: int) -> Bitsets:
        return empty(count, SINGLE)

    def new_counts(self) -> ScoreCounts:
        return new_counts(SCORES**2)

    def new_turns(self, turns: int) -> NDArray[np.void]:
        return np.empty(turns, TURN)

    def prepare_turn(
        self, prepared: NDArray[np.void], turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        r, this = uint64(row), prepared[uint64(turn)]
        left = guesses[r, 0] * MOST_SYMBOLS + guesses[r, 1]
        right = guesses[r, 2] * MOST_SYMBOLS + guesses[r, 3]
        multiset, exact = self.multiset[uint64(left * PAIRS + right)], scores[r, 0]
        sharing = (multiset * SCORES + np.int64(exact + scores[r, 1])) * len(self.groups)
        this["left"], this["right"], this["exact"] = left, PAIRS + right, exact
        this["multiset"], this["sharing"] = multiset, sharing

    def candidates(self, prepared: NDArray[np.void], turn: int, group: int) -> Bitset:
        return load(self.sharing, prepared[uint64(turn)]["sharing"] + group)

    def codes(self, block: int) -> Bitset:
        return load(self.legal, block)

    def fitting(self, prepared: NDArray[np.void], turn: int, block: int) -> Bitset:
        this = prepared[uint64(turn)]
        return load(self.matching, _first_matching(self, this, block) + this["exact"])

    def survivors(self, prepared: NDArray[np.void], turns: int, block: int) -> Bitset:
        lanes = codes(self, block)
        for turn in range(turns):
            lanes &= fitting(self, prepared, turn, block)
        return lanes

    def count_scores(
        self, prepared: NDArray[np.void], block: int, lanes: Bitset, counts: ScoreCounts, met: int
    ) -> int:
        first = _first_matching(self, prepared[0], block)
        common = self.shared[prepared[0]["multiset"], uint64(block)]
        for exact in range(SCORES):
            scoring = lanes & load(self.matching, first + exact)
            counts.codes[uint64(common * SCORES + exact)] += popcount(scoring)
        return len(counts.codes)

    def key(self, block: int, lane: int) -> int:
        return np.int64(self.keys[uint64(block * LANES + lane)])  # type: ignore[return-value]

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        for p in range(LENGTH):
            codes[uint64(row), p] = key >> 8 * (LENGTH - 1 - p)


@inlined
def _first_matching(table: FoursTable, turn: np.void, block: int) -> int:
    """Return where `table.matching` has the lanes of a block that match a guess nowhere."""
    b = uint64(block)
    return int(table.offsets[b, turn["left"]] + table.offsets[b, turn["right"]])


def suits(rules: Rules) -> bool:
    return rules.feedback == "pegs" and rules.length == LENGTH and rules.symbols <= MOST_SYMBOLS


def measure(rules: Rules) -> TableSize:
    multisets = math.comb(rules.symbols + LENGTH - 1, LENGTH)
    blocks = multisets if rules.repeats else math.comb(rules.symbols, LENGTH)
    groups = ceil_div(blocks, GROUP_SIZE) * GROUP_SIZE // 8 * (multisets * SCORES + 1)
    each_block = 16 + multisets + 4 * PAIRS + 4 * LANES
    fixed = 2 * PAIRS**2 + PAGES * RANKS**LENGTH * SCORES * SINGLE // 8
    return TableSize(blocks, groups + blocks * each_block + fixed)


def build(rules: Rules) -> FoursTable:
    symbols, place_values = np.arange(MOST_SYMBOLS), 256 ** np.arange(LENGTH)[::-1]
    guesses = np.sort(arrangements((LENGTH,) * MOST_SYMBOLS, LENGTH) % rules.symbols)
    _, firsts, multiset = np.unique(guesses @ place_values, return_index=True, return_inverse=True)
    multisets = guesses[firsts]
    blocks = multisets if rules.repeats else multisets[np.diff(multisets).all(axis=1)]
    shared = _shared(rules, multisets, blocks)
    padded = np.pad(shared, ((0, 0), (0, -len(blocks) % GROUP_SIZE)), constant_values=SCORES)

    at = blocks[:, :, None] == symbols
    rank = np.where(at.any(axis=1), at.argmax(axis=1), LENGTH).astype(np.uint8)
    pages, page = np.unique(np.take_along_axis(rank, blocks, axis=1), axis=0, return_inverse=True)
    page = page.reshape(-1)
    pairs = (rank[:, :, None] * RANKS + rank[:, None]).reshape(len(blocks), PAIRS)
    patterns, filled = _patterns(pages)
    members = blocks[np.arange(len(blocks))[:, None, None], patterns[page]]
    return FoursTable(
        min_keys=blocks @ place_values,
        groups=group_masks(len(blocks), GROUP_SIZE),
        multiset=multiset.astype(np.uint16),
        shared=shared,
        sharing=pack(
            padded.reshape(len(shared), 1, -1, GROUP_SIZE) == np.arange(SCORES)[:, None, None]
        ),
        offsets=np.hstack([(page[:, None] * RANKS**2 + pairs) * RANKS**2, pairs]).astype(np.uint16)
        * SCORES,
        matching=_matching(patterns),
        legal=pack(filled[page] & (members[:, :, 0] != rules.banned_first)),
        keys=(members[:, :LANES] @ place_values).astype(np.uint32).reshape(-1),
    )


def _shared(rules: Rules, guesses: Bytes, secrets: Bytes) -> Bytes:
    """Return exact plus misplaced for each guess and secret: (guess, secret)."""
    shared = np.zeros((len(guesses), len(secrets)), np.uint8)
    reach = LENGTH if rules.scoring == "anywhere" else 1  # the copies that a secret's copy answers
    for symbol in range(rules.symbols):
        guessed, held = (
            (each == symbol).sum(axis=1, dtype=np.uint8) for each in (guesses, secrets)
        )
        shared += np.minimum(guessed[:, None], held * reach)
    return shared


def _patterns(pages: Bytes) -> tuple[Bytes, NDArray[np.bool_]]:
    """List each page's permutations in order, (page, lane, position), and flag the lanes used."""
    patterns = np.zeros((len(pages), SINGLE, LENGTH), np.uint8)
    filled = np.zeros((len(pages), SINGLE), np.bool_)
    for page, ranks in enumerate(pages.tolist()):
        orders = sorted(set(permutations(ranks)))
        patterns[page, : len(orders)], filled[page, : len(orders)] = orders, True
    return patterns, filled


def _matching(patterns: Bytes) -> Bitsets:
    guesses = arrangements((LENGTH,) * RANKS, LENGTH)
    exact = np.zeros((len(patterns), len(guesses), 1, SINGLE), np.uint8)
    for p in range(LENGTH):
        exact += patterns[:, None, None, :, p] == guesses[:, p, None, None]
    return pack(exact == np.arange(SCORES, dtype=np.uint8)[:, None])
