"""Parse codes as people write them: `ADFE`, `a d f e`, `[red, blue]`, `1 12 11`, or a number."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mmpipe.errors import ConfigError
from mmpipe.game.rules import Code, Rules, Score, characters
from mmpipe.game.scoring import score
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.values import counted, plain, shown, to_int

_PUNCTUATION = ",;[]()'\""
_LONGEST_TEXT = 1 << 16
# How pandas saves a column of integers with a gap in it, with a decimal point or a decimal comma.
_SAVED_FLOAT = re.compile(r"([0-9]{1,15})\.0+")
_SAVED_WITH_COMMA = re.compile(r"([0-9]{2,15}),0")

PAD_ZEROS_ADVICE = "; if it lost its leading zeros, set input.pad_zeros"


def read_guess(written: object, rules: Rules, pad_zeros: bool = False) -> Code:
    """Parse a guess and check that the rules allow it. Raises Invalid."""
    try:
        guess = read_code(written, rules, pad_zeros)
        if objection := rules.guess_objection(guess):
            raise ValueError(objection)
    except ValueError as error:
        raise Invalid(ErrorCode.BAD_GUESS, f"guess {shown(written)} {error}") from None
    return guess


def read_secret(written: object, rules: Rules, pad_zeros: bool = False) -> Code:
    """Parse a secret and check that the rules allow it. Raises Invalid."""
    try:
        secret = read_code(written, rules, pad_zeros)
        if objection := rules.objection(secret):
            raise ValueError(objection)
    except ValueError as error:
        raise Invalid(ErrorCode.BAD_SECRET, f"secret {shown(written)} {error}") from None
    return secret


def score_codes(rules: Rules, secret: object, guess: object) -> tuple[Code, Score]:
    """Read a secret and a guess, and return the guess and its score. Raises ConfigError."""
    try:
        hidden, tried = read_secret(plain(secret), rules), read_guess(plain(guess), rules)
    except Invalid as fault:
        raise ConfigError(fault.message) from None
    return tried, score(rules, hidden, tried)


def is_code(written: object, rules: Rules) -> bool:
    """Whether `read_code` can parse this."""
    with suppress(ValueError):
        return bool(read_code(written, rules))
    return False


def read_code(written: object, rules: Rules, pad_zeros: bool = False) -> Code:
    """Parse a code from text, a list of symbols or a number.

    Raises ValueError, with a message that is worded to follow the quoted code.
    """
    symbols: Sequence[Any]
    if isinstance(written, str | list | tuple):
        # Most codes are just their symbols, with a space between them or nothing.
        symbols = written.split(" ") if isinstance(written, str) and " " in written else written
        if len(symbols) == rules.length and not (rules.separator and isinstance(symbols, str)):
            with suppress(KeyError, TypeError):
                return bytes(map(rules.numbers.__getitem__, symbols))
        symbols = _split(written, rules, pad_zeros) if isinstance(written, str) else written
    elif (number := to_int(written)) is not None and 0 <= number < 10**rules.length:
        symbols = _digits(str(number), rules, pad_zeros=True)
    elif number is not None and rules.length == 1:
        symbols = [number]
    else:
        raise ValueError(f"is not a code of {rules.length} symbols")
    if len(symbols) != rules.length:
        short = isinstance(written, str) and _lost_zeros(written.strip(), rules)
        hint = PAD_ZEROS_ADVICE if short else ""
        raise ValueError(f"has {counted(len(symbols), 'symbol')}, not {rules.length}{hint}")
    return bytes([_number(symbol, rules) for symbol in symbols])


def _number(symbol: object, rules: Rules) -> int:
    text = symbol if isinstance(symbol, str) else None
    if text is None and (number := to_int(symbol)) is not None and abs(number) < 10**30:
        text = str(number)
    if text is not None and (found := rules.spellings.find(text)) is not None:
        return found
    alphabet = shown(rules.separator.join(rules.alphabet))
    raise ValueError(f"holds {shown(symbol)}, which is not in the alphabet {alphabet}")


def _lost_zeros(text: str, rules: Rules) -> bool:
    digits = text.isascii() and text.isdigit()
    return digits and len(text) < rules.length and "0" in rules.numbers and not rules.separator


def _digits(text: str, rules: Rules, pad_zeros: bool) -> Sequence[object]:
    if rules.length == 1:
        return [text]
    return text.zfill(rules.length) if pad_zeros and _lost_zeros(text, rules) else text


def _split(text: str, rules: Rules, pad_zeros: bool) -> Sequence[object]:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"is far longer than {rules.length} symbols")
    text = text.strip()
    digits = unicodedata.normalize("NFKC", text)
    if "." not in rules.numbers and (number := _SAVED_FLOAT.fullmatch(digits)):
        return _digits(number[1], rules, pad_zeros=True)
    if not rules.separator and (number := _SAVED_WITH_COMMA.fullmatch(digits)):
        return _digits(number[1], rules, pad_zeros=True)
    if _lost_zeros(digits, rules):
        return _digits(digits, rules, pad_zeros)
    for form in rules.spellings.forms(text):
        for symbols in _divisions(form, rules):
            if len(symbols) == rules.length and None not in map(rules.spellings.find, symbols):
                return symbols
    return next(_divisions(unicodedata.normalize("NFC", text), rules))  # for the error message


def _divisions(text: str, rules: Rules) -> Iterator[list[str]]:
    """Yield the ways to divide text into symbols, the likeliest first."""
    words = _word_pattern(rules.alphabet, rules.aliases).findall(text)
    letters = [letter for word in words for letter in characters(word)]
    if _is_of_characters(rules.alphabet):
        yield letters
        yield words  # aliases may be longer
    else:
        yield words
        if len(words) == 1:  # with no separator, and a character for each place
            yield letters


@lru_cache(maxsize=256)
def _is_of_characters(alphabet: tuple[str, ...]) -> bool:
    return all(len(characters(symbol)) == 1 for symbol in alphabet)


@lru_cache(maxsize=256)
def _word_pattern(
    alphabet: tuple[str, ...], aliases: tuple[tuple[str, str], ...]
) -> re.Pattern[str]:
    """Compile a pattern for the text between separators. A symbol's punctuation is none."""
    names = [*alphabet, *(alias for alias, _ in aliases)]
    used = "".join(names)
    separators = re.escape("".join(char for char in _PUNCTUATION if char not in used))
    other = rf"[^\s{separators}]"
    phrases = sorted((name for name in names if " " in name), key=len, reverse=True)
    choices = [rf"{re.escape(phrase)}(?!{other})" for phrase in phrases]
    return re.compile("|".join([*choices, f"{other}+"]), re.IGNORECASE)
