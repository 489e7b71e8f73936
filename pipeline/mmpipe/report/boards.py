"""Show a result as a game board, and pick a run's faulty records for its summary and its page."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from mmpipe.diagnosis.evidence import logged_score, result_rules
from mmpipe.engine.batch import Flags, Histories, History, Ints, code_array
from mmpipe.engine.conflict import deletion_filter
from mmpipe.engine.reference import all_codes
from mmpipe.game.codes import read_code
from mmpipe.game.history import TURN_NAMES
from mmpipe.game.notation import MARK_NAMES, describe_score
from mmpipe.game.record import FIELDS
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import in_range, score
from mmpipe.game.verdicts import ErrorCode
from mmpipe.parsing.expressions import field_names, parse_expression
from mmpipe.parsing.json_text import dump_json, load_cell
from mmpipe.parsing.phrases import agreeing, clipped, joined
from mmpipe.parsing.values import counted, printable
from mmpipe.report.figures import aligned
from mmpipe.results.kinds import ResultRows
from mmpipe.results.result import Result
from mmpipe.storage.output import StoredPart
from mmpipe.summary.summary import FirstFault, InvalidFiles, Summary

_MOST_TURNS = 12  # on the page, and named in a sentence
_MOST_PEGS = 8


class BoardTurn(NamedTuple):
    number: int
    guess: Code
    score: Score
    feedback: str
    fault: str  # empty for a turn that is not at fault


class Board:
    """A result's puzzle and its faults, for the terminal and the page."""

    def __init__(self, result: Result) -> None:
        self.result = result

    @cached_property
    def rules(self) -> Rules:
        """The game. Only a result with a history has one."""
        return result_rules(self.result.rules or "")

    @cached_property
    def secret(self) -> Code | None:
        return None if self.result.secret is None else read_code(self.result.secret, self.rules)

    @cached_property
    def turns(self) -> list[BoardTurn]:
        turns = []
        for number, turn in enumerate(self.result.history or (), 1):
            guess, logged = read_code(turn.guess, self.rules), logged_score(self.rules, dict(turn))
            feedback, fault = describe_score(self.rules, logged), self._fault(number, guess, logged)
            turns.append(BoardTurn(number, guess, logged, feedback, fault))
        return turns

    def _fault(self, number: int, guess: Code, logged: Score) -> str:
        """Say what is wrong with a turn. A secret shows that better than a conflict does."""
        rules, conflict = self.rules, self.result.conflict or []
        if self.secret is not None:
            right = score(rules, self.secret, guess)
            return "" if right == logged else f"the secret gives {describe_score(rules, right)}"
        if not in_range(rules, logged):
            return "out of range" if self.result.verdict == "invalid" else "no code gives this"
        if number not in conflict:
            return ""
        if len(conflict) == 1:
            return "no code gives this"
        is_suspect = number in (self.result.suspects or ())
        return "in conflict; the rest fit without it" if is_suspect else "in conflict"

    def faults(self) -> Iterator[str]:
        """Yield a phrase for each fault of a valid record."""
        result = self.result
        if result.conflict:
            yield f"turns in conflict: {', '.join(map(str, result.conflict))}"
        if result.secret_ok is False:
            wrong = [turn.number for turn in self.turns if turn.fault]
            named = f"{'turn' if len(wrong) == 1 else 'turns'} {joined(wrong)}"
            turns = named if len(wrong) <= _MOST_TURNS else counted(len(wrong), "turn")
            yield f"wrong secret: {result.secret} contradicts {turns}"
        if result.expected_ok is False:
            yield f"wrong label: {codes_that_fit(result)}, and its label or count says otherwise"
        if result.key_ok is False:
            fitting = [at for at, fits in enumerate(result.options_fit or ()) if fits]
            names = ", ".join(chr(ord("A") + at) if at < 26 else str(at) for at in fitting)
            yield f"wrong key: the options that fit are {names or 'none'}"

    def reason(self) -> str:
        """Say in one line why the record is faulty or undecided."""
        result = self.result
        reason = result.error or result.explanation or "; ".join(self.faults())
        if not reason and result.verdict == "infeasible":
            reason = "no code fits every turn; set verify.explain=true to find those in conflict"
        return clipped(reason or next(self._verdict()), 500)

    def lines(self) -> list[str]:
        """Return the verdict, the faults, the turns and the explanation, safe to print."""
        result = self.result
        lines = [*self._verdict(), *self.faults()]
        if result.secret_ok and result.secret is not None:
            lines.append(f"secret: {result.secret} fits every turn")
        if result.answer_verdict:
            lines.append(f"answer: {result.answer_verdict}")
        if result.skipped_turns:
            lines.append(f"turns skipped: {', '.join(map(str, result.skipped_turns))}")
        if self.turns:
            lines += ["", *self._table()]
        if result.explanation:
            lines += ["", result.explanation]
        return list(map(printable, lines))

    def _verdict(self) -> Iterator[str]:
        result = self.result
        match result.verdict:
            case "invalid":
                yield f"invalid ({result.error_code}): {result.error}"
                yield f"record: {clipped(result.record or '', 400)}"
            case "unknown":
                yield "unknown: the budget ran out with no code found and no proof that none fits"
            case "infeasible":
                yield "infeasible: no code fits"
            case "feasible":
                yield f"feasible: {codes_that_fit(result)}"
                if examples := result.examples:
                    are_all = result.count_exact and result.count == len(examples)
                    yield f"examples: {', '.join(examples if are_all else [*examples, '...'])}"

    def _table(self) -> list[str]:
        left = ["?" if codes is None else f"{codes:,}" for codes in self.result.remaining or ()]
        rows = [["turn", "guess", "feedback", *(["codes left"] if left else []), ""]]
        for at, turn in enumerate(self.turns):
            guess = printable(self.rules.format_code(turn.guess))
            rows.append([str(turn.number), guess, turn.feedback, *left[at : at + 1], turn.fault])
        return aligned(rows, right=(0, 3) if left else (0,))

    def drawn_turns(self) -> list[BoardTurn]:
        """Return the turns for the page: of a long history, those at fault, then the earliest."""
        return sorted(sorted(self.turns, key=lambda turn: not turn.fault)[:_MOST_TURNS])

    def tiles(self, code: Code, logged: Score = ()) -> list[tuple[str, str]]:
        """Return each symbol of a code, with the name of its mark if the game gives one."""
        marked = logged and self.rules.feedback == "positional"
        return [
            (clipped(self.rules.alphabet[symbol], 12), MARK_NAMES[logged[at]] if marked else "")
            for at, symbol in enumerate(code)
        ]

    def pegs(self, logged: Score) -> list[str]:
        """Return the name of each peg of a score, or none if pegs would not show it well."""
        length, has_pegs = self.rules.length, self.rules.feedback in ("pegs", "exact")
        if not has_pegs or min(logged) < 0 or max(length, sum(logged)) > _MOST_PEGS:
            return []
        pegs = ["exact"] * logged[0] + ["misplaced"] * sum(logged[1:])
        return pegs + ["absent"] * (length - len(pegs))


