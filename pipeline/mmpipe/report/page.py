"""`_report.html`: one page that needs no network and no script, and whose size is bounded."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.parsing import phrases as words
from mmpipe.parsing.values import counted
from mmpipe.report import figures, plots
from mmpipe.report.headline import headline

if TYPE_CHECKING:
    from mmpipe.report.boards import Board

_MOST_LINES = 20
_MOST_GROUP_TABLES = 8
_MOST_SETTINGS_LINES = 150


def render_page(summary: Summary, parts: Sequence[Part]) -> str:
    """The page of a run, with sample puzzles from its parts."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmpipe.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for helper in (words.clipped, counted, words.duration, words.percent):
        templates.filters[helper.__name__] = helper
    templates.filters["number"] = "{:,}".format
    groups = list(summary.groups.items())[:_MOST_GROUP_TABLES]
    return templates.get_template("page.html").render(
        summary=summary,
        subject=_subject(summary),
        headline=headline(summary),
        gates=figures.gates(summary),
        failures=figures.failures(summary, _MOST_LINES),
        warnings=figures.warnings(summary, _MOST_LINES),
        verdicts=figures.verdicts(summary),
        checks=figures.checks(summary),
        errors=figures.errors(summary),
        scoring_faults=figures.scoring_faults(summary),
        solutions=plots.solution_bars(summary.solution_counts),
        turns=plots.turn_bars(summary.turn_counts),
        groups=[plots.group_table(*group) for group in groups],
        boards=_boards(summary, parts),
        settings=_settings(summary),
    )


def _boards(summary: Summary, parts: Sequence[Part]) -> list[Board]:
    if not summary.faulty and not summary.verdicts["unknown"]:
        return []
    # Imported here, so that a sound dataset's page does not load Arrow and NumPy.
    from mmpipe.report.boards import board
    from mmpipe.report.samples import sample_rows

    return [board(row) for row in sample_rows(summary, parts)]


def _subject(summary: Summary) -> str:
    """The input, by its last few folders."""
    paths = summary.config.get("input", {}).get("path") or ["a dataset"]
    paths = [paths] if isinstance(paths, str) else paths
    name = words.clipped("/".join(str(paths[0]).rstrip("/").split("/")[-2:]), 100)
    return name + f" and {len(paths) - 1:,} more" * (len(paths) > 1)


def _settings(summary: Summary) -> str:
    lines = json.dumps(summary.config, indent=2, ensure_ascii=False).split("\n")
    rest = ["..."] * (len(lines) > _MOST_SETTINGS_LINES)
    return "\n".join([*map(words.clipped, lines[:_MOST_SETTINGS_LINES]), *rest])
