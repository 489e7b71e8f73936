"""Grade the guesses of a game: what each could have known, and how much it stood to learn."""

import math
import threading
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from mmpipe.engine.batch import (
    Answers,
    Bytes,
    Effort,
    Flags,
    Floats,
    Histories,
    History,
    Ints,
    Play,
    code_array,
    size_or_unknown,
)
from mmpipe.engine.budget import Budget
from mmpipe.engine.feedback import number_of_scores, possible_scores, revealed
from mmpipe.engine.filters.code_table import CodeTable
from mmpipe.engine.filters.kernels import EntropyBuffers, follow, group_guesses, new_buffers
from mmpipe.engine.filters.tables import quick_table
from mmpipe.engine.filters.words import LONGEST_MARKS
from mmpipe.engine.jit import kernel
from mmpipe.engine.rescore import fits, legal, score_against
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Code, Rules, Score

#: Each solve gets this share of the time left, so a hard one starves no others.
SOLVE_SHARE = 1 / 3
#: Codes are listed when they are this few, or fewer than ten for each possible score.
FEW = 10_000
MOST_LISTED = 500_000
#: Marks are solved in batches of this many, as each takes only microseconds.
MARKS_AT_ONCE = 3**5
#: An entropy is given up once its pace says that it needs this many times the seconds left.
HOPELESS = 4


class GuessGrade(NamedTuple):
    """The grade of a next guess, in the terms of `Play`."""

    remaining: int  # the codes left before it; -1 if not established
    consistent: bool
    repeated: bool
    expected_bits: float  # NaN if not established


def grade_turns(rules: Rules, histories: Histories, effort: Effort) -> Play:
    """Grade every turn. Without a table, each puzzle has a budget of its own for this."""
    if (table := _table(rules, histories)) is None:
        after, bits, ran_out = follow_by_solving(rules, histories, effort)
    else:
        bits, ran_out = _opening_bits(rules, table, histories), np.zeros(len(histories), np.bool_)
        after = follow(rules, table, _buffers(rules, table), histories, bits)
    before = np.roll(after, 1)
    before[histories.first_turns] = size_or_unknown(rules)
    unsought = np.full(len(bits), np.nan)
    return Play(before, after, *_check_guesses(rules, histories), bits, unsought, ran_out)


def grade_guess(rules: Rules, history: History, guess: Code | None, effort: Effort) -> GuessGrade:
    """Grade one next guess. For None, a guess that could not be read, only count the codes left.

    Threads may call it at once. As in `Histories`, every score must be in range.
    """
    unscored = guess or bytes(rules.length), (0,) * rules.score_width
    game, turns = Histories.of(rules, [[*history, unscored]]), len(history)
    if (table := _table(rules, game)) is None:
        solver = PrefixSolver(rules, game.guesses, game.scores, effort.budget_seconds)
        remaining = solver.count(turns)
        expected = solver.expected_bits(turns, remaining) if guess else np.nan
    else:
        bits = np.zeros(turns + 1)
        bits[turns] = np.nan if guess else 0.0
        after = follow(rules, table, _buffers(rules, table), game, bits)
        remaining, expected = after.item(turns - 1) if turns else rules.size, bits.item(turns)
    if guess is None:
        return GuessGrade(remaining, False, False, np.nan)
    consistent, repeated = _check_guesses(rules, game)
    return GuessGrade(remaining, consistent.item(turns), repeated.item(turns), expected)


def _check_guesses(rules: Rules, histories: Histories) -> tuple[Flags, Flags]:
    """Return the turns whose guess could be the secret, and those whose guess is a repeat."""
    starts, guesses = histories.starts, histories.guesses
    first, turns = starts[:-1].repeat(starts[1:] - starts[:-1]), np.arange(len(guesses))
    repeated = np.zeros(len(guesses), np.bool_)
    _find_repeats(guesses, first, repeated)
    return legal(rules, guesses) & fits(rules, guesses, histories, first, turns), repeated


@kernel
def _find_repeats(guesses: Bytes, first: Ints, repeated: Flags) -> None:
    """Flag each turn t whose guess is also that of one of the turns `first[t]:t`."""
    for turn in range(len(guesses)):
        for earlier in range(first[turn], turn):
            equal = True
            for p in range(guesses.shape[1]):
                equal &= guesses[turn, p] == guesses[earlier, p]
            repeated[turn] |= equal


