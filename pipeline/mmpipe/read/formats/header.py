"""The header of a CSV file or a worksheet: finding it below any titles, and naming the columns."""

from collections.abc import Sequence

from mmpipe.game.turns import TURN_NAMES
from mmpipe.read.projection import Projection

HEADER_WITHIN = 100  # lines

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
        """Whether a row's one known word is chance: a better header comes before any history."""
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


class Header:
    """The names of a sheet's columns. One in another case takes the name that the config uses."""

    def __init__(self, cells: Sequence[str], projection: Projection) -> None:
        given = [cell.strip() for cell in cells]
        asked = {fold_name(name): name for name in (*TURN_NAMES, *sorted(projection.names))}
        asked = {folded: name for folded, name in asked.items() if name not in given}
        self.names = [asked.get(fold_name(name), name) for name in given]
        self._folded = _folded(given)
        self.read_names = TURN_NAMES | projection.names
        known = self._folded & _known_names(projection)
        self._telltale = known if len(known) > 1 else None
        #: A name that any later header has too.
        self.anchor = max(sorted(self._telltale or self._folded), key=len, default="")
        # Blank feedback means no pegs, unless the score has columns of its own.
        others = TURN_NAMES.intersection(self.names) - {"guess", "feedback", "score", "correct"}
        self.blank_is_text = set() if others else {"feedback"}
        if projection.input.empty_ok:
            self.blank_is_text |= projection.queries["history"].names

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row is the header of a sheet joined on, perhaps with its columns reordered."""
        names = _folded(cells)
        return self._telltale <= names if self._telltale else names == self._folded
