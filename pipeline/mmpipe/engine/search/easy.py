"""Search one puzzle after another without leaving compiled code, for as long as each is easy.

Most puzzles take less time to search than Python takes to set a search up. So each first gets one
slice of the search that the portfolio prefers, in memory that the whole batch shares. If that is
not enough, the portfolio goes on from where the slice ended.
"""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Effort, Histories, Ints
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.search.placing import SearchTree, cleared, place
from mmpipe.engine.search.portfolio import Begun
from mmpipe.engine.search.profiles import Walk, begin_walk, find_caps, walk_on
from mmpipe.engine.search.puzzle import KernelRules, Puzzle, read_counts, trimmed
from mmpipe.game.rules import Rules

QUOTA = 500_000  # for one puzzle
#: Python gets control back after this much work, so that it can be interrupted.
QUOTA_FOR_A_CALL = 5_000_000


class Scratch(NamedTuple):
    """Memory for one puzzle after another."""

    puzzle: Puzzle
    walk: Walk
    tree: SearchTree
    caps: Ints  # (symbol,)
    profile: Bytes  # (1, symbol)


class Goal(NamedTuple):
    examples: int
    enough: int  # codes for the examples and the verdict on uniqueness
    codes: int  # to count up to
    ordered: bool


class EasySearch:
    """The first slice of each search in a batch whose scores are counts, not marks."""

    def __init__(
        self, rules: Rules, histories: Histories, effort: Effort, *, ordered: bool
    ) -> None:
        self._game, self._histories = KernelRules.of(rules), histories
        enough = max(effort.examples, 2)
        codes = max(effort.count_limit, enough) if effort.count == "exact" else enough
        self._goal = Goal(effort.examples, enough, codes, ordered)
        turns, symbols = histories.longest, rules.symbols
        blank = Puzzle.blank(rules, turns)
        self._scratch = Scratch(
            blank,
            Walk.blank(symbols, turns, symbols * (rules.length + 1)),
            SearchTree.of(blank, enough if ordered else effort.examples),
            np.empty(symbols, np.int64),
            np.empty((1, symbols), np.uint8),
        )

    def solve(
        self, first: int, counts: Ints, example_starts: Ints, examples: Bytes
    ) -> tuple[int, Begun | None]:
        """Fill in the answers of some puzzles from `first` on, and return the next puzzle.

        If that one proved hard, also return its search, which holds until the next call.
        """
        histories, (_, walk, tree, *_) = self._histories, self._scratch
        stop, constraints = _solve_easy(
            self._game,
            histories.starts,
            histories.guesses,
            histories.scores,
            self._scratch,
            self._goal,
            first,
            counts,
            example_starts,
            examples,
            QUOTA,
            QUOTA_FOR_A_CALL,
        )
        if not constraints:
            return stop, None
        tree = tree._replace(
            constraints=tree.constraints[:constraints], where=tree.where[:constraints]
        )
        return stop, Begun(walk, tree)


@kernel
def _solve_easy(
    game: KernelRules,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
    scratch: Scratch,
    goal: Goal,
    first: int,
    counts: Ints,
    example_starts: Ints,
    examples: Bytes,
    quota: int,
    quota_for_all: int,
) -> tuple[int, int]:
    """Return the next puzzle, and the number of constraints in its search if that is begun."""
    at = first
    while at < len(counts) and quota_for_all > 0:
        turns = slice(starts[at], starts[at + 1])
        exacts, commons = read_counts(game, guesses[turns], scores[turns], scratch.puzzle)
        puzzle = trimmed(scratch.puzzle, exacts, commons)
        tree = cleared(scratch.tree, len(puzzle.places) + exacts)
        finished, work = _search(puzzle, tree, scratch, goal, quota)
        count, kept = tree.progress[0]["count"], min(tree.progress[0]["kept"], goal.examples)
        skipped_codes = goal.ordered and goal.enough <= count and goal.enough < goal.codes
        if skipped_codes or not finished:
            return at, len(tree.constraints)
        for example in range(kept):
            for p in range(game.length):
                examples[example_starts[at] + example, p] = tree.examples[example, p]
        counts[at], example_starts[at + 1] = count, example_starts[at] + kept
        quota_for_all -= work + (len(guesses[turns]) + 1) * len(tree.cells)
        at += 1
    return at, 0


@inlined
def _search(
    puzzle: Puzzle, tree: SearchTree, scratch: Scratch, goal: Goal, quota: int
) -> tuple[bool, int]:
    """Place each profile as it is found. Return whether the search is over, and the work."""
    walk, caps, profile = scratch.walk, scratch.caps, scratch.profile
    find_caps(puzzle.held, puzzle.reach, puzzle.least, puzzle.most, caps)
    begin_walk(puzzle, caps, walk)
    # numba would compile `place` again for a constant False.
    watch_common, left = bool(0), quota
    while left > 0:
        found, walking = walk_on(puzzle, walk, profile, left)
        _, reached = place(
            puzzle, tree, caps, profile[:found], watch_common, goal.ordered, goal.codes, left
        )
        left -= walking + tree.progress[0]["work"]
        if reached or (walk.depth[0] < 0 and tree.progress[0]["depth"] == 0):
            return True, quota - left
    return False, quota - left
