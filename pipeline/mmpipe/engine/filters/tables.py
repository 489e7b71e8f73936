"""Choose the table for a game's rules, and cache the tables that this process has built."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple, assert_never

from mmpipe.engine.batch import ORDERED_UP_TO, Histories
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters import halves, multisets, words
from mmpipe.engine.filters.code_table import VISITS_PER_CALL, CodeTable, TableSize
from mmpipe.game.rules import Rules

MEMORY = 256 * 2**20  # bytes, for all tables together
LARGEST_FOR_WORDS = MEMORY // 2

# Past these limits the search is faster. Below them it is not: it takes at least 0.1 ms a puzzle.
LARGEST = 32 * 2**20  # bytes
MOST_HEADS = 50_000
MOST_MULTISET_BLOCKS = 150_000
MOST_VISITED_BLOCKS = 5_000

#: A table of up to this many bytes takes less time to build than the search takes to load.
SMALL = 4 * 2**20
#: A larger one is built only for a batch with at least one puzzle for this many of its bytes.
BYTES_PER_PUZZLE = 2**15


class TablePlan(NamedTuple):
    """How to build a table, and how large it will be."""

    build: Callable[[Rules], CodeTable]
    blocks: int
    bytes: int
    key: Hashable  # equal for rules that can share a table


def table_for(rules: Rules) -> TablePlan | None:
    """Plan the table that could hold these rules' codes, however large it would be."""
    if rules.words is not None:
        return _plan(rules, words.build, words.measure(rules))
    if rules.size > ORDERED_UP_TO:
        return None
    match rules.feedback:
        case "exact":
            fits = halves.head_length(rules) <= halves.LONGEST_HEAD
            return _plan(rules, halves.build, halves.measure(rules)) if fits else None
        case "pegs" | "common":
            fits = rules.length <= multisets.LONGEST
            return _plan(rules, multisets.build, multisets.measure(rules)) if fits else None
        case "positional":
            return None
        case _:
            assert_never(rules.feedback)


def _plan(rules: Rules, build: Callable[[Rules], CodeTable], size: TableSize) -> TablePlan:
    space = rules.length, rules.symbols, rules.repeats, rules.banned_first, rules.words
    return TablePlan(build, size.blocks, size.bytes, (space, rules.feedback, rules.scoring))


@lru_cache(maxsize=1024)
def plan(rules: Rules) -> TablePlan | None:
    """Plan the table for these rules, or return None if it is too large or slower than search."""
    table = None if rules.own_codes else table_for(rules)
    if table is None or table.bytes > (LARGEST if rules.words is None else LARGEST_FOR_WORDS):
        return None
    return table if rules.words is not None or table.blocks <= _most_blocks(rules) else None


def _most_blocks(rules: Rules) -> int:
    if not revealed(rules).common:
        return MOST_HEADS
    # Where two codes nearly always share no symbol, or all but one, few multisets are ruled out.
    share_none = rules.symbols > 4 * rules.length**2
    share_all = not rules.repeats and rules.symbols <= rules.length + 1
    return MOST_VISITED_BLOCKS if share_none or share_all else MOST_MULTISET_BLOCKS


class TableCache:
    """A least-recently-used cache of tables, limited in bytes.

    Rules that alternate can evict each other's tables. That costs little: hundreds of small tables
    fit, and a large one is built again only for a batch that repays it.
    """

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._kept: OrderedDict[Hashable, tuple[CodeTable, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, rules: Rules, puzzles: int) -> CodeTable | None:
        """Return the table for a batch of this many puzzles, or None if it is faster without."""
        planned = plan(rules)
        if planned is None:
            return None
        with self._lock:
            if planned.key not in self._kept:
                repaid = planned.bytes <= max(SMALL, puzzles * BYTES_PER_PUZZLE)
                if not repaid and rules.words is None:
                    return None
                while self._kept and self.bytes + planned.bytes > self._memory:
                    self._kept.popitem(last=False)
                self._kept[planned.key] = planned.build(rules), planned.bytes
            self._kept.move_to_end(planned.key)
            return self._kept[planned.key][0]

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self._kept.values())


TABLES = TableCache(MEMORY)


def quick_table(rules: Rules, histories: Histories, solves: int) -> CodeTable | None:
    """Return the table in which to explain or grade a batch, if it saves this many solves.

    A kernel cannot be stopped midway through a puzzle, so it only gets those that are soon done.
    """
    table = TABLES.get(rules, solves)
    if table is None or histories.longest * len(table.min_keys) > VISITS_PER_CALL:
        return None
    return table
