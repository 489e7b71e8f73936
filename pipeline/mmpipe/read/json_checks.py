"""Decode JSON one level at a time with msgspec, and find the texts on which it cannot be trusted.

msgspec skips over a value without building it, which is what makes unread fields cheap. But it
does not check a skipped value against the plain parser's limits, and of a repeated key it silently
keeps the last. Such texts are found here, and left to the plain parser.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from mmpipe.columnar.arrays import bytes_of, offsets_of, strings_from, to_arrow, to_numpy
from mmpipe.config.input import MAX_RECORD_BYTES
from mmpipe.engine.batch import Bytes, Flags, starts_of
from mmpipe.parsing.json_text import MAX_NESTING

Members = dict[str, Raw]  # an object, with its values left as JSON text
JsonTexts = Sequence[bytes] | Sequence[Raw]

decode_members = msgspec.json.Decoder(Members).decode

_REFUSALS = (msgspec.MsgspecError, UnicodeError, RecursionError)
_MOST_DIGITS = 4300  # that Python makes an integer of
_PIECE_BYTES = 1 << 17
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def pack(texts: JsonTexts) -> pa.Array:
    """Return the texts as one Arrow array of strings, whose UTF-8 is not checked."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return strings_from(b"".join(texts), starts_of(lengths))


def decode_each(decode: Callable[[Any], Any], texts: JsonTexts) -> tuple[list[Any], list[int]]:
    """Return each text decoded, or None where that fails, and the positions of the failures."""
    values: list[Any] = []
    failed, remaining = [], iter(texts)
    while len(values) < len(texts):
        try:
            values.extend(map(decode, remaining))
        except _REFUSALS:
            failed.append(len(values))
            values.append(None)
    return values, failed


def not_utf8(texts: pa.Array) -> Flags:
    """Flag the texts that hold a stray byte."""
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        decoded, _ = decode_each(bytes.decode, texts.view(pa.binary()).to_pylist())
        return np.array([text is None for text in decoded])
    return np.zeros(len(texts), bool)


def near_a_limit(texts: pa.Array) -> Flags:
    """Flag the texts that may be too long, too deeply nested, or hold too long a number."""
    data, starts = bytes_of(texts), offsets_of(texts) - offsets_of(texts)[0]
    lengths = np.diff(starts)
    flagged: Flags = lengths > MAX_RECORD_BYTES
    if (long := lengths > _MOST_DIGITS).any():
        digits = pc.match_substring_regex(_binary(texts, long), "[0-9]{100}")
        flagged[long] |= to_numpy(digits)
    if lengths.max(initial=0) > 2 * MAX_NESTING:
        # "[" differs from "{" in that one bit.
        found = [at + np.flatnonzero(piece | 0x20 == ord("{")) for at, piece in _pieces(data)]
        openers = np.concatenate(found)
        many = (np.diff(np.searchsorted(openers, starts)) > MAX_NESTING) & ~flagged
        deep, _ = decode_each(_is_deep, _binary(texts, many).to_pylist())
        flagged[many] = [each is not False for each in deep]
    return flagged


def _binary(texts: pa.Array, chosen: Flags) -> pa.Array:
    return texts.filter(to_arrow(chosen)).view(pa.binary())


def _is_deep(text: bytes) -> bool:
    return b"\n" + b" " * MAX_NESTING in msgspec.json.format(text, indent=1)


def repeat_a_key(
    objects: list[Members], names: Iterable[str], texts: JsonTexts, data: Bytes
) -> Flags:
    """Flag the objects that lost a member in decoding: written again, they have fewer colons.

    `names` are all their keys, and `data` is all their texts.
    """
    hides_colons = any(":" in name for name in names) and _ESCAPED_COLON.search(data.data)
    if not hides_colons and count_byte(msgspec.json.encode(objects), ":") == count_byte(data, ":"):
        return np.zeros(len(objects), bool)
    return np.fromiter(map(_lost_a_member, objects, map(bytes, texts)), bool, len(objects))


def count_byte(data: Any, character: str) -> int:
    """Count a character in some bytes, several times as quickly as `bytes.count`."""
    return sum(int(np.count_nonzero(piece == ord(character))) for _, piece in _pieces(data))


def _pieces(data: Any) -> Iterator[tuple[int, Bytes]]:
    """Yield bytes in pieces that stay in the cache, each with its offset."""
    array = np.frombuffer(data, np.uint8)
    return ((at, array[at : at + _PIECE_BYTES]) for at in range(0, len(array), _PIECE_BYTES))


def _lost_a_member(members: Members, text: bytes) -> bool:
    kept = msgspec.json.encode(members).count(b":")
    return kept != text.count(b":") or bool(_ESCAPED_COLON.search(text))
