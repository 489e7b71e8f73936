"""Symbols as Unicode text: where one ends, and which spellings are the same symbol."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import regex

_GRAPHEME = regex.compile(r"\X")
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]|.[\ufe0e\ufe0f\u20e3]")
_KOREAN_LETTER = regex.compile("[\u1100-\u11ff]")
_NO_SELECTORS = str.maketrans("", "", "\ufe0e\ufe0f")
_TURKISH_LOWER = str.maketrans("I\u0130", "\u0131i")


def characters(text: str) -> list[str]:
    r"""Split text into characters, as an alphabet counts them.

    An emoji of several code points is one, and so is a letter with its accent. Korean letters
    stay apart, although normalising would join them into a syllable.

    >>> list(map(len, characters("\u2764\ufe0f" "e\u0301" "\u1112\u1161")))
    [2, 1, 1, 1]
    """
    if text.isascii():
        return list(text)
    found: list[str] = []
    for cluster in _GRAPHEME.findall(text):
        if _EMOJI.match(cluster):
            found.append(cluster)
        elif _KOREAN_LETTER.search(cluster):
            found += cluster
        else:
            found += unicodedata.normalize("NFC", cluster)
    return found


class Spellings:
    """Finds a symbol's index from any spelling that can mean only that symbol."""

    def __init__(self, alphabet: tuple[str, ...], aliases: Iterable[tuple[str, str]]) -> None:
        written = {symbol: number for number, symbol in enumerate(alphabet)}
        written |= {alias: written[symbol] for alias, symbol in aliases}
        self._turkish = any(letter in written for letter in "\u0131\u0130")
        self._caseless = len(set(map(self._lower, alphabet))) == len(alphabet)
        self._folded = _unambiguous((self._fold(text), n) for text, n in written.items())
        cases = [self._lower, self._upper] if self._caseless else []
        #: The commonest spellings: each symbol and alias, and its other case.
        self.numbers = _unambiguous((case(t), n) for t, n in written.items() for case in cases)
        self.numbers |= written

    def find(self, text: str) -> int | None:
        if (number := self.numbers.get(text)) is not None:
            return number
        text = unicodedata.normalize("NFC", text.strip())
        return self.numbers.get(text, self._folded.get(self._fold(text)))

    def forms(self, code: str) -> list[str]:
        """Return the forms in which to try a code's text: as it is, and then normalised."""
        forms = [code, *(unicodedata.normalize(form, code) for form in ("NFC", "NFD", "NFKC"))]
        # Only the whole word shows which small sigma a capital one stands for.
        return list(dict.fromkeys([*forms, self._lower(code)] if self._caseless else forms))

    def _lower(self, text: str) -> str:
        return (text.translate(_TURKISH_LOWER) if self._turkish else text).lower()

    def _upper(self, text: str) -> str:
        return (text.replace("i", "\u0130") if self._turkish else text).upper()

    def _fold(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).translate(_NO_SELECTORS)
        return self._lower(text).casefold() if self._caseless else text


def _unambiguous(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Map each spelling to its index, leaving out those that have two."""
    distinct = set(pairs)
    meanings = Counter(text for text, _ in distinct)
    return {text: number for text, number in distinct if meanings[text] == 1}
