"""Convert loosely typed values from JSON, YAML, CSV or a data frame, and quote them in messages."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real

_NUMBER = re.compile(r"\s*[+-]?[0-9]{1,30}(\.[0-9]{0,30})?([eE][+-]?[0-9]{1,2})?\s*")
_SMALL = {str(number): number for number in range(100)}
_UNITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"]
_TEENS += ["seventeen", "eighteen", "nineteen"]
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60}
#: "none" is left out, because Python writes a missing value so.
NUMBER_WORDS = {
    "no": 0,
    **{word: number for number, word in enumerate(_UNITS + _TEENS)},
    **_TENS,
    **{f"{ten}-{_UNITS[unit]}": n + unit for ten, n in _TENS.items() for unit in range(1, 10)},
}
_TRUTH = {"true": True, "false": False}
_EXACT_IN_A_FLOAT = 2**53
_SHOWN = 60
_LISTED = 20


def absent(value: object) -> bool:
    """Whether a value is null, or the NaN that data frames use for null."""
    return value is None or (isinstance(value, float) and value != value)


def to_int(value: object) -> int | None:
    """Return the integer that a value unambiguously stands for, or None.

    >>> [to_int(value) for value in (2, 2.0, "2E+00", 2.5, True, "1_0", 1e17)]
    [2, 2, 2, None, None, None, None]
    """
    if type(value) is int:
        return value
    if isinstance(value, str):
        if value in _SMALL:
            return _SMALL[value]
        return to_int(Decimal(value)) if _NUMBER.fullmatch(value) else None
    if isinstance(value, bool):
        return None
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else None
    if isinstance(value, Real) and abs(number := float(value)) < _EXACT_IN_A_FLOAT:
        return int(number) if number.is_integer() else None
    return None


def to_count(value: object) -> int | None:
    r"""Return what `to_int` does, but also for an English word or full-width digits.

    >>> [to_count(value) for value in ("Two", "no", "\uff13", 4, "many")]
    [2, 0, 3, 4, None]
    """
    if (number := to_int(value)) is not None or not isinstance(value, str):
        return number
    text = unicodedata.normalize("NFKC", value).strip().lower()
    return NUMBER_WORDS.get(text, to_int(text))


def truth(value: object) -> bool | None:
    """Return a boolean, or the one that `true` or `false` names in any case; else None."""
    if isinstance(value, bool):
        return value
    return _TRUTH.get(value.strip().lower()) if isinstance(value, str) else None


def plain(value: object, depth: int = 8) -> object:
    """Convert the NumPy values and pydantic models inside a value to built-in types."""
    if isinstance(value, str | int | float) or not depth:
        return value
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item, depth - 1) for key, item in value.items()}
    return [plain(item, depth - 1) for item in value] if isinstance(value, list | tuple) else value


def shown(value: object) -> str:
    r"""Quote a user's value for a message, shortened and with control characters escaped.

    >>> print(shown("AB\x1bD"), shown(True), shown(None))
    'AB\x1bD' true null
    """
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    try:
        text = repr(value[: _SHOWN + 1] if isinstance(value, str | bytes | list) else value)
    except (ValueError, RecursionError):
        return "a huge value"
    return text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."


def listing(names: Iterable[object]) -> str:
    """Quote the first few names, for a message."""
    first = [shown(name) for name in islice(names, _LISTED + 1)]
    return ", ".join([*first[:_LISTED], "..."] if len(first) > _LISTED else first) or "no fields"


def printable(text: str) -> str:
    r"""Escape unprintable characters, which could control a terminal or break a line.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, thing: str) -> str:
    """Write a count with its noun, in the plural unless it is 1.

    >>> counted(1, "record"), counted(1500, "record")
    ('1 record', '1,500 records')
    """
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
