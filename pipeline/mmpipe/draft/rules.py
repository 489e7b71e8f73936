"""Settle the rules: from what the data states, or else from what its codes show beyond doubt.

A symbol, a length or a repeat that only a few records have is their fault, and no rule.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import median_high
from string import ascii_lowercase, digits
from typing import Any

from mmpipe.draft import words
from mmpipe.draft.fields import (
    HALF,
    MOST,
    NEARLY_ALL,
    Field,
    Symbols,
    commonest,
    is_most,
    literal,
    selection,
    spelling,
    spread,
)
from mmpipe.draft.readings import Reading
from mmpipe.draft.sample import Refusal, Sample, Setting, Settings
from mmpipe.game.rulebook import PRESETS, RulesSpec, record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import counted, shown, to_count, truth

_CHANCE = 0.01  # what is less likely than this did not happen by chance
_NO_ZERO_CHANCE = 0.001  # stricter, as this rule is looked for in every dataset of digits
_RARE_LENGTH = 0.05  # of the records; a length that no more have is a fault
_RARE_SYMBOL = 1 / 12  # of the records that have the median symbol; so is such a symbol
_MANY = 4  # records that must have each symbol, or secrets a repeat, to show a rule
# Secrets that repeat a symbol, as shares of how many random secrets would.
_FEWEST_REPEATS = 1 / 3  # that show a rule, if they are `_MANY`; else it takes half
_FAULTY_REPEATS = 1 / 8  # fewer are faults, if more than `_EXPECTED_REPEATS` were to be expected
_EXPECTED_REPEATS = 12
_MANY_SECRETS = 10  # enough to belie a prompt
_MOST_COLOURS = 20  # more symbols are letters
_LETTERS_IN_MARKED_WORDS, _LETTERS_IN_WORDS = 9, 13  # the fewest that show codes to be words
_MOST_COUNTED = 36  # symbols, in a field that counts them
_PROMPTS, _FIRST_MESSAGES, _PROMPT_SIZE = 30, 3, 3000  # records, messages and characters searched
_LONGEST_ROLE = 20  # characters
_DEFAULTS = {"repeats": True, "leading_zero": True, "feedback": "pegs"}


@dataclass(frozen=True)
class Rule:
    """One key of the rules: its usual value, and the expression for each record's own."""

    value: Any
    why: str
    expression: str | None = None


def settle_rules(reading: Reading, sample: Sample, given: RulesSpec | None) -> Settings:
    """Return the settings for the rules that the user has not given. Raises Refusal."""
    scoring, given = reading.scoring, given or RulesSpec(preset=None)
    own = next((field for field in sample.fields if field.expression.lower() == "rules"), None)
    if own and is_most(_are_rules(value, given) for value in own.values):
        return {}
    keys = {"feedback": Rule(scoring.feedback, "")}
    if not given.preset and not (given.length and given.alphabet):
        keys = _Codes(reading, sample, given).rules() | keys
    settings = {} if given.preset else _with_preset(keys)
    if scoring.notation:
        why = "the tokens say what they mean" if scoring.by_words else reading.argument
        settings["rules.notation"] = Setting(scoring.notation, why)
    return settings | _rules_of_each_record(keys, own)


def _rules_of_each_record(keys: dict[str, Rule], own: Field | None) -> Settings:
    """Return the setting for the rules that vary. `own` is the records' field `rules`."""
    is_prose = own and is_most(re.match(r"[^{]* \w+ \w+ ", str(each)) for each in own.present)
    expressions = {key: rule.expression for key, rule in keys.items() if rule.expression}
    if expressions and own and not is_prose:
        raise Refusal("what the records' own field 'rules' means. Set input.fields.rules")
    if expressions:
        why = "\n".join(keys[key].why for key in expressions)
    elif is_prose:
        expressions = {"feedback": literal(keys["feedback"].value)}
        why = "the records' own field 'rules' is prose, so it is not read"
    else:
        return {}
    return {"input.fields.rules": Setting(selection(expressions), why)}


def _are_rules(written: object, given: RulesSpec) -> bool:
    with suppress(Invalid, ValueError):
        return bool(record_rules(written, given.resolve() if given.model_fields_set else None))
    return False


