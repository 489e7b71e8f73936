"""Tables of how well each group answered and played. A player's mistake is no dataset's fault."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from mmpipe.audit.play import PlayCounts
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Counts
from mmpipe.parsing.phrases import percent
from mmpipe.parsing.values import counted
from mmpipe.report.grids import Cell, Grid, GridRow, number, shortened

ALL = "(all)"
_MAX_FIELDS = 3
_Z_95 = 1.959964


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


def answer_grids(summary: Summary, limit: int) -> list[Grid]:
    """Tabulate accuracy, in which a missing or illegal answer counts against the player."""

    def cells(counts: Counts) -> dict[str, Cell]:
        rate, answers = _accuracy(counts), counts.answers or {}
        return {
            "answers": number(rate.trials),
            "accuracy (95% CI)": _with_interval(rate),
            "wrong": _share(answers.get("wrong", 0), rate.trials),
            "illegal": _share(answers.get("illegal", 0), rate.trials),
            "missing": _share(answers.get("missing", 0), rate.trials),
        }

    return [_grid(summary, each, cells) for each in _rankings(summary, _accuracy, limit)]


def play_grids(summary: Summary, limit: int) -> list[Grid]:
    """Tabulate wins, and the shares of the guesses that were wasted."""

    def cells(counts: Counts) -> dict[str, Cell]:
        play, skipped = counts.play or PlayCounts(), counts.skipped_turns or 0
        skips = {"skipped": _share(skipped, play.turns + skipped)}
        return {
            "games": number(play.games),
            "won (95% CI)": _with_interval(_win_rate(counts)),
            "turns to win": _mean(play.turns_to_win),
            "inconsistent": _share(play.inconsistent, play.judged),
            "repeated": _share(play.repeated, play.turns),
            **({} if summary.skipped_turns is None else skips),
            "bits a turn": _mean(play.mean_bits),
        }

    return [_grid(summary, each, cells) for each in play_rankings(summary, limit)]


def play_rankings(summary: Summary, limit: int) -> list[Ranked]:
    return list(_rankings(summary, _win_rate, limit))


def _accuracy(counts: Counts) -> Rate:
    answers = counts.answers or {}
    return Rate(answers.get("right", 0), sum(answers.values()))


def _win_rate(counts: Counts) -> Rate:
    return Rate(counts.play.won, counts.play.games) if counts.play else Rate(0, 0)


def _rankings(summary: Summary, rate: Callable[[Counts], Rate], limit: int) -> Iterator[Ranked]:
    """Rank each field's groups by a rate. Of more than `limit` groups, the largest are kept."""
    if not rate(summary).trials:
        return
    fields: Mapping[str, Mapping[str, Counts]] = summary.groups or {"": {}}
    for field, groups in list(fields.items())[:_MAX_FIELDS]:
        graded = [
            (value, counts) for value, counts in sorted(groups.items()) if rate(counts).trials
        ]
        largest = sorted(graded, key=lambda group: -rate(group[1]).trials)[:limit]
        best_first = sorted(largest, key=lambda group: -rate(group[1]).share)
        yield Ranked(shortened(field, 60), best_first, len(graded) - len(largest))


def _grid(summary: Summary, ranked: Ranked, cells: Callable[[Counts], dict[str, Cell]]) -> Grid:
    is_whole = len(ranked.groups) == 1 and not ranked.left_out
    groups = ranked.groups if is_whole else [*ranked.groups, (ALL, summary)]
    smaller = counted(ranked.left_out, "smaller group")
    return Grid(
        [ranked.field, *cells(summary)],
        [GridRow(value, list(cells(counts).values())) for value, counts in groups],
        f"{smaller} in _summary.json" if ranked.left_out else "",
    )


def _with_interval(rate: Rate) -> Cell:
    low, high = rate.wilson_interval()
    return Cell(percent(*rate), rate.share, f"{100 * low:.1f}-{100 * high:.1f}")


def _share(part: int, whole: int) -> Cell:
    return Cell(percent(part, whole) if whole else "-")


def _mean(value: float | None) -> Cell:
    return Cell("-" if value is None else f"{value:.2f}")