# With a table


def _opening_bits(rules: Rules, table: CodeTable, histories: Histories) -> Floats:
    """Return the entropy of each first guess, from one guess of its group, and NaN for other turns.

    A first guess splits every code of the game, so it would be most of the work.
    """
    bits, firsts = np.full(len(histories.guesses), np.nan), histories.first_turns
    if len(firsts) > 1:
        samples, groups = group_guesses(rules, histories.guesses.take(firsts, axis=0))
        turns, openings = firsts[samples], np.full(len(samples), np.nan)
        starts = np.arange(len(turns) + 1)
        alone = Histories(starts, histories.guesses[turns], histories.scores[turns])
        follow(rules, table, _buffers(rules, table), alone, openings)
        bits[firsts] = openings[groups]
    return bits


def _table(rules: Rules, histories: Histories) -> CodeTable | None:
    """Return the table that can follow these games, if there is one."""
    if revealed(rules).marks and rules.length > LONGEST_MARKS:
        return None
    # Without a table, each score that a guess might get would be a puzzle to solve.
    return quick_table(rules, histories, len(histories.guesses) * number_of_scores(rules))


_LAST = threading.local()


def _buffers(rules: Rules, table: CodeTable) -> EntropyBuffers:
    """Return this thread's buffers for a game. Making them takes longer than grading a guess."""
    if getattr(_LAST, "rules", None) is not rules:
        _LAST.buffers, _LAST.rules = new_buffers(rules, table), rules
    buffers: EntropyBuffers = _LAST.buffers
    return buffers


# Without a table
#
# Once few codes are left, they are listed and scored. Before that, each score that a guess might
# get is a puzzle of its own: the turns so far, and the guess with that score.


def follow_by_solving(
    rules: Rules, histories: Histories, effort: Effort
) -> tuple[Ints, Floats, Flags]:
    """Return the codes left after each turn, each guess's entropy, and the puzzles that ran out."""
    after = np.empty(len(histories.guesses), np.int64)
    bits = np.full(len(after), np.nan)
    samples, groups = group_guesses(rules, histories.guesses[histories.first_turns])
    openings, group_of_game = np.full(len(samples), np.nan), iter(groups)
    ran_out: list[bool] = []
    for first, last in pairwise(histories.starts):
        turns = slice(first, last)
        guesses, scores = histories.guesses[turns], histories.scores[turns]
        solver = PrefixSolver(rules, guesses, scores, effort.budget_seconds)
        if first < last:
            group = next(group_of_game)
            bits[first] = openings[group]
            after[turns] = solver.follow(bits[turns])
            openings[group] = bits[first]
        ran_out.append(solver.ran_out)
    return after, bits, np.array(ran_out, np.bool_)


