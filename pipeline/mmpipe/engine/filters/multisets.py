"""The table for `pegs` and `common` feedback: a block is the permutations of one multiset.

Exact plus misplaced depends only on which symbols a code holds, so that count rules out whole
blocks, and only a handful are left in which to count exact matches.

Multisets such as AABC and BBEF are arranged in the same patterns, 0012, 0021, 0102 and so on,
where a digit is a symbol's rank in the multiset. They share the bitsets "has rank r at position
p", so that those for a million codes stay in the processor's nearest caches. A multiset with
more than 256 arrangements takes several blocks.
"""

import math
from collections.abc import Iterator
from itertools import chain, combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters.bitsets import (
    NARROW,
    WIDE,
    Bitset,
    Bitsets,
    add,
    any_set,
    empty,
    equal_to,
    has,
    load,
    load_past,
    pack,
    popcount,
    start_count,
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
DIGITS = 4  # of the counters, at most
LONGEST = 2**DIGITS - 1
WORDS = NARROW // 64  # in a bitset

#: The usual lengths get kernels of their own, twice as fast for having no loop over positions.
UNROLLED = (4, 5, 6)


class MultisetTurns(NamedTuple):
    """A puzzle's prepared turns.

    Under `common` feedback the guess is stored as a symbol that no code has, with 0 exact matches.
    """

    guess: Bytes  # (turn * position,)
    needs: NDArray[np.uint32]  # (turn * position,): the bitset of `holds` that earns it a peg
    exact: Bytes  # (turn,)
    common: Bytes  # (turn,): exact plus misplaced


class MultisetTable(NamedTuple):
    min_keys: Ints
    groups: Bitsets
    holds: Bitsets  # (group, symbol, k): the blocks that hold the symbol more than k times
    patterns: Bytes  # (page * lane * position,): ranks. A page is the patterns of one block
    filled: Bitsets  # (page,): the lanes that have a pattern
    has_rank: Bitsets  # (page, position, rank); the last rank is for symbols that are absent
    page: NDArray[np.uint32]  # (block,)
    rank: Bytes  # (block, symbol), times the words in a bitset
    symbol: Bytes  # (block, rank)
    positions: tuple[int, ...] | Ints  # a tuple's length is known to the compiler
    symbols: int
    banned_first: int  # or `symbols`, which is in no code
    symbol_bits: int  # a key is the code's symbols, this many bits each
    pegs: bool
    standard: bool

    def new_lanes(self, count: int) -> Bitsets:
        return empty(count, NARROW)

    def new_counts(self) -> ScoreCounts:
        return new_counts((len(self.positions) + 1) ** 2)

    def new_turns(self, turns: int) -> MultisetTurns:
        cells = turns * len(self.positions)
        return MultisetTurns(
            np.empty(cells, np.uint8), np.empty(cells, np.uint32), *np.empty((2, turns), np.uint8)
        )

    def prepare_turn(
        self, prepared: MultisetTurns, turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        # The guess's k-th copy of a symbol earns a peg if the secret has a k-th copy too,
        # or under `anywhere` if it has any.
        length, t, r = len(self.positions), uint64(turn), uint64(row)
        for p in range(length):
            symbol, earlier = guesses[r, p], 0
            for q in range(p):
                earlier += guesses[r, q] == symbol
            prepared.guess[uint64(turn * length + p)] = symbol if self.pegs else self.symbols
            prepared.needs[uint64(turn * length + p)] = symbol * length + earlier * self.standard
        prepared.exact[t] = scores[r, 0] if self.pegs else 0
        prepared.common[t] = scores[r, 0] + (scores[r, 1] if self.pegs else 0)

    def candidates(self, prepared: MultisetTurns, turn: int, group: int) -> Bitset:
        length = len(self.positions)

        def peg(p: int) -> Bitset:
            needs = prepared.needs[uint64(turn * length + p)]
            return load(self.holds, group * self.symbols * length + needs)

        odd = length % 2
        common = start_count(peg(0) if odd else uniform(False, self.holds), DIGITS, self.positions)
        for p in range(odd, length, 2):
            common = add(common, peg(p), peg(p + 1))
        return equal_to(common, prepared.common[uint64(turn)])

    def codes(self, block: int) -> Bitset:
        banned = _has_symbol(self, block, 0, self.banned_first)
        return load(self.filled, self.page[uint64(block)]) & ~banned

    def fitting(self, prepared: MultisetTurns, turn: int, block: int) -> Bitset:
        return equal_to(_count_exact(self, prepared, turn, block), prepared.exact[uint64(turn)])

    def survivors(self, prepared: MultisetTurns, turns: int, block: int) -> Bitset:
        lanes = codes(self, block)
        for turn in range(turns if self.pegs else 0):
            lanes &= fitting(self, prepared, turn, block)
            if turn >= EARLY_EXIT_AFTER and not any_set(lanes):
                break
        return lanes

    def count_scores(
        self, prepared: MultisetTurns, block: int, lanes: Bitset, counts: ScoreCounts, met: int
    ) -> int:
        length, common = len(self.positions), 0
        first = block // GROUP_SIZE * self.symbols * length * GROUP_SIZE + block % GROUP_SIZE
        for p in range(length):
            common += has(self.holds, first + prepared.needs[uint64(p)] * GROUP_SIZE)
        counters = _count_exact(self, prepared, 0, block)
        for exact in range(length + 1):
            scoring = lanes & equal_to(counters, exact)
            counts.codes[uint64(common * (length + 1) + exact)] += popcount(scoring)
        return len(counts.codes)

    def key(self, block: int, lane: int) -> int:
        length, b, key = len(self.positions), uint64(block), 0
        pattern = (self.page[b] * NARROW + lane) * length
        for p in range(length):
            key = key << _symbol_bits(self) | self.symbol[b, self.patterns[uint64(pattern + p)]]
        return key

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        length, bits = len(self.positions), _symbol_bits(self)
        for p in range(length):
            codes[uint64(row), uint64(length - 1 - p)] = key & (1 << bits) - 1
            key >>= bits


@inlined
def _count_exact(table: MultisetTable, prepared: MultisetTurns, turn: int, block: int) -> Any:
    """Return counters of the exact matches between a turn's guess and each code of a block."""
    length = len(table.positions)

    def match(p: int) -> Bitset:
        return _has_symbol(table, block, p, prepared.guess[uint64(turn * length + p)])

    odd = length % 2
    exact = start_count(match(0) if odd else uniform(False, table.filled), DIGITS, table.positions)
    for p in range(odd, length, 2):
        exact = add(exact, match(p), match(p + 1))
    return exact


@inlined
def _symbol_bits(table: MultisetTable) -> int:
    """Return `table.symbol_bits`, as a constant where the compiler knows the length."""
    return 8 if len(table.positions) < 8 else table.symbol_bits


@inlined
def _has_symbol(table: MultisetTable, block: int, position: int, symbol: int) -> Bitset:
    length, b = len(table.positions), uint64(block)
    first = table.page[b] * length * (length + 1)
    words = table.rank[b, uint64(symbol)] + position * (length + 1) * WORDS
    return load_past(table.has_rank, first, words)


def measure(rules: Rules) -> TableSize:
    length, symbols, blocks, pages = rules.length, rules.symbols, 0, 0
    for tallies in _tallies(rules):
        patterns = math.factorial(length) // math.prod(map(math.factorial, tallies))
        pages += ceil_div(patterns, NARROW)
        blocks += ceil_div(patterns, NARROW) * math.comb(symbols, len(tallies))
    padded = ceil_div(blocks, GROUP_SIZE) * GROUP_SIZE
    bits = padded * (symbols * length + 1) + pages * NARROW * (length + 1) ** 2
    return TableSize(blocks, bits // 8 + blocks * (13 + symbols + length) + pages * NARROW * length)


def build(rules: Rules) -> MultisetTable:
    length, symbols, blocks = rules.length, rules.symbols, measure(rules).blocks
    symbol_bits = 8 if length < 8 else (symbols - 1).bit_length()
    min_keys, page = np.empty(blocks, np.int64), np.empty(blocks, np.uint32)
    held = np.zeros((ceil_div(blocks, GROUP_SIZE) * GROUP_SIZE, symbols), np.uint8)
    rank = np.full((blocks, symbols + 1), length * WORDS, np.uint8)
    symbol = np.zeros((blocks, length), np.uint8)
    patterns: list[Bytes] = []
    choices = {n: _choices(symbols, n) for n in set(map(len, _tallies(rules)))}
    block, place_values = 0, 1 << symbol_bits * np.arange(length)[::-1]
    for tallies in _tallies(rules):
        chosen, ranks = choices[len(tallies)], np.arange(len(tallies))
        for pattern in in_lanes(arrangements(tallies, length), NARROW):
            these = slice(block, block + len(chosen))
            places = np.arange(these.start, these.stop)[:, None], chosen
            held[places], rank[places] = tallies, ranks * WORDS
            symbol[these, : len(ranks)], page[these] = chosen, len(patterns)
            min_keys[these] = chosen[:, pattern[:, 0]] @ place_values
            patterns.append(pattern)
            block = these.stop
    pages, numbers = np.stack(patterns), np.arange(length + 1, dtype=np.uint8)[:, None]
    has_rank = [pack(pattern[:, None] == numbers) for pattern in pages]
    return MultisetTable(
        min_keys=min_keys,
        groups=group_masks(blocks, GROUP_SIZE),
        holds=pack(in_lanes(held, GROUP_SIZE)[:, :, None] > numbers[:-1]),
        patterns=pages.transpose(0, 2, 1).flatten(),
        filled=pack(pages[:, 0] != NO_SYMBOL),
        has_rank=np.concatenate(has_rank, out=empty(len(pages) * len(has_rank[0]), NARROW)),
        page=page,
        rank=rank,
        symbol=symbol,
        positions=tuple(range(length)) if length in UNROLLED else np.arange(length),
        symbols=symbols,
        banned_first=rules.banned_first % (symbols + 1),
        symbol_bits=symbol_bits,
        pegs=revealed(rules).exact,
        standard=rules.scoring == "standard",
    )


def _tallies(rules: Rules) -> Iterator[tuple[int, ...]]:
    """Yield each pattern of symbol counts, in alphabet order: (2, 1, 1) for AABC and BBEF."""
    length = rules.length
    for distinct in range(1 if rules.repeats else length, min(length, rules.symbols) + 1):
        for cuts in combinations(range(1, length), distinct - 1):
            yield tuple(stop - start for start, stop in pairwise((0, *cuts, length)))


def _choices(symbols: int, count: int) -> Bytes:
    chosen = chain.from_iterable(combinations(range(symbols), count))
    return np.fromiter(chosen, np.uint8).reshape(-1, count)
