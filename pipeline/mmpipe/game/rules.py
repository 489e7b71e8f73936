"""The rules of one game, complete and checked, and the ways in which its symbols may be spelt.

`rulebook` builds rules from a user's settings.
"""

import hashlib
import json
import math
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

import regex

MAX_LENGTH = 64
MAX_SYMBOLS = 255
MAX_TURNS = 1000
MAX_OWN_CODES = 20_000
NO_SYMBOL = MAX_SYMBOLS

Feedback = Literal["pegs", "exact", "common", "positional"]
Scoring = Literal["standard", "anywhere"]

#: The alphabet index of the symbol at each position, so that codes sort in alphabet order.
Code = bytes

#: (exact, misplaced), (exact,), (common,) or a mark for each position, by kind of feedback.
Score = tuple[int, ...]

ABSENT, MISPLACED, EXACT = range(3)
MARK_LETTERS = "-YG"

#: The fields of a turn that hold a score, by kind of feedback.
SCORE_FIELDS: dict[Feedback, tuple[str, ...]] = {
    "pegs": ("exact", "misplaced"),
    "exact": ("exact",),
    "common": ("common",),
    "positional": ("marks",),
}


@dataclass(frozen=True)
class Notation:
    """The tokens of feedback text. The first of each kind is the one that is printed."""

    exact: tuple[str, ...] = ()
    misplaced: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    #: Phrases that stand for a perfect score, besides the usual English ones.
    win: tuple[str, ...] = ()

    @property
    def tokens(self) -> tuple[str, ...]:
        return *self.exact, *self.misplaced, *self.absent


