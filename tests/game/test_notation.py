from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmpipe.game.notation import format_score
from mmpipe.game.record import Context, read_record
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


LOCK = load_rules("{length: 4, alphabet: 0123456789}")
WORDLE = load_rules("wordle")


def told(reply, rules=LOCK, guess="1234"):
    return read_record({"history": [[guess, reply]]}, rules).history[0][1]


UNDERSTOOD = {
    (0, 0): """Nothing is correct | No digits are correct. | None of the numbers are right
        | All digits are wrong | All four digits are incorrect | Not a single digit is correct
        | No matches | None of them is in the code | Everything is wrong""",
    (1, 0): """One digit is right and well placed | One number is correct and in the right place
        | 1 digit is correct and correctly placed | One correct digit in the correct position
        | One is well-placed, the rest are wrong | Only one digit is correct, and it is in its place
        | One of the four digits is correct and in position | 1 bull.
        | One is in place, 3 are wrong""",
    (0, 1): """One number is correct but in the wrong place. | A digit is right but misplaced
        | One digit is correct, but it isn't in the right spot | One is correct but wrong placed
        | One digit is correct but not well placed | One colour is in the code, but elsewhere""",
    (0, 2): """Two digits are correct but wrongly placed | Two are right, but both are misplaced
        | Two digits are correct but neither is in the right place
        | Two numbers are correct, but none of them is well placed
        | No digit is well placed, and two are in the wrong positions
        | Two are correct, but all are in the wrong place""",
    (1, 2): """One digit is correct and well placed, two digits are correct but wrongly placed
        | Three digits are correct, but only one is in the right place | You have 1 bull and 2 cows.
        | Three are correct, one of which is well placed | Correct position: 1, Wrong position: 2
        | Three digits are correct: one is in place and the others are misplaced
        | 1 correct color and position, 2 correct colors in the wrong position
        | 1 exact match and 2 partial matches | There are 2 misplaced digits and 1 in place
        | Three digits are correct, and two of them are misplaced""",
    (4, 0): """Correct! | You win | Congratulations, you guessed the number in 4 tries!
        | All digits are correct and well placed | That's right. The code was 1234. | Solved""",
}


@pytest.mark.parametrize("score", UNDERSTOOD)
def test_sentences(score):
    sentences = [each.strip() for each in UNDERSTOOD[score].split("|")]
    assert {each: told(each) for each in sentences} == dict.fromkeys(sentences, score)


@pytest.mark.parametrize(
    "sentence",
    [
        "One digit is correct",
        "2 correct, 1 misplaced",
        "1 well placed, 2 correct",
        "2 correct colours, 1 correct position",
        "No digit is in the right place",
        "One digit is not in the right place",
        "One digit is not in the wrong place",
        "At least one digit is well placed",
        "One or two digits are well placed",
        "One digit is well placed and one is even",
        "One digit is correct but two are well placed",
        "One is well placed and one is wrong",
        "One is well placed, one is well placed",
        "One digit is corect but misplaced",
        "Two digits are wrong",
        "Nothing is wrong",
        "The rest are misplaced",
        "-1 is well placed",
        "1.5 are well placed",
        "Not correct",
        "Correct, but wrongly placed",
        "You have not won",
        "Game over",
        "Correct?",
    ],
)
def test_a_sentence_in_any_doubt_is_refused(sentence):
    with pytest.raises(Invalid) as raised:
        told(sentence)
    assert raised.value.code == "bad_feedback"


@pytest.mark.parametrize("feedback", ["exact", "common"])
def test_correct_is_the_one_count_of_a_game_that_has_one(feedback):
    rules = load_rules({"length": 4, "alphabet": "1234", "feedback": feedback})
    assert (told("Two digits are correct", rules), told("You won!", rules)) == ((2,), (4,))
    with pytest.raises(Invalid):
        told("Two digits are correct but misplaced", rules)


def ending(reply, secret, **settings):
    fields = {"history": [["1256", 2, 0], ["1234", reply]], "secret": secret}
    history = read_record(fields, context=Context(LOCK, **settings)).history
    return len(history), history.won


def test_the_secret_wins_with_a_remark_or_with_no_reply():
    assert ending("That cracks it", "1234") == (2, True)
    assert ending(None, "1234") == ending(None, "1234", drop_winning_turn=True) == (1, True)
    assert ending("3 black", "1234") == (2, False)


@pytest.mark.parametrize(
    ("reply", "secret"),
    [
        ("That cracks it", None),
        ("That cracks it", "1278"),
        (None, "1278"),
        ("3 blak", "1234"),
        ("GGGG", "1234"),
        ("Three digits are correct", "1234"),
        ("Wrong", "1234"),
    ],
)
def test_no_other_last_turn_may_lack_a_score(reply, secret):
    with pytest.raises(Invalid, match=r"^turn 2") as raised:
        ending(reply, secret)
    assert ("notation.win" in str(raised.value)) == (secret is None)


def test_a_blank_count_is_called_blank():
    with pytest.raises(Invalid, match="its exact is blank or missing, while misplaced is 2"):
        read_record({"history": [{"guess": "1234", "exact": None, "misplaced": 2}]}, LOCK)


STATES = ["absent", "present", "correct", "absent", "absent"]
SENTENCES = (
    "The letter c is not in the word. The letter r is in the word but in the wrong place. "
    "Letter 'a' is in the right place. N is absent. The letter e isn't in the word."
)


@pytest.mark.parametrize(
    "turn",
    [
        [{"letter": a, "State": b} for a, b in zip("crane", STATES, strict=True)],
        ["crane", STATES],
        ["crane", {"green": [2], "yellow": [1], "gray": [0, 3, 4]}],
        ["crane", {"correct": [3], "present": [2], "absent": [1, 4, 5]}],
        ["crane", SENTENCES],
    ],
)
def test_other_ways_to_store_marks(turn):
    [(guess, marks)] = read_record({"history": [turn]}, WORDLE).history
    assert (WORDLE.format_code(guess), format_marks(marks)) == ("crane", "-YG--")


@pytest.mark.parametrize(
    "reply",
    [
        {"green": [2], "yellow": [1]},
        {"green": [2], "yellow": [2], "gray": [0, 3, 4]},
        SENTENCES.replace("letter r", "letter x"),
        SENTENCES.replace(" but in the wrong place", ""),
    ],
)
def test_marks_in_any_doubt_are_refused(reply):
    with pytest.raises(Invalid):
        told(reply, WORDLE, "crane")
