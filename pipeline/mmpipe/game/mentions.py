"""Find the codes that a text mentions, in a time that is in step with its length."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from mmpipe.game.notation import is_tokens
from mmpipe.game.rules import Rules

_LETTERS_FOR_WORDS = 20  # with this many letters in the alphabet, prose is full of codes
_GAP = re.compile(r"""[ ,;|/'".-]{1,4}""")  # what may stand between a code's symbols
_LETTER = r"[^\W_]"
_ONE_SYMBOL = (1, 0)


class CodeFinder:
    """Finds the codes of one game, and what is one typo from a code."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        letters = 0 if rules.separator else sum(map(str.isalpha, rules.alphabet))
        self.is_of_words = letters >= _LETTERS_FOR_WORDS
        names = sorted(rules.numbers, key=len, reverse=True)
        # Symbols such as "+" and "light blue" are no ordinary words.
        odd = "".join(f"{re.escape(name)}|" for name in names if not name.isalnum())
        word = f"{odd}{_LETTER}+" if rules.separator or not odd else f"(?:{odd}{_LETTER})+"
        self.word = re.compile(word, re.IGNORECASE if odd else 0)
        # Any character beyond ASCII may be another form of a symbol.
        short = rf"[{re.escape(''.join(name for name in names if len(name) == 1))}\x80-\U0010ffff]"
        long = "|".join({re.escape(name.lower()): None for name in names if len(name) > 1})
        symbol = f"(?:{f'(?i:{long})|' if long else ''}{short})(?!{_LETTER})"
        whole = f"{short}{{{rules.length}}}{f'(?!{_LETTER})' if self.is_of_words else ''}"
        spaced = f"{symbol}(?:{_GAP.pattern}{symbol}){{{min(rules.length - 1, 1)},}}+"
        self._likely = re.compile(f"(?<!{_LETTER})(?:({spaced})|{whole})")
        self._size = lru_cache(maxsize=1 << 14)(self._symbols_and_strays)

    def is_in(self, text: str) -> bool:
        """Whether a text holds a code, or what is one typo from a code."""
        return any(any(self.at(text, word.start())) for word in self.word.finditer(text))

    def is_code(self, word: str) -> bool:
        """Whether one word is a whole code."""
        return self._size(word) == (self._rules.length, 0)

    def likely(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the spans that may be codes without a typo, far sooner than `at` could tell.

        >>> list(CodeFinder(Rules(4, tuple("ABCDEF"))).likely("Try CAFE, CQFE or a C A F E"))
        [(4, 8), (18, 25), (20, 27)]
        """
        length = self._rules.length
        for match in self._likely.finditer(text):
            if not match[1]:
                yield match.span()
            elif len(words := list(self.word.finditer(text, *match.span()))) >= length:
                for first in dict.fromkeys((0, len(words) - length)):
                    yield words[first].start(), words[first + length - 1].end()

    def at(self, text: str, start: int) -> Iterator[tuple[int, bool]]:
        """Yield the end of each code or near miss that begins at a word, and whether it is a code.

        A code is one word, or a word for each symbol. A typo may split a word, or join two.

        >>> list(CodeFinder(Rules(4, tuple("ABCDEF"))).at("Try CQFE now", 4))
        [(8, False)]
        """
        length, most_strays = self._rules.length, 2 if self._rules.separator else 1
        words, gaps, symbols, strays = self.word.finditer(text, start), set[str](), 0, 0
        word = next(words, None)
        for taken in count(1):
            if word is None or (size := self._size(word[0])) is None:
                if word and taken == 1:  # its score touches it
                    yield start + length, True
                return
            symbols, strays = symbols + size[0], strays + size[1]
            if strays > most_strays or symbols + strays > length + 1:
                return
            stop, word = word.end(), next(words, None)
            gap = text[stop : word.start()] if word else "\n"
            if symbols >= length - 1 and not 2 < taken < length - 1:
                goes_on = taken > 2 and gap in gaps and word and self._size(word[0]) == _ONE_SYMBOL
                is_even = taken == length and len(gaps) == 1 and "." not in "".join(gaps)
                is_whole = taken == 1 or (is_even and not goes_on)
                is_legal = is_whole and (symbols, strays) == (length, 0)
                if is_legal or length > 2:  # a typo leaves little of a short code
                    yield stop, is_legal
            if gap and not _GAP.fullmatch(gap):
                return
            gaps.add(gap)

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


code_finder = lru_cache(maxsize=64)(CodeFinder)