def _with_preset(keys: dict[str, Rule]) -> Settings:
    """Return the keys as settings, less those that a preset or a default has already."""
    fixed = {key: rule for key, rule in keys.items() if not rule.expression}
    if nearest := _nearest_preset(fixed):
        name, kept = nearest
        settings = {"rules.preset": Setting(name)}
    else:
        kept = [key for key, rule in keys.items() if _DEFAULTS.get(key) != rule.value]
        settings = {}
    reasons = (rule.why for key, rule in fixed.items() if key not in kept and rule.why)
    settings["rules"] = Setting({}, "\n".join(reasons))
    for key in kept:
        settings[f"rules.{key}"] = Setting(keys[key].value, keys[key].why if key in fixed else "")
    return settings


def _nearest_preset(keys: dict[str, Rule]) -> tuple[str, list[str]] | None:
    """Return a preset that has these rules or all but a small one, and the keys that differ."""
    near = []
    for name, preset in PRESETS.items() if "alphabet" in keys else ():
        others = [key for key in keys if _plain(keys[key].value) != _plain(vars(preset)[key])]
        if not others:
            return name, []
        if others in (["length"], ["leading_zero"], ["repeats"]) and name != "number-mind":
            near.append((name, others))
    return near[0] if near else None


def _plain(value: Any) -> Any:
    return [each.lower() for each in value] if isinstance(value, list | tuple | str) else value


def _ask(what: str, example: str) -> Refusal:
    return Refusal(f"{what}. Give a preset with --rules, or only this, as in --rules '{example}'")


