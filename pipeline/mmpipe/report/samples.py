"""Read a few faulty records back from a run's parts, for its summary and its page."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from mmpipe.engine.batch import Flags, Histories, History, Ints, code_array
from mmpipe.engine.conflict import deletion_filter
from mmpipe.engine.reference import all_codes
from mmpipe.game.history import TURN_NAMES
from mmpipe.game.record import FIELDS
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import ErrorCode
from mmpipe.parsing.expressions import field_names, parse_expression
from mmpipe.parsing.json_text import dump_json, load_cell
from mmpipe.report.boards import Board
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import Result
from mmpipe.storage.output import StoredPart
from mmpipe.summary.summary import FirstFault, InvalidFiles, Summary

_FIRST_FAULTS = 3
#: How many records of each kind the page shows. It shows one for each error code too.
_QUOTAS = {"infeasible": 4, "wrong_secret": 4, "wrong_label": 2, "wrong_key": 2, "unknown": 1}
#: Once there is something to show, the search for rarer kinds stops here.
_MOST_ROWS, _MOST_PARTS = 100_000, 30
#: A puzzle past these limits gets its conflict only with `explain`.
_MOST_SYMBOLS, _MOST_TURNS = 8_000_000, 50

_LONGEST_RECORD = 1 << 16
_OMITTED = "..."
#: A message quotes an object as Python or JSON does, perhaps cut short.
_QUOTED_OBJECT = re.compile(r"""\{\\?['"](?:.*(?:\}|\.\.\.)|.*)""", re.DOTALL)
_QUOTED_VALUE = re.compile(r"""(?<=, not )[^;]*|(?<!\w)['"].*['"]""", re.DOTALL)


def first_faults(summary: Summary, parts: Sequence[StoredPart]) -> list[FirstFault]:
    """Describe the first few faulty records, in the order of the results."""
    results = islice(_faulty(parts), min(summary.faulty, _FIRST_FAULTS))
    return [FirstFault(**_described(result)) for result in results]


def invalid_files(summary: Summary, parts: Sequence[StoredPart]) -> list[InvalidFiles]:
    """Describe, for each error code, the files in which every record has it."""
    files: dict[str, list[StoredPart]] = defaultdict(list)
    for part in parts if summary.errors else ():
        files[part.source].append(part)
    found: dict[str, InvalidFiles] = {}
    for own in files.values():
        tallies = [part.tally for part in own]
        rows = sum(tally.rows for tally in tallies)
        for code, count in sum((Counter(tally.errors) for tally in tallies), Counter()).items():
            # A file of one record shows no pattern, unless all the files agree.
            if count == rows and (rows > 1 or summary.errors[code] == summary.rows > 1):
                if code not in found:
                    first = _shareable(next(_faulty(own)), summary)
                    found[code] = InvalidFiles(**_described(first), error_code=code)
                found[code].files += 1
                found[code].rows += rows
    return list(found.values())


def sample_boards(summary: Summary, parts: Sequence[StoredPart]) -> list[Board]:
    """Return the first few records of each kind, from as many files as have that kind."""
    quotas = _QUOTAS | dict.fromkeys(summary.errors, 1)
    found: dict[str, dict[str, list[Result]]] = {kind: {} for kind in quotas}  # by kind and file

    def room(kind: str, source: str) -> int:
        by_file, quota = found[kind], quotas[kind]
        return quota - len(by_file.get(source, ())) if len(by_file) < quota else 0

    rows_read = parts_read = 0
    for part in parts if summary.faulty or summary.verdicts["unknown"] else ():
        if any(found.values()) and (rows_read >= _MOST_ROWS or parts_read >= _MOST_PARTS):
            break
        tally = part.tally
        if not tally.faulty and not tally.verdicts["unknown"]:
            continue
        kinds, source = [*filter(tally.count_of, _QUOTAS), *tally.errors], part.source
        if not any(room(kind, source) for kind in kinds):
            continue
        parts_read += 1
        for rows in map(ResultRows, part.tables()):
            left = rows["faulty"] | rows["unknown"]  # a record counts for its first kind only
            for kind in kinds:
                flags = left & (rows[kind] if kind in _QUOTAS else rows.equal("error_code", kind))
                left = left & ~flags
                if results := list(islice(_results(rows, flags), room(kind, source))):
                    found[kind].setdefault(source, []).extend(results)
            rows_read += len(rows.table)
            is_enough = any(found.values()) and rows_read >= _MOST_ROWS
            if is_enough or not any(room(kind, source) for kind in kinds):
                break
    picked = (each for kind in quotas for each in _spread(found[kind].values(), quotas[kind]))
    return [_board(_shareable(result, summary)) for result in picked]


def _spread(files: Iterable[list[Result]], count: int) -> list[Result]:
    """Take a result from each file in turn, up to `count`."""
    ranked = [(rank, result) for results in files for rank, result in enumerate(results)]
    return [result for _, result in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _faulty(parts: Sequence[StoredPart]) -> Iterator[Result]:
    for part in parts:
        if count := part.tally.faulty:
            tables = map(ResultRows, part.tables())
            yield from islice((r for rows in tables for r in _results(rows, rows["faulty"])), count)


def _results(rows: ResultRows, flags: Flags) -> Iterator[Result]:
    for at in np.flatnonzero(flags).tolist():
        yield Result.model_validate(rows.table.slice(at, 1).to_pylist()[0])


def _described(result: Result) -> dict[str, Any]:
    return result.model_dump(include={"source", "row", "id"}) | {"reason": _board(result).reason()}


def _board(result: Result) -> Board:
    """Return a result's board, with its conflict if nothing else shows the turns at fault."""
    board = Board(result)
    if result.verdict != "infeasible" or result.conflict or result.secret is not None:
        return board
    conflict = quick_conflict(board.rules, [(turn.guess, turn.score) for turn in board.turns])
    return Board(result.model_copy(update={"conflict": conflict}))


def quick_conflict(rules: Rules, history: History) -> list[int]:
    """Return a minimal set of contradictory turns, numbered from 1; [] if none or too large."""
    if len(history) > _MOST_TURNS or rules.size * rules.length * len(history) > _MOST_SYMBOLS:
        return []
    from mmpipe.engine.rescore import fits  # it loads numba

    codes, puzzle = code_array(list(all_codes(rules)), rules.length), Histories.of(rules, [history])
    turns = (np.full(len(codes), turn) for turn in range(len(history)))
    fitting = np.array([fits(rules, codes, puzzle, turn, turn + 1) for turn in turns])
    if fitting.all(axis=0).any():
        return []

    def count(asked: Flags, turns: Flags) -> tuple[Ints, Flags]:
        return fitting[turns].all(axis=0).sum(keepdims=True), asked

    conflict, _ = deletion_filter(puzzle, np.ones(len(history), np.bool_), count)
    return [int(turn) + 1 for turn in np.flatnonzero(conflict)]


def _shareable(result: Result, summary: Summary) -> Result:
    """Return a result with only the fields that are read in its `record` and `error`.

    A record whose fields cannot be told apart, such as a broken line or a row of CSV, is left out.

    >>> record = '{"History": [{"guess": 7, "by": "A"}], "to": "B"}'
    >>> shared = _shareable(Result(verdict="invalid", record=record, error="{'by': 1}"), Summary())
    >>> shared.record, shared.error
    ('{"History": [{"guess": 7}]}', '...')
    """
    if result.error is None:
        return result
    mapped = summary.config.get("input", {}).get("fields", {})
    named: set[str] = set()
    for expression in mapped.values():
        with suppress(ValueError):  # it may have been redacted
            named |= {name.lower() for name in field_names(parse_expression(expression))}
    outer, inner = named | (set(FIELDS) - set(mapped)), named | TURN_NAMES
    text = (result.record or "")[:_LONGEST_RECORD]
    shown = []
    for record in [whole] if (whole := _decoded(text)) else map(_decoded, text.split("\n")):
        if isinstance(record, dict):
            is_turn = "guess" in (str(name).lower() for name in record)
            shown.append(dump_json(_only(record, outer | inner if is_turn else outer, inner)))
    quoted = _QUOTED_VALUE if result.error_code == ErrorCode.MALFORMED else _QUOTED_OBJECT
    error = quoted.sub(_OMITTED, result.error)
    return result.model_copy(update={"record": " ".join(shown), "error": error})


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
