"""Tables of text, which a feature fills, and which the terminal and the page lay out."""

from typing import NamedTuple

from mmpipe.parsing.values import printable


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
