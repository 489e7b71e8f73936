"""The table for `exact` feedback, which meets in the middle: codes are split into head and tail.

A block is one head, and its lanes are the tails.

Exact matches add up, so a head with h matches needs a tail with `score - h`. Every block has the
same tails, so each turn's tails are sorted by their matches once, and a block then costs one
look-up a turn. Blocks and lanes are both in alphabet order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.bitsets import (
    WIDE,
    Bitset,
    Bitsets,
    any_set,
    empty,
    equal_bytes,
    load,
    pack,
    popcount,
    store,
    uniform,
)
from mmpipe.engine.filters.code_table import (
    EARLY_EXIT_AFTER,
    ScoreCounts,
    TableSize,
    arrangements,
    ceil_div,
    codes,
    fitting,
    group_masks,
    in_lanes,
    new_counts,
)
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import NO_SYMBOL, Rules

GROUP_SIZE = WIDE  # blocks
LONGEST_HEAD = 16  # what `equal_bytes` compares


class HalvesTurns(NamedTuple):
    head: Bytes  # (turn, 16): the head of the guess, then zeros
    score: Bytes  # (turn,)
    tails: Bitsets  # (turn, h): the tails that bring h matches up to the score; h to length + 1
    scoring: Ints  # how many turns score above 0, then those turns
    zero_score_tails: Bitsets  # (1,): the tails that fit every turn that scores 0
    heads: Bitsets  # (h,): scratch space for `candidates`


class HalvesTable(NamedTuple):
    min_keys: Ints
    groups: Bitsets
    heads: Bytes  # (block, 16), padded with NO_SYMBOL
    tails: Bytes  # (lane, position)
    head_has: Bitsets  # (group, position, symbol): the blocks with that symbol there
    tail_has: Bitsets  # (position, symbol): the lanes with that symbol there
    legal: Bitsets  # (block,): the tails that may follow the head; with repeats, one for all
    length: int
    head_length: int
    symbols: int

    def new_lanes(self, count: int) -> Bitsets:
        return empty(count, WIDE)

    def new_counts(self) -> ScoreCounts:
        return new_counts(self.length + 1)

    def new_turns(self, turns: int) -> HalvesTurns:
        return HalvesTurns(
            np.zeros((turns, LONGEST_HEAD), np.uint8),
            np.empty(turns, np.uint8),
            self.new_lanes(turns * (self.length + 2)),
            np.zeros(turns + 1, np.int64),
            self.new_lanes(1),
            empty(self.head_length + 1, GROUP_SIZE),
        )

    def prepare_turn(
        self, prepared: HalvesTurns, turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        t, r, first = uint64(turn), uint64(row), turn * (self.length + 2)
        prepared.score[t] = scores[r, 0]
        for p in range(uint64(self.head_length)):
            prepared.head[t, p] = guesses[r, p]
        for h in range(self.length + 2):
            store(prepared.tails, first + h, uniform(h == scores[r, 0], prepared.tails))
        for p in range(self.head_length, self.length):
            matching = (p - self.head_length) * self.symbols + guesses[r, uint64(p)]
            _take_position(prepared.tails, first, scores[r, 0] + 1, load(self.tail_has, matching))
        if turn == 0:
            prepared.scoring[0] = 0
            store(prepared.zero_score_tails, 0, uniform(True, prepared.zero_score_tails))
        if scores[r, 0]:
            prepared.scoring[0] += 1
            prepared.scoring[prepared.scoring[0]] = turn
        else:
            tails = load(prepared.zero_score_tails, 0) & load(prepared.tails, first)
            store(prepared.zero_score_tails, 0, tails)

    def candidates(self, prepared: HalvesTurns, turn: int, group: int) -> Bitset:
        t, tail_length = uint64(turn), self.length - self.head_length
        for h in range(self.head_length + 1):
            within_reach = (h <= prepared.score[t]) & (prepared.score[t] <= h + tail_length)
            store(prepared.heads, h, uniform(within_reach, prepared.heads))
        for p in range(self.head_length):
            matching = (group * self.head_length + p) * self.symbols + prepared.head[t, uint64(p)]
            _take_position(prepared.heads, 0, self.head_length - p, load(self.head_has, matching))
        return load(prepared.heads, 0)

    def codes(self, block: int) -> Bitset:
        return load(self.legal, min(block, len(self.legal) - 1))

    def fitting(self, prepared: HalvesTurns, turn: int, block: int) -> Bitset:
        matches = equal_bytes(self.heads, block, prepared.head, turn)
        return load(prepared.tails, turn * (self.length + 2) + matches)

    def survivors(self, prepared: HalvesTurns, turns: int, block: int) -> Bitset:
        # A candidate has no match in a turn that scores 0, so all need the same tails for it.
        if turns == 0:
            return codes(self, block)
        lanes = codes(self, block) & load(prepared.zero_score_tails, 0)
        for i in range(prepared.scoring[0]):
            lanes &= fitting(self, prepared, prepared.scoring[uint64(i + 1)], block)
            if i >= EARLY_EXIT_AFTER and not any_set(lanes):
                break
        return lanes

    def count_scores(
        self, prepared: HalvesTurns, block: int, lanes: Bitset, counts: ScoreCounts, met: int
    ) -> int:
        in_head = equal_bytes(self.heads, block, prepared.head, 0)
        for in_tail in range(self.length - self.head_length + 1):
            scoring = lanes & load(prepared.tails, self.length - in_tail)
            counts.codes[uint64(in_head + in_tail)] += popcount(scoring)
        return len(counts.codes)

    def key(self, block: int, lane: int) -> int:
        return block * WIDE + lane

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        for p in range(self.head_length):
            codes[row, p] = self.heads[key // WIDE, p]
        for p in range(self.head_length, self.length):
            codes[row, p] = self.tails[key % WIDE, p - self.head_length]


@inlined
def _take_position(good: Bitsets, first: int, count: int, matching: Bitset) -> None:
    """Update `good[first:first + count]` to take one more position into account.

    `good[first + h]` is the lanes that score as they should if the positions not yet counted have
    h matches. A lane that matches at this position is good with h if it was good with h + 1.
    """
    for h in range(first, first + count):
        store(good, h, matching & load(good, h + 1) | ~matching & load(good, h))


def _strings(rules: Rules, length: int) -> int:
    return int(rules.symbols**length) if rules.repeats else math.perm(rules.symbols, length)


def head_length(rules: Rules) -> int:
    """Return the shortest head length, at least 1, for which all the tails fit one bitset."""
    lengths = range(1, rules.length + 1)
    return next(length for length in lengths if _strings(rules, rules.length - length) <= WIDE)


def measure(rules: Rules) -> TableSize:
    cut, symbols = head_length(rules), rules.symbols
    blocks = _strings(rules, cut)
    bits = ceil_div(blocks, GROUP_SIZE) * GROUP_SIZE * (cut * symbols + 1)  # for the heads
    bits += WIDE * rules.length * (symbols + 8)  # for the tails
    bits += 0 if rules.repeats else blocks * WIDE
    return TableSize(blocks, bits // 8 + blocks * (8 + LONGEST_HEAD))


def build(rules: Rules) -> HalvesTable:
    supply, cut = (rules.length if rules.repeats else 1,) * rules.symbols, head_length(rules)
    heads, tails = arrangements(supply, cut), arrangements(supply, rules.length - cut)
    heads = heads[heads[:, 0] != rules.banned_first]
    padded = np.full((len(heads), LONGEST_HEAD), NO_SYMBOL, np.uint8)
    padded[:, :cut] = heads
    symbols = np.arange(rules.symbols, dtype=np.uint8)[:, None]
    tail_has = in_lanes(tails, WIDE)[0, :, None] == symbols
    legal = pack(np.arange(WIDE) < len(tails))
    if not rules.repeats:
        lacking = pack((np.arange(WIDE) < len(tails)) & ~tail_has.any(axis=0))
        words = lacking["words"][heads]  # (block, position, word)
        legal = empty(len(heads), WIDE)
        legal["words"] = np.bitwise_and.reduce(words, axis=1)
    return HalvesTable(
        min_keys=np.arange(len(heads)) * WIDE,
        groups=group_masks(len(heads), GROUP_SIZE),
        heads=padded,
        tails=tails,
        head_has=pack(in_lanes(heads, GROUP_SIZE)[:, :, None] == symbols),
        tail_has=pack(tail_has),
        legal=legal,
        length=rules.length,
        head_length=cut,
        symbols=rules.symbols,
    )
