"""The presets, and the model of a user's `rules`: a preset's name, or a mapping of keys."""

import string
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    GetJsonSchemaHandler,
    Tag,
    ValidationError,
    model_validator,
)

from mmpipe.game.codes import PAD_ZEROS_ADVICE, read_code
from mmpipe.game.notation import fold
from mmpipe.game.rules import (
    MAX_LENGTH,
    MAX_OWN_CODES,
    MAX_SYMBOLS,
    Feedback,
    Notation,
    Rules,
    Scoring,
    Spellings,
    characters,
    split_codes,
)
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import Repeats, dump_json, load_cell
from mmpipe.parsing.settings import WHOLE, Flag, Section, describe, listed, suggestion
from mmpipe.parsing.values import absent, listing, plain, shown, to_count, to_int

_DIGITS = tuple(string.digits)
_PEGS = Notation(exact=("o",), misplaced=("x",))
_TILES = Notation(
    exact=("G", "🟩", "green", "🟧"),
    misplaced=("Y", "🟨", "yellow", "🟦"),
    absent=("-", "_", "B", "X", "⬛", "⬜", "gray", "grey"),
)
PRESETS = {
    "mastermind": Rules(4, tuple("ABCDEF"), notation=_PEGS),
    "super-mastermind": Rules(5, tuple("ABCDEFGH"), notation=_PEGS),
    "six-digit": Rules(6, _DIGITS, repeats=False, feedback="exact"),
    "bulls-and-cows": Rules(4, _DIGITS, repeats=False, notation=Notation(("A",), ("B",))),
    "number-mind": Rules(16, _DIGITS, feedback="exact"),
    "wordle": Rules(5, tuple(string.ascii_lowercase), feedback="positional", notation=_TILES),
}

_LONGEST_NAME = 64
_LONGEST_TEXT = 1 << 16


def _symbol_or_token(written: object) -> str:
    """Check a symbol or a notation token, and return it as normalised text."""
    if not isinstance(written, str) and (number := to_int(written)) is not None:
        written = shown(number)
    if not isinstance(written, str) or not 0 < len(written) <= _LONGEST_NAME:
        raise ValueError(f"{shown(written)} is not text of 1 to {_LONGEST_NAME} characters")
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in written):
        raise ValueError(f"{shown(written)} holds a character that cannot be printed")
    return unicodedata.normalize("NFC", written)


def _alphabet(written: object) -> tuple[str, ...]:
    if not isinstance(written, str | list | tuple):
        raise ValueError(f"must be a string of symbols or a list of them, not {shown(written)}")
    if isinstance(written, str):
        written = _list_in_text(written) or characters(written)
    if not 0 < len(written) <= MAX_SYMBOLS:
        raise ValueError(f"has {len(written)} symbols; the limit is 1 to {MAX_SYMBOLS}")
    symbols = tuple(map(_symbol_or_token, written))
    for at, symbol in enumerate(symbols):
        if "," in symbol or symbol != " ".join(symbol.split()):
            raise ValueError(f"{shown(symbol)} cannot be a symbol: spaces and commas part symbols")
        if symbol in symbols[:at]:
            raise ValueError(f"holds {shown(symbol)} twice")
    folded = [symbol.lower() for symbol in symbols]
    for phrase in (symbol for symbol in folded if " " in symbol):
        if any(phrase.startswith(f"{other} ") for other in folded):
            raise ValueError(f"{shown(phrase)} begins with another symbol, so codes are ambiguous")
    return symbols


def _list_in_text(text: str) -> list[Any] | None:
    """Decode an alphabet that a CSV cell holds as a list, such as `["red", "blue"]`."""
    if text.startswith("[") and "," in text:  # a comma is never a symbol
        with suppress(ValueError):
            return list(load_cell(text))
    return None


def _length(written: object) -> object:
    return written if (number := to_count(written)) is None else number


def _preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"unknown preset {shown(name)}; {suggestion(name, PRESETS)}")
    return name


Token = Annotated[str, BeforeValidator(_symbol_or_token, json_schema_input_type=str | int)]
Tokens = Annotated[
    tuple[Token, ...], BeforeValidator(listed, json_schema_input_type=list[Token] | Token)
]
Length = Annotated[int, Field(ge=1, le=MAX_LENGTH), WHOLE, BeforeValidator(_length)]
Alphabet = Annotated[
    tuple[str, ...], BeforeValidator(_alphabet, json_schema_input_type=str | list[str | int])
]


class NotationSpec(Section):
    """The tokens of feedback text, in any case."""

    exact: Tokens = ()
    misplaced: Tokens = ()
    absent: Tokens = ()
    win: Tokens = ()
    """Phrases that stand for a perfect score, besides the usual English ones."""

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        kinds = [set(map(fold, tokens)) for tokens in (self.exact, self.misplaced, self.absent)]
        if shared := kinds[0] & kinds[1] | kinds[0] & kinds[2] | kinds[1] & kinds[2]:
            raise ValueError(f"{listing(sorted(shared))} would mean two things")
        if any("" in tokens for tokens in kinds):
            raise ValueError("a token is empty")
        return self


