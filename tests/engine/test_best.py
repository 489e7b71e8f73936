"""The best guess equals the reference's, which scores every legal guess against every code."""

import math
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from mmpipe.engine import best, reference
from mmpipe.engine.batch import Effort, Histories, code_array
from mmpipe.engine.best import best_guess, with_best_bits
from mmpipe.engine.play import grade_turns
from mmpipe.engine.rescore import score_against
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from tests.engine.games import (
    FEEDBACKS,
    alphabet,
    codes_of,
    random_history,
    random_string,
    with_words,
)

MASTERMIND = Rules(4, tuple("ABCDEF"))
STRATEGIES = ("entropy", "minimax")


def small_rules(rng, feedback):
    """Each rule on guesses is on or off. Without a list, only two tables are compiled."""
    length, symbols = rng.choice([(2, 7), (3, 4), (3, 5), (3, 6)])
    rules = Rules(
        length,
        alphabet(symbols),
        repeats=rng.random() < 0.6,
        leading_zero=rng.random() < 0.6,
        feedback=feedback,
        scoring=rng.choice(["standard", "anywhere"]),
        strict_guesses=rng.random() < 0.3,
        hard_mode=feedback == "positional" and rng.random() < 0.5,
    )
    if rng.random() < 0.5:
        rules = with_words(rules, rng.sample(codes_of(rules), rules.size // 2))
    if rng.random() < 0.4:
        listed = {random_string(rng, rules) for _ in range(30)}
        rules = replace(rules, guesses=b"".join(sorted(listed)))
    return rules


def check(rules, history):
    for strategy in STRATEGIES:
        found = best_guess(rules, history, strategy, 10)
        wanted = reference.best(rules, history, strategy)
        assert found == (wanted and pytest.approx(wanted)), (rules, history, strategy)
    return found


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_the_best_guess_equals_the_reference(feedback, monkeypatch):
    monkeypatch.setattr(best, "SECONDS_AT_ONCE", 1e-6)  # ties must hold across pieces
    monkeypatch.setattr(best, "GUESSES_AT_ONCE", 50)
    rng, kinds = random.Random(feedback), set()
    for _ in range(60):
        rules = small_rules(rng, feedback)
        history = random_history(rng, rules, rng.choice([0, 1, 1, 2, 3]), rng.random() < 0.3)
        found = check(rules, history)
        kinds.add(found and reference.is_consistent(rules, history, found.guess))
    assert kinds == {None, True, False}


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_symbols_that_few_words_hold_are_tried_once(feedback):
    rng, rules = random.Random(feedback), Rules(3, alphabet(8), feedback=feedback)
    for _ in range(10):
        listed = with_words(rules, [bytes(rng.choices([1, 3, 4, 7], k=3)) for _ in range(6)])
        check(listed, [])
    left = code_array([b"\1\3\3", b"\1\4\7"], 3)
    assert len(best._legal_guesses(rules, left)) == (2 * 3 * 3 if feedback == "exact" else 5**3)


def test_marks_too_long_for_a_table_equal_the_reference():
    rng, rules = random.Random(0), Rules(9, alphabet(2), feedback="positional")
    near = [bytes(place == other for place in range(9)) for other in range(9)]
    rules = with_words(rules, near + rng.sample(codes_of(rules), 6))
    assert check(rules, [])
    assert check(rules, [(bytes(9), score(rules, near[0], bytes(9)))])


@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
def test_the_ceiling_drops_some_guesses_and_none_that_reach_it(scoring):
    rng, rules = random.Random(1), Rules(4, alphabet(9), feedback="positional", scoring=scoring)
    left, guesses = (sorted(rng.sample(codes_of(rules), n)) for n in (40, 200))
    bits = {each: reference.expected_bits(with_words(rules, left), [], each) for each in guesses}
    codes = code_array(left, 4)
    for guess, least in bits.items():
        assert len(best._may_reach(rules, codes, code_array([guess], 4), least - best.TOLERANCE))
    assert len(best._may_reach(rules, codes, code_array(guesses, 4), max(bits.values()))) < 200


@pytest.mark.parametrize(
    ("strategy", "total", "most"), [("minimax", 5801, 5), ("entropy", 5722, 6)]
)
def test_every_mastermind_secret_takes_the_published_number_of_guesses(strategy, total, most):
    def lengths(history, secrets):
        guess, parts = best_guess(MASTERMIND, history, strategy, 10).guess, defaultdict(list)
        scores = score_against(MASTERMIND, code_array(secrets, 4), np.frombuffer(guess, np.uint8))
        for secret, told in zip(secrets, map(tuple, scores.tolist()), strict=True):
            parts[told].append(secret)
        for told, part in parts.items():
            yield from (
                [len(history) + 1] if told == (4, 0) else lengths([*history, (guess, told)], part)
            )

    games = list(lengths([], codes_of(MASTERMIND)))
    assert (len(games), sum(games), max(games)) == (1296, total, most)


def test_a_position_is_solved_once_whatever_the_order_of_its_turns():
    turns = [(bytes([5, 4, 4, 1]), (0, 1)), (bytes([3, 3, 2, 0]), (1, 0))]
    first = best_guess(MASTERMIND, turns, "entropy", 10)
    assert best_guess(MASTERMIND, [*turns[::-1], turns[0]], "entropy", 10) is first


@pytest.mark.parametrize(
    "rules",
    [Rules(16, alphabet(10), feedback="exact"), Rules(64, alphabet(255)), Rules(7, alphabet(10))],
)
def test_a_game_too_large_to_list_has_no_best_guess(rules, monkeypatch):
    monkeypatch.delattr(best, "solve")
    assert best_guess(rules, [], "entropy", math.inf) is None


def test_work_that_cannot_end_in_time_is_not_begun(monkeypatch):
    monkeypatch.setattr(best, "SECONDS_A_SCORE", 1.0)
    monkeypatch.delattr(best, "rate_guesses")
    assert best_guess(MASTERMIND, [], "entropy", 9.5) is None
    games = Histories.of(MASTERMIND, [[(bytes(4), (4, 0))] * 2, []])
    effort = Effort(budget_seconds=9.5)
    play = with_best_bits(MASTERMIND, games, effort, grade_turns(MASTERMIND, games, effort))
    assert (str(play.best_bits.tolist()), play.ran_out.tolist()) == ("[nan, 0.0]", [True, False])
