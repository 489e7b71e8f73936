"""Solve one puzzle with an algorithm portfolio: several methods, interleaved in one thread.

Which method is fastest cannot be predicted, so each runs in short slices, and the first to finish
gives the answer. Slices are scheduled by work done, which kernels count in rough nanoseconds. The
clock can only stop the search, so an answer that comes within the budget never depends on it.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Effort
from mmpipe.engine.budget import Budget
from mmpipe.engine.search.counting import count_codes, least_work
from mmpipe.engine.search.placing import SearchTree, place
from mmpipe.engine.search.profiles import Profiles, Walk, WeightedProfiles, caps_of
from mmpipe.engine.search.puzzle import Puzzle

#: The other methods wait until the preferred one has done this much work.
HEAD_START = 3_000_000
#: The work of a method that seldom wins counts this many times, so it gets a smaller share.
UNLIKELY_COST = 4

#: Yields the work of each slice, then returns whether it has answered the question.
Method = Generator[int, None, bool]

#: The work of one slice of a search.
QUOTA = 500_000
PROFILES_AT_ONCE = 64

#: Either meet the common scores first, by one of two walks, and then the exact ones; or place
#: symbols to meet the exact scores, and check the common ones on the way.
Order = Literal["profiles", "weighted profiles", "places"]


class Begun(NamedTuple):
    """The state of a search in "profiles" order that has placed, or begun, each profile found."""

    walk: Walk
    tree: SearchTree


class Search:
    """A resumable depth-first search of one puzzle.

    When `ordered`, the examples are the first in alphabet order, and later codes are skipped.
    """

    def __init__(
        self,
        puzzle: Puzzle,
        order: Order,
        *,
        examples: int,
        ordered: bool,
        begun: Begun | None = None,
    ) -> None:
        self._puzzle, self._ordered = puzzle, ordered
        self._tree = begun.tree if begun else SearchTree.of(puzzle, examples)
        self.count, self._kept, self._depth, _ = self._tree.progress.item()
        self._walk: Profiles | WeightedProfiles | None = None
        symbols = len(puzzle.places)
        if order == "places":  # with every cap at 0, all codes have the same profile
            self._caps = np.zeros(symbols, np.int64)
            self._profiles = np.zeros((1, symbols), np.uint8)
        else:
            self._caps = caps_of(puzzle)
            self._profiles = np.empty((0, symbols), np.uint8)
            if order == "profiles":
                self._walk = Profiles(puzzle, self._caps, begun.walk if begun else None)
            else:
                self._walk = WeightedProfiles(puzzle, self._caps)

    @property
    def examples(self) -> Bytes:
        return self._tree.examples[: self._kept]

    @property
    def walked(self) -> bool:
        """Whether it has found every profile, and has only the last few left to place."""
        return self._walk is not None and self._walk.finished

    def run(self, goal: int) -> Iterator[int]:
        """Go on until `goal` codes are counted or none is left, yielding the work of each slice."""
        watch_common = self._walk is None and len(self._puzzle.common) > 0
        while True:
            walking = 0
            if self._walk and self._is_idle():
                self._profiles, walking = self._walk.take(PROFILES_AT_ONCE, QUOTA)
            state = self._puzzle, self._tree, self._caps, self._profiles
            begun, reached = place(*state, watch_common, self._ordered, goal, QUOTA)
            self._profiles = self._profiles[begun:]
            self.count, self._kept, self._depth, placing = self._tree.progress.item()
            if reached or (self._is_idle() and (self._walk is None or self.walked)):
                return
            yield walking + placing + 10_000

    def _is_idle(self) -> bool:
        return not self._depth and not len(self._profiles)


class SearchResult(NamedTuple):
    """One puzzle's entry in `Answers`. `codes` is the count."""

    codes: int
    exact: bool
    ran_out: bool
    examples: Bytes  # (example, position)


@dataclass
class Scheduled:
    """A method, and the work that it has been charged for."""

    method: Method
    cost: int = 1  # each unit of its work counts as this many
    work: int = 0


