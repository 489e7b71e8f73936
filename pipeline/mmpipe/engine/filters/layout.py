"""What the kernels need to know about a table of codes, however it is laid out.

A table cuts the codes into blocks, and gives each code of a block a lane: one bit of a bitset.
Blocks lie in shelves of 256, so that one bitset can also say which blocks of a shelf are worth
a visit. A code fits a turn when its block is a `candidate` and its lane is `fitting`.

Each layout is a named tuple of arrays. Python calls its `blank_` methods. The others run only in
compiled code, where they are called as functions: `fitting(table, notes, turn, block)`.
"""

from typing import Any, NamedTuple, Protocol

from numba.extending import overload

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.bitsets import NARROW, Bitset, Bitsets
from mmpipe.engine.jit import INLINED, Function

SHELF = NARROW  # blocks

#: Asking whether anything is left costs more than another turn, until most often nothing is.
PATIENCE = 8

#: A kernel returns once it may have tried a turn on a block this often, so that signals are heard.
VISITS_A_CALL = 20_000_000

#: Room, of a layout's own making, for what it works out once about each turn of one puzzle.
Notes = Any


class Size(NamedTuple):
    """What a table will take, at most."""

    blocks: int
    bytes: int


class Layout(Protocol):
    @property
    def floors(self) -> Ints:
        """(block,): no code of the block has a lower key."""

    @property
    def shelves(self) -> Bitsets:
        """(shelf,): the blocks that exist. The last shelf is seldom full."""

    def blank_lanes(self, count: int) -> Bitsets:
        """Room for the lanes of this many blocks."""

    def blank_notes(self, turns: int) -> Notes:
        """Room for a puzzle of this many turns."""

    def note(self, notes: Notes, turn: int, guesses: Bytes, scores: Bytes, row: int) -> None:
        """Take a row of a batch as this turn of the puzzle. Turns come in order, from 0."""

    def candidates(self, notes: Notes, turn: int, shelf: int) -> Bitset:
        """The shelf's blocks that the turn does not rule out whole."""

    def codes(self, block: int) -> Bitset:
        """The lanes that hold a legal secret."""

    def fitting(self, notes: Notes, turn: int, block: int) -> Bitset:
        """The lanes of a candidate block that fit the turn. Empty lanes may be among them."""

    def survivors(self, notes: Notes, turns: int, block: int) -> Bitset:
        """The codes that fit every turn, of a block that is a candidate for every turn."""

    def key(self, block: int, lane: int) -> int:
        """A number by which codes sort in alphabet order. It grows with the lane."""

    def spell(self, key: int, codes: Bytes, row: int) -> None:
        """Write the code that has this key into `codes[row]`."""


def _by_layout(method: Function) -> Function:
    """Compile each call of this method as the method of that name in the table's own class."""

    def choose(table: Any, *_: Any) -> Any:
        return getattr(table.instance_class, method.__name__)

    overload(method, jit_options=INLINED, strict=False)(choose)
    return method


note = _by_layout(Layout.note)
candidates = _by_layout(Layout.candidates)
codes = _by_layout(Layout.codes)
fitting = _by_layout(Layout.fitting)
survivors = _by_layout(Layout.survivors)
key = _by_layout(Layout.key)
spell = _by_layout(Layout.spell)
