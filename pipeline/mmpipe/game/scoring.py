"""The plain scorer: the rule as it is told, and the reference for every fast path."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from mmpipe.game.rules import ABSENT, EXACT, MARK_LETTERS, MISPLACED, Rules, Score

Symbols = Sequence[Hashable]


class Pegs(NamedTuple):
    exact: int
    misplaced: int


def pegs(secret: Symbols, guess: Symbols) -> Pegs:
    """Count exact matches, then shared symbols in other places.

    >>> pegs("EDEC", "EDDD")
    Pegs(exact=2, misplaced=0)
    """
    exact = sum(s == g for s, g in zip(secret, guess, strict=True))
    common = (Counter(secret) & Counter(guess)).total()
    return Pegs(exact, common - exact)


def marks(secret: Symbols, guess: Symbols) -> Score:
    """Each secret symbol answers for one guess symbol: exact matches first, then left to right.

    >>> format_marks(marks("crane", "eerie"))
    '--Y-G'
    """
    spare = Counter(s for s, g in zip(secret, guess, strict=True) if s != g)

    def mark(s: Hashable, g: Hashable) -> int:
        if s == g:
            return EXACT
        spare[g] -= 1
        return MISPLACED if spare[g] >= 0 else ABSENT

    return tuple(map(mark, secret, guess))


def marks_anywhere(secret: Symbols, guess: Symbols) -> Score:
    """A symbol that is not exact is misplaced whenever the secret holds it.

    >>> format_marks(marks_anywhere("crane", "eerie"))
    'YYY-G'
    """
    pairs = zip(secret, guess, strict=True)
    return tuple(EXACT if s == g else MISPLACED if g in secret else ABSENT for s, g in pairs)


def format_marks(score: Score) -> str:
    return "".join([MARK_LETTERS[mark] for mark in score])


def score(rules: Rules, secret: Symbols, guess: Symbols) -> Score:
    """What the game tells a player who makes this guess."""
    if rules.scoring == "anywhere" or rules.feedback == "positional":
        marked = (marks_anywhere if rules.scoring == "anywhere" else marks)(secret, guess)
        if rules.feedback == "positional":
            return marked
        exact, misplaced = marked.count(EXACT), marked.count(MISPLACED)
    else:
        exact, misplaced = pegs(secret, guess)
    if rules.feedback == "pegs":
        return exact, misplaced
    return (exact,) if rules.feedback == "exact" else (exact + misplaced,)


def is_win(rules: Rules, score: Score) -> bool:
    """Whether a score says that every position is exact. A common count never does."""
    if rules.feedback == "positional":
        return set(score) == {EXACT}
    return rules.feedback != "common" and score[0] == rules.length and not any(score[1:])
