"""List the secrets that a history could have had, if its scorer had one of the known bugs."""

import numpy as np

from mmpipe.engine.batch import Bytes, Flags
from mmpipe.engine.diagnosis.pairs import Scores, strip_zeros
from mmpipe.engine.feedback import revealed
from mmpipe.game.rules import ABSENT, EXACT, Rules

#: A listing is given up when a step would compare more symbols than this.
_LARGEST_STEP = 30_000_000
_STEP_OVERHEAD = 50_000

Listing = tuple[Bytes | None, int]  # (position, code), or None if too many; and the work done


def candidates(rules: Rules, guesses: Bytes, scores: Scores, stripped: bool = False) -> Listing:
    """List secrets such that, if any secret gives these scores under a scorer, one of them does.

    Wrong scorers agree on which symbols occur and, in counts, on what is exact. With `stripped`,
    that is what is exact once both codes have lost their leading zeros.
    """
    allowed = _legal(rules)
    exact = scores[:, 0] if revealed(rules).exact else None
    if revealed(rules).marks:
        _narrow_by_marks(allowed, guesses, scores)
    if rules.words is not None:
        return _words(rules, allowed, guesses, None if stripped else exact)
    # Symbols that no guess holds are all alike, so a few can stand for the rest.
    unseen = np.bincount(guesses.ravel(), minlength=rules.symbols) == 0
    if "0" in rules.alphabet:
        unseen[rules.alphabet.index("0")] = False
    allowed[:, np.flatnonzero(unseen)[1 if rules.repeats else rules.length :]] = False
    return (_grow_stripped if stripped else _grow)(rules, allowed, guesses, exact)


def every_code(rules: Rules) -> Bytes | None:
    """Return all secrets as (position, code), or None if there are too many."""
    no_guesses = np.empty((0, rules.length), np.uint8)
    return (_grow if rules.words is None else _words)(rules, _legal(rules), no_guesses, None)[0]


def _legal(rules: Rules) -> Flags:
    """Return which symbols the rules allow at each position: (position, symbol)."""
    allowed = np.ones((rules.length, rules.symbols), np.bool_)
    if rules.banned_first >= 0:
        allowed[0, rules.banned_first] = False
    return allowed


def _narrow_by_marks(allowed: Flags, guesses: Bytes, marks: Scores) -> None:
    turns, positions = np.nonzero(marks == EXACT)
    for position, symbol in set(zip(positions, guesses[turns, positions], strict=True)):
        allowed[position] &= np.arange(allowed.shape[1]) == symbol
    never_marked = np.setdiff1d(guesses, guesses[marks != ABSENT])
    allowed[:, never_marked] = False


def _words(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    words = np.frombuffer(rules.words or b"", np.uint8).reshape(-1, rules.length)
    work = words.size * (1 if exact is None else 1 + len(guesses))
    if work > _LARGEST_STEP:
        return None, 0
    for position, symbols in enumerate(allowed):
        words = words.compress(symbols.take(words[:, position]), axis=0)
    if exact is not None:
        words = words[((words[:, None] == guesses).sum(axis=2) == exact).all(axis=1)]
    return np.ascontiguousarray(words.T), 2 * work + _STEP_OVERHEAD


def _grow_stripped(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    """Run `_grow` for each number of leading zeros, for scorers that strip them.

    A secret with k leading zeros meets each stripped guess k positions further right.
    """
    zero = rules.alphabet.index("0")
    is_zero = np.arange(rules.symbols) == zero
    met = strip_zeros(guesses.T, zero, filler=255).T
    lists, work = [], 0
    for zeros in range(rules.length if rules.repeats else min(rules.length, 2)):
        begun = allowed.copy()
        begun[:zeros] &= is_zero
        begun[zeros : min(zeros + 1, rules.length - 1)] &= ~is_zero
        codes, more = _grow(rules, begun, met, exact)
        work += more
        if codes is None:
            return None, work
        lists.append(codes)
        met = np.hstack([np.full((len(met), 1), 255, np.uint8), met[:, :-1]])
    return np.hstack(lists), work


def _grow(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    """List codes breadth first, dropping each prefix that can no longer meet the exact scores."""
    if exact is None:
        guesses, exact = guesses[:0], np.zeros(0, np.int16)
    codes = np.empty((0, 1), np.uint8)
    owed = exact.clip(-1, rules.length + 1).astype(np.int8)[:, None]  # (turn, beginning)
    work = 0
    for position in range(rules.length):
        symbols = np.flatnonzero(allowed[position]).astype(np.uint8)
        step = len(symbols) * codes.shape[1] * (len(guesses) + rules.length + 8)
        if step > _LARGEST_STEP:
            return None, work
        work += step + _STEP_OVERHEAD
        hits = guesses[:, position, None] == symbols
        owed = owed[:, None, :] - hits[:, :, None]  # (turn, symbol, beginning)
        keep = (owed.view(np.uint8) < rules.length - position).all(axis=0)  # -1 reads as 255
        if not rules.repeats:
            keep &= (codes[:, None, :] != symbols[:, None]).all(axis=0)
        symbol, beginning = np.nonzero(keep)
        codes = np.vstack([codes.take(beginning, axis=1), symbols.take(symbol)])
        owed = owed.reshape(len(guesses), keep.size).compress(keep.ravel(), axis=1)
    return codes, work