class CodesColumn(Section):
    """A word list that is one column of a table."""

    path: str
    column: str


def _codes_form(written: object) -> str:
    if isinstance(written, Mapping | CodesColumn):
        return "table"
    return "list" if isinstance(written, list | tuple) else "file"


Codes = Annotated[
    Annotated[str, Tag("file")]
    | Annotated[CodesColumn, Tag("table")]
    | Annotated[tuple[Any, ...], Tag("list")],
    Discriminator(_codes_form),
]


class RulesSpec(Section):
    """The rules of a game. Without a preset to start from, it needs length and alphabet."""

    preset: Annotated[str, AfterValidator(_preset)] | None = Field(None, examples=list(PRESETS))
    length: Length | None = None
    """Symbols in a code."""
    alphabet: Alphabet | None = None
    """A string of one-character symbols, or a list. Its order is the order of codes."""
    repeats: Flag | None = None
    """The secret may repeat a symbol. Default: true."""
    leading_zero: Flag | None = None
    """The secret may begin with the symbol 0. Default: true."""
    feedback: Feedback | None = None
    """What a turn tells. Default: pegs."""
    scoring: Scoring | None = None
    """`anywhere`: a symbol is misplaced whenever the secret holds it. Default: standard."""
    codes: Codes | None = None
    """The allowed secrets: a file of lines or a JSON list, a column, or a list.

    In a record, only a list: that puzzle's own candidates.
    """
    guesses: Codes | None = None
    """The allowed guesses besides `codes`, in the same forms. Any other guess is illegal."""
    word_list: str | None = None
    """In a result's or a generated record's rules, the digest of the `codes` it was made with."""
    aliases: dict[Token, Token] | None = None
    """Other spellings of symbols, each with the symbol that it stands for."""
    hard_mode: Flag | None = None
    """A guess must use the earlier turns' hints. For positional feedback. Default: false."""
    strict_guesses: Flag | None = None
    """A guess must be a legal secret too. Default: false."""
    max_turns: Annotated[int, Field(ge=0, lt=2**31), WHOLE] | None = None
    """A longer history is invalid."""
    notation: NotationSpec | None = None
    """Replaces the preset's, unless it has only `win`."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset_name(cls, given: Any) -> Any:
        return {"preset": given} if isinstance(given, str) else given

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        schema = handler.resolve_ref_schema(super().__get_pydantic_json_schema__(core, handler))
        if "properties" in schema:  # these apply to a mapping, and the pattern to a name
            schema |= {"type": ["object", "string"], "pattern": f"^({'|'.join(PRESETS)})$"}
        return schema

    def resolve(self, base: Rules | None = None) -> Rules:
        """Apply all keys but the lists to the preset, or else to `base`. Raises ValueError."""
        start = PRESETS[self.preset] if self.preset else base
        rules = self._with_aliases(self._applied_to(start))
        if rules.size == 0:
            cause = "the only symbol is 0"
            if not rules.repeats and rules.symbols < rules.length:
                cause = f"{rules.symbols} symbols cannot fill {rules.length} places without repeats"
            raise ValueError(f"no code is allowed: {cause}")
        if rules.hard_mode and rules.feedback != "positional":
            raise ValueError("hard_mode needs feedback: positional")
        has_lists = base is not None and (base.listed or base.guesses)
        if base and has_lists and not (self.preset and _are_unlike(rules, base)):
            if (rules.length, rules.alphabet) != (base.length, base.alphabet):
                raise ValueError("length and alphabet must be those of the run's list of codes")
            rules = replace(rules, guesses=base.guesses)
            rules = with_words(rules, base.listed) if base.listed else rules
        self.check_word_list(rules)
        return rules

    def check_word_list(self, rules: Rules) -> None:
        """Raise ValueError if these keys name a word list, and the rules have another or none."""
        if self.word_list not in (None, rules.word_list):
            has = "another" if rules.word_list else "none"
            cause = f"made with the word list {shown(self.word_list)}, and the run has {has}"
            raise ValueError(f"{cause}; set rules.codes to that list")

    def _applied_to(self, start: Rules | None) -> Rules:
        apart = ("preset", "codes", "guesses", "word_list", "aliases")
        keys = {key: value for key, value in self if value is not None and key not in apart}
        if self.notation is not None:
            notation = keys["notation"] = Notation(**dict(self.notation))
            if start is not None and notation.win and not notation.tokens:
                keys["notation"] = replace(start.notation, win=notation.win)
        if start is not None:
            return replace(start, **keys, words=None, listed=None)
        if missing := [key for key in ("length", "alphabet") if key not in keys]:
            raise ValueError(f"{' and '.join(missing)} must be given, or a preset")
        return Rules(**keys)

    def _with_aliases(self, rules: Rules) -> Rules:
        """Set these aliases, or else keep the inherited ones that fit the alphabet."""
        spellings = Spellings(rules.alphabet, ())
        aliases = []
        for alias, symbol in rules.aliases if self.aliases is None else self.aliases.items():
            number = spellings.find(symbol)
            if number is not None and alias not in rules.alphabet:
                aliases.append((alias, rules.alphabet[number]))
            elif self.aliases is not None:
                if number is None:
                    raise ValueError(f"aliases: {shown(symbol)} is not in the alphabet")
                raise ValueError(f"aliases: {shown(alias)} is a symbol itself")
        return replace(rules, aliases=tuple(sorted(aliases)))


def _are_unlike(rules: Rules, other: Rules) -> bool:
    """Whether two games are so different that one's list of codes cannot be meant for the other."""
    is_same_form = (rules.length, rules.alphabet) == (other.length, other.alphabet)
    has_same_symbols = not rules.numbers.keys().isdisjoint(other.alphabet)
    return not is_same_form and not (has_same_symbols and rules.feedback == other.feedback)


