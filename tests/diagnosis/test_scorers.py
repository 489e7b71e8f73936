"""Each wrong scorer against a worked example, and its share of wrong scores."""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pytest

from mmpipe.diagnosis.scorers import SCORERS, Pairs, as_scores, standard
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import format_marks, score
from tests.diagnosis import bugs

BY_NAME = {scorer.name: scorer for scorer in reversed(SCORERS)}

# Feedback, scorer, secret, guess, what it gives, and the percentage of all pairs that it gets wrong
CATALOGUE = [
    ("pegs", "swapped", "1111", "1111", (0, 4), 74.89),
    ("pegs", "all-pairs", "1111", "1111", (4, 12), 63.50),
    ("pegs", "total-as-misplaced", "1111", "1111", (4, 4), 51.77),
    ("pegs", "anywhere", "1112", "1111", (3, 1), 30.65),
    ("pegs", "anywhere-reversed", "1111", "1112", (3, 1), 30.65),
    ("pegs", "exact-reused", "1112", "1111", (3, 1), 17.04),
    ("pegs", "guess-reused", "1111", "1112", (3, 1), 17.04),
    ("pegs", "never-consumed", "1112", "1221", (1, 3), 14.48),
    ("pegs", "one-pass", "1112", "1122", (3, 1), 9.12),
    ("pegs", "distinct-shared", "1112", "1121", (2, 0), 8.32),
    ("pegs", "one-per-symbol", "1122", "2211", (0, 2), 1.33),
    ("pegs", "zeros-stripped", "0123", "4123", (0, 3), 22.07),
    ("positional", "first-index", "1111", "1111", "GYYY", 42.59),
    ("positional", "anywhere", "1112", "1111", "GGGY", 30.65),
    ("positional", "never-consumed", "1112", "1221", "GYYY", 14.48),
    ("positional", "right-to-left", "1112", "1221", "G-YY", 14.48),
    ("positional", "one-pass", "1112", "1122", "GGYG", 9.12),
    ("positional", "exact-starved", "1112", "1122", "GGY-", 9.12),
    ("positional", "one-per-symbol", "1122", "2211", "Y-Y-", 1.33),
    ("positional", "exact-blocks", "1211", "1122", "G-YY", 20.27),
    ("positional", "first-copy-used", "1234", "2234", "Y-GG", 10.16),
    ("positional", "first-copy-exact", "2113", "1144", "-G--", 3.19),
    ("positional", "swapped", "1234", "1355", "G-YY", 99.92),
    ("positional", "single-copy-only", "1123", "2411", "Y---", 48.26),
    ("positional", "earlier-exact-consumes", "1234", "4154", "YY-G", 23.25),
    ("positional", "exact-overwritten", "1123", "1455", "Y---", 19.88),
    ("positional", "exact-overwritten-unconsumed", "1123", "1451", "Y--Y", 35.83),
    ("positional", "never-absent", "1234", "1555", "GYYY", 98.91),
    ("positional", "first-copy-only", "1234", "4554", "Y---", 18.81),
]


def scorer_named(name, feedback):
    return next(s for s in SCORERS if s.name == name and feedback in s.feedback)


def game(feedback, **changes):
    return Rules(**{"length": 4, "alphabet": tuple("012345"), "feedback": feedback} | changes)


def scored(rules, mark, secrets, guesses):
    """Codes (pair, position) -> scores (pair, score_width)."""
    secrets, guesses = (np.array(codes, np.uint8).T.copy() for codes in (secrets, guesses))
    return as_scores(rules, mark(Pairs(rules, secrets, guesses)))


@pytest.fixture(scope="module")
def every_pair():
    @cache
    def with_right_scores(rules):
        codes = np.array(list(product(range(6), repeat=4)), np.uint8).T
        pairs = Pairs(rules, codes.repeat(1296, axis=1), np.tile(codes, 1296))
        return pairs, as_scores(rules, standard(pairs))

    return with_right_scores


@pytest.mark.parametrize(("feedback", "name", "secret", "guess", "gives", "wrong"), CATALOGUE)
def test_example_and_share(feedback, name, secret, guess, gives, wrong, every_pair):
    rules, scorer = game(feedback), scorer_named(name, feedback)
    assert scorer.applies(rules)
    (given,) = scored(rules, scorer.mark, [list(map(int, secret))], [list(map(int, guess))])
    assert (format_marks(given) if feedback == "positional" else tuple(given)) == gives

    pairs, right = every_pair(rules)
    differ = as_scores(rules, scorer.mark(pairs)) != right
    assert round(100 * differ.any(axis=1).mean(), 2) == wrong


