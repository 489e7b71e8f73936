"""Format numbers, durations, users' text and tables for messages and reports."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from mmpipe.parsing.values import printable

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


def agreeing(count: int, singular: str, plural: str) -> str:
    """Write a count with the singular or the plural phrase.

    >>> agreeing(1, "is invalid", "are invalid")
    '1 is invalid'
    """
    return f"{count:,} {singular if count == 1 else plural}"


def joined(items: Sequence[object]) -> str:
    """Join items with commas and a last "and".

    >>> joined([1]), joined([1, 2, 3])
    ('1', '1, 2 and 3')
    """
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def percent(part: float, whole: float = 1) -> str:
    """Write a percentage, which is never rounded to 0% or 100%.

    >>> [percent(part, 10**6) for part in (0, 1, 1234, 250_000, 999_999, 10**6)]
    ['0%', '<0.01%', '0.12%', '25%', '>99.9%', '100%']
    """
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.01:
        return "<0.01%"
    if 99.9 < share < 100:
        return ">99.9%"
    return f"{round(share, 2 if share < 1 else 1):g}%"


def compact(number: float) -> str:
    """Write a number in three significant digits, with an SI suffix.

    >>> [compact(number) for number in (0.5, 999, 1024, 999_999, 2**62)]
    ['0.5', '999', '1.02k', '1M', '4.6e18']
    """
    rounded = float(f"{number:.3g}")
    for power, suffix in enumerate(("", "k", "M", "G", "T")):
        if rounded < 1000 ** (power + 1):
            return f"{rounded / 1000**power:g}{suffix}"
    return f"{number:.1e}".replace("+", "")


def duration(seconds: float) -> str:
    """Write a duration in its two largest units.

    >>> [duration(seconds) for seconds in (0.42, 12.3, 59.7, 754, 7500)]
    ['0.4 s', '12 s', '1 min 0 s', '12 min 34 s', '2 h 5 min']
    """
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    return f"{rest} s" if rest >= 10 else f"{seconds:.1f} s"


def printable_json(text: str) -> str:
    r"""Escape the control and direction characters that JSON lets stand. The value is the same.

    >>> print(printable_json('"é \u202e"'))
    "é \u202e"
    """
    return _BEYOND_ASCII.sub(
        lambda run: run[0] if run[0].isprintable() else json.dumps(run[0])[1:-1], text
    )


def clipped(text: str, limit: int = 200) -> str:
    r"""Shorten a user's text, and escape line breaks, control and direction characters.

    >>> print(clipped("a\x1bb\u202e"), clipped("abcdefgh", 6))
    a\x1bb\u202e abc...
    """
    text = printable(text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 3] + "..."


class Cell(NamedTuple):
    text: str
    share: float | None = None  # from 0 to 1; the page draws it as a bar
    aside: str = ""  # said after the text, and less loudly


class GridRow(NamedTuple):
    name: str
    cells: list[Cell]


class Grid(NamedTuple):
    """A table whose first column names the rows. `header` includes that column."""

    header: list[str]
    rows: list[GridRow]
    note: str = ""


def number(count: int | None) -> Cell:
    return Cell("-" if count is None else f"{count:,}")


def shortened(name: str, limit: int) -> str:
    """Make a user's name printable, and cut out its middle: long names often differ at the end.

    >>> shortened("runs/2026/model-a", 13)
    'runs/...del-a'
    """
    name, kept = printable(name), (limit - 3) // 2
    return name if len(name) <= limit else f"{name[:kept]}...{name[-kept:]}"
