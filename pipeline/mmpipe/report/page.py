"""Render `_report.html`: one page of bounded size, which needs no network and no script."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from mmpipe.diagnosis import wording as suspects
from mmpipe.engine.batch import Flags
from mmpipe.game.history import TURN_NAMES
from mmpipe.game.record import FIELDS
from mmpipe.game.verdicts import ErrorCode
from mmpipe.grading import tables as grades
from mmpipe.grading.tables import codes_left_charts
from mmpipe.parsing import phrases
from mmpipe.parsing.expressions import field_names, parse_expression
from mmpipe.parsing.json_text import dump_json, load_cell
from mmpipe.parsing.phrases import compact
from mmpipe.parsing.values import counted
from mmpipe.report import figures
from mmpipe.report import figures as grids
from mmpipe.report.boards import board
from mmpipe.report.headline import headline
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows
from mmpipe.storage.parts import Part
from mmpipe.summary.counts import Counts, Tally
from mmpipe.summary.summary import FirstFault, Summary

if TYPE_CHECKING:
    from mmpipe.report.boards import Board

_LONGEST_RECORD = 1 << 16
_OMITTED = "..."
#: A message quotes an object as Python or JSON does, perhaps cut short.
_QUOTED_OBJECT = re.compile(r"""\{\\?['"](?:.*(?:\}|\.\.\.)|.*)""", re.DOTALL)
_QUOTED_VALUE = re.compile(r"""(?<=, not )[^;]*|(?<!\w)['"].*['"]""", re.DOTALL)


def shareable(row: Mapping[str, Any], mapped: Mapping[str, str]) -> dict[str, Any]:
    """Return a result with only the fields that are read in its `record` and `error`.

    `mapped` is `input.fields`. A record whose fields cannot be told apart, such as a broken line
    or a row of CSV, is not shown.

    >>> row = {"record": '{"History": [{"guess": 7, "by": "A"}], "to": "B"}', "error_code": "x"}
    >>> shareable(row | {"error": "{'by': 'A'} is wrong"}, {})
    {'record': '{"History": [{"guess": 7}]}', 'error_code': 'x', 'error': '... is wrong'}
    """
    if row["error"] is None:
        return dict(row)
    named: set[str] = set()
    for expression in mapped.values():
        with suppress(ValueError):  # it may have been redacted
            named |= {name.lower() for name in field_names(parse_expression(expression))}
    outer, inner = named | (set(FIELDS) - set(mapped)), named | TURN_NAMES
    text = (row["record"] or "")[:_LONGEST_RECORD]
    shown = []
    for record in [whole] if (whole := _decoded(text)) else map(_decoded, text.split("\n")):
        if isinstance(record, dict):
            is_turn = "guess" in (str(name).lower() for name in record)
            shown.append(dump_json(_only(record, outer | inner if is_turn else outer, inner)))
    quoted = _QUOTED_VALUE if row["error_code"] == ErrorCode.MALFORMED else _QUOTED_OBJECT
    return {**row, "record": " ".join(shown), "error": quoted.sub(_OMITTED, row["error"])}


def _decoded(text: str) -> Any:
    with suppress(ValueError):
        return load_cell(text)
    return None


def _only(value: Any, names: Collection[str], inner: Collection[str]) -> Any:
    """Return a value whose objects have only these names, and those within them only `inner`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "(")):
        value = _decoded(value) or _OMITTED
    if isinstance(value, list):
        return [_only(item, names, inner) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if name == "rules" else _only(item, inner, inner)
        for key, item in value.items()
        if (name := str(key).lower()) in names
    }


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


Row = dict[str, Any]

_COLUMNS = (*KIND_COLUMNS, "id", "source", "row", "error", "record", "history", "secret", "rules")
_COUNTED = ("count", "count_exact")
_EXPLAINED = ("conflict", "suspects", "explanation")
_KEYED = ("key_ok", "options_fit")

#: How many of each kind to show. Each error code is a kind too, of which one is shown.
_QUOTAS = {"infeasible": 4, "wrong_secret": 4, "wrong_label": 2, "wrong_key": 2, "unknown": 1}
_FIRST_FAULTS = 3

#: Once there is something to show, the search for rarer kinds stops here.
_MAX_ROWS, _MAX_PARTS = 100_000, 30


def first_faults(summary: Summary, parts: Sequence[Part]) -> list[FirstFault]:
    """Describe the first few faulty records, in the order of the results."""

    def faulty_rows() -> Iterator[Row]:
        for part in (part for part in parts if part.tally.faulty):
            tables = map(ResultRows, part.tables(_columns(summary)))
            rows = (row for results in tables for row in _rows(results, results["faulty"]))
            yield from islice(rows, part.tally.faulty)

    return [
        FirstFault(source=row["source"], row=row["row"], id=row["id"], reason=board(row).note)
        for row in islice(faulty_rows(), min(summary.faulty, _FIRST_FAULTS))
    ]


def sample_rows(summary: Summary, parts: Sequence[Part]) -> list[Row]:
    """Return the first few rows of each kind, from as many files as have that kind."""
    picks = _Picks(summary)
    rows_read = parts_read = 0
    for part in parts:
        wanted = picks.wanted_from(part)
        parts_read += bool(wanted)
        for table in part.tables(_columns(summary)) if wanted else ():
            results = ResultRows(table)
            for kind in wanted:
                for row in islice(_rows(results, _select(results, kind)), wanted[kind]):
                    picks.found[kind].append(row)
                    wanted[kind] -= 1
            rows_read += len(table)
            if picks.rows() and (rows_read >= _MAX_ROWS or parts_read >= _MAX_PARTS):
                return picks.rows()
            if not any(wanted.values()):
                break
    return picks.rows()


class _Picks:
    """The rows found so far. Each kind's quota is shared among the files that have that kind."""

    def __init__(self, summary: Summary) -> None:
        counts = _count_kinds(summary)
        self.found: dict[str, list[Row]] = {kind: [] for kind in counts}
        self._quotas = {kind: min(count, _QUOTAS.get(kind, 1)) for kind, count in counts.items()}
        sources = (summary.sources or {}).values()
        self._files = Counter(kind for each in sources for kind in _count_kinds(each))

    def rows(self) -> list[Row]:
        return [row for rows in self.found.values() for row in rows]

    def wanted_from(self, part: Part) -> dict[str, int]:
        lacking = {k: quota - len(self.found[k]) for k, quota in self._quotas.items()}
        if not any(lacking.values()):
            return {}
        wanted = {
            kind: min(count, lacking[kind], self._room(kind, part.source))
            for kind, count in _count_kinds(part.tally).items()
            if lacking.get(kind)
        }
        return {kind: count for kind, count in wanted.items() if count > 0}

    def _room(self, kind: str, source: str) -> int:
        """Return how many more rows a file may give, leaving room for the files to come."""
        earlier = [row["source"] for row in self.found[kind] if row["source"] != source]
        files_left = max(self._files[kind] - len(set(earlier)), 1)
        share = math.ceil((self._quotas[kind] - len(earlier)) / files_left)
        return share - (len(self.found[kind]) - len(earlier))


def _columns(summary: Summary) -> list[str]:
    explained = () if summary.diagnosis is None else _EXPLAINED
    keyed = () if summary.wrong_key is None else _KEYED
    return [*_COLUMNS, *_COUNTED, *explained, *keyed]


def _count_kinds(counts: Counts) -> dict[str, int]:
    """Count the rows of each kind that `_select` flags. With labels or keys, an upper bound."""
    infeasible = counts.verdicts["infeasible"]
    contradictory = counts.faulty - counts.verdicts["invalid"] - counts.wrong_label
    hidden = counts.wrong_secret if counts.labels else contradictory - infeasible
    kinds = {
        "infeasible": min(contradictory, infeasible),
        "wrong_secret": min(contradictory, hidden, counts.wrong_secret),
        "wrong_label": counts.wrong_label,
        "wrong_key": counts.wrong_key or 0,
        "unknown": counts.verdicts["unknown"],
        **(counts.errors if isinstance(counts, Tally) else {}),
    }
    return {kind: count for kind, count in kinds.items() if count}


def _rows(results: ResultRows, flags: Flags) -> Iterator[Row]:
    return (results.table.slice(int(at), 1).to_pylist()[0] for at in np.flatnonzero(flags))


def _select(results: ResultRows, kind: str) -> Flags:
    """Flag the rows to show for a kind or an error code, leaving out those of an earlier kind."""
    if kind not in _QUOTAS:
        return results.equal("error_code", kind)
    if kind == "infeasible":
        return results["infeasible"] & results["faulty"] & ~results["wrong_label"]
    if kind == "wrong_secret":
        return results["wrong_secret"] & results["feasible"] & ~results["wrong_label"]
    if kind == "wrong_key":
        return (
            results[kind] & results["feasible"] & ~results["wrong_secret"] & ~results["wrong_label"]
        )
    return results[kind]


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
        solutions=solution_bars(summary.solution_counts),
        turns=turn_bars(summary.turn_counts),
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
