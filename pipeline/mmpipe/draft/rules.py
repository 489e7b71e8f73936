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
    Field,
    Symbols,
    commonest,
    is_most,
    literal,
    selection,
    spelling,
    spread,
)
from mmpipe.draft.readings import Reading, describe
from mmpipe.draft.sample import Refusal, Sample, Setting, Settings
from mmpipe.game.rulebook import PRESETS, RulesSpec, record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.values import counted, shown, to_count, truth

_CHANCE = 0.01  # what is less likely than this did not happen by chance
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
    is_prose = own and is_most(re.match(r"[^{]* \w+ \w+ ", str(each)) for each in own.present)
    keys = {"feedback": Rule(scoring.feedback, "")}
    if not given.preset and not (given.length and given.alphabet):
        keys = _Codes(reading, sample, given).rules() | keys
    settings = _with_preset(keys) if not given.preset else {}
    if scoring.notation:
        why = "" if scoring.by_words else f"if {describe(scoring)}, {reading.evidence}"
        settings["rules.notation"] = Setting(scoring.notation, why)
    varying = {key: rule for key, rule in keys.items() if rule.expression}
    if varying and own and not is_prose:
        raise Refusal("what the records' own field 'rules' means. Set input.fields.rules")
    if varying or is_prose:  # instructions that are called `rules` must not be read as such
        expressions = {key: rule.expression or "" for key, rule in varying.items()}
        why = "\n".join(rule.why for rule in varying.values())
        expressions = expressions or {"feedback": literal(scoring.feedback)}
        settings["input.fields.rules"] = Setting(selection(expressions), why)
    return settings


def _are_rules(written: object, given: RulesSpec) -> bool:
    with suppress(Invalid, ValueError):
        return bool(record_rules(written, given.resolve() if given.model_fields_set else None))
    return False


