"""Each puzzle's key: SipHash-2-4-128 of its packed turns, keyed by a hash of its game.

Users store keys, so nothing that goes into one may change. The manual gives the encoding.
"""

import binascii
import json
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, Uint64s, starts_of
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.renaming import pack_turns, rename, room_for_turns, sort_turns
from mmpipe.game.rules import Rules

Level = Literal["exact", "reordered", "renamed"]

_NO_SCORE = 255  # no real score has it, so a secret cannot pass for a turn


@dataclass(frozen=True)
class Keys:
    """A key for each puzzle."""

    digests: Bytes  # (puzzle, 16)
    known: Flags  # (puzzle,); false: it has neither a turn nor a secret
    fell_back: Flags  # (puzzle,); renaming ran out of budget, so this is its `reordered` key

    def text(self) -> Bytes:
        """Return the keys as ASCII hexadecimal digits, (puzzle, 32)."""
        return np.frombuffer(binascii.hexlify(self.digests.tobytes()), np.uint8).reshape(-1, 32)


def puzzle_keys(
    rules: Rules,
    histories: Histories,
    secrets: Bytes,
    has_secret: Flags,
    level: Level,
    budget_seconds: float,
) -> Keys:
    """Return keys that are equal exactly for the puzzles that are the same at this level."""
    histories = _secrets_as_turns(histories, secrets, has_secret)
    known = np.diff(histories.starts) > 0
    # The order in which the rules list the symbols is no part of the game.
    if list(rules.alphabet) != sorted(rules.alphabet):
        histories = replace(histories, guesses=_sorted_numbers(rules)[histories.guesses])
    if level != "renamed" or rules.words is not None:
        digests = _hash(_game_key(rules, named=True), histories, sort=level != "exact")
        return Keys(digests, known, np.zeros_like(known))
    barred = int(_sorted_numbers(rules)[rules.banned_first]) if rules.banned_first >= 0 else -1
    guesses, fell_back = rename(histories, rules.symbols, barred, budget_seconds)
    digests = _hash(_game_key(rules, named=False), replace(histories, guesses=guesses), sort=True)
    if fell_back.any():
        digests[fell_back] = _hash(_game_key(rules, named=True), histories, sort=True)[fell_back]
    return Keys(digests, known, fell_back)


def _secrets_as_turns(histories: Histories, secrets: Bytes, has_secret: Flags) -> Histories:
    """Give each puzzle that has a secret but no turns one turn, whose guess is the secret."""
    lengths = np.diff(histories.starts)
    if not (bare := has_secret & (lengths == 0)).any():
        return histories
    places = histories.starts[:-1][bare]
    return Histories(
        starts_of(lengths + bare),
        np.insert(histories.guesses, places, secrets[bare], axis=0),
        np.insert(histories.scores, places, _NO_SCORE, axis=0),
    )


def _sorted_numbers(rules: Rules) -> Bytes:
    """Return each symbol's index in the sorted alphabet."""
    numbers = {symbol: number for number, symbol in enumerate(sorted(rules.alphabet))}
    return np.array([numbers[symbol] for symbol in rules.alphabet], np.uint8)


@lru_cache(maxsize=64)
def _game_key(rules: Rules, named: bool) -> bytes:
    """Hash what decides the secrets and their scores. Unless `named`, only the alphabet's size."""
    alphabet = sorted(rules.alphabet) if named else rules.symbols
    secrets = [rules.repeats, rules.banned_first < 0] if rules.words is None else _words_hash(rules)
    game = [rules.length, alphabet, rules.feedback, rules.scoring, secrets]
    return sha256(json.dumps(game, separators=(",", ":")).encode()).digest()[:16]


def _words_hash(rules: Rules) -> str:
    words = _sorted_numbers(rules)[np.frombuffer(rules.words or b"", np.uint8)]
    return sha256(np.sort(words.view(f"V{rules.length}")).tobytes()).hexdigest()


