"""The layout for `exact` feedback: a block is the head of a code, and its lanes are the tails.

Exact matches add up, so a head with h matches needs a tail with `score - h`. Every block has the
same tails, so each turn's tails are sorted by their matches once, and a block then costs one
look-up a turn. Blocks and lanes are both in alphabet order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.arrays import NO_SYMBOL, arrangements, in_lanes, runs, shelves_of
from mmpipe.engine.filters.bitsets import (
    WIDE,
    Bitset,
    Bitsets,
    empty,
    equal_bytes,
    load,
    occupied,
    pack,
    store,
    uniform,
)
from mmpipe.engine.filters.layout import PATIENCE, SHELF, Size, codes, fitting
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import Rules

LONGEST_HEAD = 16  # what `equal_bytes` compares


class Notes(NamedTuple):
    head: Bytes  # (turn, 16): the head of the guess, then zeros
    score: Bytes  # (turn,)
    tails: Bitsets  # (turn, h): the tails that bring h matches up to the score
    scoring: Ints  # how many turns score above 0, then those turns
    blameless: Bitsets  # (1,): the tails that fit all the other turns
    heads: Bitsets  # (h,): room for `candidates` to work in


class Halves(NamedTuple):
    floors: Ints
    shelves: Bitsets
    heads: Bytes  # (block, 16), padded with NO_SYMBOL
    tails: Bytes  # (lane, position)
    head_has: Bitsets  # (shelf, position, symbol): the blocks with that symbol there
    tail_has: Bitsets  # (position, symbol): the lanes with that symbol there
    legal: Bitsets  # (block,): the tails that may follow the head; with repeats, one for all
    length: int
    head_length: int
    symbols: int

    def blank_lanes(self, count: int) -> Bitsets:
        return empty(count, WIDE)

    def blank_notes(self, turns: int) -> Notes:
        return Notes(
            np.zeros((turns, LONGEST_HEAD), np.uint8),
            np.empty(turns, np.uint8),
            self.blank_lanes(turns * (self.length + 1)),
            np.zeros(turns + 1, np.int64),
            self.blank_lanes(1),
            empty(self.head_length + 1, SHELF),
        )

    def note(self, notes: Notes, turn: int, guesses: Bytes, scores: Bytes, row: int) -> None:
        t, r, first = uint64(turn), uint64(row), turn * (self.length + 1)
        notes.score[t] = scores[r, 0]
        for p in range(uint64(self.head_length)):
            notes.head[t, p] = guesses[r, p]
        for h in range(self.length + 1):
            store(notes.tails, first + h, uniform(h == scores[r, 0], notes.tails))
        for p in range(self.head_length, self.length):
            matching = (p - self.head_length) * self.symbols + guesses[r, uint64(p)]
            left = self.length + self.head_length - p
            _take_position(notes.tails, first, left, load(self.tail_has, matching))
        if turn == 0:
            notes.scoring[0] = 0
            store(notes.blameless, 0, uniform(True, notes.blameless))
        if scores[r, 0]:
            notes.scoring[0] += 1
            notes.scoring[notes.scoring[0]] = turn
        else:
            store(notes.blameless, 0, load(notes.blameless, 0) & load(notes.tails, first))

    def candidates(self, notes: Notes, turn: int, shelf: int) -> Bitset:
        t, tail_length = uint64(turn), self.length - self.head_length
        for h in range(self.head_length + 1):
            within_reach = (h <= notes.score[t]) & (notes.score[t] <= h + tail_length)
            store(notes.heads, h, uniform(within_reach, notes.heads))
        for p in range(self.head_length):
            matching = (shelf * self.head_length + p) * self.symbols + notes.head[t, uint64(p)]
            _take_position(notes.heads, 0, self.head_length - p, load(self.head_has, matching))
        return load(notes.heads, 0)

    def codes(self, block: int) -> Bitset:
        return load(self.legal, min(block, len(self.legal) - 1))

    def fitting(self, notes: Notes, turn: int, block: int) -> Bitset:
        matches = equal_bytes(self.heads, block, notes.head, turn)
        return load(notes.tails, turn * (self.length + 1) + matches)

    def survivors(self, notes: Notes, turns: int, block: int) -> Bitset:
        # A candidate has no match in a turn that scores 0, so all need the same tails for it.
        if turns == 0:
            return codes(self, block)
        lanes = codes(self, block) & load(notes.blameless, 0)
        for i in range(notes.scoring[0]):
            lanes &= fitting(self, notes, notes.scoring[uint64(i + 1)], block)
            if i >= PATIENCE and not occupied(lanes):
                break
        return lanes

    def key(self, block: int, lane: int) -> int:
        return block * WIDE + lane

    def spell(self, key: int, codes: Bytes, row: int) -> None:
        for p in range(self.head_length):
            codes[row, p] = self.heads[key // WIDE, p]
        for p in range(self.head_length, self.length):
            codes[row, p] = self.tails[key % WIDE, p - self.head_length]


@inlined
def _take_position(good: Bitsets, first: int, count: int, matching: Bitset) -> None:
    """Count one more position in, for each h below `count`.

    `good[first + h]` is the lanes that score as they should if the positions not yet counted have
    h matches. A lane that matches at this position is good with h if it was good with h + 1.
    """
    for h in range(first, first + count):
        store(good, h, matching & load(good, h + 1) | ~matching & load(good, h))


def _strings(rules: Rules, length: int) -> int:
    return int(rules.symbols**length) if rules.repeats else math.perm(rules.symbols, length)


def head_length(rules: Rules) -> int:
    """The shortest head whose tails fit one bitset. The first symbol is always in it."""
    lengths = range(1, rules.length + 1)
    return next(length for length in lengths if _strings(rules, rules.length - length) <= WIDE)


def measure(rules: Rules) -> Size:
    cut, symbols = head_length(rules), rules.symbols
    blocks = _strings(rules, cut)
    bits = runs(blocks, SHELF) * SHELF * (cut * symbols + 1) + WIDE * rules.length * (symbols + 8)
    bits += 0 if rules.repeats else blocks * WIDE
    return Size(blocks, bits // 8 + blocks * (8 + LONGEST_HEAD))


def build(rules: Rules) -> Halves:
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
    return Halves(
        floors=np.arange(len(heads)) * WIDE,
        shelves=shelves_of(len(heads)),
        heads=padded,
        tails=tails,
        head_has=pack(in_lanes(heads, SHELF)[:, :, None] == symbols),
        tail_has=pack(tail_has),
        legal=legal,
        length=rules.length,
        head_length=cut,
        symbols=rules.symbols,
    )