class PrefixSolver:
    """Solves the first so many turns of one game, again and again, within one budget."""

    def __init__(self, rules: Rules, guesses: Bytes, scores: Bytes, seconds: float) -> None:
        solve(rules, Histories.of(rules, []), Effort())  # so that no budget pays for imports
        self._rules, self._guesses, self._scores = rules, guesses, scores
        self._budget = Budget(seconds)
        worth_listing = min(max(FEW, 10 * number_of_scores(rules)), MOST_LISTED)
        self._most_listed = worth_listing if rules.words is None else rules.size
        self.ran_out = False

    def follow(self, bits: Floats) -> list[int]:
        """Return the codes left after each turn, or -1, and replace the NaNs in `bits`.

        The cheap work comes first: the counts, the turns with few codes left, then the others.
        """
        left, turns = self._count_prefixes(), len(bits)
        few = next((t for t in range(turns) if 0 <= left[t] <= self._most_listed), turns)
        codes = self._list(few, left[few]) if few < turns else None
        for turn in range(few, turns):
            if codes is None or (len(codes) > FEW and self._is_spent()):
                break
            scores = score_against(self._rules, codes, self._guesses[turn])
            if np.isnan(bits[turn]):
                bits[turn] = _entropy_of_rows(scores)
            codes = codes[(scores == self._scores[turn]).all(axis=1)]
            left[turn + 1] = len(codes)
        for turn in range(turns):  # with one code left, this needs no time
            if np.isnan(bits[turn]):
                bits[turn] = self.expected_bits(turn, left[turn])
        return left[1:]

    def count(self, turns: int) -> int:
        """Return how many codes fit the first `turns` turns, or -1 if that is not established."""
        if turns == 0:
            return size_or_unknown(self._rules)
        answers = self._solve(self._prefix(turns), examples=0)
        return int(answers.counts[0]) if answers and answers.exact[0] else -1

    def expected_bits(self, turn: int, count: int) -> float:
        """Return the entropy of a turn's guess over the `count` codes left before it, or NaN."""
        if count <= 1:
            return 0.0 if count == 1 else math.nan
        if count > self._most_listed:
            return self._entropy_by_counting(turn, count)
        if (codes := self._list(turn, count)) is None:
            return math.nan
        return _entropy_of_rows(score_against(self._rules, codes, self._guesses[turn]))

    def _count_prefixes(self) -> list[int]:
        """Count the codes left after 0, 1, 2... turns, until they are few enough to list.

        The hardest counts lie in the middle of a game. So after one that runs out of time, the rest
        are counted from the last turn back, until another does.
        """
        last = len(self._guesses)
        left, turns = [self.count(0)] + [-1] * last, 0
        while turns < last and not self.ran_out and not 0 <= left[turns] <= self._most_listed:
            turns += 1
            left[turns] = self.count(turns)
        for later in range(last, turns, -1) if self.ran_out else ():
            left[later] = self.count(later)
            if left[later] < 0:
                break
        return left

    def _list(self, turns: int, count: int) -> Bytes | None:
        """List the `count` codes that fit the first `turns` turns, if the budget allows."""
        if count == 0:
            return self._guesses[:0]
        if turns == 0 and self._rules.words is not None:
            return code_array([self._rules.words], self._rules.length)
        answers = self._solve(self._prefix(turns), examples=count)
        return answers.examples if answers and len(answers.examples) == count else None

    def _entropy_by_counting(self, turn: int, count: int) -> float:
        """Return the entropy of a turn's guess from the count of codes for each score, or NaN."""
        scores, every = possible_scores(self._rules), number_of_scores(self._rules)
        at_once = MARKS_AT_ONCE if revealed(self._rules).marks else 1
        parts: list[int] = []
        began, uncounted = self._budget.left, count
        while uncounted:
            answers = self._solve(self._trials(turn, list(islice(scores, at_once))), examples=0)
            if answers is None or not answers.exact.all():
                return math.nan
            parts += answers.counts.tolist()
            uncounted -= int(answers.counts.sum())
            seconds = self._budget.left
            needed = (began - seconds) * (every - len(parts)) / len(parts)
            if uncounted and needed > HOPELESS * seconds:
                self.ran_out = True
                return math.nan
        return entropy(parts)

    def _prefix(self, turns: int) -> Histories:
        return Histories(np.array([0, turns]), self._guesses[:turns], self._scores[:turns])

    def _trials(self, turn: int, scores: list[Score]) -> Histories:
        """Return a puzzle for each score: the game up to `turn`, which gets that score."""
        turns, copies = turn + 1, (len(scores), 1)
        logged = np.tile(self._scores[:turns], copies)
        logged[turn::turns] = scores
        starts = np.arange(len(scores) + 1) * turns
        return Histories(starts, np.tile(self._guesses[:turns], copies), logged)

    def _solve(self, histories: Histories, examples: int) -> Answers | None:
        """Solve within a share of the time left, or return None if there is none."""
        if self._is_spent():
            return None
        seconds = SOLVE_SHARE * self._budget.left / len(histories)
        answers = solve(self._rules, histories, Effort(examples, "exact", seconds))
        self.ran_out |= bool(answers.ran_out.any())
        return answers

    def _is_spent(self) -> bool:
        spent = self._budget.left <= 0
        self.ran_out |= spent
        return spent


def _entropy_of_rows(scores: Bytes) -> float:
    """Return the entropy of the scores (code, score_width), or NaN if there are none."""
    return entropy(part_sizes(scores)) if len(scores) else math.nan


def part_sizes(scores: Bytes) -> list[int]:
    """Return how often each distinct score occurs among the scores (code, score_width)."""
    return list(Counter(scores.view(f"S{scores.shape[1]}").ravel().tolist()).values())


def entropy(parts: list[int]) -> float:
    """Return the entropy, in bits, of a split into parts of these sizes."""
    total = sum(parts)
    return math.fsum(part / total * math.log2(total / part) for part in parts if part)
