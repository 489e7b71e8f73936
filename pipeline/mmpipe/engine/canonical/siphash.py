"""SipHash-2-4 with 128 bits of output, as published by Aumasson and Bernstein, for kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.jit import inlined, kernel

Words = NDArray[np.uint64]
_State = tuple[Any, Any, Any, Any]

_V0, _V1, _V2, _V3 = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)
_WIDE, _SECOND_HALF = np.uint64(0xEE), np.uint64(0xDD)


def hash_texts(data: Bytes, starts: Ints, key: bytes = bytes(16)) -> Words:
    """Hash each text `data[starts[n]:starts[n + 1]]`, into an array (text, 2)."""
    digests = np.empty((len(starts) - 1, 2), np.uint64)
    _hash_texts(data, starts, key_words(key), digests)
    return digests


def key_words(key: bytes) -> Words:
    """Return a key of 16 bytes as the two words that kernels take."""
    return np.frombuffer(key, "<u8").astype(np.uint64)


@kernel
def _hash_texts(data: Bytes, starts: Ints, key: Words, digests: Words) -> None:
    for text in range(len(digests)):
        state, word, size = start(key), np.uint64(0), starts[text + 1] - starts[text]
        for at in range(size):
            word |= np.uint64(data[starts[text] + at]) << np.uint64(8 * (at & 7))
            if at & 7 == 7:
                state, word = absorb(state, word), np.uint64(0)
        digests[text, 0], digests[text, 1] = finish(state, word, size)


@inlined
def start(key: Words) -> _State:
    """Return the state before the first word."""
    return key[0] ^ _V0, key[1] ^ _V1 ^ _WIDE, key[0] ^ _V2, key[1] ^ _V3


@inlined
def absorb(state: _State, word: Any) -> _State:
    """Return the state after eight more bytes, given as a little-endian word."""
    v0, v1, v2, v3 = _round(_round((state[0], state[1], state[2], state[3] ^ word)))
    return v0 ^ word, v1, v2, v3


@inlined
def finish(state: _State, tail: Any, size: int) -> tuple[Any, Any]:
    """Return the hash of a message of `size` bytes, whose last `size % 8` are in `tail`."""
    v0, v1, v2, v3 = absorb(state, tail | np.uint64(size) << np.uint64(56))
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
