"""`mmpipe show` and `mmpipe report`: a finished run, as it was stored."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa

from mmpipe.cli.exits import complain
from mmpipe.config.credentials import redacted_errors
from mmpipe.config.sections import DATASET_KINDS, RECORD_KINDS
from mmpipe.duplicates import Duplicates, read_duplicates
from mmpipe.errors import ConfigError
from mmpipe.export import FlaggedPart
from mmpipe.parsing.phrases import clipped
from mmpipe.parsing.settings import suggestion
from mmpipe.parsing.values import printable, shown
from mmpipe.report.boards import Board
from mmpipe.report.figures import repeats
from mmpipe.report.page import render_page
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import Result
from mmpipe.results.writers import write_lines
from mmpipe.storage.output import StoredPart, read_earlier, read_finished, write_report
from mmpipe.summary.summary import Summary

_KINDS = (*RECORD_KINDS, "feasible", "unique")
_SETTINGS = {"wrong_key": "input.fields.key", "leak": "verify.duplicates and input.fields.split"}


def rewrite_report(folder: str) -> None:
    """Write a finished run's report again, and print its path."""
    summary, parts = read_finished(folder)
    page = render_page(summary, parts, read_earlier(folder))
    print(printable(write_report(folder, page)))


#: One result, and its kinds among those that only the whole dataset shows.
_Match = tuple[pa.Table, list[str]]


def show_records(path: str, kind: str | None, id: str | None, limit: int, as_json: bool) -> None:
    """Print the first records of a kind, with an id, or both. A limit of 0 is none."""
    if kind is not None and kind not in _KINDS:
        raise ConfigError(f"--where: unknown kind {shown(kind)}; {suggestion(kind, _KINDS)}")
    kind = "faulty" if kind is None and id is None else kind
    summary, parts = read_finished(path)
    total = summary.rows if kind is None else _count(summary, kind)
    printed = 0
    for row, dataset_kinds in islice(_search(path, summary, parts, kind, id), limit or None):
        if as_json:
            write_lines(row, sys.stdout.buffer, escaped=True)
        else:
            result = Result.model_validate(row.to_pylist()[0])
            gap = "\n" if printed else ""
            name = "" if result.id is None else f", id {clipped(result.id)}"
            heading = f"{gap}== {printable(result.source or '')}, row {result.row}{name}"
            notes = (f"{each}: {repeats(summary, each)}" for each in dataset_kinds)
            print(heading, *notes, *Board(result).lines(), sep="\n")
        printed += 1
    sys.stdout.flush()
    wanted = " and ".join(filter(None, [kind and f"is {kind}", id and f"has the id {shown(id)}"]))
    if not printed:
        complain(f"no record {wanted}")
    elif id is None and printed < total:
        complain(f"these are the first {printed:,} of {total:,}; --limit 0 shows all")


def _count(summary: Summary, kind: str) -> int:
    """Return the run's count of a kind. Raises ConfigError if it did not look for that."""
    if (count := summary.count_of(kind)) is None:
        setting = _SETTINGS.get(kind, "verify.duplicates")
        raise ConfigError(f"--where {kind}: the run did not look for that; it needs {setting}")
    return count


def _search(
    path: str, summary: Summary, parts: Sequence[StoredPart], kind: str | None, id: str | None
) -> Iterator[_Match]:
    """Yield the matching records, and read no part whose counts show that it has none."""
    if not parts or (kind and not summary.count_of(kind)):
        return
    with redacted_errors(path):
        duplicates = _duplicates(parts[0], summary, is_needed=kind in DATASET_KINDS)
        noted = [each for each in DATASET_KINDS if duplicates and each in duplicates.counts]
        for part in parts:
            if kind in (None, *DATASET_KINDS) or part.tally.count_of(kind or ""):
                yield from _matches(FlaggedPart.of(part, duplicates), kind, id, noted)


def _duplicates(part: StoredPart, summary: Summary, is_needed: bool) -> Duplicates | None:
    """Read what the pass over the dataset found. A folder may have been copied without it."""
    if is_needed:
        return read_duplicates(part.folder)
    with suppress(ConfigError):
        return None if summary.duplicate_id is None else read_duplicates(part.folder)
    return None


def _matches(
    part: FlaggedPart, kind: str | None, id: str | None, noted: Sequence[str]
) -> Iterator[_Match]:
    def search(columns: Sequence[str] | None) -> Iterator[_Match]:
        for table, flags in part.tables([*noted, kind] if kind else noted, columns):
            wanted = flags[kind] if kind else np.ones(len(table), bool)
            if id is not None:
                wanted = wanted & ResultRows(table).equal("id", id)
            for at in np.flatnonzero(wanted).tolist():
                yield table.slice(at, 1), [each for each in noted if flags[each][at]]

    # A look at the small columns saves decoding the puzzles of a part with no match.
    if next(search(["id"]), None):
        yield from search(None)
