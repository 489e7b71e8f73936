import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from mmpipe.engine import solve as solving
from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.explain import explain
from mmpipe.engine.filters.tables import MEMORY, TableCache, plan, table_for
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules
from tests.engine.games import (
    alphabet,
    random_histories,
    random_rules,
    random_string,
    with_words,
)
from tests.engine.test_explain import established
from tests.engine.test_solve import assert_as_reference, plain


def bytes_held(table):
    arrays = [field for field in table if isinstance(field, np.ndarray)]
    return sum(array.nbytes for array in arrays)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("feedback", ["pegs", "exact"])
def test_a_table_takes_no_more_than_was_planned(feedback, listed):
    for seed in range(40):
        rules = random_rules(seed, feedback, 3000 if listed else 10**6, listed)
        planned = table_for(rules)
        table = planned.build(rules)
        assert bytes_held(table) <= planned.bytes
        assert len(table.min_keys) <= planned.blocks


@pytest.mark.parametrize(
    "rules",
    [
        Rules(4, alphabet(100)),
        Rules(3, alphabet(100)),
        Rules(10, alphabet(10), repeats=False),
        Rules(16, alphabet(2)),
        Rules(26, alphabet(2), feedback="exact"),
        Rules(9, alphabet(10), feedback="exact"),
        Rules(2, alphabet(2), feedback="positional"),
        Rules(64, alphabet(255)),
    ],
    ids=lambda rules: f"{rules.length}x{rules.symbols}-{rules.feedback}",
)
def test_some_rules_are_left_to_the_search(rules):
    assert plan(rules) is None


def test_a_large_table_waits_for_a_batch_that_repays_it():
    tables, rules = TableCache(MEMORY), Rules(5, alphabet(26))
    assert tables.get(rules, puzzles=1) is None
    table = tables.get(rules, puzzles=1000)
    assert table is not None
    assert tables.get(rules, puzzles=1) is table


def test_the_table_least_recently_used_makes_room():
    first, second, third = (Rules(4, alphabet(symbols)) for symbols in (8, 7, 6))
    memory = plan(first).bytes + plan(second).bytes
    tables = TableCache(memory)
    kept, dropped = tables.get(first, 1), tables.get(second, 1)
    tables.get(first, 1)
    tables.get(third, 1)
    assert tables.bytes <= memory
    assert tables.get(first, 1) is kept
    assert tables.get(second, 1) is not dropped


def test_a_hundred_games_in_turn_keep_their_tables():
    choices = product([3, 4, 5, 6], range(6, 13), [True, False], ["pegs", "exact"])
    games = [Rules(n, alphabet(size), repeats, True, kind) for n, size, repeats, kind in choices]
    tables = TableCache(MEMORY)
    built = [tables.get(rules, 300) for rules in games]
    assert len(games) > 100
    assert None not in built
    assert all(tables.get(rules, 1) is table for rules, table in zip(games, built, strict=True))


def test_rules_share_a_table_only_if_they_share_codes_and_scores():
    tables, rules = TableCache(MEMORY), Rules(3, alphabet(4))
    table = tables.get(rules, 1)
    assert tables.get(replace(rules, alphabet=tuple("wxyz"), max_turns=3), 1) is table
    changes = [{"repeats": False}, {"leading_zero": False}, {"scoring": "anywhere"}]
    for change in [*changes, {"feedback": "common"}, {"words": b"\0\1\2"}]:
        assert tables.get(replace(rules, **change), 1) is not table


def test_a_word_list_too_large_for_a_table_is_scanned():
    rng, rules = random.Random(0), Rules(64, alphabet(255), feedback="positional")
    words = np.random.default_rng(0).integers(255, size=(33_000, 64), dtype=np.uint8)
    rules = with_words(rules, map(bytes, words))
    assert plan(rules) is None
    secret, other = rules.word(32_000), random_string(rng, rules)
    won = (2,) * 64
    batch = Histories.of(rules, [[(secret, won)], [(secret, won), (other, won)]])
    answers, reasons = explain(rules, batch, Effort())
    assert plain(answers) == [(1, True, False, [secret]), (0, True, False, [])]
    assert established(batch, reasons) == [
        {"remaining": [1], "redundant": []},
        {"remaining": [1, 0], "conflict": [1], "suspects": [1]},
    ]


def test_threads_that_push_out_each_others_tables_get_right_answers(monkeypatch):
    monkeypatch.setattr(solving, "TABLES", TableCache(memory=1))
    games = [Rules(4, alphabet(symbols)) for symbols in (3, 4, 5)] * 4

    def check(seed):
        assert_as_reference(solve, games[seed], random_histories(seed, games[seed]), [3] * 10)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(len(games))))
