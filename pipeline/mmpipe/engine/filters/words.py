"""The table for a word list, under any feedback: a block is 1,024 consecutive words.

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
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters.bitsets import (
    NARROW,
    WIDE,
    Bitset,
    Bitsets,
    add,
    add_where,
    any_set,
    empty,
    equal_to,
    load,
    lowest_bit,
    pack,
    start_count,
    store,
    uniform,
    word,
)
from mmpipe.engine.filters.code_table import (
    ScoreCounts,
    TableSize,
    ceil_div,
    codes,
    fitting,
    group_masks,
    in_lanes,
    new_counts,
    record,
)
from mmpipe.engine.jit import inlined
from mmpipe.game.rules import ABSENT, EXACT, MAX_LENGTH, NO_SYMBOL, Rules

GROUP_SIZE = NARROW  # blocks
#: `count_scores` numbers marks with two bits for each position, in 16 bits.
LONGEST_MARKS = 8
DIGITS = MAX_LENGTH.bit_length()  # of the counters
AT, HOLDS = 0, 1  # the two facts
FILLED, EMPTY, FIRST_FACT = 0, 1, 2  # places among a block's bitsets
BITSETS_AT_ONCE = 2**12  # while building, where a bit takes a byte


class WordTurns(NamedTuple):
    facts: NDArray[np.uint32]  # (turn, fact, position): places among a block's bitsets, then EMPTY
    false: Flags  # (turn, fact, position): what the marks say
    wanted: Bytes  # (turn, fact): how many are true, by the counts
    seen: Bytes  # (symbol,): zeros between uses


class WordTable(NamedTuple):
    min_keys: Ints
    groups: Bitsets
    words: Bytes  # (word, position)
    bitsets: Bitsets  # for each block: FILLED, EMPTY, then (fact, symbol, position or k)
    weights: NDArray[np.uint16]  # (fact, position): what it adds to the number of a score
    stride: int  # how many bitsets a block has
    length: int
    symbols: int
    positional: bool
    counts_exact: bool
    counts_common: bool
    anywhere: bool

    def new_lanes(self, count: int) -> Bitsets:
        return empty(count, WIDE)

    def new_counts(self) -> ScoreCounts:
        return new_counts(int(self.weights.sum()) + 1)

    def new_turns(self, turns: int) -> WordTurns:
        return WordTurns(
            np.full((turns, 2, self.length + 1), EMPTY, np.uint32),
            np.empty((turns, 2, self.length), np.bool_),
            np.empty((turns, 2), np.uint8),
            np.zeros(self.symbols, np.uint8),
        )

    def prepare_turn(
        self, prepared: WordTurns, turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        for serving_exact in (True, False):
            for p in range(self.length):
                mark = scores[row, p] if self.positional else ABSENT
                if (mark == EXACT) == serving_exact:
                    symbol = guesses[row, p]
                    holds = FIRST_FACT + (self.symbols + symbol) * self.length
                    prepared.facts[turn, AT, p] = FIRST_FACT + symbol * self.length + p
                    prepared.facts[turn, HOLDS, p] = holds + prepared.seen[symbol]
                    prepared.false[turn, AT, p] = mark != EXACT
                    prepared.false[turn, HOLDS, p] = mark == ABSENT
                    prepared.seen[symbol] += not self.anywhere
        for p in range(self.length):
            prepared.seen[guesses[row, p]] = 0
        misplaced = scores[row, 1] if self.counts_exact and self.counts_common else 0
        prepared.wanted[turn, AT] = scores[row, 0]
        prepared.wanted[turn, HOLDS] = scores[row, 0] + misplaced

    def candidates(self, prepared: WordTurns, turn: int, group: int) -> Bitset:
        return uniform(True, self.groups)

    def codes(self, block: int) -> Bitset:
        return load(self.bitsets, block * self.stride + FILLED)

    def fitting(self, prepared: WordTurns, turn: int, block: int) -> Bitset:
        t, first, lanes = uint64(turn), block * self.stride, uniform(True, self.bitsets)
        if self.positional:
            for fact in range(uint64(2)):
                for p in range(uint64(self.length)):
                    true = load(self.bitsets, first + prepared.facts[t, fact, p])
                    lanes &= true ^ uniform(prepared.false[t, fact, p], self.bitsets)
        if self.counts_exact:
            lanes &= _count_equals(self, prepared, t, AT, first)
        if self.counts_common:
            lanes &= _count_equals(self, prepared, t, HOLDS, first)
        return lanes

    def survivors(self, prepared: WordTurns, turns: int, block: int) -> Bitset:
        lanes = codes(self, block)
        for turn in range(turns):
            lanes &= fitting(self, prepared, turn, block)
            if not any_set(lanes):
                break
        return lanes

    def count_scores(
        self, prepared: WordTurns, block: int, lanes: Bitset, counts: ScoreCounts, met: int
    ) -> int:
        store(counts.lanes, 0, lanes)
        for index in range(WIDE // 64):
            left = word(counts.lanes, 0, index)
            if left:
                store(counts.numbers, 0, _number_scores(self, prepared, block, index))
            while left:
                met = record(counts, met, counts.numbers[lowest_bit(left)])
                left &= left - uint64(1)
        return met

    def key(self, block: int, lane: int) -> int:
        return block * WIDE + lane

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        for p in range(self.length):
            codes[row, p] = self.words[key, p]


@inlined
def _count_equals(
    table: WordTable, prepared: WordTurns, turn: uint64, fact: int, first: int
) -> Bitset:
    """Return the lanes in which this fact holds at exactly the wanted number of positions."""
    counters = start_count(uniform(False, table.bitsets), DIGITS, None)
    for p in range(0, table.length, 2):
        one = load(table.bitsets, first + prepared.facts[turn, fact, uint64(p)])
        other = load(table.bitsets, first + prepared.facts[turn, fact, uint64(p + 1)])
        counters = add(counters, one, other)
    return equal_to(counters, prepared.wanted[turn, fact])


@inlined
def _number_scores(table: WordTable, prepared: WordTurns, block: int, index: int) -> Bitset:
    """Number the scores that turn 0 gets from each of 64 words, those from lane `64 * index` on."""
    numbers = uniform(False, table.bitsets)
    for p in range(uint64(table.length)):
        for fact in (AT, HOLDS):
            true = word(table.bitsets, block * table.stride + prepared.facts[0, fact, p], index)
            numbers = add_where(numbers, true, table.weights[fact, p])
    return numbers


def _weights(rules: Rules) -> NDArray[np.uint16]:
    """Weigh the facts (fact, position), so that the true ones add up to a number for each score.

    Two words give a guess the same marks exactly when they agree on all its facts.
    """
    if revealed(rules).marks:
        bits = np.arange(2 * rules.length).reshape(2, -1)
        return (1 << bits if rules.length <= LONGEST_MARKS else 0 * bits).astype(np.uint16)
    weights = [[revealed(rules).exact], [revealed(rules).common * (rules.length + 1)]]
    return np.array(weights, np.uint16).repeat(rules.length, axis=1)


def _stride(rules: Rules) -> int:
    return FIRST_FACT + 2 * rules.symbols * rules.length


def measure(rules: Rules) -> TableSize:
    blocks = ceil_div(rules.size, WIDE)
    bits = blocks * WIDE * _stride(rules) + ceil_div(blocks, GROUP_SIZE) * GROUP_SIZE
    return TableSize(blocks, bits // 8 + blocks * 8 + (rules.size + 4) * rules.length)


def build(rules: Rules) -> WordTable:
    words = np.frombuffer(bytearray(rules.words or b""), np.uint8).reshape(-1, rules.length)
    blocks, each = measure(rules).blocks, _stride(rules)
    symbols = np.arange(rules.symbols, dtype=np.uint8)[:, None, None]
    copies = np.arange(rules.length, dtype=np.uint8)[:, None]
    bitsets, step = empty(blocks * each, WIDE), ceil_div(BITSETS_AT_ONCE, each)
    for block in range(0, blocks, step):
        some = in_lanes(words[block * WIDE : (block + step) * WIDE], WIDE)
        filled, at = some[:, :1] != NO_SYMBOL, some[:, None] == symbols
        holds = at.sum(axis=2, dtype=np.uint8, keepdims=True) > copies
        parts = [part.reshape(len(some), -1, WIDE) for part in (filled, filled & False, at, holds)]
        bitsets[block * each : (block + len(some)) * each] = pack(np.concatenate(parts, axis=1))
    return WordTable(
        min_keys=np.arange(blocks) * WIDE,
        groups=group_masks(blocks, GROUP_SIZE),
        words=words,
        bitsets=bitsets,
        weights=_weights(rules),
        stride=each,
        length=rules.length,
        symbols=rules.symbols,
        positional=revealed(rules).marks,
        counts_exact=revealed(rules).exact,
        counts_common=revealed(rules).common,
        anywhere=rules.scoring == "anywhere",
    )
