"""Counter-based random numbers: each puzzle has its own key, so it depends on no other puzzle."""

from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Ints, Uint64s
from mmpipe.engine.jit import inlined, kernel
from mmpipe.game.rules import NO_SYMBOL, Rules

_STEP = np.uint64(0x9E3779B97F4A7C15)  # this and `_mix` are SplitMix64


@dataclass(frozen=True)
class RandomKeys:
    """One random key for each puzzle. A key always gives the same draw, so derive one per use."""

    keys: Uint64s

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Ints | Flags | slice) -> Self:
        return type(self)(self.keys[which])

    @classmethod
    def seeded(cls, seed: int, start: int, stop: int) -> Self:
        """The keys of the puzzles `start:stop` of a dataset."""
        return cls(np.full(1, seed, np.uint64)).each(np.arange(start, stop))

    def each(self, numbers: Ints) -> Self:
        """Derive a new key for every (key, number) pair, with the numbers varying fastest."""
        bases = _mix(self.keys + _STEP)[:, None]
        return type(self)(_mix(bases + numbers.astype(np.uint64) * _STEP).reshape(-1))

    def to(self, purpose: str) -> Self:
        """Derive keys for one named use. The name is hashed, so changing it changes the draws."""
        return self.each(np.array([crc32(purpose.encode())], np.int64))

    def below(self, limit: int | Ints) -> Ints:
        """Draw an integer in `range(limit)` for each key."""
        return (self.keys >> np.uint64(1)).astype(np.int64) % limit

    def chance(self, share: float) -> Flags:
        """Draw a flag for each key, true with probability `share`."""
        return self.keys >> np.uint64(11) < np.uint64(share * 2**53)

    def codes(self, rules: Rules, count: int, other_than: Bytes | None = None) -> Bytes:
        """Draw `count` legal secrets for each key, uniformly: (puzzle, count, position).

        `other_than` (puzzle, position) is never drawn, so the rules must allow another code.
        """
        if other_than is None:
            other_than = np.full((len(self), rules.length), NO_SYMBOL, np.uint8)
        words = np.frombuffer(rules.words or b"", np.uint8).reshape(-1, rules.length)
        avoid, taken = np.ascontiguousarray(other_than), np.full(rules.symbols, -1)
        codes = np.empty((len(self), count, rules.length), np.uint8)
        _draw(self.keys, avoid, words, rules.repeats, rules.banned_first, taken, codes)
        return codes


@inlined
def _mix(key: Any) -> Any:
    """Scramble a key or, called from Python, an array of them."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inlined
def _below(state: np.uint64, limit: int) -> np.int64:
    return np.int64((_mix(state) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@kernel
def _draw(
    keys: Uint64s, avoid: Bytes, words: Bytes, repeats: bool, banned: int, taken: Ints, codes: Bytes
) -> None:
    """Fill `codes`. `taken` is scratch space: the last try that used each symbol."""
    (_, count, length), symbols, tries = codes.shape, len(taken), 0
    for puzzle in range(len(keys)):
        state, made = keys[puzzle], 0
        while made < count:
            state += _STEP
            word = _below(state, len(words))
            tries += 1
            differs = False
            for p in range(length):
                symbol = np.int64(words[word, p]) if len(words) else np.int64(-1)
                while symbol < 0:
                    state += _STEP
                    symbol = _below(state, symbols)
                    if (p == 0 and symbol == banned) or (not repeats and taken[symbol] == tries):
                        symbol = np.int64(-1)
                taken[symbol] = tries
                codes[puzzle, made, p] = symbol
                differs |= symbol != avoid[puzzle, p]
            made += differs