def test_the_catalogue_is_whole():
    listed = {(feedback, name) for feedback, name, *_ in CATALOGUE}
    kinds = ("pegs", "positional")
    assert listed == {(kind, s.name) for s in SCORERS for kind in kinds if kind in s.feedback}


@pytest.mark.parametrize("feedback", ["pegs", "exact", "common", "positional"])
@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize(("length", "symbols"), [(1, 2), (5, 3), (64, 2), (64, 255)])
def test_standard_is_the_plain_scorer(feedback, scoring, length, symbols):
    rules = Rules(length, tuple(map(str, range(symbols))), feedback=feedback, scoring=scoring)
    secrets, guesses = np.random.default_rng(1).integers(symbols, size=(2, 100, length)).tolist()
    expected = [list(score(rules, *pair)) for pair in zip(secrets, guesses, strict=True)]
    assert scored(rules, standard, secrets, guesses).tolist() == expected


def test_zeros_stripped_is_what_integers_do():
    rules = game("pegs", alphabet=tuple("120"))  # zero need not be the first symbol
    codes = list(product(range(3), repeat=4))
    secrets, guesses = zip(*product(codes, codes), strict=True)

    def through_integers(*pair):
        secret, guess = (str(int(rules.format_code(bytes(code)))) for code in pair)
        exact = sum(s == g for s, g in zip(secret, guess, strict=False))
        return [exact, (Counter(secret) & Counter(guess)).total() - exact]

    given = scored(rules, BY_NAME["zeros-stripped"].mark, secrets, guesses)
    assert given.tolist() == list(map(through_integers, secrets, guesses))


def test_zeros_stripped_needs_digits():
    assert BY_NAME["zeros-stripped"].applies(game("exact"))
    assert not BY_NAME["zeros-stripped"].applies(game("pegs", alphabet=tuple("123456")))
    assert not BY_NAME["zeros-stripped"].applies(game("pegs", alphabet=tuple("0ABC")))


def test_all_pairs_does_not_overflow():
    same = [[0] * 64]
    given = scored(game("pegs", length=64), BY_NAME["all-pairs"].mark, same, same)
    assert given.tolist() == [[64, 64 * 63]]


@pytest.mark.parametrize("scorer", [s for s in SCORERS if s.undo], ids=lambda s: s.name)
def test_undo_gives_the_true_score(scorer):
    secrets, guesses = np.random.default_rng(2).integers(6, size=(2, 300, 4)).tolist()
    rules = game(scorer.feedback[0])
    undone = scorer.undo(scored(rules, scorer.mark, secrets, guesses))
    assert undone.tolist() == scored(rules, standard, secrets, guesses).tolist()


@pytest.mark.parametrize(
    ("name", "secret", "guess", "gives"),
    [
        ("exact_blocks", "skill", "label", "----G"),
        ("first_copy_used", "lucid", "livid", "GY--G"),
        ("first_copy_exact", "chara", "adapt", "--G--"),
        ("first_copy_exact_ahead", "chara", "adapt", "--G--"),
        ("swapped_marks", "crane", "eerie", "YY-YG"),
        ("single_copy_only", "rearm", "riper", "G--Y-"),
        ("earlier_exact_consumes", "sunny", "pygmy", "-Y--G"),
        ("exact_overwritten", "goose", "sloth", "Y-Y--"),
        ("exact_overwritten_unconsumed", "rearm", "riper", "Y--YY"),
        ("never_absent", "alloy", "lowly", "YYYYG"),
        ("first_copy_only", "sunny", "pygmy", "-Y---"),
        ("guess_reused", "112", "133", (1, 1)),
    ],
)
def test_a_scorer_equals_the_loop_that_it_stands_for(name, secret, guess, gives):
    scorer, loop = next(s for s in SCORERS if s.mark.__name__ == name), getattr(bugs, name)
    rules = game(scorer.feedback[0], length=5)
    reported = loop(rules, secret, guess)
    assert (format_marks(reported) if isinstance(gives, str) else reported) == gives
    secrets, guesses = np.random.default_rng(4).integers(3, size=(2, 3000, 5)).tolist()
    expected = [list(loop(rules, *pair)) for pair in zip(secrets, guesses, strict=True)]
    assert scored(rules, scorer.mark, secrets, guesses).tolist() == expected
