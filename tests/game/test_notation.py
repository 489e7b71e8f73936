from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.game.notation import format_score
from mmpipe.game.record import read_record
from mmpipe.game.scoring import format_marks, score
from mmpipe.game.verdicts import Invalid
from mmpipe.read.wordlist import load_rules

SIGNS = "{preset: mastermind, notation: {exact: ['+'], misplaced: ['-']}}"
LETTERS = "{preset: mastermind, notation: {exact: B, misplaced: W, absent: '.'}}"
WORDS = "{preset: mastermind, notation: {exact: [red], misplaced: [white]}}"
DIGITS = "{preset: mastermind, notation: {exact: 2, misplaced: 1, absent: 0}}"
BARE = "{length: 4, alphabet: ABCDEF}"
TAGS = "{preset: wordle, notation: {exact: green, misplaced: yellow, absent: red}}"
BRACKETS = "{preset: wordle, notation: {exact: O, misplaced: '-', absent: x}}"
NUMBERS = "{preset: wordle, notation: {exact: 2, misplaced: 1, absent: 0}}"
EVERY = ["mastermind", "bulls-and-cows", "six-digit", "wordle", SIGNS, LETTERS, WORDS, DIGITS]
EVERY += [BARE, TAGS, BRACKETS, NUMBERS, "{preset: mastermind, feedback: common}"]


def read(rules, feedback, guess=None):
    game = load_rules(rules)
    guess = guess or game.alphabet[: game.length]
    return read_record({"history": [[guess, feedback]]}, game).history[0][1]


@pytest.mark.parametrize(
    ("rules", "feedback"),
    [
        ("mastermind", "oxx"),
        ("mastermind", "X, O, X"),
        ("mastermind", "1o2x"),
        ("mastermind", "1,2"),
        ("mastermind", "One black and two whites"),
        ("mastermind", ["one", "two"]),
        ("bulls-and-cows", "\uff11\uff21\uff12\uff22"),
        (SIGNS, ["+1", "-2"]),
        ("mastermind", "(1, 2)"),
        ("mastermind", ["1", "2"]),
        ("mastermind", ["white", "black", "white"]),
        ("mastermind", "1 black peg(s), 2 white peg(s)"),
        ("mastermind", "2 whites and 1 black"),
        ("bulls-and-cows", "1a2b"),
        ("bulls-and-cows", "1 bull, 2 cows"),
        ("bulls-and-cows", "Bulls: 1, Cows: 2"),
        ("bulls-and-cows", "1 Strike(s), 2 Ball(s)"),
        (SIGNS, "+1 -2"),
        (SIGNS, "+--"),
        (LETTERS, "B1W2"),
        (LETTERS, "BWW."),
        (WORDS, "1 red, 2 whites"),
        (DIGITS, "2110"),
        (DIGITS, [1, 0, 2, 1]),
    ],
)
def test_one_exact_and_two_misplaced(rules, feedback):
    assert read(rules, feedback) == (1, 2)


@pytest.mark.parametrize(
    ("rules", "feedback", "message"),
    [
        ("mastermind", "1B2W", "'b', which is not in the notation"),
        ("mastermind", "+1 -2", r"'\+', which is not in the notation"),
        ("bulls-and-cows", "1B2C", "'c'"),
        ("bulls-and-cows", "1A2A", "twice"),
        ("bulls-and-cows", "A2B", "a number with every token"),
        ("bulls-and-cows", "12", "gives 1 number"),
        ("bulls-and-cows", 12, "gives 1 number"),
        ("bulls-and-cows", "1.5A", r"'\.'"),
        (BARE, "oox", "not in any notation"),
        ("six-digit", "1 bull, 2 cows", "this game gives exact"),
        ("wordle", "GY--", "has 4 marks, not 5"),
        ("wordle", "black black black black black", "not in the notation"),
        ("wordle", "a<red> b<red> c<red> d<red> e<red>", "'red'"),
        (TAGS, "a<red> b<red> x<red> d<red> e<red>", "does not spell the guess"),
    ],
)
def test_doubtful_feedback_is_refused(rules, feedback, message):
    with pytest.raises(Invalid, match=message) as raised:
        read(rules, feedback)
    assert raised.value.code == "bad_feedback"


@pytest.mark.parametrize(
    ("rules", "feedback"),
    [
        ("wordle", "gybx_"),
        ("wordle", "🟧🟦⬛⬛⬛"),
        ("wordle", "🟩🟨⬛\ufe0f⬜⬛"),
        ("wordle", ["green", "yellow", "gray", "grey", "gray"]),
        (TAGS, "b<green> o<yellow> x<red> y<red> g<red>"),
        (BRACKETS, "B(O) O(-) X(x) Y(x) G(x)"),
        (NUMBERS, "21000"),
        (NUMBERS, [2, 1, 0, 0, 0]),
    ],
)
def test_marks(rules, feedback):
    assert format_marks(read(rules, feedback, "boxyg")) == "GY---"


@pytest.mark.parametrize(
    ("rules", "told", "text"),
    [
        ("mastermind", (2, 2), "ooxx"),
        ("mastermind", (0, 0), ""),
        ("bulls-and-cows", (1, 2), "1A2B"),
        ("six-digit", (2,), "2"),
        (BARE, (2, 2), "2,2"),
        ("wordle", (2, 1, 0, 0, 0), "GY---"),
    ],
)
def test_printing(rules, told, text):
    assert format_score(load_rules(rules), told) == text


@settings(max_examples=300)
@given(st.sampled_from(EVERY), st.randoms())
def test_what_is_printed_reads_back(rules, rng):
    game = load_rules(rules)
    secret, guess = (rng.choices(game.alphabet[:5], k=game.length) for _ in range(2))
    told = score(game, secret, guess)
    assert read(rules, format_score(game, told), guess) == told


@settings(max_examples=500)
@given(st.sampled_from(EVERY), st.text() | st.text("oxABGY-+012 ,<>()abcde"))
def test_any_text_is_a_score_in_range_or_invalid(rules, text):
    game = load_rules(rules)
    with suppress(Invalid):
        told = read(rules, text)
        assert len(told) == game.score_width
        assert all(0 <= number <= game.length for number in told)


def test_no_pegs_in_words():
    assert read("mastermind", "No pegs") == read("mastermind", "no black, zero white") == (0, 0)


def test_marks_may_follow_an_alias():
    rules = "{preset: wordle, length: 2, aliases: {ã: a}}"
    assert format_marks(read(rules, "Ã<green> o<grey>", "ão")) == "G-"