def codes_that_fit(result: Result) -> str:
    """Say how many codes fit, or at least how many.

    >>> codes_that_fit(Result(verdict="feasible", count=2, count_exact=False))
    'at least 2 codes fit'
    """
    fit = agreeing(result.count or 0, "code fits", "codes fit")
    return fit if result.count_exact else f"at least {fit}"


# Reading faulty records back from a run's parts

_FIRST_FAULTS = 3
#: How many records of each kind the page shows. It shows one for each error code too.
_QUOTAS = {"infeasible": 4, "wrong_secret": 4, "wrong_label": 2, "wrong_key": 2, "unknown": 1}
#: Once there is something to show, the search for rarer kinds stops here.
_MOST_ROWS, _MOST_PARTS = 100_000, 30
#: A puzzle past these limits gets its conflict only with `explain`.
_MOST_CONFLICT_SYMBOLS, _MOST_CONFLICT_TURNS = 8_000_000, 50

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
    return [result for each in zip_longest(*files) for result in each if result][:count]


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
    symbols = rules.size * rules.length * len(history)
    if len(history) > _MOST_CONFLICT_TURNS or symbols > _MOST_CONFLICT_SYMBOLS:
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
    whole = _decoded(text)  # if it is not one value, it may be a line for each turn
    for record in [whole] if whole else map(_decoded, text.split("\n")):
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
