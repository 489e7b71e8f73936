"""Puzzles that are put off and answered in pieces get the answers of a plain call."""

import math
import random
from dataclasses import fields

import numpy as np
import pytest

from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.explain import explain
from mmpipe.engine.play import grade_turns
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from mmpipe.results.pacing import Deferred, Pacer, dump_replies, load_replies, paced

SEARCHED = Rules(9, tuple("0123456789"))  # too large for a table
EFFORT = Effort(budget_seconds=600)


def games(rules, count, turns, seed=0):
    rng = random.Random(seed)

    def history():
        secret, *guesses = (
            bytes(rng.choices(range(rules.symbols), k=rules.length)) for _ in range(turns + 1)
        )
        return [(guess, score(rules, secret, guess)) for guess in guesses]

    return Histories.of(rules, [history() for _ in range(count)])


def assert_same(ours, plain):
    both = zip(ours, plain, strict=True) if isinstance(plain, tuple) else [(ours, plain)]
    for one, other in both:
        assert type(one) is type(other)
        for field in fields(other):
            np.testing.assert_array_equal(
                getattr(one, field.name), getattr(other, field.name), strict=True
            )


def deferred(function, histories, earlier=()):
    """The questions of a call that has no time at all."""
    pacer = Pacer(-1, earlier)
    with pacer.installed(), pytest.raises(Deferred):
        paced(function, SEARCHED, histories, EFFORT)
    return pacer.questions


@pytest.mark.parametrize(("function", "turns"), [(solve, 9), (explain, 4), (grade_turns, 1)])
def test_stored_pieces_join_to_the_plain_answers(function, turns):
    histories = games(SEARCHED, 4, turns)
    [question] = deferred(function, histories)
    replies = [question.slice(*piece).ask(math.inf) for piece in [(3, 4), (0, 1), (1, 3)]]
    with Pacer(-1, load_replies(dump_replies(replies))).installed():
        ours = paced(function, SEARCHED, histories, EFFORT)
    assert_same(ours, function(SEARCHED, histories, EFFORT))


def test_only_the_gaps_between_overlapping_replies_are_asked_again():
    histories = games(SEARCHED, 10, 12)
    [question] = deferred(solve, histories)
    replies = [question.slice(*piece).ask(math.inf) for piece in [(1, 4), (1, 3), (3, 6), (6, 8)]]
    gaps = deferred(solve, histories, replies)
    assert [(gap.start, len(gap)) for gap in gaps] == [(0, 1), (4, 2), (8, 2)]
    with Pacer(math.inf, replies).installed():
        ours = paced(solve, SEARCHED, histories, EFFORT)
    assert_same(ours, solve(SEARCHED, histories, EFFORT))


def test_replies_to_other_puzzles_are_not_used():
    [question] = deferred(solve, games(SEARCHED, 2, 12, seed=1))
    [again] = deferred(solve, games(SEARCHED, 2, 12, seed=2), [question.ask(math.inf)])
    assert len(again) == 2


def test_a_game_with_a_table_is_never_put_off():
    rules = Rules(4, tuple("ABCDEF"))
    histories = games(rules, 500, 3)
    with Pacer(-1).installed():
        ours = paced(solve, rules, histories, EFFORT)
    assert_same(ours, solve(rules, histories, EFFORT))
