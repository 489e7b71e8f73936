"""Settle one puzzle, by racing the methods that suit it.

Which method is fastest cannot be told in advance, so they take turns, and the first to finish
answers. Turns go by work done, which kernels count in rough nanoseconds. The clock can only stop
the race, so an answer that comes within the budget never depends on it.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import NamedTuple

from mmpipe.engine.batch import Bytes, Effort
from mmpipe.engine.search.arithmetic import TOO_MANY
from mmpipe.engine.search.compiling import compile_counting, compile_search
from mmpipe.engine.search.counting import count_codes, least_work
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.engine.search.searches import Order, Search

#: The others wait until the favourite has done this much work. Long shots then get a small share.
HEAD_START = 3_000_000
LONG_ODDS = 4

#: Yields the work of each slice, then returns whether it has settled the question.
Method = Generator[int, None, bool]


class Finding(NamedTuple):
    codes: int
    exact: bool
    ran_out: bool
    examples: Bytes  # (example, position)


@dataclass
class Runner:
    method: Method
    odds: int = 1  # each unit of its work counts as this many
    work: int = 0


class Race:
    def __init__(self, puzzle: Puzzle, effort: Effort, *, ordered: bool) -> None:
        self._deadline = monotonic() + effort.budget_seconds
        self._puzzle, self._effort = puzzle, effort
        self._ordered = ordered and effort.examples > 0
        self._searches: dict[Order, Search] = {}
        self._winner: Order | None = None
        self._counted: int | None = None

    def settle(self) -> Finding:
        """Find the verdict and the examples, in the same way whatever the count; then count."""
        wanted, enough = self._effort.examples, max(self._effort.examples, 2)
        counter = self._count()
        searchers = self._searchers(enough, enough if self._ordered else wanted)
        in_time = self._race([*searchers, Runner(self._decide(counter), LONG_ODDS, 4 * HEAD_START)])
        leader = self._searches[self._winner] if self._winner else self._furthest()
        count, examples = leader.count, leader.examples[:wanted]
        exact = in_time and count < enough

        if in_time and not exact and self._counted is None and self._effort.count == "exact":
            if self._ordered:  # those searches skipped codes
                self._ordered, self._searches = False, {}
            exact = in_time = self._race([*self._searchers(TOO_MANY, 0), Runner(counter)])
            count = max(count, self._furthest().count)
        if self._counted is not None:
            count, exact = self._counted, True
        return Finding(count, exact, not in_time, examples)

    def _race(self, runners: list[Runner]) -> bool:
        """Give the next slice to whoever has worked least. Return whether one finished in time."""
        runner = runners[0]
        while True:
            try:
                runner.work += runner.odds * next(runner.method)
            except StopIteration as finish:
                if finish.value:
                    return True
                runners.remove(runner)
            if monotonic() > self._deadline:
                return False
            runner = min(runners, key=attrgetter("work"))

    def _searchers(self, goal: int, examples: int) -> list[Runner]:
        """The favourite comes first. Once an order has won, the others are long shots."""
        odds: dict[Order, int] = {"places": 1}
        if len(self._puzzle.common):
            odds = {"profiles": 1, "weighed profiles": 1, "places": LONG_ODDS}
        favourite = self._winner or next(iter(odds))
        runners = [Runner(self._search(favourite, goal, examples))]
        for order in odds:
            if order != favourite:
                handicap = 2 * LONG_ODDS if self._winner else odds[order]
                runners.append(Runner(self._search(order, goal, examples), handicap, HEAD_START))
        return runners

    def _search(self, order: Order, goal: int, examples: int) -> Method:
        if order not in self._searches:
            if self._is_outrun(None):
                return False
            self._off_the_clock(compile_search, order)
            search = Search(self._puzzle, order, examples=examples, ordered=self._ordered)
            self._searches[order] = search
        search = self._searches[order]
        for work in search.run(goal):
            if self._is_outrun(search):
                return False
            yield work
        self._winner = order
        return True

    def _is_outrun(self, search: Search | None) -> bool:
        """Once a search has every profile, the orders that do not have nothing to offer."""
        return not (search and search.walked) and any(s.walked for s in self._searches.values())

    def _furthest(self) -> Search:
        return max(self._searches.values(), key=attrgetter("count"))

    def _count(self) -> Method:
        yield least_work(self._puzzle)  # a search may well finish before counting would
        self._off_the_clock(compile_counting)
        self._counted = yield from count_codes(self._puzzle)
        return self._counted is not None

    def _decide(self, counter: Method) -> Method:
        """A count gives the verdict too, but no examples."""
        for work in counter:  # noqa: UP028 - `yield from` would close it when this race ends
            yield work
        return self._counted == 0 or (self._counted is not None and not self._effort.examples)

    def _off_the_clock(self, compile_kernels: Callable[..., None], *which: Order) -> None:
        began = monotonic()
        compile_kernels(*which)
        self._deadline += monotonic() - began
