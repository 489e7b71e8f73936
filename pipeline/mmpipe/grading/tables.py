"""Tabulate and chart how well each group answered and played, from the summary's counts."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from mmpipe.game.verdicts import AnswerVerdict, Verdict
from mmpipe.grading.counts import PlayCounts
from mmpipe.parsing.phrases import Cell, Grid, GridRow, compact, joined, number, percent, shortened
from mmpipe.parsing.values import counted

ALL = "(all)"
_MAX_FIELDS = 3
_MAX_CHARTS = 24
_MAX_TICKS = 5
#: A chart's plotting area, within an SVG view box of 240 by 150.
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 230, 10, 118
_Z_95 = 1.959964


class Counts(Protocol):
    """What is read here of a group's counts."""

    rows: int
    verdicts: dict[Verdict, int]
    skipped_turns: int | None
    answers: dict[AnswerVerdict, int] | None
    play: PlayCounts | None


class Summary(Counts, Protocol):
    """The counts of the whole dataset, and those of each value of each field of `group_by`."""

    @property
    def groups(self) -> Mapping[str, Mapping[str, Counts]]: ...


def answer_grids(summary: Summary, limit: int) -> list[Grid]:
    """Tabulate accuracy, in which a missing or illegal answer counts against the player."""

    def cells(counts: Counts) -> dict[str, Cell]:
        rate, answers = _accuracy(counts), counts.answers or {}
        return {
            "answers": number(rate.trials),
            **_invalid(summary, counts),
            "accuracy (95% CI)": _with_interval(rate),
            "wrong": _share(answers.get("wrong", 0), rate.trials),
            "illegal": _share(answers.get("illegal", 0), rate.trials),
            "missing": _share(answers.get("missing", 0), rate.trials),
        }

    rankings = () if summary.answers is None else _rankings(summary, _accuracy, limit)
    return [_grid(summary, each, cells, _left_out(summary, "accuracy")) for each in rankings]


def play_grids(summary: Summary, limit: int) -> list[Grid]:
    """Tabulate wins, the shares of the guesses that were wasted, and how much they learned."""

    if summary.play is None:
        return []
    unknown, compared = summary.play.outcome_unknown, summary.play.compared
    uncompared = 0 if compared is None else summary.play.turns - compared
    is_shown = {
        "outcome unknown": unknown > 0,
        "skipped": summary.skipped_turns is not None,
        "efficiency": compared is not None,
        "best unknown": uncompared > 0,
    }

    def cells(counts: Counts) -> dict[str, Cell]:
        play, skipped = counts.play or PlayCounts(), counts.skipped_turns or 0
        every = {
            "games": number(play.games),
            "outcome unknown": number(play.outcome_unknown),
            **_invalid(summary, counts),
            "won (95% CI)": _with_interval(_win_rate(counts)),
            "turns to win": _mean(play.turns_to_win),
            "inconsistent": _share(play.inconsistent, play.judged),
            "repeated": _share(play.repeated, play.turns),
            "skipped": _share(skipped, play.turns + skipped),
            "bits a turn": _mean(play.mean_bits),
            "efficiency": _share(play.expected_bits or 0, play.best_bits or 0),
            "best unknown": _share(play.turns - (play.compared or 0), play.turns),
        }
        return {heading: cell for heading, cell in every.items() if is_shown.get(heading, True)}

    notes = _left_out(summary, "the win rate", unknown)
    if uncompared:
        notes.append(
            f"efficiency leaves out {counted(uncompared, 'turn')} with no known best guess"
        )
    return [_grid(summary, each, cells, notes) for each in _rankings(summary, _win_rate, limit)]


class Rate(NamedTuple):
    successes: int
    trials: int

    @property
    def share(self) -> float:
        return self.successes / self.trials if self.trials else 0.0

    def wilson_interval(self) -> tuple[float, float]:
        """Return the 95% Wilson score interval, which holds up for few trials and extreme rates.

        >>> [round(end, 4) for end in Rate(81, 263).wilson_interval()]
        [0.2553, 0.3662]
        """
        z2 = _Z_95**2
        centre = (self.successes + z2 / 2) / (self.trials + z2)
        margin = _Z_95 * math.sqrt(self.successes * (1 - self.share) + z2 / 4) / (self.trials + z2)
        return max(centre - margin, 0.0), min(centre + margin, 1.0)


class Ranked(NamedTuple):
    """The groups of one field, the best first. Without a field, there is only the whole dataset."""

    field: str
    groups: list[tuple[str, Counts]]
    left_out: int


def _accuracy(counts: Counts) -> Rate:
    answers = counts.answers or {}
    return Rate(answers.get("right", 0), sum(answers.values()))


def _win_rate(counts: Counts) -> Rate:
    play = counts.play or PlayCounts()
    return Rate(play.won, play.games - play.outcome_unknown)


def _invalid(summary: Summary, counts: Counts) -> dict[str, Cell]:
    return {"invalid": number(counts.verdicts["invalid"])} if summary.verdicts["invalid"] else {}


def _rankings(summary: Summary, rate: Callable[[Counts], Rate], limit: int) -> Iterator[Ranked]:
    """Rank each field's groups by a rate. Of more than `limit` groups, the largest are kept."""
    if summary.rows == summary.verdicts["invalid"]:
        return
    fields: Mapping[str, Mapping[str, Counts]] = summary.groups or {"": {}}
    for field, groups in list(fields.items())[:_MAX_FIELDS]:
        largest = sorted(sorted(groups.items()), key=lambda group: -group[1].rows)[:limit]
        best_first = sorted(largest, key=lambda group: -rate(group[1]).share)
        yield Ranked(shortened(field, 60), best_first, len(groups) - len(largest))


def _left_out(summary: Summary, rate: str, unknown: int = 0) -> list[str]:
    """Return a note on the records that a rate does not count, if there are any."""
    left_out = [f"{counted(unknown, 'game')} of unknown outcome"] if unknown else []
    if invalid := summary.verdicts["invalid"]:
        left_out.append(counted(invalid, "invalid record"))
    return [f"{rate} leaves out {joined(left_out)}"] if left_out else []


def _grid(
    summary: Summary, ranked: Ranked, cells: Callable[[Counts], dict[str, Cell]], notes: list[str]
) -> Grid:
    is_whole = len(ranked.groups) == 1 and not ranked.left_out
    groups = ranked.groups if is_whole else [*ranked.groups, (ALL, summary)]
    if ranked.left_out:
        notes = [f"{counted(ranked.left_out, 'smaller group')} in _summary.json", *notes]
    return Grid(
        [ranked.field, *cells(summary)],
        [GridRow(value, list(cells(counts).values())) for value, counts in groups],
        "; ".join(notes),
    )


def _with_interval(rate: Rate) -> Cell:
    if not rate.trials:
        return Cell("-")
    low, high = rate.wilson_interval()
    return Cell(percent(*rate), rate.share, f"{100 * low:.1f}-{100 * high:.1f}")


def _share(part: float, whole: float) -> Cell:
    return Cell(percent(part, whole) if whole else "-")


def _mean(value: float | None) -> Cell:
    return Cell("-" if value is None else f"{value:.2f}")


# Charts of the codes left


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
    rankings = _rankings(summary, _win_rate, _MAX_CHARTS) if summary.play else ()
    for field, groups, left_out in rankings:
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
