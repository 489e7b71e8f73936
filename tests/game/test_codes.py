from decimal import Decimal

import pytest

from mmpipe.game.codes import read_code
from mmpipe.read.wordlist import load_rules

COLOURS = "{length: 2, alphabet: [red, Blue, sea green]}"
DOZEN = "{length: 3, alphabet: [0, 1, 2, 10, 11, 12]}"


@pytest.mark.parametrize(
    ("rules", "written", "plain"),
    [
        ("mastermind", "a, d, f, e", "ADFE"),
        ("mastermind", "['A', 'D', 'F', 'E']", "ADFE"),
        ("mastermind", ("a", " D", "F", "E"), "ADFE"),
        ("bulls-and-cows", 123, "0123"),
        ("bulls-and-cows", 123.0, "0123"),
        ("bulls-and-cows", "123.0", "0123"),
        ("bulls-and-cows", Decimal("123.00"), "0123"),
        ("bulls-and-cows", [0, "1", 2.0, 3], "0123"),
        ("bulls-and-cows", "[0 1 2 3]", "0123"),
        ("wordle", "CRANE", "crane"),
        (COLOURS, "RED,bLUE", "red Blue"),
        (COLOURS, "Sea Green red", "sea green red"),
        (DOZEN, [1, 12, 11], "1 12 11"),
        (DOZEN, "120", "1 2 0"),
        ("{length: 1, alphabet: [1, 12]}", 12, "12"),
        ("{length: 2, alphabet: aA}", "Aa", "Aa"),
        ("{length: 2, alphabet: '()'}", ") (", ")("),
        ("{length: 2, alphabet: éa}", "e\u0301a", "éa"),
    ],
)
def test_codes_as_written(rules, written, plain):
    game = load_rules(rules)
    assert game.format_code(read_code(written, game)) == plain


@pytest.mark.parametrize(
    ("rules", "written", "message"),
    [
        ("mastermind", "ABC", "has 3 symbols, not 4"),
        ("mastermind", "ABCG", "holds 'G'"),
        ("mastermind", True, "is not a code"),
        ("mastermind", ["A", "B", "C", None], "holds null"),
        ("bulls-and-cows", "123", "input.pad_zeros"),
        ("bulls-and-cows", "1.23E+03", "has 8 symbols"),
        ("bulls-and-cows", -123, "is not a code"),
        ("bulls-and-cows", 12.5, "is not a code"),
        ("bulls-and-cows", "١٢٣٤", "not in the alphabet"),
        ("number-mind", 9007199254740993.0, "is not a code"),
        ("{length: 4, alphabet: 123456}", 123, "has 3 symbols"),
        ("{length: 2, alphabet: aAb}", "aB", "holds 'B'"),
        (DOZEN, "1211", "has 1 symbol"),
        (DOZEN, 12, "has 2 symbols"),
    ],
)
def test_doubtful_codes_are_refused(rules, written, message):
    with pytest.raises(ValueError, match=message):
        read_code(written, load_rules(rules))
