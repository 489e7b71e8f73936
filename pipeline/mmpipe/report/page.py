"""Render `_report.html`: one page of bounded size, which needs no network and no script."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import jinja2

from mmpipe.diagnosis.diagnose import failing_test, no_suspect, suspects
from mmpipe.grading.tables import answer_grids, codes_left_charts, play_grids
from mmpipe.parsing.phrases import clipped, compact, duration, joined, shortened
from mmpipe.parsing.values import counted
from mmpipe.report import figures
from mmpipe.report.boards import sample_boards
from mmpipe.storage.output import StoredPart
from mmpipe.summary.summary import Summary

_MAX_BARS = 14
_MAX_LINES = 20
_MAX_GROUP_TABLES = 8
_MAX_GROUPS = 40
_MAX_FILES = 10
_MAX_PATHS = 3
_MAX_SETTINGS_LINES = 150
#: Marks in a sentence, if they are short enough to stay on one line of a phone.
_MARKS = re.compile(r"(?<![\w-])([GY-]{2,24})(?![\w-])")


def render_page(
    summary: Summary, parts: Sequence[StoredPart], earlier: Sequence[Summary] = ()
) -> str:
    """Return a run's report as HTML, with sample puzzles read from its parts.

    `earlier` are the summaries of the runs before it, oldest first.
    """
    groups = list(summary.groups.items())[:_MAX_GROUP_TABLES]
    example = summary.counterexample
    return _template().render(
        summary=summary,
        subject=_subject(summary),
        facts=_facts(summary),
        headline=figures.headline(summary),
        alerts=figures.alerts(summary, _MAX_LINES),
        notes=[*figures.input_notes(summary, _MAX_LINES), *figures.notes(summary)],
        stacks=figures.stacks(summary),
        verdicts=figures.verdicts(summary),
        checks=figures.checks(summary),
        duplicates=figures.duplicates(summary),
        errors=figures.errors(summary),
        leaks=figures.leak_grid(summary),
        files=figures.file_grid(summary, _MAX_FILES),
        groups=[figures.group_grid(*group, _MAX_GROUPS) for group in groups],
        trend=figures.trend_grid(summary, earlier),
        suspects=suspects(summary),
        no_suspect=no_suspect(summary),
        failing_test=example and failing_test(example),
        boards=sample_boards(summary, parts),
        answers=answer_grids(summary, _MAX_GROUPS),
        play=play_grids(summary, _MAX_GROUPS),
        charts=codes_left_charts(summary),
        solutions=solution_bars(summary.solution_counts),
        turns=turn_bars(summary.turn_counts),
        settings=_settings(summary),
    )


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmpipe.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for helper in (clipped, counted, duration, shortened):
        templates.filters[helper.__name__] = helper
    templates.filters |= {"number": "{:,}".format, "split_at_marks": _MARKS.split}
    return templates.get_template("page.html")


def _facts(summary: Summary) -> dict[str, str]:
    """Say what was checked, when and with what outcome, so that the page can be filed."""
    paths = [clipped(path, 300) for path in _paths(summary)[:_MAX_PATHS]]
    if more := len(_paths(summary)) - len(paths):
        paths.append(f"{more:,} more")
    size = f"{counted(summary.rows, 'record')} in {counted(summary.files, 'file')}"
    facts = {
        "Dataset": f"{joined(paths)}: {size}",
        "Input digest": summary.input_digest,
        "Started": summary.started_at and figures.start_time(summary),
        "Run": summary.run_id,
        "Gates": figures.gate_outcome(summary),
        "Export": figures.exported(summary),
    }
    return {name: clipped(text, 1200) for name, text in facts.items() if text}


def _paths(summary: Summary) -> list[str]:
    paths = summary.config.get("input", {}).get("path") or "a dataset"
    return [paths] if isinstance(paths, str) else list(map(str, paths))


def _subject(summary: Summary) -> str:
    """Name the dataset by the last two parts of its path."""
    first, *others = _paths(summary)
    name = clipped("/".join(first.rstrip("/").split("/")[-2:]), 100)
    return f"{name} and {len(others):,} more" if others else name


def _settings(summary: Summary) -> str:
    lines = json.dumps(summary.config, indent=2, ensure_ascii=False).split("\n")
    rest = ["..."] if len(lines) > _MAX_SETTINGS_LINES else []
    return "\n".join([*map(clipped, lines[:_MAX_SETTINGS_LINES]), *rest])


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
