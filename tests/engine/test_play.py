import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmpipe.engine import play, reference
from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.feedback import number_of_scores, possible_scores
from mmpipe.engine.play import grade_guess, grade_turns
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from tests.engine.games import (
    FEEDBACKS,
    alphabet,
    charge_a_second_a_solve,
    random_histories,
    random_rules,
    random_string,
    with_words,
)

COLUMNS = "before", "after", "consistent", "repeated", "expected_bits"


def by_definition(rules, histories):
    """(turn, column)"""
    rows = []
    for history in histories:
        left = [len(reference.consistent(rules, history[:t])) for t in range(len(history) + 1)]
        for turn, (guess, _) in enumerate(history):
            consistent = reference.is_consistent(rules, history[:turn], guess)
            repeated = reference.is_repeated(history[:turn], guess)
            bits = reference.expected_bits(rules, history[:turn], guess)
            rows.append([left[turn], left[turn + 1], consistent, repeated, bits])
    return np.array(rows, float)


def graded(rules, histories, **effort):
    found = grade_turns(rules, Histories.of(rules, histories), Effort(**effort))
    return np.array([getattr(found, name) for name in COLUMNS], float).T, found.ran_out


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def assert_graded_as(expected, rules, histories):
    found, ran_out = graded(rules, histories)
    assert_close(found, expected)
    assert not ran_out.any()
    one_by_one = [
        grade_guess(rules, history[:turn], guess, Effort())
        for history in histories
        for turn, (guess, _) in enumerate(history)
    ]
    assert_close(np.array(one_by_one, float), expected[:, [0, 2, 3, 4]])


def without_tables(monkeypatch, most_listed):
    monkeypatch.setattr(play, "_table", lambda *_: None)
    monkeypatch.setattr(play, "MOST_LISTED", most_listed)


@pytest.mark.parametrize("listed", [False, True], ids=["all", "listed"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("seed", range(8))
def test_each_grade_equals_its_definition_by_each_method(seed, feedback, listed, monkeypatch):
    rules = random_rules(f"{seed}{feedback}{listed}", feedback, most_codes=300, listed=listed)
    histories = random_histories(seed, rules, turns=(0, 1, 2, 3, 0, 4, 7))
    expected = by_definition(rules, histories)
    with monkeypatch.context() as patch:
        if feedback != "positional" or (listed and rules.length <= 8):
            patch.delattr(play, "follow_by_solving")  # so a table must do it
        assert_graded_as(expected, rules, histories)
    without_tables(monkeypatch, most_listed=5)
    assert_graded_as(expected, rules, histories)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (Rules(4, alphabet(10)), 0),
        (Rules(5, alphabet(9)), 0),
        (Rules(7, alphabet(5), leading_zero=False, scoring="anywhere"), 0),
        (Rules(6, alphabet(10), repeats=False, feedback="exact"), 0),
        (Rules(5, alphabet(12), feedback="common"), 0),
        (Rules(5, alphabet(26), feedback="positional"), 2315),
        (Rules(8, alphabet(4), feedback="positional"), 3000),
        (Rules(8, alphabet(9), feedback="positional", scoring="anywhere"), 3000),
        (Rules(5, alphabet(9)), 3000),
    ],
)
def test_the_methods_agree_on_tables_of_many_blocks(rules, words, monkeypatch):
    rng = random.Random(0)
    if words:
        rules = with_words(rules, [random_string(rng, rules) for _ in range(words)])
    histories = random_histories(0, rules, turns=(1, 3, 6, 9))
    by_table, _ = graded(rules, histories)
    without_tables(monkeypatch, most_listed=100)
    assert_close(graded(rules, histories)[0], by_table)


