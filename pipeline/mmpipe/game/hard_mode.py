"""Wordle's hard mode: a guess must use the hints that earlier turns gave."""

from collections import Counter
from collections.abc import Iterable

from mmpipe.game.rules import ABSENT, EXACT, Code, Rules, Score
from mmpipe.parsing.values import counted, shown


class Hints:
    """What the turns so far oblige the next guess to hold."""

    def __init__(self, rules: Rules) -> None:
        self._alphabet = rules.alphabet
        self._placed: set[tuple[int, int]] = set()  # (position, symbol)
        self._needed: Counter[int] = Counter()

    def add(self, guess: Code, marks: Score) -> None:
        self._placed |= {(at, guess[at]) for at, mark in enumerate(marks) if mark == EXACT}
        self._needed |= Counter(s for s, mark in zip(guess, marks, strict=True) if mark != ABSENT)

    def objection(self, guess: Code) -> str | None:
        """Say which hint a guess ignores, or return None."""
        for at, symbol in sorted(self._placed):
            if guess[at] != symbol:
                return f"must keep {shown(self._alphabet[symbol])} in position {at + 1}"
        for symbol, times in self._needed.items():
            if guess.count(symbol) < times:
                return (
                    f"must hold {shown(self._alphabet[symbol])} at least {counted(times, 'time')}"
                )
        return None


def hard_mode_objection(
    rules: Rules, history: Iterable[tuple[Code, Score]], guess: Code
) -> str | None:
    """Say why hard mode forbids a guess after these turns. None if it does not, or is off.

    >>> rules = Rules(2, ("a", "b"), feedback="positional", hard_mode=True)
    >>> hard_mode_objection(rules, [(bytes([0, 0]), (EXACT, ABSENT))], bytes([1, 0]))
    "must keep 'a' in position 1"
    """
    if not rules.hard_mode:
        return None
    hints = Hints(rules)
    for turn in history:
        hints.add(*turn)
    return hints.objection(guess)
