"""Render `_report.html`: one page of bounded size, which needs no network and no script."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Summary
from mmpipe.parsing import phrases
from mmpipe.parsing.values import counted
from mmpipe.report import figures, grades, grids, plots, suspects
from mmpipe.report.curves import codes_left_charts
from mmpipe.report.headline import headline

if TYPE_CHECKING:
    from mmpipe.report.boards import Board

_MAX_LINES = 20
_MAX_GROUP_TABLES = 8
_MAX_GROUPS = 40
_MAX_FILES = 10
_MAX_PATHS = 3
_MAX_SETTINGS_LINES = 150
#: Marks in a sentence, if they are short enough to stay on one line of a phone.
_MARKS = re.compile(r"(?<![\w-])([GY-]{2,24})(?![\w-])")


def render_page(summary: Summary, parts: Sequence[Part], earlier: Sequence[Summary] = ()) -> str:
    """Return a run's report as HTML, with sample puzzles read from its parts.

    `earlier` are the summaries of the runs before it, oldest first.
    """
    groups = list(summary.groups.items())[:_MAX_GROUP_TABLES]
    example = summary.counterexample
    return _template().render(
        summary=summary,
        subject=_subject(summary),
        facts=_facts(summary),
        headline=headline(summary),
        gates=figures.gates(summary, _MAX_LINES),
        failures=figures.failures(summary, _MAX_LINES),
        warnings=figures.warnings(summary, _MAX_LINES),
        notes=[*figures.reading(summary, _MAX_LINES), *figures.notes(summary)],
        stacks=figures.stacks(summary),
        verdicts=figures.verdicts(summary),
        checks=figures.checks(summary),
        duplicates=figures.duplicates(summary),
        errors=figures.errors(summary),
        leaks=grids.leak_grid(summary),
        files=grids.file_grid(summary, _MAX_FILES),
        groups=[grids.group_grid(*group, _MAX_GROUPS) for group in groups],
        trend=grids.trend_grid(summary, earlier),
        suspects=suspects.suspects(summary),
        no_suspect=suspects.no_suspect(summary),
        failing_test=example and suspects.failing_test(example),
        boards=_boards(summary, parts),
        answers=grades.answer_grids(summary, _MAX_GROUPS),
        play=grades.play_grids(summary, _MAX_GROUPS),
        charts=codes_left_charts(summary),
        solutions=plots.solution_bars(summary.solution_counts),
        turns=plots.turn_bars(summary.turn_counts),
        settings=_settings(summary),
    )


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mmpipe.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for helper in (phrases.clipped, counted, phrases.duration, grids.shortened):
        templates.filters[helper.__name__] = helper
    templates.filters |= {"number": "{:,}".format, "split_at_marks": _MARKS.split}
    return templates.get_template("page.html")


def _boards(summary: Summary, parts: Sequence[Part]) -> list[Board]:
    if not summary.faulty and not summary.verdicts["unknown"]:
        return []
    # Imported here, so that a sound dataset's page does not load Arrow and NumPy.
    from mmpipe.report.boards import board
    from mmpipe.report.samples import sample_rows
    from mmpipe.report.sharing import shareable

    mapped = summary.config.get("input", {}).get("fields", {})
    return [board(shareable(row, mapped)) for row in sample_rows(summary, parts)]


def _facts(summary: Summary) -> dict[str, str]:
    """Say what was checked, when and with what outcome, so that the page can be filed."""
    paths = [phrases.clipped(path, 300) for path in _paths(summary)[:_MAX_PATHS]]
    if more := len(_paths(summary)) - len(paths):
        paths.append(f"{more:,} more")
    size = f"{counted(summary.rows, 'record')} in {counted(summary.files, 'file')}"
    facts = {
        "Dataset": f"{phrases.joined(paths)}: {size}",
        "Input digest": summary.input_digest,
        "Started": summary.started_at and grids.start_time(summary),
        "Run": summary.run_id,
        "Gates": figures.gate_outcome(summary),
        "Export": figures.exported(summary),
    }
    return {name: phrases.clipped(text, 1200) for name, text in facts.items() if text}


def _paths(summary: Summary) -> list[str]:
    paths = summary.config.get("input", {}).get("path") or "a dataset"
    return [paths] if isinstance(paths, str) else list(map(str, paths))


def _subject(summary: Summary) -> str:
    """Name the dataset by the last two parts of its path."""
    first, *others = _paths(summary)
    name = phrases.clipped("/".join(first.rstrip("/").split("/")[-2:]), 100)
    return f"{name} and {len(others):,} more" if others else name


def _settings(summary: Summary) -> str:
    lines = json.dumps(summary.config, indent=2, ensure_ascii=False).split("\n")
    rest = ["..."] if len(lines) > _MAX_SETTINGS_LINES else []
    return "\n".join([*map(phrases.clipped, lines[:_MAX_SETTINGS_LINES]), *rest])
