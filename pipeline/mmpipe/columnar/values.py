"""A column's values as NumPy arrays, which become Arrow for a batch and Python for one puzzle.

`known` flags the values that are not null; None means all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, starts_of_kept
from mmpipe.game.history import plain_turn
from mmpipe.game.rules import Rules


@dataclass(slots=True)
class Scalars:
    """Numbers or flags."""

    values: NDArray[Any]
    known: Flags | None = None


@dataclass(slots=True)
class Categories:
    """Texts as indices into a few of them. An index of -1 is null."""

    texts: Sequence[str]
    indices: NDArray[Any]

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        distinct = [text for text in dict.fromkeys(texts) if text is not None]
        index = {None: -1} | {text: at for at, text in enumerate(distinct)}
        return cls(distinct, np.array([index[text] for text in texts], np.int32))


@dataclass(slots=True)
class Codes:
    """Codes, which are written as text."""

    rules: Rules
    codes: Bytes  # (code, position)
    known: Flags | None = None


@dataclass(slots=True)
class Ascii:
    """Texts of one length."""

    characters: Bytes  # (text, position)
    known: Flags | None = None


@dataclass(slots=True)
class Turns:
    """Each puzzle's history."""

    rules: Rules
    histories: Histories
    known: Flags | None = None


@dataclass(slots=True)
class Lists:
    """List n holds the items `starts[n]:starts[n + 1]`."""

    items: "Values"
    starts: Ints
    known: Flags | None = None


Values: TypeAlias = Scalars | Categories | Codes | Ascii | Turns | Lists


def turn_numbers(flags: Flags, starts: Ints, known: Flags) -> Lists | None:
    """Return the numbers, from 1, of each known puzzle's flagged turns."""
    if not known.any():
        return None
    lengths = np.diff(starts)
    flags = flags & np.repeat(known, lengths)
    numbers = np.arange(1, starts[-1] + 1) - np.repeat(starts[:-1], lengths)
    return Lists(Scalars(numbers[flags].astype(np.int16)), starts_of_kept(flags, starts), known)


def only(values: Values, kept: Flags) -> Values:
    """Return the values, null except where they are kept."""
    if isinstance(values, Categories):
        return Categories(values.texts, np.where(kept, values.indices, -1))
    return replace(values, known=kept if values.known is None else kept & values.known)


def to_python(values: Values) -> list[Any]:
    """Return the values as a list.

    >>> to_python(Lists(Scalars(np.array([7, 8, 9])), np.array([0, 2, 3]), np.array([True, False])))
    [[7, 8], None]
    """
    match values:
        case Scalars(numbers, known):
            return _masked(numbers.tolist(), known)
        case Categories(texts, indices):
            return [texts[index] if index >= 0 else None for index in indices.tolist()]
        case Codes(rules, codes, known):
            return _masked([rules.format_code(code.tobytes()) for code in codes], known)
        case Ascii(characters, known):
            return _masked([text.tobytes().decode() for text in characters], known)
        case Turns(rules, histories, known):
            each = map(histories.history, range(len(histories)))
            return _masked([[plain_turn(rules, *turn) for turn in turns] for turns in each], known)
        case Lists(items, starts, known):
            flat = to_python(items)
            return _masked([flat[start:stop] for start, stop in pairwise(starts.tolist())], known)
        case _:
            assert_never(values)


def _masked(values: list[Any], known: Flags | None) -> list[Any]:
    if known is None:
        return values
    pairs = zip(values, known.tolist(), strict=True)
    return [value if is_known else None for value, is_known in pairs]
