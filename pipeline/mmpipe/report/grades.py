"""Tables of how well each group answered and played. A player's mistake is no dataset's fault."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from mmpipe.audit.play import PlayCounts
from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import Counts
from mmpipe.parsing.phrases import joined, percent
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
            **_invalid(summary, counts),
            "accuracy (95% CI)": _with_interval(rate),
            "wrong": _share(answers.get("wrong", 0), rate.trials),
            "illegal": _share(answers.get("illegal", 0), rate.trials),
            "missing": _share(answers.get("missing", 0), rate.trials),
        }

    rankings = () if summary.answers is None else _rankings(summary, _accuracy, limit)
    return [_grid(summary, each, cells, "accuracy") for each in rankings]


def play_grids(summary: Summary, limit: int) -> list[Grid]:
    """Tabulate wins, and the shares of the guesses that were wasted."""

    def cells(counts: Counts) -> dict[str, Cell]:
        play, skipped = counts.play or PlayCounts(), counts.skipped_turns or 0
        skips = {"skipped": _share(skipped, play.turns + skipped)}
        return {
            "games": number(play.games),
            **({"outcome unknown": number(play.outcome_unknown)} if unknown else {}),
            **_invalid(summary, counts),
            "won (95% CI)": _with_interval(_win_rate(counts)),
            "turns to win": _mean(play.turns_to_win),
            "inconsistent": _share(play.inconsistent, play.judged),
            "repeated": _share(play.repeated, play.turns),
            **({} if summary.skipped_turns is None else skips),
            "bits a turn": _mean(play.mean_bits),
        }

    unknown = summary.play.outcome_unknown if summary.play else 0
    return [
        _grid(summary, e, cells, "the win rate", unknown) for e in play_rankings(summary, limit)
    ]


def play_rankings(summary: Summary, limit: int) -> list[Ranked]:
    return list(_rankings(summary, _win_rate, limit)) if summary.play else []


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


def _grid(
    summary: Summary,
    ranked: Ranked,
    cells: Callable[[Counts], dict[str, Cell]],
    rate: str,
    unknown: int = 0,
) -> Grid:
    is_whole = len(ranked.groups) == 1 and not ranked.left_out
    groups = ranked.groups if is_whole else [*ranked.groups, (ALL, summary)]
    smaller = counted(ranked.left_out, "smaller group")
    notes = [f"{smaller} in _summary.json"] if ranked.left_out else []
    left_out = [f"{counted(unknown, 'game')} of unknown outcome"] if unknown else []
    if invalid := summary.verdicts["invalid"]:
        left_out.append(counted(invalid, "invalid record"))
    if left_out:
        notes.append(f"{rate} leaves out {joined(left_out)}")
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


def _share(part: int, whole: int) -> Cell:
    return Cell(percent(part, whole) if whole else "-")


def _mean(value: float | None) -> Cell:
    return Cell("-" if value is None else f"{value:.2f}")
