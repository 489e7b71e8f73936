"""Settle one puzzle, by racing the methods that suit it.

Which method is fastest cannot be told in advance, so they take turns, and the first to finish
answers. Turns go by work done, which kernels count in rough nanoseconds. The clock can only stop
the race, so an answer that comes within the budget never depends on it.
"""

import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Effort
from mmpipe.engine.search.arithmetic import TOO_MANY
from mmpipe.engine.search.counting import count_codes, least_work
from mmpipe.engine.search.puzzle import Puzzle, restate
from mmpipe.engine.search.searches import Search
from mmpipe.game.rules import Rules

#: A long shot waits until the favourite has done this much work, then gets a small share.
HEAD_START = 10_000_000
LONG_ODDS = 4

#: Yields the work of each slice, then returns whether it has settled the question.
Method = Generator[int, None, bool]


class Finding(NamedTuple):
    count: int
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
        _compile_search()
        self._deadline = time.monotonic() + effort.budget_seconds
        self._puzzle, self._effort = puzzle, effort
        self._ordered = ordered and effort.examples > 0
        self._searches: dict[bool, Search] = {}  # by `by_profile`
        self._winner: Search | None = None
        self._counted: int | None = None

    def settle(self) -> Finding:
        """Find the verdict and the examples, in the same way whatever the count; then count."""
        wanted, enough = self._effort.examples, max(self._effort.examples, 2)
        counter = self._count()
        patience = least_work(self._puzzle)
        in_time = self._race(
            *self._searchers(enough, enough if self._ordered else wanted),
            Runner(self._decide(counter), LONG_ODDS, HEAD_START + LONG_ODDS * patience),
        )
        leader = self._winner or max(self._searches.values(), key=lambda search: search.count)
        count, examples = leader.count, leader.examples[:wanted]
        exact = in_time and count < enough

        if in_time and not exact and self._counted is None and self._effort.count == "exact":
            if self._ordered:  # those searches skipped codes
                self._ordered, self._searches = False, {}
            searchers = self._searchers(TOO_MANY, examples=0)
            exact = in_time = self._race(*searchers, Runner(counter, work=patience))
            count = max([count, *(search.count for search in self._searches.values())])
        if self._counted is not None:
            count, exact = self._counted, True
        return Finding(count, exact, not in_time, examples)

    def _race(self, *entrants: Runner) -> bool:
        """Give the next slice to whoever has worked least. Return whether one finished in time."""
        runners = list(entrants)
        while True:
            runner = min(runners, key=lambda runner: runner.work)
            try:
                runner.work += runner.odds * next(runner.method)
            except StopIteration as finish:
                if finish.value:
                    return True
                runners.remove(runner)
            if time.monotonic() > self._deadline:
                return False

    def _searchers(self, goal: int, examples: int) -> list[Runner]:
        if not len(self._puzzle.common):
            return [Runner(self._search(goal, examples, by_profile=False))]
        return [
            Runner(self._search(goal, examples, by_profile=True)),
            Runner(self._search(goal, examples, by_profile=False), LONG_ODDS, HEAD_START),
        ]

    def _search(self, goal: int, examples: int, *, by_profile: bool) -> Method:
        if by_profile not in self._searches:
            self._searches[by_profile] = Search(
                self._puzzle, by_profile=by_profile, examples=examples, ordered=self._ordered
            )
        search = self._searches[by_profile]
        rival = None if by_profile else self._searches.get(True)
        for work in search.run(goal):
            if rival and rival.has_every_profile:  # with few left, that order is the better one
                return False
            yield work
        self._winner = search
        return True

    def _count(self) -> Method:
        began = time.monotonic()
        _compile_counting()
        self._deadline += time.monotonic() - began
        self._counted = yield from count_codes(self._puzzle)
        return self._counted is not None

    def _decide(self, counter: Method) -> Method:
        """A count gives the verdict too, but no examples."""
        counted = yield from counter
        return counted and not (self._counted and self._effort.examples)


@cache
def _compile_search() -> None:
    """Compile or load the kernels, which no puzzle's budget should pay for."""
    _exhaust(Search(_tiny_puzzle(), by_profile=True, examples=1, ordered=False).run(1))


@cache
def _compile_counting() -> None:
    _exhaust(count_codes(_tiny_puzzle()))


def _tiny_puzzle() -> Puzzle:
    guesses, scores = np.array([[0]], np.uint8), np.array([[1, 0]], np.uint8)
    return restate(Rules(length=1, alphabet=("a", "b")), guesses, scores)


def _exhaust(slices: Iterator[int]) -> None:
    for _ in slices:
        pass
