"""Find the codes that a text mentions, by splitting it into words and looking each one up."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from mmpipe.game.notation import is_tokens
from mmpipe.game.rules import Rules

_LETTERS_FOR_WORDS = 20  # with this many letters in the alphabet, prose is full of codes
_BETWEEN_SYMBOLS, _WIDEST_GAP = " ,;|/-'\".", 4
_ONE_SYMBOL = (1, 0)


class Mention(NamedTuple):
    """A code in a text, or what is one typo from a code."""

    start: int
    stop: int
    is_legal: bool
    gap: str  # what lies between it and the next word
    next_word: str


class CodeFinder:
    """Finds the codes of one game. The time taken is in step with the text."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        letters = 0 if rules.separator else sum(map(str.isalpha, rules.alphabet))
        self.is_of_words = letters >= _LETTERS_FOR_WORDS
        # Symbols such as "+" and "light blue" are no ordinary words.
        odd = sorted((name for name in rules.numbers if not name.isalnum()), key=len, reverse=True)
        choices = "".join(f"{re.escape(name)}|" for name in odd)
        word = rf"{choices}[^\W_]+" if rules.separator or not odd else rf"(?:{choices}[^\W_])+"
        self._split = re.compile(f"({word})", re.IGNORECASE if odd else 0).split
        self._size = lru_cache(maxsize=1 << 14)(self._symbols_and_strays)

    def find(
        self, text: str, may_be_typo: Callable[[int], bool] = lambda start: True
    ) -> Iterator[Mention]:
        """Yield each code, and each near miss of one that starts where `may_be_typo`.

        >>> finder = CodeFinder(Rules(4, tuple("ABCDEF")))
        >>> [(each.start, each.is_legal) for each in finder.find("Try CAFE or CQFE")]
        [(4, True), (12, False)]
        """
        parts, length = self._split(text), self._rules.length
        gaps, words, ends = parts[::2], [*parts[1::2], ""], list(accumulate(map(len, parts)))
        sizes = list(map(self._size, words[:-1]))
        for first, size in enumerate(sizes):
            start = ends[2 * first]
            if size is None:
                yield Mention(start, start + length, True, "", words[first][length:])
            elif (typos := may_be_typo(start)) or size in (_ONE_SYMBOL, (length, 0)):
                for stop, is_legal in self._runs(sizes, gaps, first):
                    if is_legal or (typos and length > 2):  # a typo leaves little of a short code
                        yield Mention(start, ends[2 * stop - 1], is_legal, gaps[stop], words[stop])

    def _symbols_and_strays(self, word: str) -> tuple[int, int] | None:
        """Count a word's symbols and what else it has, or return None if a score touches a code."""
        rules, find = self._rules, self._rules.spellings.find
        if find(word) is not None:
            return _ONE_SYMBOL
        if rules.separator:
            return 0, 1
        are_symbols = [find(letter) is not None for letter in word[: rules.length + 2]]
        rest = word[rules.length :]
        may_touch = rest and not self.is_of_words and all(are_symbols[: rules.length])
        if may_touch and (is_tokens(rest, rules) or is_tokens(rest[1:], rules)):
            return None
        return are_symbols.count(True), are_symbols.count(False)

    def _runs(
        self, sizes: Sequence[tuple[int, int] | None], gaps: Sequence[str], first: int
    ) -> Iterator[tuple[int, bool]]:
        """Yield the end of each run of words from `first` that is nearly a code, and if it is one.

        A code is one word, or a word for each symbol. A typo may split a word, or join two.
        """
        length, most_strays = self._rules.length, 2 if self._rules.separator else 1
        symbols = strays = 0
        for stop in range(first + 1, len(sizes) + 1):
            more, more_strays = sizes[stop - 1] or (0, length + 2)
            symbols, strays, count = symbols + more, strays + more_strays, stop - first
            if strays > most_strays or symbols + strays > length + 1:
                return
            gap = gaps[stop]
            if symbols >= length - 1 and not 2 < count < length - 1:
                inner = set(gaps[first + 1 : stop])
                goes_on = count > 2 and gap in inner and sizes[stop : stop + 1] == [_ONE_SYMBOL]
                is_even = count == length and len(inner) == 1 and "." not in gaps[first + 1]
                is_whole = count == 1 or (is_even and not goes_on)
                yield stop, is_whole and (symbols, strays) == (length, 0)
            if len(gap) > _WIDEST_GAP or gap.strip(_BETWEEN_SYMBOLS):
                return


code_finder = lru_cache(maxsize=64)(CodeFinder)
