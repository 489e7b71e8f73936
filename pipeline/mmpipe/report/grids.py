"""Tables of groups, files, splits and runs, as text that the terminal and the page both show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mmpipe.audit.summary import Summary
from mmpipe.audit.tally import VERDICTS, Counts
from mmpipe.parsing.phrases import percent
from mmpipe.parsing.values import counted, printable
from mmpipe.report.headline import headline

_KINDS = (
    *VERDICTS,
    *("unique", "wrong_secret", "wrong_label", "wrong_key", "duplicate", "duplicate_id", "leak"),
)
_MAX_SPLITS = 8
_MAX_RUNS = 15


class Cell(NamedTuple):
    text: str
    share: float | None = None  # from 0 to 1; the page draws it as a bar
    aside: str = ""  # said after the text, and less loudly


class GridRow(NamedTuple):
    name: str
    cells: list[Cell]


class Grid(NamedTuple):
    """A table whose first column names the rows. `header` includes that column."""

    header: list[str]
    rows: list[GridRow]
    note: str = ""


def group_grid(field: str, groups: Mapping[str, Counts], limit: int) -> Grid:
    """List all groups in order or, if there are too many, those with the most faults."""
    values = sorted(groups, key=_numbers_first)
    if len(values) <= limit:
        return _counts_grid(field, [(value, groups[value]) for value in values])
    values.sort(key=lambda value: (-groups[value].faulty, -groups[value].rows))
    rest = sum((groups[value] for value in values[limit:]), Counts())
    rows = [*((value, groups[value]) for value in values[:limit]), ("(the rest)", rest)]
    more = counted(len(values) - limit, "more group")
    return _counts_grid(field, rows, f"most faults first; {more} in _summary.json")


def file_grid(summary: Summary, limit: int) -> Grid | None:
    """List the files with the most faults, if the dataset has several files and any fault."""
    faulty = [(name, counts) for name, counts in (summary.sources or {}).items() if counts.faulty]
    if summary.files < 2 or not faulty:
        return None
    shown = faulty[:limit]
    rest = summary.faulty - sum(counts.faulty for _, counts in shown)
    others = summary.files - len(shown)
    faults = counted(rest, "faulty record") if rest else "no fault"
    note = f"{faults} in {counted(others, 'other file')}" if others else ""
    return _counts_grid("file", shown, note)


def leak_grid(summary: Summary) -> Grid | None:
    """Count, for each two splits, the records of one whose puzzle the other has too."""
    sizes, leaks = summary.splits or {}, summary.leaks or {}
    if len(sizes) < 2:
        return None
    leakiest = sorted(sizes, key=lambda split: -sum(leaks.get(split, {}).values()))
    splits = sorted(leakiest[:_MAX_SPLITS], key=lambda split: (-sizes[split], split))

    def cell(a: str, b: str) -> Cell:
        shared = leaks.get(a, {}).get(b, 0)
        if a == b:
            return Cell("")
        return Cell(f"{shared:,}", aside=percent(shared, sizes[a]) if shared else "")

    more = len(sizes) - len(splits)
    return Grid(
        ["split", "records", *(f"also in {shortened(split, 40)}" for split in splits)],
        [GridRow(a, [number(sizes[a]), *(cell(a, b) for b in splits)]) for a in splits],
        f"{counted(more, 'more split')} in _summary.json" if more else "",
    )


def trend_grid(summary: Summary, earlier: Sequence[Summary]) -> Grid | None:
    """List this run and the latest before it, the newest first."""
    if not earlier:
        return None
    runs = [summary, *reversed(earlier)][:_MAX_RUNS]
    kinds = [kind for kind in ("duplicate", "leak") if any(run.count_of(kind) for run in runs)]

    def row(run: Summary) -> GridRow:
        cells = [Cell(headline(run).answer), number(run.rows), _faults(run)]
        cells += [number(run.count_of(kind)) for kind in kinds]
        name = f"{start_time(run)} (this run)" if run is summary else start_time(run)
        return GridRow(name, [*cells, Cell("passed" if run.passed else "failed")])

    header = ["started", "answer", "records", "with a fault", *kinds, "gates"]
    return Grid(header, [row(run) for run in runs], "the runs that this folder keeps, newest first")


def start_time(summary: Summary) -> str:
    return f"{summary.started_at:%Y-%m-%d %H:%M:%S} UTC" if summary.started_at else "not recorded"


def number(count: int | None) -> Cell:
    return Cell("-" if count is None else f"{count:,}")


def shortened(name: str, limit: int) -> str:
    """Make a user's name printable, and cut out its middle: long names often differ at the end.

    >>> shortened("runs/2026/model-a", 13)
    'runs/...del-a'
    """
    name, kept = printable(name), (limit - 3) // 2
    return name if len(name) <= limit else f"{name[:kept]}...{name[-kept:]}"


def _counts_grid(title: str, groups: Sequence[tuple[str, Counts]], note: str = "") -> Grid:
    """Tabulate counts, leaving out the kinds of record that no group has."""
    kinds = [kind for kind in _KINDS if any(counts.count_of(kind) for _, counts in groups)]
    rows = [
        GridRow(name, [number(c.rows), _faults(c), *(number(c.count_of(kind)) for kind in kinds)])
        for name, c in groups
    ]
    return Grid([shortened(title, 60), "records", "with a fault", *kinds], rows, note)


def _faults(counts: Counts) -> Cell:
    return Cell(percent(counts.faulty, counts.rows), counts.faulty / max(counts.rows, 1))


def _numbers_first(value: str) -> tuple[bool, int, str]:
    """Sort numbers by size, ahead of other text."""
    return (False, len(value), value) if value.isdecimal() else (True, 0, value)
