import unicodedata

import pytest

from mmpipe.game.codes import read_code
from mmpipe.game.rulebook import record_rules
from mmpipe.read.wordlist import load_rules

HEART, THUMB, CODER = "\u2764\ufe0f", "\U0001f44d\U0001f3fd", "\U0001f469\u200d\U0001f4bb"
JAMO = "\u1112\u1161\u11ab"
DOTLESS, DOTTED = "\u0131", "\u0130"
SIGMA, FINAL, OMEGA = "\u03c3", "\u03c2", "\u03c9"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("alphabet", "written", "code"),
    [
        (HEART + THUMB + CODER, CODER + HEART + THUMB, [2, 0, 1]),
        (HEART + THUMB, f"\u2764, {THUMB}", [0, 1]),
        ("\u2764💛", f"💛{HEART}", [1, 0]),
        ("1\ufe0f\u20e32\ufe0f\u20e3", "2\u20e31\ufe0f\u20e3", [1, 0]),
        ("🇫🇷🇩🇪", "🇩🇪🇫🇷", [1, 0]),
        (["🇦", "🇧"], "🇧🇦", [1, 0]),
        (JAMO, JAMO, [0, 1, 2]),
        (JAMO, "한", [0, 1, 2]),
        ("한글", decomposed("글한"), [1, 0]),
        ("ㅎㅏㄴ", "ㄴ ㅏ ㅎ", [2, 1, 0]),
        ("ก\u0e34", "\u0e34 ก", [1, 0]),
        (decomposed("éa"), "AÉ", [1, 0]),
        (f"a{DOTLESS}i", f"I{DOTTED}A", [1, 2, 0]),
        (f"I{DOTTED}", f"i {DOTLESS}", [1, 0]),
        (SIGMA + OMEGA, SIGMA + OMEGA + FINAL, [0, 1, 0]),
        (SIGMA + OMEGA + FINAL, "ΣΩΣ", [0, 1, 2]),
        ("ΣΩ", SIGMA + OMEGA + FINAL, [0, 1, 0]),
        ("aßs", "AẞS", [0, 1, 2]),
        ("0123", "\uff13\uff0c\uff10", [3, 0]),
        ("ABC", "\uff43\uff21", [2, 0]),
    ],
)
def test_symbols_as_people_type_them(alphabet, written, code):
    rules = load_rules({"length": len(code), "alphabet": alphabet})
    assert read_code(written, rules) == bytes(code)
    assert read_code(rules.format_code(bytes(code)), rules) == bytes(code)
    assert record_rules(rules.json, None) == rules


@pytest.mark.parametrize(
    ("rules", "written", "plain"),
    [
        ("{preset: wordle, aliases: {ã: a}}", "AVIÃO", "aviao"),
        ("{preset: wordle, aliases: {ã: a}}", decomposed("avião"), "aviao"),
        ("{length: 2, alphabet: [red, blue], aliases: {r: red, b: Blue}}", "BR", "blue red"),
        ("{length: 2, alphabet: [red, blue], aliases: {r: red}}", "r, blue", "red blue"),
        ("{length: 2, alphabet: RB, aliases: {red: R, sky blue: B}}", "Sky Blue red", "BR"),
        ("bulls-and-cows", "123,0", "0123"),
        ("bulls-and-cows", "1,2,3,0", "1230"),
    ],
)
def test_other_spellings(rules, written, plain):
    game = load_rules(rules)
    assert game.format_code(read_code(written, game)) == plain


def test_a_record_with_another_alphabet_keeps_the_aliases_that_fit():
    run = load_rules("{length: 2, alphabet: [red, blue], aliases: {r: red, b: blue}}")
    assert record_rules({"alphabet": '["red", "pink"]'}, run).aliases == (("r", "red"),)
