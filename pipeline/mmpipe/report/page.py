"""Render `_report.html`: one page of bounded size, which needs no network and no script."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.parsing import phrases
from mmpipe.parsing.values import counted
from mmpipe.report import figures, plots
from mmpipe.report.headline import headline

if TYPE_CHECKING:
    from mmpipe.report.boards import Board

_MAX_LINES = 20
_MAX_GROUP_TABLES = 8
_MAX_SETTINGS_LINES = 150


def render_page(summary: Summary, parts: Sequence[Part]) -> str:
    """Return a run's report as HTML, with sample puzzles read from its parts."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmpipe.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for helper in (phrases.clipped, counted, phrases.duration, phrases.percent):
        templates.filters[helper.__name__] = helper
    templates.filters["number"] = "{:,}".format
    groups = list(summary.groups.items())[:_MAX_GROUP_TABLES]
    return templates.get_template("page.html").render(
        summary=summary,
        subject=_subject(summary),
        headline=headline(summary),
        gates=figures.gates(summary),
        failures=figures.failures(summary, _MAX_LINES),
        warnings=figures.warnings(summary, _MAX_LINES),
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
    """Name the dataset by the last two parts of its path."""
    paths = summary.config.get("input", {}).get("path") or ["a dataset"]
    paths = [paths] if isinstance(paths, str) else paths
    name = phrases.clipped("/".join(str(paths[0]).rstrip("/").split("/")[-2:]), 100)
    return f"{name} and {len(paths) - 1:,} more" if len(paths) > 1 else name


def _settings(summary: Summary) -> str:
    lines = json.dumps(summary.config, indent=2, ensure_ascii=False).split("\n")
    rest = ["..."] if len(lines) > _MAX_SETTINGS_LINES else []
    return "\n".join([*map(phrases.clipped, lines[:_MAX_SETTINGS_LINES]), *rest])