def with_words(rules: Rules, listed: bytes) -> Rules:
    """Restrict the secrets to the words of a sorted list that the other rules allow."""
    words = listed
    if not rules.repeats or rules.banned_first >= 0:
        each = split_codes(listed, rules.length)
        words = b"".join(word for word in each if rules.objection(word) is None)
    if not words:
        raise ValueError("no code is allowed: the list of codes has none that the rules permit")
    return replace(rules, words=words, listed=listed)


def record_rules(written: object, base: Rules | None) -> Rules:
    """Resolve a record's `rules` field against the run's rules. Raises Invalid."""
    if written is None:
        if base is None:
            cause = "no rules: the record has none, and none were given (rules, or --rules)"
            raise Invalid(ErrorCode.BAD_RULES, cause)
        return base
    try:
        if not lists_codes(written):
            return _without_codes(written, base)
        keys = dict(_mapping(written))
        codes = keys.pop("codes", None)
        if absent(codes):
            return _without_codes(keys, base)
        return _with_own_codes(_without_codes(keys, base, own_codes=True), codes)
    except ValidationError as error:
        raise Invalid(ErrorCode.BAD_RULES, describe(error, "rules")) from None
    except ValueError as error:
        raise Invalid(ErrorCode.BAD_RULES, f"rules: {error}") from None


def lists_codes(written: object) -> bool:
    """Whether a record's `rules` field may have `codes`, and so is likely to be like no other."""
    if isinstance(written, str):
        return "codes" in written and written.lstrip().startswith("{")
    return isinstance(written, Mapping) and not absent(dict(written).get("codes"))


def _mapping(written: Any) -> Mapping[Any, Any]:
    """Decode a record's rules, if they are text. Raises ValueError for a repeated key."""
    mapping: Mapping[Any, Any] = load_cell(written) if isinstance(written, str) else written
    for each in (mapping, *mapping.values()):
        if isinstance(each, Repeats):
            raise ValueError(f"{listing(each.repeated())} is repeated")
    return mapping


def _without_codes(written: object, base: Rules | None, own_codes: bool = False) -> Rules:
    if not isinstance(written, str | Mapping):
        raise ValueError(f"{shown(written)} is no preset or mapping")
    text = written if isinstance(written, str) else dump_json(_mapping(written))
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"longer than {_LONGEST_TEXT:,} characters")
    return _from_text(text.strip(), base, own_codes)


@lru_cache(maxsize=1024)
def _from_text(text: str, base: Rules | None, own_codes: bool) -> Rules:
    spec = RulesSpec.model_validate(_mapping(text) if text.startswith("{") else text)
    if spec.codes is not None or spec.guesses is not None:
        raise ValueError("guesses can be set only for the whole run, and so can a file of codes")
    if own_codes:  # they take the place of the run's
        return replace(spec.resolve(base and base.listing(None)), own_codes=True)
    return spec.resolve(base)


def _with_own_codes(rules: Rules, written: Any) -> Rules:
    """Restrict the secrets to a record's list. Unlike a file, it may hold nothing but codes."""
    if isinstance(written, str) and written.lstrip().startswith(("[", "(")):
        written = load_cell(written)
    if not isinstance(entries := plain(written, depth=1), list):
        cause = "a record cannot name a file; split() in input.fields.rules makes a list of text"
        raise ValueError(f"codes must be a list, not {shown(written)}: {cause}")
    if not 0 < len(entries) <= MAX_OWN_CODES:
        raise ValueError(f"codes has {len(entries):,} entries; the limit is 1 to {MAX_OWN_CODES:,}")
    codes = set()
    for entry in entries:
        try:
            codes.add(read_code(entry, rules))
        except ValueError as error:
            cause = str(error).removesuffix(PAD_ZEROS_ADVICE)
            raise ValueError(f"codes: {shown(entry)} {cause}") from None
    return with_words(rules, b"".join(sorted(codes)))