@dataclass(frozen=True)
class Rules:
    """Which codes can be the secret, and how a guess is scored."""

    length: int
    alphabet: tuple[str, ...]
    repeats: bool = True
    leading_zero: bool = True
    feedback: Feedback = "pegs"
    scoring: Scoring = "standard"
    #: With a word list, the allowed secrets: legal under the other rules, sorted and concatenated.
    words: bytes | None = field(default=None, repr=False)
    #: With `rules.guesses`, that list and the run's list of codes, sorted and concatenated.
    guesses: bytes | None = field(default=None, repr=False)
    strict_guesses: bool = False
    max_turns: int | None = None
    notation: Notation = Notation()
    #: The word list before the other rules filtered it, for a record that overrides them.
    listed: bytes | None = field(default=None, repr=False)
    #: The word list is one record's own. It gets no table, and `json` spells it out.
    own_codes: bool = False
    #: Other spellings of symbols, as (alias, symbol).
    aliases: tuple[tuple[str, str], ...] = ()
    hard_mode: bool = False
    #: What the user should be told about the word list.
    warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @cached_property
    def symbols(self) -> int:
        """The size of the alphabet."""
        return len(self.alphabet)

    @cached_property
    def spellings(self) -> "Spellings":
        return _spellings(self.alphabet, self.aliases)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The index of each symbol and alias, in both cases unless case tells symbols apart."""
        return self.spellings.numbers

    @cached_property
    def banned_first(self) -> int:
        """The index of the symbol that may not begin a secret, or -1."""
        return -1 if self.leading_zero or "0" not in self.alphabet else self.alphabet.index("0")

    @cached_property
    def score_width(self) -> int:
        """How many numbers make a score."""
        return self.length if self.feedback == "positional" else len(SCORE_FIELDS[self.feedback])

    @cached_property
    def size(self) -> int:
        """How many secrets the rules allow."""
        if self.words is not None:
            return len(self.words) // self.length
        assert not self.own_codes, "each puzzle has a list of its own"
        firsts, rest = self.symbols - (self.banned_first >= 0), self.length - 1
        rests: int = self.symbols**rest if self.repeats else math.perm(self.symbols - 1, rest)
        return firsts * rests

    @cached_property
    def separator(self) -> str:
        """The text between the symbols of a formatted code."""
        return "" if all(len(symbol) == 1 for symbol in self.alphabet) else " "

    @cached_property
    def from_ascii(self) -> bytes:
        """A `bytes.translate` table from a character to its symbol's index, or NO_SYMBOL."""
        letters = map(chr, range(0 if self.separator else 128))
        numbers = bytes(self.numbers.get(letter, NO_SYMBOL) for letter in letters)
        return numbers.ljust(256, bytes([NO_SYMBOL]))

    @cached_property
    def to_ascii(self) -> bytes | None:
        """The inverse of `from_ascii`, if every symbol is one ASCII character."""
        letters = "".join(self.alphabet).encode()
        return letters.ljust(256) if len(letters) == self.symbols else None

    def format_code(self, code: Code) -> str:
        if self.to_ascii:
            return code.translate(self.to_ascii).decode()
        return self.separator.join([self.alphabet[symbol] for symbol in code])

    def objection(self, code: Code) -> str | None:
        """Say why a well-formed code cannot be the secret, or return None if it can."""
        if not self.repeats and len(set(code)) < self.length:
            return "repeats a symbol, and the rules have repeats: false"
        if code[0] == self.banned_first:
            return "begins with 0, and the rules have leading_zero: false"
        if self.words is not None and not is_listed(code, self.words):
            return "is not in the rules' list of codes"
        return None

    def guess_objection(self, code: Code) -> str | None:
        """Say why a well-formed code cannot be guessed, or return None if it can."""
        if self.strict_guesses and (objection := self.objection(code)):
            return f"{objection} (strict_guesses)"
        if self.guesses and not any(is_listed(code, each) for each in (self.guesses, self.words)):
            return "is not in rules.codes or rules.guesses"
        return None

    def listing(self, words: bytes | None) -> Self:
        """Return these rules with another list of secrets, which they all allow, or with none."""
        return replace(self, words=words, listed=words)

    @property
    def shared(self) -> Self:
        """The rules that puzzles may have in common: these, less a record's own list."""
        return self.listing(None) if self.own_codes else self

    def word(self, place: int) -> Code:
        """The word at this index of the word list."""
        return (self.words or b"")[place * self.length : (place + 1) * self.length]

    @cached_property
    def word_list(self) -> str | None:
        """A short digest of the word list, by which a result names it."""
        return None if self.listed is None else hashlib.sha256(self.listed).hexdigest()[:16]

    @cached_property
    def json(self) -> str:
        """The `rules` column: enough for a result to be verified again as a record."""
        letters = "".join(self.alphabet)
        as_string = not self.separator and tuple(characters(letters)) == self.alphabet
        keys: dict[str, object] = {
            "length": self.length,
            "alphabet": letters if as_string else self.alphabet,
            "repeats": self.repeats,
            "leading_zero": self.leading_zero,
            "feedback": self.feedback,
            "scoring": self.scoring,
            "strict_guesses": self.strict_guesses or None,
            "max_turns": self.max_turns,
            "hard_mode": self.hard_mode or None,
        }
        if self.own_codes:
            keys["codes"] = list(map(self.format_code, split_codes(self.words or b"", self.length)))
        else:
            keys["word_list"] = self.word_list
        keys = {key: value for key, value in keys.items() if value is not None}
        return json.dumps(keys, ensure_ascii=False, separators=(",", ":"))


def split_codes(codes: bytes, length: int) -> list[Code]:
    """Return each of some concatenated codes."""
    return [codes[at : at + length] for at in range(0, len(codes), length)]


def is_listed(code: Code, codes: bytes | None) -> bool:
    """Whether a code is among some that are sorted and concatenated."""
    length, codes = len(code), codes or b""
    place = bisect_left(range(0, len(codes), length), code, key=lambda at: codes[at : at + length])
    return codes.startswith(code, place * length)


# Symbols as Unicode text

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


_spellings = lru_cache(maxsize=256)(Spellings)


def _unambiguous(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Map each spelling to its index, leaving out those that have two."""
    distinct = set(pairs)
    meanings = Counter(text for text, _ in distinct)
    return {text: number for text, number in distinct if meanings[text] == 1}
