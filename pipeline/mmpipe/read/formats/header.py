"""The header of a CSV file or a worksheet: finding it below any titles, and naming the columns."""

import re
from collections.abc import Sequence
from contextlib import suppress

from mmpipe.game.codes import read_code
from mmpipe.game.history import SCORE_NAMES, TURN_NAMES, read_score
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.rules import SCORE_FIELDS, Code, Rules
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.expressions import compile_pattern
from mmpipe.read.batch import Unreadable
from mmpipe.read.projection import Projection

HEADER_WITHIN = 100  # lines
_HISTORY = re.compile(r"""\[\s*[\[{(]|\[\s*\]$|\{\s*["']""")
_NEAR = 3  # a score is sought within so many cells of its guess
_LETTERS = 20  # with so many symbols, codes may be words
_PATTERN_SECONDS = 1

Rank = tuple[int, int, int]


def fold_name(name: str) -> str:
    return name.strip(' \t\u00a0"').lower()


def _folded(cells: Sequence[str]) -> set[str]:
    return {fold_name(cell[:1000]) for cell in cells} - {""}


def key_names(projection: Projection) -> set[str]:
    """The columns of which a header needs one."""
    return {"guess", *map(fold_name, projection.queries["history"].names)}


def _known_names(projection: Projection) -> set[str]:
    return {*TURN_NAMES, *map(fold_name, projection.names)}


def find_header(rows: Sequence[Sequence[str]], projection: Projection) -> tuple[Rank, int]:
    """Return a rank, lower for a likelier header, and the header's place among these first rows.

    It is the first row of several cells that names a key column; then one of a single such cell;
    and failing both, the first of the widest rows.
    """
    keys, known = key_names(projection), _known_names(projection)
    names = list(map(_folded, rows))

    def is_title(at: int) -> bool:
        """Whether a row has one known name, and one with several follows before any history."""
        for cells, later in zip(rows[at + 1 :], names[at + 1 :], strict=True):
            if later & keys and len(later & known) > 1:
                return len(names[at] & known) == 1
            if any("[" in cell or "{" in cell for cell in cells):
                break
        return False

    def rank(at: int) -> Rank:
        width = sum(bool(cell.strip()) for cell in rows[at])
        if names[at] & keys and not is_title(at):
            return (width < 2, at, -width)
        return (2, -width, at)

    return min((rank(at), at) for at in range(len(rows)))


def names_a_score(cells: Sequence[str], projection: Projection) -> bool:
    """Whether a row would be a header of turns, were its guess column not misspelt."""
    names = _folded(cells)
    return bool(names & SCORE_NAMES.keys()) and "id" in names & _known_names(projection)


def holds_a_turn(cells: Sequence[str], projection: Projection) -> bool:
    """Whether a row under no header has a history, or a legal code with a score near it."""
    pattern = projection.input.pattern and compile_pattern(projection.input.pattern)
    cells = [text[:1000] for cell in cells if (text := cell.strip())]
    if any(map(_HISTORY.match, cells)):
        return True
    with suppress(TimeoutError):
        if pattern and any(pattern.search(cell, timeout=_PATTERN_SECONDS) for cell in cells):
            return True
    games = [projection.rules] if projection.rules else PRESETS.values()
    return any(_is_scored_guess(cells, at, rules) for at in range(len(cells)) for rules in games)


def _is_scored_guess(cells: Sequence[str], at: int, rules: Rules) -> bool:
    if (guess := _code(cells[at], rules)) is None:
        return False
    near = [*cells[max(at - _NEAR, 0) : at], *cells[at + 1 : at + 1 + _NEAR]]
    for start, cell in enumerate(near):
        in_columns = dict(zip(SCORE_FIELDS[rules.feedback], near[start:], strict=False))
        for score in (in_columns, {"feedback": cell}):
            with suppress(Invalid):
                if max(read_score(score, guess, rules)) <= rules.length:
                    return True
    return False


def leave_out_title(cells: Sequence[str], place: str, projection: Projection) -> None:
    """Note a row above the header as left out. Raises Unreadable if it is a record."""
    has_code = any(_is_plainly_a_code(cell, projection.rules) for cell in cells)
    if has_code or holds_a_turn(cells, projection):
        cause = f"{place} holds a turn, but lies above the header"
        raise Unreadable(f"{cause}; move the header to the top, or in CSV set input.csv.columns")
    if any(map(str.strip, cells)):
        projection.notes.leave_out(f"{place}, above the header")


def unheaded_fault(cells: Sequence[str], place: str, projection: Projection) -> Invalid | None:
    """Return a record's fault, if those of its cells that are under no heading hold a turn."""
    if not holds_a_turn(cells, projection):
        return None
    cause = f"{place} has a turn under no heading; name those columns, or move them to a table"
    return Invalid(ErrorCode.MALFORMED, f"{cause} of their own")


def _is_plainly_a_code(cell: str, rules: Rules | None) -> bool:
    """Whether a cell is a legal code, and no year or word that a title might have."""
    if not rules or rules.symbols >= _LETTERS or cell.strip().isdigit():
        return False
    return _code(cell, rules) is not None


def _code(cell: str, rules: Rules) -> Code | None:
    with suppress(ValueError):  # a number may have lost one leading zero
        return read_code(cell, rules, pad_zeros=True) if len(cell) >= rules.length - 1 else None
    return None


class Header:
    """The names of a sheet's columns. One in another case takes the name that the config uses."""

    def __init__(self, cells: Sequence[str], projection: Projection) -> None:
        self.cells = given = [cell.strip() for cell in cells]
        asked = {fold_name(name): name for name in (*TURN_NAMES, *sorted(projection.names))}
        asked = {folded: name for folded, name in asked.items() if name not in given}
        self.names = [asked.get(fold_name(name), name) for name in given]
        self._folded = _folded(given)
        self.read_names = TURN_NAMES | projection.names
        known = self._folded & _known_names(projection)
        self.is_full = len(known) > 1
        self._known = known if self.is_full else None
        #: A name that any later header has too.
        self.anchor = max(sorted(self._known or self._folded), key=len, default="")
        # Blank feedback means no pegs, unless the score has columns of its own.
        others = TURN_NAMES.intersection(self.names) - {"guess", "feedback", "score", "correct"}
        self.blank_is_text = set() if others else {"feedback"}
        if projection.input.empty_ok:
            self.blank_is_text |= projection.queries["history"].names

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row is the header of a sheet joined on, perhaps with its columns reordered."""
        names = _folded(cells)
        return self._known <= names if self._known else names == self._folded
