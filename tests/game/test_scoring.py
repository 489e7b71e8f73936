import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe.game.rules import EXACT, MISPLACED, Rules
from mmpipe.game.scoring import format_marks, marks, pegs, score


@pytest.mark.parametrize(
    ("secret", "guess", "expected"),
    [("AFDE", "ADFE", (2, 2)), ("EDEC", "EDDD", (2, 0)), ("AABB", "BBAA", (0, 4))],
)
def test_pegs(secret, guess, expected):
    assert pegs(secret, guess) == expected


@pytest.mark.parametrize(
    ("secret", "guess", "expected"),
    [("abide", "speed", "--Y-Y"), ("erase", "speed", "Y-YY-"), ("there", "teeth", "GYG-Y")],
)
def test_marks_go_to_exact_matches_then_left_to_right(secret, guess, expected):
    assert format_marks(marks(secret, guess)) == expected


@given(st.text("ABC", min_size=5, max_size=5), st.text("ABC", min_size=5, max_size=5))
def test_marks_add_up_to_pegs(secret, guess):
    marked = marks(secret, guess)
    assert (marked.count(EXACT), marked.count(MISPLACED)) == pegs(secret, guess)


@pytest.mark.parametrize(
    ("feedback", "scoring", "expected"),
    [
        ("pegs", "standard", (1, 1)),
        ("pegs", "anywhere", (1, 3)),
        ("exact", "anywhere", (1,)),
        ("common", "standard", (2,)),
        ("common", "anywhere", (4,)),
        ("positional", "anywhere", (2, 1, 1, 1)),
    ],
)
def test_each_kind_of_feedback(feedback, scoring, expected):
    rules = Rules(4, tuple("ABC"), feedback=feedback, scoring=scoring)
    assert score(rules, "ABCC", "AABA") == expected