class Portfolio:
    """The methods for one puzzle, and their shared budget."""

    def __init__(
        self, puzzle: Puzzle, effort: Effort, *, ordered: bool, begun: Begun | None = None
    ) -> None:
        self._budget = Budget(effort.budget_seconds)
        self._puzzle, self._effort = puzzle, effort
        self._ordered = ordered and effort.examples > 0
        self._searches: dict[Order, Search] = {}
        self._winner: Order | None = None
        self._counted: int | None = None
        if begun:
            self._searches["profiles"] = Search(
                puzzle, "profiles", examples=effort.examples, ordered=self._ordered, begun=begun
            )

    def solve(self) -> SearchResult:
        """Find the verdict and examples in a first round, then the exact count in a second.

        The first round is the same whether or not a count is wanted, and so are the examples.
        """
        if self._effort.many_codes:
            return self._count_many()
        wanted, enough = self._effort.examples, max(self._effort.examples, 2)
        counter = self._count()
        searchers = self._searchers(enough, enough if self._ordered else wanted)
        in_time = self._interleave(
            [*searchers, Scheduled(self._decide(counter), UNLIKELY_COST, 4 * HEAD_START)]
        )
        leader = self._searches[self._winner] if self._winner else self._furthest()
        count, examples = leader.count, leader.examples[:wanted]
        exact = in_time and count < enough

        if in_time and not exact and self._counted is None and self._effort.count == "exact":
            if self._ordered:  # those searches skipped codes
                self._ordered, self._searches = False, {}
            searchers = self._searchers(self._effort.count_limit, 0)
            exact = in_time = self._interleave([*searchers, Scheduled(counter)])
            count = max(count, self._furthest().count)
        if self._counted is not None:
            count, exact = self._counted, True
        return SearchResult(count, exact, not in_time, examples)

    def _count_many(self) -> SearchResult:
        """Only count, and prefer dynamic programming, whose work does not grow with the count."""
        searchers = [
            Scheduled(each.method, each.cost * UNLIKELY_COST, each.work + HEAD_START)
            for each in self._searchers(self._effort.count_limit, 0)
        ]
        in_time = self._interleave([Scheduled(self._count()), *searchers])
        found = max((search.count for search in self._searches.values()), default=0)
        count = found if self._counted is None else self._counted
        return SearchResult(count, in_time, not in_time, self._puzzle.guesses[:0])

    def _interleave(self, methods: list[Scheduled]) -> bool:
        """Keep running the method that has worked least. Return whether one finished in time."""
        current = methods[0]
        while True:
            try:
                current.work += current.cost * next(current.method)
            except StopIteration as finish:
                if finish.value:
                    return True
                methods.remove(current)
            if self._budget.left < 0:
                return False
            current = min(methods, key=attrgetter("work"))

    def _searchers(self, goal: int, examples: int) -> list[Scheduled]:
        """Schedule a search in each order, the preferred one first: the last winner, if any."""
        cost: dict[Order, int] = {"profiles": 1}
        if len(self._puzzle.common):
            cost |= {"weighted profiles": 1, "places": UNLIKELY_COST}
        preferred = self._winner or "profiles"
        methods = [Scheduled(self._search(preferred, goal, examples))]
        for order in cost:
            if order != preferred:
                factor = 2 * UNLIKELY_COST if self._winner else cost[order]
                methods.append(Scheduled(self._search(order, goal, examples), factor, HEAD_START))
        return methods

    def _search(self, order: Order, goal: int, examples: int) -> Method:
        if order not in self._searches:
            if self._is_superseded(None):
                return False
            search = Search(self._puzzle, order, examples=examples, ordered=self._ordered)
            self._searches[order] = search
        search = self._searches[order]
        for work in search.run(goal):
            if self._is_superseded(search):
                return False
            yield work
        self._winner = order
        return True

    def _is_superseded(self, search: Search | None) -> bool:
        """Return whether another search has listed every profile, which makes this one useless."""
        return not (search and search.walked) and any(s.walked for s in self._searches.values())

    def _furthest(self) -> Search:
        return max(self._searches.values(), key=attrgetter("count"))

    def _count(self) -> Method:
        yield least_work(self._puzzle)  # a search may well finish before counting would
        self._counted = yield from count_codes(self._puzzle)
        return self._counted is not None

    def _decide(self, counter: Method) -> Method:
        """Use the counter for the verdict. That is enough only if no examples are due."""
        for work in counter:  # noqa: UP028 - `yield from` would close it when this round ends
            yield work
        return self._counted == 0 or (self._counted is not None and not self._effort.examples)
