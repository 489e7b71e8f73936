"""Each puzzle's key: SipHash-2-4-128 of its packed turns, keyed by a hash of its game.

Users store keys, so nothing that goes into one may change. docs/sign-off.md gives the encoding.
"""

import binascii
import json
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from typing import Literal

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, starts_of
from mmpipe.engine.canonical.renaming import pack_turns, rename, room_for_turns, sort_turns
from mmpipe.engine.canonical.siphash import Words, absorb, finish, key_words, start
from mmpipe.engine.jit import kernel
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
    starts, guesses, scores = histories.starts, histories.guesses, histories.scores
    _hash_turns(key_words(key), starts, guesses, scores, sort, room_for_turns(histories), digests)
    return digests.astype("<u8", copy=False).view(np.uint8)


@kernel
def _hash_turns(
    key: Words, starts: Ints, guesses: Bytes, scores: Bytes, sort: bool, packed: Words, out: Words
) -> None:
    for puzzle in range(len(out)):
        first, last = starts[puzzle], starts[puzzle + 1]
        pack_turns(guesses[first:last], scores[first:last], packed)
        if sort:
            sort_turns(packed, last - first)
        state = start(key)
        for turn in range(last - first):
            for column in range(packed.shape[1]):
                state = absorb(state, packed[turn, column])
        size = 8 * (last - first) * packed.shape[1]
        out[puzzle, 0], out[puzzle, 1] = finish(state, np.uint64(0), size)
