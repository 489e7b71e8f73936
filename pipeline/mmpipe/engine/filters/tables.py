"""Which rules get a table, and the tables that this process keeps."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

from mmpipe.engine.batch import ORDERED_UP_TO
from mmpipe.engine.filters import halves, multisets, words
from mmpipe.engine.filters.layout import Layout
from mmpipe.game.rules import Rules

MEMORY = 256 * 2**20  # bytes, for all tables together
LARGEST_FOR_WORDS = MEMORY // 2

# Where search becomes the faster. It takes 0.1 ms a puzzle or more, whatever the size.
LARGEST = 32 * 2**20  # bytes
MOST_HEADS = 50_000
MOST_MULTISET_BLOCKS = 150_000
MOST_VISITED_BLOCKS = 5_000

#: A table of up to this many bytes takes less time to build than the search takes to load.
SMALL = 4 * 2**20
#: A larger one has to wait for a batch that repays it: a puzzle for every so many bytes.
BYTES_A_PUZZLE = 2**15


class Plan(NamedTuple):
    build: Callable[[Rules], Layout]
    blocks: int
    bytes: int
    key: Hashable  # equal for rules that can share a table


def layout_for(rules: Rules) -> Plan | None:
    """The table that could hold these rules' codes, whatever its size."""
    build: Callable[[Rules], Layout]
    if rules.words is not None:
        build, size = words.build, words.measure(rules)
    elif rules.size > ORDERED_UP_TO or rules.feedback == "positional":
        return None
    elif rules.feedback == "exact" and halves.head_length(rules) <= halves.LONGEST_HEAD:
        build, size = halves.build, halves.measure(rules)
    elif rules.feedback != "exact" and rules.length <= multisets.LONGEST:
        build, size = multisets.build, multisets.measure(rules)
    else:
        return None
    space = rules.length, rules.symbols, rules.repeats, rules.banned_first, rules.words
    return Plan(build, size.blocks, size.bytes, (space, rules.feedback, rules.scoring))


@lru_cache(maxsize=1024)
def plan(rules: Rules) -> Plan | None:
    """The table for these rules, if there is one that fits in memory and beats the search."""
    table = layout_for(rules)
    if table is None or table.bytes > (LARGEST if rules.words is None else LARGEST_FOR_WORDS):
        return None
    return table if rules.words is not None or table.blocks <= _most_blocks(rules) else None


def _most_blocks(rules: Rules) -> int:
    if rules.feedback == "exact":
        return MOST_HEADS
    # Where two codes nearly always share no symbol, or all but one, few multisets are ruled out.
    share_none = rules.symbols > 4 * rules.length**2
    share_all = not rules.repeats and rules.symbols <= rules.length + 1
    return MOST_VISITED_BLOCKS if share_none or share_all else MOST_MULTISET_BLOCKS


class Tables:
    """The tables most recently used, within a limit of bytes.

    Rules that take turns can push each other's tables out. That costs little: small tables fit by
    the hundred, and a large one is built again only for a batch that is faster for it.
    """

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._kept: OrderedDict[Hashable, tuple[Layout, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, rules: Rules, puzzles: int) -> Layout | None:
        """The table for a batch of this many puzzles, unless it is better off without."""
        planned = plan(rules)
        if planned is None:
            return None
        with self._lock:
            if planned.key not in self._kept:
                repaid = planned.bytes <= max(SMALL, puzzles * BYTES_A_PUZZLE)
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


TABLES = Tables(MEMORY)
