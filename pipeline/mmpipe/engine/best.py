"""Find the best next guess, among all that the rules allow.

The codes left are listed, and put in a word table of their own, where they lie close together.
Each guess is then rated by how its score splits them. The codes left are tried first: they win a
tie, and one of them often tells all the others apart, which no guess can better.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from mmpipe.engine.batch import Bytes, Effort, Floats, Histories, History, Ints, Play, code_array
from mmpipe.engine.budget import Budget
from mmpipe.engine.feedback import revealed
from mmpipe.engine.filters import words
from mmpipe.engine.filters.kernels import new_buffers, rate_guesses
from mmpipe.engine.filters.tables import LARGEST_FOR_WORDS
from mmpipe.engine.play import entropy, part_sizes
from mmpipe.engine.rescore import legal, score_against
from mmpipe.engine.solve import solve
from mmpipe.game.rules import ABSENT, EXACT, Code, Rules

Strategy = Literal["entropy", "minimax"]

MOST_CODES_LEFT = 2**20
#: All the strings of an alphabet are listed up to this many bytes, which hold those of Wordle.
MOST_STRING_BYTES = 2**26
#: The positions that are remembered, each in a few hundred bytes.
POSITIONS_KEPT = 2**16
#: Entropies that differ by less are equal: the order of a sum changes its last digits.
TOLERANCE = 1e-11

#: Rating a guess takes at least this long for each code left, and as long as for `SETUP` more.
SECONDS_A_SCORE, SETUP = 1e-9, 50
SLOWER = 50  # without a table
#: After about this long, the clock is read, and a perfect guess ends the search.
SECONDS_AT_ONCE = 1e-4
GUESSES_AT_ONCE = 2**15
#: A whole game takes about this long for each pair of a legal guess and a legal secret.
SECONDS_A_GAME = 1e-10


class Choice(NamedTuple):
    guess: Code
    expected_bits: float  # the entropy of its score over the codes left
    worst_case: int  # the most codes that a score would leave


class _OutOfTime(Exception):
    pass


def best_guess(rules: Rules, history: History, strategy: Strategy, seconds: float) -> Choice | None:
    """Return the best next guess. Threads may call it at once.

    Ties go to a guess that could be the secret, and then to the first in alphabet order. None: no
    code or no legal guess is left, they are too many to list, or the time ran out.
    """
    return _remembered(rules, _position(history), strategy, seconds)[0]


def with_best_bits(rules: Rules, histories: Histories, effort: Effort, play: Play) -> Play:
    """Return the grades of some games with their `best_bits`, as far as the budget allows.

    Each position gets the whole budget, since other games may share it, but a game begins none once
    it has spent its own.
    """
    bits, ran_out = np.where(play.before == 1, 0.0, np.nan), play.ran_out.copy()
    for puzzle in range(len(histories)):
        history, first = histories.history(puzzle), histories.starts.item(puzzle)
        budget = Budget(effort.budget_seconds)
        for turn in reversed(range(len(history))):  # the later turns are the quicker
            if play.before[first + turn] <= 1:
                continue
            if budget.left < 0:
                ran_out[puzzle] = True
                break
            position = _position(history[:turn])
            choice, late = _remembered(rules, position, "entropy", effort.budget_seconds)
            bits[first + turn] = choice.expected_bits if choice else math.nan
            ran_out[puzzle] |= late
    # The guess that was made may be the best, with a sum that was rounded another way.
    bits = np.where(abs(bits - play.expected_bits) <= TOLERANCE, play.expected_bits, bits)
    return replace(play, best_bits=bits, ran_out=ran_out)


def estimate_best_seconds(rules: Rules) -> float:
    """Estimate the time to find the best guesses of one typical game, given no budget."""
    if _lists_guesses(rules):
        guesses = len(rules.guesses or rules.words or b"") // rules.length
    elif _can_list_strings(rules):
        guesses = rules.symbols**rules.length
    else:
        return 0.0
    return guesses * rules.size * SECONDS_A_GAME


def _position(history: History) -> bytes:
    """Pack a history's distinct turns, sorted: their order changes no best guess."""
    return b"".join(sorted({guess + bytes(score) for guess, score in history}))


@lru_cache(maxsize=POSITIONS_KEPT)
def _remembered(
    rules: Rules, position: bytes, strategy: Strategy, seconds: float
) -> tuple[Choice | None, bool]:
    """Return the best guess in a position, and whether the time ran out."""
    turns = code_array([position], rules.length + rules.score_width)
    guesses, scores = turns[:, : rules.length].copy(), turns[:, rules.length :].copy()
    game = Histories(np.array([0, len(turns)]), guesses, scores)
    try:
        return _choose(rules, game, strategy, Budget(seconds)), False
    except _OutOfTime:
        return None, True


