"""`mmpipe.Game`, as a training loop uses it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import mmpipe

HISTORY = [["AABB", 1, 0]]


@pytest.mark.parametrize("guess", [None, "", "ABC", "ABCG", 1.5, {}, b"\xff", [[]], "A" * 10**6])
def test_a_bad_guess_is_illegal_and_never_raises(guess):
    grade = mmpipe.Game("mastermind").grade(HISTORY, guess)
    assert grade == mmpipe.Grade(
        legal=False, consistent=False, repeated=False, remaining=256, expected_bits=None
    )


def test_a_bad_history_raises():
    with pytest.raises(mmpipe.ConfigError, match="turn 1"):
        mmpipe.Game("mastermind").grade([["AAB", 1, 0]], "ABCD")


def test_hard_mode_and_strict_guesses_decide_what_is_legal():
    hard = mmpipe.Game({"preset": "wordle", "hard_mode": True})
    assert [hard.grade([["speed", "--YG-"]], w).legal for w in ("slate", "lever")] == [False, True]
    strict = mmpipe.Game({"preset": "bulls-and-cows", "strict_guesses": True})
    assert [strict.grade([], guess).legal for guess in ("0011", np.arange(4))] == [False, True]


def test_no_guess_is_legal_after_the_last_turn():
    game = mmpipe.Game({"preset": "mastermind", "max_turns": 1})
    assert [game.grade(history, "ACCC").legal for history in ([], HISTORY)] == [True, False]
    assert (game.best([]).guess, game.best(HISTORY)) == ("ABCD", None)


def test_the_best_guess_may_be_no_answer_but_is_an_allowed_guess():
    rules = {"preset": "wordle", "codes": ["batch", "catch", "hatch", "match"]}
    best = mmpipe.Game(rules | {"guesses": ["climb", "zebra"]}).best([])
    assert best == mmpipe.BestGuess(guess="climb", expected_bits=2, worst_case=1)
    hard = mmpipe.Game(rules | {"guesses": ["climb", "watch"], "hard_mode": True})
    assert hard.best([["watch", "-GGGG"]]).guess == "batch"


def test_there_is_no_best_guess_where_no_code_is_left():
    assert mmpipe.Game("mastermind").best([["AABB", 3, 1]]) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": [["AAB", 1, 0]]}, "turn 1"),
        ({"history": [], "strategy": "knuth"}, "entropy or minimax"),
        ({"history": [], "budget_seconds": 0}, "budget_seconds"),
    ],
)
def test_best_refuses_bad_arguments(arguments, message):
    with pytest.raises(mmpipe.ConfigError, match=message):
        mmpipe.Game("mastermind").best(**arguments)


def test_it_agrees_with_the_functions_and_checks_a_secret():
    game = mmpipe.Game("mastermind")
    assert game.score("AFDE", "ADFE") == mmpipe.score("AFDE", "ADFE", "mastermind")
    assert game.verify(HISTORY, "ACCC") == mmpipe.verify(HISTORY, "mastermind", secret="ACCC")
    assert [game.verify(HISTORY, s).secret_ok for s in ("ACCC", "CCCC", None)] == [
        True,
        False,
        None,
    ]
    assert game.verify(HISTORY, "ACC").error_code == "bad_secret"


def test_its_word_list_is_loaded_once_and_travels_with_it(tmp_path):
    (words := tmp_path / "words.txt").write_text("plank\nblank\nlevel\nplanet\n")
    with pytest.warns(UserWarning, match="planet"):
        game = mmpipe.Game({"preset": "wordle", "codes": str(words)})
    words.unlink()
    assert pickle.loads(pickle.dumps(game)).grade([["crane", "--GG-"]], "plank").remaining == 2


def test_threads_may_share_it():
    game, guesses = mmpipe.Game("mastermind"), list(map("".join, product("ABCDEF", repeat=4)))

    def grade(guess):
        return game.grade([game.score("ABCD", guess)], guess[::-1])

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(grade, guesses)) == list(map(grade, guesses))
