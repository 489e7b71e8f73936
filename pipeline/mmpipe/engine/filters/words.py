"""The layout for a word list, under any feedback: a block is the next 1,024 words.

Two facts about a secret settle what a position of the guess earns. It is exact if the secret has
that symbol there. It earns a mark or a peg of some kind if the secret holds more than k copies of
the symbol, k being how many copies in the guess are served before it (none under `anywhere`).
Counts add these facts up; positional marks state each of them.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Ints
from mmpipe.engine.filters.arrays import NO_SYMBOL, in_lanes, runs, shelves_of
from mmpipe.engine.filters.bitsets import (
    WIDE,
    Bitset,
    Bitsets,
    empty,
    load,
    occupied,
    pack,
    uniform,
)
from mmpipe.engine.filters.counters import add, count_up_to, reached
from mmpipe.engine.filters.layout import SHELF, Size, codes, fitting
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import ABSENT, EXACT, MAX_LENGTH, Rules

DIGITS = MAX_LENGTH.bit_length()  # of the counters
AT, HOLDS = 0, 1  # the two facts
FILLED, EMPTY, FIRST_FACT = 0, 1, 2  # places among a block's bitsets
BITSETS_AT_ONCE = 2**12  # while building, where a bit takes a byte


class Notes(NamedTuple):
    facts: NDArray[np.uint32]  # (turn, fact, position): places among a block's bitsets, then EMPTY
    false: Flags  # (turn, fact, position): what the marks say
    wanted: Bytes  # (turn, fact): how many are true, by the counts
    seen: Bytes  # (symbol,): zeros between uses


class Words(NamedTuple):
    floors: Ints
    shelves: Bitsets
    words: Bytes  # (word, position)
    bitsets: Bitsets  # for each block: FILLED, EMPTY, then (fact, symbol, position or k)
    stride: int  # how many bitsets a block has
    length: int
    symbols: int
    positional: bool
    counts_exact: bool
    counts_common: bool
    anywhere: bool

    def blank_lanes(self, count: int) -> Bitsets:
        return empty(count, WIDE)

    def blank_notes(self, turns: int) -> Notes:
        return Notes(
            np.full((turns, 2, self.length + 1), EMPTY, np.uint32),
            np.empty((turns, 2, self.length), np.bool_),
            np.empty((turns, 2), np.uint8),
            np.zeros(self.symbols, np.uint8),
        )

    def note(self, notes: Notes, turn: int, guesses: Bytes, scores: Bytes, row: int) -> None:
        for serving_exact in (True, False):
            for p in range(self.length):
                mark = scores[row, p] if self.positional else ABSENT
                if (mark == EXACT) == serving_exact:
                    symbol = guesses[row, p]
                    holds = FIRST_FACT + (self.symbols + symbol) * self.length
                    notes.facts[turn, AT, p] = FIRST_FACT + symbol * self.length + p
                    notes.facts[turn, HOLDS, p] = holds + notes.seen[symbol]
                    notes.false[turn, AT, p] = mark != EXACT
                    notes.false[turn, HOLDS, p] = mark == ABSENT
                    notes.seen[symbol] += not self.anywhere
        for p in range(self.length):
            notes.seen[guesses[row, p]] = 0
        misplaced = scores[row, 1] if self.counts_exact and self.counts_common else 0
        notes.wanted[turn, AT] = scores[row, 0]
        notes.wanted[turn, HOLDS] = scores[row, 0] + misplaced

    def candidates(self, notes: Notes, turn: int, shelf: int) -> Bitset:
        return uniform(True, self.shelves)

    def codes(self, block: int) -> Bitset:
        return load(self.bitsets, block * self.stride + FILLED)

    def fitting(self, notes: Notes, turn: int, block: int) -> Bitset:
        t, first, lanes = uint64(turn), block * self.stride, uniform(True, self.bitsets)
        if self.positional:
            for fact in range(uint64(2)):
                for p in range(uint64(self.length)):
                    true = load(self.bitsets, first + notes.facts[t, fact, p])
                    lanes &= true ^ uniform(notes.false[t, fact, p], self.bitsets)
        if self.counts_exact:
            lanes &= _adding_up(self, notes, t, AT, first)
        if self.counts_common:
            lanes &= _adding_up(self, notes, t, HOLDS, first)
        return lanes

    def survivors(self, notes: Notes, turns: int, block: int) -> Bitset:
        lanes = codes(self, block)
        for turn in range(turns):
            lanes &= fitting(self, notes, turn, block)
            if not occupied(lanes):
                break
        return lanes

    def key(self, block: int, lane: int) -> int:
        return block * WIDE + lane

    def spell(self, key: int, codes: Bytes, row: int) -> None:
        for p in range(self.length):
            codes[row, p] = self.words[key, p]


@inlined
def _adding_up(table: Words, notes: Notes, turn: uint64, fact: int, first: int) -> Bitset:
    """The lanes in which this fact is true of the wanted number of positions."""
    counters = count_up_to(notes.wanted[turn, fact], DIGITS, None, table.bitsets)
    for p in range(0, table.length, 2):
        one = load(table.bitsets, first + notes.facts[turn, fact, uint64(p)])
        other = load(table.bitsets, first + notes.facts[turn, fact, uint64(p + 1)])
        counters = add(counters, one, other)
    return reached(counters)


def _stride(rules: Rules) -> int:
    return FIRST_FACT + 2 * rules.symbols * rules.length


def measure(rules: Rules) -> Size:
    blocks = runs(rules.size, WIDE)
    bits = blocks * WIDE * _stride(rules) + runs(blocks, SHELF) * SHELF
    return Size(blocks, bits // 8 + blocks * 8 + rules.size * rules.length)


def build(rules: Rules) -> Words:
    words = np.frombuffer(bytearray(rules.words or b""), np.uint8).reshape(-1, rules.length)
    blocks, each = measure(rules).blocks, _stride(rules)
    symbols = np.arange(rules.symbols, dtype=np.uint8)[:, None, None]
    copies = np.arange(rules.length, dtype=np.uint8)[:, None]
    bitsets, step = empty(blocks * each, WIDE), runs(BITSETS_AT_ONCE, each)
    for block in range(0, blocks, step):
        some = in_lanes(words[block * WIDE : (block + step) * WIDE], WIDE)
        filled, at = some[:, :1] != NO_SYMBOL, some[:, None] == symbols
        holds = at.sum(axis=2, dtype=np.uint8, keepdims=True) > copies
        parts = [part.reshape(len(some), -1, WIDE) for part in (filled, filled & False, at, holds)]
        bitsets[block * each : (block + len(some)) * each] = pack(np.concatenate(parts, axis=1))
    return Words(
        floors=np.arange(blocks) * WIDE,
        shelves=shelves_of(blocks),
        words=words,
        bitsets=bitsets,
        stride=each,
        length=rules.length,
        symbols=rules.symbols,
        positional=rules.feedback == "positional",
        counts_exact=rules.feedback in ("pegs", "exact"),
        counts_common=rules.feedback in ("pegs", "common"),
        anywhere=rules.scoring == "anywhere",
    )
