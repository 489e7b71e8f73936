"""Feedback in English, wins in words, and the other ways to store marks."""

import pytest

from mmpipe.game.record import Context, read_record
from mmpipe.game.scoring import format_marks
from mmpipe.game.verdicts import Invalid
from mmpipe.read.wordlist import load_rules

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
