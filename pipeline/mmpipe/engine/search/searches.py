"""Resumable depth-first searches, in each of the orders that the portfolio tries."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes
from mmpipe.engine.search.placing import SearchTree, place
from mmpipe.engine.search.profiles import Profiles, Walk, caps_of
from mmpipe.engine.search.puzzle import Puzzle
from mmpipe.engine.search.weighted_profiles import WeightedProfiles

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
    """One search of one puzzle.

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
            begun, reached = place(
                self._puzzle,
                self._tree,
                self._caps,
                self._profiles,
                watch_common,
                self._ordered,
                goal,
                QUOTA,
            )
            self._profiles = self._profiles[begun:]
            self.count, self._kept, self._depth, placing = self._tree.progress.item()
            if reached or (self._is_idle() and (self._walk is None or self.walked)):
                return
            yield walking + placing + 10_000

    def _is_idle(self) -> bool:
        return not self._depth and not len(self._profiles)