def _hash(key: bytes, histories: Histories, sort: bool) -> Bytes:
    digests = np.empty((len(histories), 2), np.uint64)
    _hash_turns(_key_words(key), *histories.arrays, sort, room_for_turns(histories), digests)
    return digests.astype("<u8", copy=False).view(np.uint8)


@kernel
def _hash_turns(
    key: Uint64s,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    sort: bool,
    packed: Uint64s,
    out: Uint64s,
) -> None:
    for puzzle in range(len(out)):
        first, last = starts[puzzle], starts[puzzle + 1]
        pack_turns(guesses[first:last], scores[first:last], packed)
        if sort:
            sort_turns(packed, last - first)
        state = _start(key)
        for turn in range(last - first):
            for column in range(packed.shape[1]):
                state = _absorb(state, packed[turn, column])
        size = 8 * (last - first) * packed.shape[1]
        out[puzzle, 0], out[puzzle, 1] = _finish(state, np.uint64(0), size)


# SipHash-2-4 with 128 bits of output, as published by Aumasson and Bernstein


_State = tuple[Any, Any, Any, Any]

_V0, _V1, _V2, _V3 = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)
_WIDE, _SECOND_HALF = np.uint64(0xEE), np.uint64(0xDD)


def hash_texts(data: Bytes, starts: Ints, key: bytes = bytes(16)) -> Uint64s:
    """Hash each text `data[starts[n]:starts[n + 1]]`, into an array (text, 2)."""
    digests = np.empty((len(starts) - 1, 2), np.uint64)
    _hash_texts(data, starts, _key_words(key), digests)
    return digests


def _key_words(key: bytes) -> Uint64s:
    """Return a key of 16 bytes as the two words that kernels take."""
    return np.frombuffer(key, "<u8").astype(np.uint64)


@kernel
def _hash_texts(data: Bytes, starts: Ints, key: Uint64s, digests: Uint64s) -> None:
    for text in range(len(digests)):
        state, word, size = _start(key), np.uint64(0), starts[text + 1] - starts[text]
        for at in range(size):
            word |= np.uint64(data[starts[text] + at]) << np.uint64(8 * (at & 7))
            if at & 7 == 7:
                state, word = _absorb(state, word), np.uint64(0)
        digests[text, 0], digests[text, 1] = _finish(state, word, size)


@inlined
def _start(key: Uint64s) -> _State:
    """Return the state before the first word."""
    return key[0] ^ _V0, key[1] ^ _V1 ^ _WIDE, key[0] ^ _V2, key[1] ^ _V3


@inlined
def _absorb(state: _State, word: Any) -> _State:
    """Return the state after eight more bytes, given as a little-endian word."""
    v0, v1, v2, v3 = _round(_round((state[0], state[1], state[2], state[3] ^ word)))
    return v0 ^ word, v1, v2, v3


@inlined
def _finish(state: _State, tail: Any, size: int) -> tuple[Any, Any]:
    """Return the hash of a message of `size` bytes, whose last `size % 8` are in `tail`."""
    v0, v1, v2, v3 = _absorb(state, tail | np.uint64(size) << np.uint64(56))
    v0, v1, v2, v3 = _four_rounds((v0, v1, v2 ^ _WIDE, v3))
    first = v0 ^ v1 ^ v2 ^ v3
    v0, v1, v2, v3 = _four_rounds((v0, v1 ^ _SECOND_HALF, v2, v3))
    return first, v0 ^ v1 ^ v2 ^ v3


@inlined
def _four_rounds(state: _State) -> _State:
    return _round(_round(_round(_round(state))))


@inlined
def _round(state: _State) -> _State:
    v0, v1, v2, v3 = state
    v0, v2 = v0 + v1, v2 + v3
    v1, v3 = (v1 << 13 | v1 >> 51) ^ v0, (v3 << 16 | v3 >> 48) ^ v2
    v0, v2 = (v0 << 32 | v0 >> 32) + v3, v2 + v1
    v1, v3 = (v1 << 17 | v1 >> 47) ^ v2, (v3 << 21 | v3 >> 43) ^ v0
    return v0, v1, v2 << 32 | v2 >> 32, v3