def _with_preset(keys: dict[str, Rule]) -> Settings:
    """Return the keys as settings, less those that a preset or a default has already."""
    fixed = {key: rule for key, rule in keys.items() if not rule.expression}
    kept = [key for key, rule in keys.items() if _DEFAULTS.get(key) != rule.value]
    settings: Settings = {}
    for name, preset in PRESETS.items() if "alphabet" in fixed else ():
        others = [k for k, rule in fixed.items() if _plain(rule.value) != _plain(vars(preset)[k])]
        is_near = others in (["length"], ["leading_zero"], ["repeats"]) and name != "number-mind"
        if not others or (is_near and not settings):
            kept, settings = others, {"rules.preset": Setting(name)}
    reasons = (rule.why for key, rule in fixed.items() if key not in kept and rule.why)
    settings["rules"] = Setting({}, "\n".join(reasons))
    for key in kept:
        settings[f"rules.{key}"] = Setting(keys[key].value, keys[key].why if key in fixed else "")
    return settings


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
        is_unlikely = (1 - 1 / len(alphabet.value)) ** len(secrets) < _CHANCE / 10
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
        fields = [field for field in self.sample.fields if words.secret_rank(field.name) == 0]
        return [
            (at, "\n".join(text[:3000] for field in fields for text in _openings(field.values[at])))
            for at in spread(range(len(self.sample.records)), 30)
        ]

    def _length(self) -> Rule:
        lengths = self.reading.lengths
        counts = Counter(filter(None, lengths))
        usual = sorted(n for n, count in counts.items() if count > max(1, counts.total() / 20))
        length = commonest(counts.elements())
        if len(usual) < 2:
            usual = [length]
        said = f"codes have {' or '.join(map(str, usual))} symbols"
        for field in self._stating_a_length(len(usual) > 1):
            pairs = zip(field.values, lengths, strict=True)
            if is_most((to_count(value) == n for value, n in pairs if n), 0.9):
                return Rule(length, f"{said}, as {shown(field.name)} has it", field.expression)
        if len(usual) > 1:
            raise _ask(f"the length: {said}, and no field says which", "{length: 4}")
        return Rule(length, said)

    def _stating_a_length(self, varies: bool) -> Iterator[Field]:
        fields = self.sample.fields
        yield from (field for field in fields if field.name in words.LENGTH)
        if varies:
            yield from fields
            for field in (field for field in fields if field.holds(str) and not any(field.codes)):
                expression = f"regexp_extract({field.expression}, {literal(words.STATED_LENGTH)})"
                yield Field(expression, field.name, self.sample.find(expression).values)
            if secret := self.reading.secret:
                expression = f"length({secret.expression})"
                yield Field(expression, "the secret", self.sample.find(expression).values)

    def _alphabet(self) -> Rule:
        counts = Counter(symbol for used in self._used for symbol in used)
        typical = median_high(counts.values())
        seen = [symbol for symbol, count in counts.items() if count > typical / 12]
        seen.sort(key=lambda symbol: symbol.zfill(3) if symbol.isdigit() else symbol)
        if stated := next(chain(self._alphabet_fields(seen), self._alphabet_phrases(seen)), None):
            return stated
        if self._are_words(seen):
            for letter in (s for s in counts if s.isalpha() and not s.isascii() and counts[s] > 1):
                raise _ask(f"the alphabet, which has {shown(letter)}", "{alphabet: abc...}")
            return Rule(ascii_lowercase, "codes are words of the letters a to z")
        is_whole = min(map(counts.__getitem__, seen)) > 3 or "".join(seen) in ("abcdef", "abcdefgh")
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
        letters, least = "".join(seen), 9 if self.reading.scoring.feedback == "positional" else 13
        is_start = ascii_lowercase[:20].startswith(letters)
        return letters.isalpha() and len(letters) == len(seen) >= least and not is_start

    def _alphabet_fields(self, seen: list[str]) -> Iterator[Rule]:
        """Yield the alphabets that a field lists, or whose size it gives."""
        for field in self.sample.fields:
            pairs = [pair for pair in zip(field.codes, self._used, strict=True) if pair[1]]
            covers = (
                each and len(set(each)) == len(each) and used <= {*each} for each, used in pairs
            )
            is_named = field.name in words.SYMBOLS
            may_list = field is not self.reading.secret and (is_named or len(pairs) > 4)
            if may_list and is_most(covers, 0.8):
                symbols = spelling(field.present[0]) or []
                is_plain = field.holds(list) or field.present[0] == "".join(symbols)
                parted = f"regexp_extract_all({field.expression}, '[^\\s,;]+')"
                why = f"the symbols are those of {shown(field.name)}"
                yield Rule(_compact(symbols), why, field.expression if is_plain else parted)
            elif is_named and is_most(n and 1 < n < 37 for n in field.numbers):
                yield from self._of_size(field, seen)

    def _of_size(self, field: Field, seen: list[str]) -> Iterator[Rule]:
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
        if stated.total() < 0.8 * len(self._prompts):
            return
        (phrase, symbols), _ = stated.most_common(1)[0]
        if len({each for _, each in stated}) > 1:
            raise Refusal(f"each record's alphabet, as in {shown(phrase)}. Set input.fields.rules")
        yield Rule(_compact(symbols), f"the text says {shown(phrase)}")

    def _repeats(self, symbols: int) -> Rule:
        if stated := next(self._repeats_fields(), None):
            return stated
        if symbols > 20 and self.reading.scoring.feedback == "positional":
            return Rule(True, "")  # as words do
        seen = self._repeats_in_secrets(symbols)
        said = [each for _, text in self._prompts if (each := words.says_repeats(text))]
        if len(said) >= 0.8 * len(self._prompts):
            repeats, phrase = commonest(said)
            is_denied = not repeats and seen and seen.value and len(self._secrets) > 9
            if all(each == repeats for each, _ in said) and not is_denied:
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
        secrets = set(self._secrets)
        count = sum(len(set(code)) < len(code) for code in secrets)
        expected = sum(1 - math.perm(symbols, len(c)) / symbols ** len(c) for c in secrets)
        why = f"a symbol repeats in {count:,} of {counted(len(secrets), 'different secret')}"
        if count > expected / 2 or (count > expected / 3 and count > 3):
            return Rule(True, why)
        chance = math.prod(math.perm(symbols, len(c)) / symbols ** len(c) for c in secrets)
        is_rare = chance < _CHANCE if not count else count < expected / 8 and expected > 12
        return Rule(False, why) if is_rare else None


def _compact(symbols: Iterable[str]) -> str | list[str]:
    each = list(symbols)
    return "".join(each) if all(len(symbol) == 1 for symbol in each) else each


def _openings(value: Any) -> Iterator[str]:
    """Yield a text, or the first messages of a chat that are not the player's."""
    if isinstance(value, str):
        yield value
    for message in value[:3] if isinstance(value, list) else ():
        parts = message.values() if isinstance(message, dict) else ()
        texts = [text for text in parts if isinstance(text, str)]
        if not any(len(text) < 20 and text in words.PLAYER for text in texts):
            yield from texts
