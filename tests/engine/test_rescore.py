import random

import numpy as np
import pytest

from mmpipe.engine import reference
from mmpipe.engine.batch import Histories, code_array, starts_of
from mmpipe.engine.rescore import fits, legal, score_all
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from tests.engine.games import (
    FEEDBACKS,
    alphabet,
    random_histories,
    random_rules,
    random_secret,
    random_string,
)


@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize(("length", "symbols"), [(1, 2), (4, 3), (5, 26), (64, 2), (64, 255)])
def test_it_equals_the_plain_scorer(length, symbols, feedback, scoring):
    rng, rules = random.Random(0), Rules(length, alphabet(symbols), True, True, feedback, scoring)
    secrets = [random_string(rng, rules) for _ in range(60)]
    guesses = [[random_string(rng, rules) for _ in range(rng.randrange(5))] for _ in secrets]
    pairs = [(s, guess) for s, some in zip(secrets, guesses, strict=True) for guess in some]
    scores = score_all(
        rules,
        code_array(secrets, length),
        starts_of(np.array([len(some) for some in guesses])),
        code_array([guess for _, guess in pairs], length),
    )
    assert scores.dtype == np.uint8
    assert scores.tolist() == [list(score(rules, *pair)) for pair in pairs]


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_no_guesses_have_no_scores(feedback):
    rules, nothing = Rules(3, alphabet(2), feedback=feedback), code_array([], 3)
    scores = score_all(rules, nothing, np.zeros(1, np.int64), nothing)
    assert scores.shape == (0, rules.score_width)


@pytest.mark.parametrize("listed", [False, True], ids=["all", "listed"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_fits_and_legal_equal_the_reference(feedback, listed):
    seen = set()
    for seed in range(20):
        rules, rng = random_rules(f"{seed}{feedback}", feedback, 100, listed), random.Random(seed)
        histories = random_histories(seed, rules)
        batch, puzzles = Histories.of(rules, histories), np.arange(len(histories)).repeat(10)
        codes = [rng.choice([random_string, random_secret])(rng, rules) for _ in puzzles]
        array = code_array(codes, rules.length)
        turns = batch.starts[puzzles], batch.starts[puzzles + 1]
        found = list(zip(fits(rules, array, batch, *turns), legal(rules, array), strict=True))
        assert found == [
            (reference.fits(rules, code, histories[puzzle]), rules.objection(code) is None)
            for code, puzzle in zip(codes, puzzles, strict=True)
        ]
        seen.update(found)
    assert len(seen) == 4