@pytest.mark.parametrize("listed", [False, True], ids=["all", "listed"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("seed", range(4))
def test_first_guesses_of_one_kind_share_their_entropy(seed, feedback, listed):
    rules = random_rules(f"{seed}{feedback}", feedback, most_codes=100, listed=listed)
    histories = random_histories(seed, rules, turns=[1] * 20 + [0, 2])
    expected = np.tile(by_definition(rules, histories), (2, 1))
    assert_close(graded(rules, histories * 2)[0], expected)


def test_wordle_without_a_list():
    """Each letter of a guess is exact or not, and no other letter tells those codes apart."""
    rules, secret = Rules(5, alphabet(26), feedback="positional"), bytes([0, 1, 0, 1, 1])
    history = [(guess, score(rules, secret, guess)) for guess in (bytes(5), b"\1" * 5, secret)]

    def bits(symbols):
        return math.log2(symbols) - (symbols - 1) / symbols * math.log2(symbols - 1)

    expected = [
        [26**5, 25**3, True, False, 5 * bits(26)],
        [25**3, 1, False, False, 3 * bits(25)],
        [1, 1, True, False, 0],
    ]
    assert_graded_as(np.array(expected, float), rules, [history])


def test_a_count_past_int64_is_not_established_but_no_budget_would_help():
    rules = Rules(30, alphabet(10), feedback="exact")
    found, ran_out = graded(rules, [[(bytes(30), (0,)), (b"\1" * 30, (29,)), (bytes(30), (0,))]])
    assert_close(found[:, [0, 1, 4]], [[-1, -1, np.nan], [-1, 240, np.nan], [240, 240, 0]])
    assert not ran_out.any()


@pytest.mark.parametrize("feedback", ["pegs", "positional"])
def test_what_is_reported_is_right_wherever_the_budget_ends(feedback, monkeypatch):
    rules = Rules(4, alphabet(4), feedback=feedback)
    histories = random_histories(2, rules, turns=[5])
    truth, cut_short = by_definition(rules, histories), []
    without_tables(monkeypatch, most_listed=5)
    charge_a_second_a_solve(play, monkeypatch)
    for seconds in [*range(12), 100]:
        found, [ran_out] = graded(rules, histories, budget_seconds=seconds)
        missing = (found == -1) | (np.isnan(found) & ~np.isnan(truth))
        assert_close(found[~missing], truth[~missing])
        assert ran_out == missing.any()
        cut_short.append(ran_out)
    assert (cut_short[0], cut_short[-1]) == (True, False)


def test_the_ends_of_a_game_are_graded_though_its_middle_is_too_hard():
    rules, rng = Rules(18, alphabet(8)), random.Random(0)
    secret, *guesses = (random_string(rng, rules) for _ in range(40))
    history = [(guess, score(rules, secret, guess)) for guess in guesses]
    found, [ran_out] = graded(rules, [history], budget_seconds=0.3)
    assert ran_out
    assert found[0, 0] > found[0, 1] > 0
    assert -1 in found[:, 1]
    assert found[-1].tolist() == [1, 1, False, False, 0]


@pytest.mark.parametrize("feedback", ["pegs", "positional"])
def test_a_guess_that_could_not_be_read_still_has_the_codes_left(feedback):
    rules = Rules(3, alphabet(4), feedback=feedback)
    for history in random_histories(0, rules):
        expected = len(reference.consistent(rules, history)), False, False, np.nan
        assert_close(grade_guess(rules, history, None, Effort()), expected)


def test_threads_grade_guesses_at_once():
    rules = Rules(6, alphabet(10))
    histories = random_histories(0, rules, turns=[1, 2, 3] * 100)

    def grade(history):
        return grade_guess(rules, history, bytes(range(6)), Effort())

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(grade, histories)), list(map(grade, histories)))


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_an_empty_batch_has_no_grades(feedback):
    for rules in (Rules(length, alphabet(6), feedback=feedback) for length in (4, 30)):
        found, ran_out = graded(rules, [])
        assert len(found) == len(ran_out) == 0


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_the_possible_scores_are_counted(feedback):
    rules = Rules(4, alphabet(6), feedback=feedback)
    expected = {"pegs": 15, "exact": 5, "common": 5, "positional": 81}[feedback]
    assert number_of_scores(rules) == len(set(possible_scores(rules))) == expected


def test_a_turn_with_one_code_left_is_graded_though_no_time_is_left_to_list_it(monkeypatch):
    monkeypatch.setattr("mmpipe.engine.play.PrefixSolver._list", lambda *_: None)
    rules = Rules(12, alphabet(12))
    win = bytes(range(12)), (12, 0)
    found, _ = graded(rules, [[win, win]], budget_seconds=0.3)
    assert (found[-1, 0], found[-1, 4]) == (1, 0)  # the codes left before it, and its bits
