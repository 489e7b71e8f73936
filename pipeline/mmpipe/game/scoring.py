"""The plain scorer: the rule as it is told, and the reference for every fast path."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple, assert_never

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
    match rules.feedback:
        case "positional":
            return (marks_anywhere if rules.scoring == "anywhere" else marks)(secret, guess)
        case "pegs":
            return _counts(rules, secret, guess)
        case "exact":
            return _counts(rules, secret, guess)[:1]
        case "common":
            return (sum(_counts(rules, secret, guess)),)
        case _:
            assert_never(rules.feedback)


def _counts(rules: Rules, secret: Symbols, guess: Symbols) -> Score:
    """The numbers of exact and misplaced matches, by the rules' way of scoring."""
    if rules.scoring == "anywhere":
        marked = marks_anywhere(secret, guess)
        return marked.count(EXACT), marked.count(MISPLACED)
    return tuple(pegs(secret, guess))


def winning_score(rules: Rules) -> Score | None:
    """The score that says every position is exact. A count of common symbols never does.

    >>> winning_score(Rules(4, tuple("ABCDEF")))
    (4, 0)
    """
    match rules.feedback:
        case "positional":
            return (EXACT,) * rules.length
        case "pegs":
            return rules.length, 0
        case "exact":
            return (rules.length,)
        case "common":
            return None
        case _:
            assert_never(rules.feedback)


def is_win(rules: Rules, score: Score) -> bool:
    return score == winning_score(rules)


def in_range(rules: Rules, score: Score) -> bool:
    """Whether a score has no negative count, and no more matches than a code has positions."""
    match rules.feedback:
        case "positional":
            return True
        case "pegs" | "exact" | "common":
            return min(score) >= 0 and sum(score) <= rules.length
        case _:
            assert_never(rules.feedback)
