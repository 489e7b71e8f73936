"""The interface between the kernels and a table of all the codes of a game.

A table splits the codes into blocks, and gives each code of a block a lane: one bit of a bitset.
Blocks come in groups, so that one bitset can also say which blocks of a group need a visit.
A code fits a turn when its block is among the `candidates` and its lane is `fitting`.

Each table is a named tuple of arrays. Python calls its `new_` methods. The others run only in
compiled code, where they are called as functions: `fitting(table, prepared, turn, block)`.
"""

from typing import Any, NamedTuple, Protocol

from numba.extending import overload

from mmpipe.engine.batch import Bytes, Ints
from mmpipe.engine.filters.bitsets import Bitset, Bitsets
from mmpipe.engine.filters.score_counts import ScoreCounts
from mmpipe.engine.jit import INLINED, Function

#: Test for an empty bitset only after this many turns. Before that, the test seldom pays.
EARLY_EXIT_AFTER = 8

#: A kernel returns after about this many (turn, block) visits, so that Python can handle signals.
VISITS_PER_CALL = 20_000_000

#: Scratch buffers for what a table precomputes about one puzzle's turns. Each table has its own.
PreparedTurns = Any


class TableSize(NamedTuple):
    """Upper bounds on a table's size, known before it is built."""

    blocks: int
    bytes: int


class CodeTable(Protocol):
    @property
    def min_keys(self) -> Ints:
        """(block,): a lower bound on the sort keys of the block's codes."""

    @property
    def groups(self) -> Bitsets:
        """(group,): the blocks that exist. The last group is seldom full."""

    def new_lanes(self, count: int) -> Bitsets:
        """Allocate bitsets for the lanes of this many blocks."""

    def new_counts(self) -> ScoreCounts:
        """Allocate the buffers that `count_scores` fills."""

    def new_turns(self, turns: int) -> PreparedTurns:
        """Allocate the buffers that `prepare_turn` fills, for this many turns."""

    def prepare_turn(
        self, prepared: PreparedTurns, turn: int, guesses: Bytes, scores: Bytes, row: int
    ) -> None:
        """Precompute `turn` of a puzzle from `row` of the batch. Turns come in order, from 0."""

    def candidates(self, prepared: PreparedTurns, turn: int, group: int) -> Bitset:
        """Return the blocks of the group that may hold a code that fits the turn."""

    def codes(self, block: int) -> Bitset:
        """Return the lanes that hold a legal secret."""

    def fitting(self, prepared: PreparedTurns, turn: int, block: int) -> Bitset:
        """Return the lanes of a candidate block that fit the turn, and maybe empty lanes too."""

    def survivors(self, prepared: PreparedTurns, turns: int, block: int) -> Bitset:
        """Return the codes that fit every turn. The block must be a candidate for them all."""

    def count_scores(
        self, prepared: PreparedTurns, block: int, lanes: Bitset, counts: ScoreCounts, met: int
    ) -> int:
        """Count these codes by the score that they give a guess, and return how many are listed.

        `met` scores were listed before. The guess must be prepared as turn 0, with the top score.
        """

    def key(self, block: int, lane: int) -> int:
        """Return a code's sort key, for alphabet order. Within a block it grows with the lane."""

    def decode(self, key: int, codes: Bytes, row: int) -> None:
        """Write the code that has this key into `codes[row]`."""


def _by_table_type(method: Function) -> Function:
    """Make compiled calls of this method dispatch on the table's class, at compile time."""

    def choose(table: Any, *_: Any) -> Any:
        return getattr(table.instance_class, method.__name__)

    overload(method, jit_options=INLINED, strict=False)(choose)
    return method


prepare_turn = _by_table_type(CodeTable.prepare_turn)
candidates = _by_table_type(CodeTable.candidates)
codes = _by_table_type(CodeTable.codes)
fitting = _by_table_type(CodeTable.fitting)
survivors = _by_table_type(CodeTable.survivors)
count_scores = _by_table_type(CodeTable.count_scores)
key = _by_table_type(CodeTable.key)
decode = _by_table_type(CodeTable.decode)