@dataclass(frozen=True)
class _Codes:
    """The guesses and secrets of a sample, and what it states about them."""

    reading: Reading
    sample: Sample
    given: RulesSpec

    def rules(self) -> dict[str, Rule]:
        length = Rule(self.given.length, "") if self.given.length else self._length()
        alphabet = Rule(self.given.alphabet, "") if self.given.alphabet else self._alphabet()
        keys = {"length": length, "alphabet": alphabet}
        if self.given.repeats is None:
            keys["repeats"] = self._repeats(len(alphabet.value))
        else:
            keys["repeats"] = Rule(self.given.repeats, "")
        secrets = set(self._secrets)
        is_unlikely = (1 - 1 / len(alphabet.value)) ** len(secrets) < _NO_ZERO_CHANCE
        if "0" in alphabet.value and is_unlikely and all(code[0] != "0" for code in secrets):
            keys["leading_zero"] = Rule(False, f"none of {len(secrets):,} secrets begins with 0")
        return keys

    @cached_property
    def _secrets(self) -> list[Symbols]:
        """The secrets, or where a record has none, its winning guess."""
        secrets = []
        for secret, game in zip(self.reading.secrets, self.reading.games, strict=True):
            if secret or (game and self.reading.is_win(game[-1])):
                secrets.append(secret or game[-1][0])
        return secrets

    @cached_property
    def _used(self) -> list[set[str]]:
        """The symbols of each record."""
        pairs = zip(self.reading.games, self.reading.secrets, strict=True)
        return [set(secret or ()).union(*(code for code, _ in game)) for game, secret in pairs]

    @cached_property
    def _prompts(self) -> list[tuple[int, str]]:
        """For some records, the opening of each text, where rules are stated."""
        fields = [f for f in self.sample.fields if words.secret_rank(f.name) == words.UNKNOWN]
        prompts = []
        for at in spread(range(len(self.sample.records)), _PROMPTS):
            texts = (text for field in fields for text in _openings(field.values[at]))
            prompts.append((at, "\n".join(text[:_PROMPT_SIZE] for text in texts)))
        return prompts

    def _length(self) -> Rule:
        lengths = self.reading.lengths
        counts = Counter(filter(None, lengths))
        length, rare = commonest(counts.elements()), max(1, _RARE_LENGTH * counts.total())
        usual = sorted({length} | {each for each in counts if counts[each] > rare})
        said = f"codes have {' or '.join(map(str, usual))} symbols"
        for field in self._stating_a_length(len(usual) > 1):
            pairs = zip(field.values, lengths, strict=True)
            if is_most((to_count(value) == n for value, n in pairs if n), NEARLY_ALL):
                return Rule(length, f"{said}, as {shown(field.name)} has it", field.expression)
        if len(usual) > 1:
            raise _ask(f"the length: {said}, and no field says which", "{length: 4}")
        return Rule(length, said)

    def _stating_a_length(self, varies: bool) -> Iterator[Field]:
        """Yield the fields that may give each record's length, the likeliest first."""
        fields = self.sample.fields
        yield from (field for field in fields if field.name in words.LENGTH)
        if varies:
            yield from fields
            for field in (field for field in fields if field.holds(str) and not any(field.codes)):
                expression = f"regexp_extract({field.expression}, {literal(words.STATED_LENGTH)})"
                yield self.sample.find(expression, field.name)
            if secret := self.reading.secret:
                expression = f"length({secret.expression})"
                yield self.sample.find(expression, "the secret")

    def _alphabet(self) -> Rule:
        counts = Counter(symbol for used in self._used for symbol in used)
        typical = median_high(counts.values())
        seen = [symbol for symbol, count in counts.items() if count > _RARE_SYMBOL * typical]
        seen.sort(key=lambda symbol: symbol.zfill(3) if symbol.isdigit() else symbol)
        if stated := next(chain(self._alphabet_fields(seen), self._alphabet_phrases(seen)), None):
            return stated
        if self._are_words(seen):
            for letter, count in counts.items():
                if letter.isalpha() and not letter.isascii() and count > 1:
                    raise _ask(f"the alphabet, which has {shown(letter)}", "{alphabet: abc...}")
            return Rule(ascii_lowercase, "codes are words of the letters a to z")
        is_customary = "".join(seen) in ("abcdef", "abcdefgh")
        is_whole = is_customary or all(counts[symbol] >= _MANY for symbol in seen)
        if not is_whole and {"0", "9"} < set(seen) <= set(digits):
            return Rule(digits, "codes use digits from 0 to 9")
        if not is_whole:
            cause = f"the alphabet, of which so few codes show only {' '.join(seen)}"
            raise _ask(cause, "{alphabet: ABCDEF}")
        written = (spelling(value) or () for value in reversed(self.reading.guess.present))
        spelt = {symbol.lower(): symbol for symbol in chain.from_iterable(written)}
        symbols = [spelt.get(symbol, symbol) for symbol in seen]
        return Rule(_compact(symbols), f"codes use the symbols {' '.join(symbols)}")

    def _are_words(self, seen: list[str]) -> bool:
        """Whether the symbols are too many letters for colours, and not just the first few."""
        letters, is_marked = "".join(seen), self.reading.scoring.feedback == "positional"
        if not letters.isalpha() or len(letters) != len(seen):
            return False
        are_the_first = ascii_lowercase[:_MOST_COLOURS].startswith(letters)
        fewest = _LETTERS_IN_MARKED_WORDS if is_marked else _LETTERS_IN_WORDS
        return len(seen) >= fewest and not are_the_first

    def _alphabet_fields(self, seen: list[str]) -> Iterator[Rule]:
        """Yield the alphabets that a field lists, or whose size it gives."""
        for field in self.sample.fields:
            are_sizes = (size and 1 < size <= _MOST_COUNTED for size in field.numbers)
            if self._lists_the_symbols(field):
                symbols = spelling(field.present[0]) or []
                is_plain = field.holds(list) or field.present[0] == "".join(symbols)
                parted = f"regexp_extract_all({field.expression}, '[^\\s,;]+')"
                why = f"the symbols are those of {shown(field.name)}"
                yield Rule(_compact(symbols), why, field.expression if is_plain else parted)
            elif field.name in words.SYMBOLS and is_most(are_sizes):
                yield from self._of_size(field, seen)

    def _lists_the_symbols(self, field: Field) -> bool:
        """Whether a field has each symbol of most records once. In a few, it needs a name too."""
        covers = [
            listed and len(set(listed)) == len(listed) and used <= set(listed)
            for listed, used in zip(field.codes, self._used, strict=True)
            if used
        ]
        is_no_accident = field.name in words.SYMBOLS or len(covers) > _MANY
        return field is not self.reading.secret and is_no_accident and is_most(covers)

    def _of_size(self, field: Field, seen: list[str]) -> Iterator[Rule]:
        """Yield the first so many numbers or letters, unless as many or far more were seen."""
        sizes, why = set(filter(None, field.numbers)), f"{shown(field.name)} counts the symbols"
        if sizes == {len(seen)} or max(sizes) < len(seen) - 1:
            return
        if seen[0] == "1" and seen[-1].isdigit():
            expression = f"sequence(`1`, {field.expression})"
            yield Rule([str(n + 1) for n in range(max(sizes))], why, expression)
        elif seen[0] == "0" and seen[-1].isdigit():
            expression = f"sequence(`0`, {field.expression})[:-1]"
            yield Rule(list(map(str, range(max(sizes)))), why, expression)
        elif len(sizes) == 1 and set(seen) <= set(letters := ascii_lowercase[: max(sizes)]):
            yield Rule(letters.upper(), why)
        else:
            raise _ask(f"which symbols {shown(field.name)} counts", "{alphabet: ABCDEF}")

    def _alphabet_phrases(self, seen: list[str]) -> Iterator[Rule]:
        """Yield the alphabet that the records' text states as a range or a list."""
        stated = Counter[tuple[str, Symbols]]()
        for at, text in self._prompts:
            used = self._used[at] & set(seen)
            for phrase, symbols in words.stated_alphabets(text):
                if used and used <= set(map(str.lower, symbols)):
                    stated[phrase, symbols] += 1
                    break
        if stated.total() < MOST * len(self._prompts):
            return
        (phrase, symbols), _ = stated.most_common(1)[0]
        if len({each for _, each in stated}) > 1:
            raise Refusal(f"each record's alphabet, as in {shown(phrase)}. Set input.fields.rules")
        yield Rule(_compact(symbols), f"the text says {shown(phrase)}")

    def _repeats(self, symbols: int) -> Rule:
        if stated := next(self._repeats_fields(), None):
            return stated
        if symbols > _MOST_COLOURS and self.reading.scoring.feedback == "positional":
            return Rule(True, "")  # as words do
        seen = self._repeats_in_secrets(symbols)
        said = [each for _, text in self._prompts if (each := words.says_repeats(text))]
        if len(said) >= MOST * len(self._prompts):
            repeats, phrase = commonest(said)
            is_belied = not repeats and seen and seen.value and len(self._secrets) >= _MANY_SECRETS
            if all(each == repeats for each, _ in said) and not is_belied:
                return Rule(repeats, f"the text says {shown(phrase)}")
        elif seen:
            return seen
        raise _ask("whether a secret may repeat a symbol", "{repeats: false}")

    def _repeats_fields(self) -> Iterator[Rule]:
        for field in self.sample.fields:
            if (allows := words.allows_repeats(field.name)) is None:
                continue
            why = f"{shown(field.name)} says whether secrets may repeat a symbol"
            if is_most(truth(value) is not None for value in field.values):
                test = "" if allows else " == `false`"
                usual = commonest(map(truth, field.values)) == allows
                yield Rule(usual, why, field.expression + test)
            elif is_most(number in (0, 1) for number in field.numbers):
                usual = commonest(field.numbers) == allows
                yield Rule(usual, why, f"{field.expression} == `{int(allows)}`")

    def _repeats_in_secrets(self, symbols: int) -> Rule | None:
        """Compare how many secrets repeat a symbol with how many random ones would."""
        secrets = set(self._secrets)
        count = sum(len(set(code)) < len(code) for code in secrets)
        chances_of_none = [math.perm(symbols, len(code)) / symbols ** len(code) for code in secrets]
        expected = len(secrets) - sum(chances_of_none)
        why = f"a symbol repeats in {count:,} of {counted(len(secrets), 'different secret')}"
        if count > expected * (_FEWEST_REPEATS if count >= _MANY else HALF):
            return Rule(True, why)
        if count:
            are_too_few = count < _FAULTY_REPEATS * expected and expected > _EXPECTED_REPEATS
        else:
            are_too_few = math.prod(chances_of_none) < _CHANCE
        return Rule(False, why) if are_too_few else None


def _compact(symbols: Iterable[str]) -> str | list[str]:
    each = list(symbols)
    return "".join(each) if all(len(symbol) == 1 for symbol in each) else each


def _openings(value: Any) -> Iterator[str]:
    """Yield a text, or the first messages of a chat that are not the player's."""
    if isinstance(value, str):
        yield value
    for message in value[:_FIRST_MESSAGES] if isinstance(value, list) else ():
        parts = message.values() if isinstance(message, dict) else ()
        texts = [text for text in parts if isinstance(text, str)]
        if not any(len(text) < _LONGEST_ROLE and text in words.PLAYER for text in texts):
            yield from texts
