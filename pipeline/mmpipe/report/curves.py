"""Plot the codes left after each turn: a small chart for each group, all on the same axes."""

import math
from typing import NamedTuple

from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Counts
from mmpipe.parsing.phrases import compact
from mmpipe.parsing.values import counted
from mmpipe.report.grades import ALL, play_rankings
from mmpipe.report.grids import shortened

_MAX_CHARTS = 24
#: The plotting area, within an SVG view box of 240 by 150.
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 230, 10, 118
_MAX_TICKS = 5


class Tick(NamedTuple):
    at: float
    label: str


class Point(NamedTuple):
    x: float
    y: float
    label: str


class Charts(NamedTuple):
    field: str
    curves: list[tuple[str, list[Point]]]
    overall: list[Point]  # drawn behind each curve, if there are several
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    left_out: int


def codes_left_charts(summary: Summary) -> list[Charts]:
    """Chart the geometric mean of the codes left, on a log scale, for each field of `group_by`."""
    charts = []
    for field, groups, left_out in play_rankings(summary, _MAX_CHARTS):
        means = [(value, _mean_digits(counts)) for value, counts in groups or [(ALL, summary)]]
        overall = _mean_digits(summary)
        if not any(overall):  # no count is known after any turn
            continue
        highest = max(max(each.values(), default=0) for _, each in [*means, (ALL, overall)])
        axes = _Axes(turns=max(overall), digits=max(math.ceil(highest), 1))
        curves = [(shortened(value, 80), axes.points(each)) for value, each in means]
        behind = axes.points(overall) if len(curves) > 1 else []
        charts.append(Charts(field, curves, behind, axes.x_ticks(), axes.y_ticks(), left_out))
    return charts


def _mean_digits(counts: Counts) -> dict[int, float]:
    """Map each turn to the mean of log10 of the codes left after it."""
    if (play := counts.play) is None:
        return {}
    games = sorted(play.games_by_turn.items())
    return {turn: play.bits_left_by_turn[turn] * math.log10(2) / n for turn, n in games if n}


class _Axes(NamedTuple):
    turns: int
    digits: int

    def x(self, turn: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * turn / self.turns, 1)

    def y(self, digits: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * digits / self.digits, 1)

    def points(self, means: dict[int, float]) -> list[Point]:
        return [
            Point(self.x(turn), self.y(mean), f"{compact(10**mean)} after {counted(turn, 'turn')}")
            for turn, mean in means.items()
        ]

    def x_ticks(self) -> list[Tick]:
        return [Tick(self.x(turn), str(turn)) for turn in _steps(self.turns)]

    def y_ticks(self) -> list[Tick]:
        return [Tick(self.y(power), compact(10.0**power)) for power in _steps(self.digits)]


def _steps(last: int) -> range:
    return range(0, last + 1, math.ceil(last / _MAX_TICKS))
