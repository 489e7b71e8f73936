"""Answer a batch of puzzles, each by the method that suits it."""

from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import ORDERED_UP_TO, Answers, Bytes, Effort, Histories, Ints
from mmpipe.engine.feedback import revealed
from mmpipe.engine.jit import inlined, kernel
from mmpipe.engine.rescore import fits, legal
from mmpipe.engine.search.marks import solve_marks
from mmpipe.engine.search.placing import SearchTree, cleared, place
from mmpipe.engine.search.portfolio import Begun, Portfolio
from mmpipe.engine.search.profiles import Walk, begin_walk, find_caps, walk_on
from mmpipe.engine.search.puzzle import KernelRules, Puzzle, read_counts, restate, trimmed
from mmpipe.errors import RunError
from mmpipe.game.rules import Rules

#: In a larger game, a typical search takes far longer than Python takes to set it up, so the kernel
#: for easy puzzles would not repay compiling it.
EASY_UP_TO = 10**15
#: The work within which a puzzle is easy.
QUOTA = 500_000
#: Python gets control back after this much work, so that it can be interrupted.
QUOTA_FOR_A_CALL = 5_000_000


def search(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Answer each puzzle, under any rules without a word list."""
    batch = _Batch(rules, histories, effort)
    if revealed(rules).marks:
        batch.solve_marks()
    elif rules.size <= EASY_UP_TO and not effort.many_codes:
        batch.solve_easy()
    else:
        batch.solve_each()
    answers = batch.answers()
    _cross_check(rules, histories, answers)
    return answers


def _cross_check(rules: Rules, histories: Histories, answers: Answers) -> None:
    """Raise unless every example is a legal secret that gives every score of its puzzle."""
    codes, starts = answers.examples, histories.starts
    if not len(codes):
        return
    puzzles = np.arange(len(answers.counts)).repeat(np.diff(answers.example_starts))
    fitting = fits(rules, codes, histories, starts[puzzles], starts[puzzles + 1])
    if not (fitting & legal(rules, codes)).all():
        raise RunError(
            f"internal error: the search gave a code that does not fit, under {rules.json}"
        )


class _Batch:
    """Fills in answers in order: by a kernel while puzzles are easy, and else by the portfolio."""

    def __init__(self, rules: Rules, histories: Histories, effort: Effort) -> None:
        self._rules, self._histories, self._effort = rules, histories, effort
        self._ordered = rules.size <= ORDERED_UP_TO and effort.examples > 0
        self._done, self._puzzles = 0, len(histories)
        self._counts = np.empty(self._puzzles, np.int64)
        self._starts = np.zeros(self._puzzles + 1, np.int64)
        self._examples = np.empty((self._puzzles * effort.examples, rules.length), np.uint8)
        self._ran_out = np.zeros(self._puzzles, np.bool_)
        self._exact = np.ones(self._puzzles, np.bool_)

    def solve_marks(self) -> None:
        examples = self._effort.examples
        while self._done < self._puzzles:
            counts, codes = solve_marks(self._rules, self._histories, self._done, examples)
            if len(counts):
                self._add(counts, np.minimum(counts, examples), codes)
            else:
                self._solve_hard()

    def solve_easy(self) -> None:
        rules, effort, turns = self._rules, self._effort, self._histories.longest
        enough = max(effort.examples, 2)
        codes = max(effort.count_limit, enough) if effort.count == "exact" else enough
        goal = Goal(effort.examples, enough, codes, self._ordered)
        blank, symbols = Puzzle.blank(rules, turns), rules.symbols
        walk = Walk.blank(symbols, turns, symbols * (rules.length + 1))
        tree = SearchTree.of(blank, enough if self._ordered else effort.examples)
        caps, profile = np.empty(symbols, np.int64), np.empty((1, symbols), np.uint8)
        scratch = Scratch(blank, walk, tree, caps, profile)
        inputs = KernelRules.of(rules), *self._histories.arrays, scratch, goal
        outputs = self._counts, self._starts, self._examples
        while self._done < self._puzzles:
            self._done, used = _solve_easy(*inputs, self._done, *outputs, QUOTA, QUOTA_FOR_A_CALL)
            if used:
                begun = tree._replace(constraints=tree.constraints[:used], where=tree.where[:used])
                self._solve_hard(Begun(walk, begun))

    def solve_each(self) -> None:
        while self._done < self._puzzles:
            self._solve_hard()

    def answers(self) -> Answers:
        """Return the answers, with the counts capped as the effort asks."""
        top = 2 if self._effort.count == "unique" else self._effort.count_limit
        counts, starts = np.minimum(self._counts, top), self._starts
        exact = self._exact & (counts < top)
        return Answers(counts, exact, self._ran_out, starts, self._examples[: starts[-1]])

    def _solve_hard(self, begun: Begun | None = None) -> None:
        histories = self._histories
        turns = slice(*histories.starts[self._done : self._done + 2].tolist())
        puzzle = restate(self._rules, histories.guesses[turns], histories.scores[turns])
        result = Portfolio(puzzle, self._effort, ordered=self._ordered, begun=begun).solve()
        self._exact[self._done], self._ran_out[self._done] = result.exact, result.ran_out
        self._add(np.array([result.codes]), np.array([len(result.examples)]), result.examples)

    def _add(self, counts: Ints, listed: Ints, codes: Bytes) -> None:
        """Append the counts of some puzzles, and their examples, `listed` for each."""
        first, written = self._done, self._starts[self._done]
        self._done += len(counts)
        self._counts[first : self._done] = counts
        self._starts[first + 1 : self._done + 1] = written + listed.cumsum()
        self._examples[written : written + len(codes)] = codes


# Searching one easy puzzle after another without leaving compiled code
#
# Most puzzles take less time to search than Python takes to set a search up. So each first gets one
# slice of the search that the portfolio prefers, in memory that the whole batch shares. If that is
# not enough, the portfolio goes on from where the slice ended.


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