def _choose(rules: Rules, game: Histories, strategy: Strategy, budget: Budget) -> Choice | None:
    if (left := _codes_left(rules, game, budget)) is None:
        return None
    rater = _Rater(rules, left, strategy, budget)
    best = rater.improve(None, _worth_trying(rules, game, _guessable(rules, left)))
    if best and best.worst_case == 1:
        return best
    if (guesses := _legal_guesses(rules, left)) is None:
        return None
    if best and revealed(rules).marks:
        # A guess whose worst case is w has at least log2(codes / w) bits.
        least = math.log2(len(left) / best.worst_case)
        bits = best.expected_bits if strategy == "entropy" else least
        guesses = _may_reach(rules, left, guesses, bits - TOLERANCE)
    return rater.improve(best, _worth_trying(rules, game, guesses))


def _codes_left(rules: Rules, game: Histories, budget: Budget) -> Bytes | None:
    """List the codes that fit a game, in alphabet order. None if there are none, or too many."""
    if rules.words is None and not _can_list_strings(rules):
        return None
    answers = solve(rules, game, Effort(0, "exact", budget.left))
    if 0 < (count := answers.counts.item()) <= MOST_CODES_LEFT and not answers.ran_out.item():
        answers = solve(rules, game, Effort(count, "exact", budget.left))
    if answers.ran_out.item():
        raise _OutOfTime
    return answers.examples if len(answers.examples) else None


class _Rater:
    """Rates guesses by how they split the codes left."""

    def __init__(self, rules: Rules, left: Bytes, strategy: Strategy, budget: Budget) -> None:
        self._rules, self._left = replace(rules, words=left.tobytes()), left
        self._by_entropy, self._budget = strategy == "entropy", budget
        self._table = None
        countable = not revealed(rules).marks or rules.length <= words.LONGEST_MARKS
        if countable and words.measure(self._rules).bytes <= LARGEST_FOR_WORDS:
            self._table = words.build(self._rules)
            self._buffers = new_buffers(self._rules, self._table)

    def improve(self, best: Choice | None, guesses: Bytes) -> Choice | None:
        """Return the first of the best guesses if it beats `best`, or else that.

        Raises _OutOfTime, as soon as the rest cannot be done in time.
        """
        seconds = (len(self._left) + SETUP) * SECONDS_A_SCORE * (1 if self._table else SLOWER)
        step = int(SECONDS_AT_ONCE / seconds) + 1
        for start in range(0, len(guesses), step):
            if (len(guesses) - start) * seconds > self._budget.left:
                raise _OutOfTime
            bits, worst = self._rate(guesses[start : start + step])
            merits = self._merit(bits, worst)
            at = int(np.argmax(merits >= merits.max() - TOLERANCE))
            if best is None or merits[at] > self._merit(*best[1:]) + TOLERANCE:
                best = Choice(guesses[start + at].tobytes(), bits.item(at), worst.item(at))
            if best.worst_case == 1:
                break
        return best

    def _merit(self, bits: Any, worst: Any) -> Any:
        return bits if self._by_entropy else -worst

    def _rate(self, guesses: Bytes) -> tuple[Floats, Ints]:
        """Return each guess's entropy and worst case."""
        bits, worst = np.empty(len(guesses)), np.empty(len(guesses), np.int64)
        if self._table:
            rate_guesses(self._table, self._buffers, len(self._left), guesses, bits, worst)
        else:
            for at, guess in enumerate(guesses):
                parts = part_sizes(score_against(self._rules, self._left, guess))
                bits[at], worst[at] = entropy(parts), max(parts)
        return bits, worst


def _may_reach(rules: Rules, left: Bytes, guesses: Bytes, bits: float) -> Bytes:
    """Keep the guesses whose marks may have this much entropy, which are a few in a hundred.

    As `words` explains, the marks follow from two facts for each position. So their entropy is at
    most the sum of the entropies of each position's pair of facts.
    """
    ceilings, kept = _entropies_of_facts(rules, left), []
    for start in range(0, len(guesses), GUESSES_AT_ONCE):
        some = guesses[start : start + GUESSES_AT_ONCE]
        symbols, ceiling = np.ascontiguousarray(some.T), np.zeros(len(some))
        for p in range(rules.length):
            rivals = symbols[: p if rules.scoring == "standard" else 0]
            earlier = (rivals == symbols[p]).sum(axis=0, dtype=np.uint16)
            ceiling += ceilings[p].take(earlier * rules.symbols + symbols[p])
        kept.append(some.compress(ceiling >= bits, axis=0))
    return np.concatenate(kept)


