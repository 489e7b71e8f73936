"""Cut histograms down to a size that a page can show."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from mmpipe.parsing.phrases import compact

_MAX_BARS = 14


class Bar(NamedTuple):
    label: str
    number: int
    length: float  # as a percentage of the longest


def solution_bars(histogram: Mapping[int, int]) -> list[Bar]:
    """Bin puzzles by how many codes fit: 0, 1, and then ranges that double, or grow faster to fit.

    >>> [bar[:2] for bar in solution_bars({0: 5, 1: 10, 2: 3, 8: 1})]
    [('0', 5), ('1', 10), ('2 to 3', 3), ('4 to 7', 0), ('8 to 15', 1)]
    """
    doublings = {least.bit_length(): count for least, count in histogram.items() if least > 1}
    bars = [(str(least), histogram[least]) for least in (0, 1) if least in histogram]
    for first, last, count in _bins(doublings, _MAX_BARS - 2):
        bars.append((f"{_brief(2 ** (first - 1))} to {_brief(2**last - 1)}", count))
    return _scaled(bars)


def turn_bars(histogram: Mapping[int, int]) -> list[Bar]:
    """Bin puzzles by their number of turns."""
    bins = _bins(histogram, _MAX_BARS)
    return _scaled([(f"{a} to {b}" if a < b else str(a), count) for a, b, count in bins])


def _brief(number: int) -> str:
    return f"{number:,}" if number < 10_000 else compact(number)


def _bins(histogram: Mapping[int, int], limit: int) -> list[tuple[int, int, int]]:
    """Merge a histogram into at most `limit` equal ranges, each as (first, last, count)."""
    if not histogram:
        return []
    low, high = min(histogram), max(histogram)
    width = (high - low) // limit + 1
    counts: Counter[int] = Counter()
    for key, count in histogram.items():
        counts[key - (key - low) % width] += count
    return [(at, min(at + width - 1, high), counts[at]) for at in range(low, high + 1, width)]


def _scaled(bars: list[tuple[str, int]]) -> list[Bar]:
    longest = max((count for _, count in bars), default=0) or 1
    return [Bar(label, count, round(100 * count / longest, 2)) for label, count in bars]
