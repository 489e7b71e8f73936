"""The two orders in which to search, each of which can be taken a slice of work at a time."""

from collections.abc import Iterator

import numpy as np

from mmpipe.engine.batch import Bytes
from mmpipe.engine.search.placing import Tree, place
from mmpipe.engine.search.profiles import Profiles, caps_of
from mmpipe.engine.search.puzzle import Puzzle

QUOTA = 500_000
PROFILES_AT_ONCE = 64


class Search:
    """With `by_profile`, meet the common scores first and the exact ones second; else the reverse.

    When `ordered`, the examples are the first in alphabet order, and codes after them are skipped.
    """

    def __init__(self, puzzle: Puzzle, *, by_profile: bool, examples: int, ordered: bool) -> None:
        symbols = len(puzzle.places)
        self._puzzle, self._ordered = puzzle, ordered
        self._tree = Tree.of(puzzle, examples)
        self._progress = self._tree.progress[0]
        # With every cap at 0, there is one profile, and every code has it.
        self._caps = caps_of(puzzle) if by_profile else np.zeros(symbols, np.int64)
        self._walk = Profiles(puzzle, self._caps) if by_profile else None
        self._profiles = np.zeros((0 if by_profile else 1, symbols), np.uint8)

    @property
    def count(self) -> int:
        return int(self._progress["count"])

    @property
    def examples(self) -> Bytes:
        return self._tree.examples[: self._progress["kept"]]

    @property
    def has_every_profile(self) -> bool:
        return self._walk is None or self._walk.finished

    @property
    def _idle(self) -> bool:
        return not len(self._profiles) and not self._progress["depth"]

    def run(self, goal: int) -> Iterator[int]:
        """Go on until `goal` codes are counted or none is left, yielding the work of each slice."""
        while True:
            walked = 0
            if self._walk and self._idle:
                self._profiles, walked = self._walk.take(PROFILES_AT_ONCE, QUOTA)
            begun, work, reached = place(
                self._puzzle,
                self._tree,
                self._caps,
                self._profiles,
                self._walk is None and len(self._puzzle.common) > 0,
                self._ordered,
                goal,
                QUOTA,
            )
            self._profiles = self._profiles[begun:]
            if reached or (self._idle and self.has_every_profile):
                return
            yield walked + work + 10_000