def _entropies_of_facts(rules: Rules, codes: Bytes) -> Floats:
    """Return the entropy of whether a code has a symbol at a position, and over k copies in all.

    The array is (position, k, symbol).
    """
    length, symbols = rules.length, np.ascontiguousarray(codes.T)
    shares = np.empty((length, length, rules.symbols))  # with the symbol there, and k + 1 copies
    for p in range(length):
        cells = ((symbols == symbols[p]).sum(axis=0) - 1) * rules.symbols + symbols[p]
        shares[p].flat = np.bincount(cells, minlength=shares[p].size) / len(codes)
    holding = shares.sum(axis=0) / np.arange(1, length + 1)[:, None]
    both, more = shares[:, ::-1].cumsum(axis=1)[:, ::-1], holding[::-1].cumsum(axis=0)[::-1]
    there = both[:, :1]
    outcomes = np.stack([both, there - both, more - both, 1 - there - more + both]).clip(1e-300)
    return np.asarray(-(outcomes * np.log2(outcomes)).sum(axis=0))


# The legal guesses


def _lists_guesses(rules: Rules) -> bool:
    return rules.guesses is not None or (rules.strict_guesses and rules.words is not None)


def _can_list_strings(rules: Rules) -> bool:
    return bool(rules.symbols**rules.length * rules.length <= MOST_STRING_BYTES)


def _legal_guesses(rules: Rules, left: Bytes) -> Bytes | None:
    """List the guesses that are legal, hard mode apart, in alphabet order. None if too many."""
    if _lists_guesses(rules):
        return _listed_guesses(rules)
    # An exact score compares each position of the guess only with the same one of the code.
    compared = [left[:, p] if rules.feedback == "exact" else left for p in range(rules.length)]
    choices = [_symbols_to_try(rules, held) for held in compared]
    if math.prod(map(len, choices)) * rules.length > MOST_STRING_BYTES:
        return None
    guesses = np.empty((math.prod(map(len, choices)), rules.length), np.uint8)
    for p, symbols in enumerate(choices):
        prefixes = math.prod(map(len, choices[:p]))
        guesses.reshape(prefixes, len(symbols), -1, rules.length)[..., p] = symbols[:, None]
    return guesses[legal(rules, guesses)] if rules.strict_guesses else guesses


def _symbols_to_try(rules: Rules, held: Bytes) -> Bytes:
    """Return the symbols that are `held`, and the first other, which scores as any other would."""
    useful = np.full(rules.symbols, rules.strict_guesses)  # then the others may differ in legality
    useful[held] = True
    useful[useful.argmin()] = True
    return np.flatnonzero(useful).astype(np.uint8)


@lru_cache(maxsize=4)
def _listed_guesses(rules: Rules) -> Bytes:
    listed = code_array([rules.guesses or b"", rules.words or b""], rules.length)
    guesses = np.unique(listed.view(f"V{rules.length}")).view(np.uint8).reshape(-1, rules.length)
    return guesses[legal(rules, guesses)] if rules.strict_guesses else guesses


def _guessable(rules: Rules, secrets: Bytes) -> Bytes:
    """Keep the secrets that may be guessed: all, unless only the guesses have a list."""
    if rules.guesses is None or rules.words is not None:
        return secrets
    return secrets[legal(replace(rules, words=rules.guesses), secrets)]


def _worth_trying(rules: Rules, game: Histories, guesses: Bytes) -> Bytes:
    """Leave out the guesses that hard mode forbids, and those as good as an earlier one."""
    if rules.hard_mode:
        for guess, marks in zip(game.guesses, game.scores, strict=True):
            placed, marked = marks == EXACT, guess[marks != ABSENT]
            guesses = guesses[(guesses[:, placed] == guess[placed]).all(axis=1)]
            for symbol, copies in zip(*np.unique(marked, return_counts=True), strict=True):
                guesses = guesses[(guesses == symbol).sum(axis=1) >= copies]
    if rules.words is not None or rules.guesses is not None:
        return guesses
    # Symbols that no turn has tried are alike, so a guess may as well bring them in in order.
    untried = np.arange(rules.symbols) != rules.banned_first
    untried[game.guesses] = False
    if np.count_nonzero(untried) < 2:
        return guesses
    ranks = (untried.cumsum() * untried).astype(np.uint8)
    in_order, highest = np.ones(len(guesses), np.bool_), np.zeros(len(guesses), np.int16)
    for symbols in guesses.T:
        rank = ranks.take(symbols)
        in_order &= rank <= highest + 1
        np.maximum(highest, rank, out=highest)
    return guesses.compress(in_order, axis=0)
