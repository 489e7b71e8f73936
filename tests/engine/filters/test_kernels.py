from itertools import product

import pytest

from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.explain import explain
from mmpipe.engine.filters import kernels
from mmpipe.engine.filters.kernels import sweep
from mmpipe.engine.filters.tables import plan
from mmpipe.game.rules import Rules
from tests.engine.games import alphabet, random_histories, random_rules
from tests.engine.test_explain import by_definition, established


@pytest.fixture(autouse=True)
def always_worthwhile(monkeypatch):
    monkeypatch.setattr(kernels, "MIN_VISITS", 0)


@pytest.mark.parametrize("feedback", ["pegs", "exact", "common"])
@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize("leading_zero", [True, False])
@pytest.mark.parametrize(("length", "symbols", "repeats"), [(6, 3, True), (4, 5, False)])
def test_every_turn_leaves_as_many_codes_as_the_one_of_its_kind(
    length, symbols, repeats, leading_zero, scoring, feedback
):
    rules = Rules(length, alphabet(symbols), repeats, leading_zero, feedback, scoring)
    scores = [s for s in product(range(length + 1), repeat=rules.score_width) if sum(s) <= length]
    guesses = map(bytes, product(range(symbols), repeat=length))
    batch = Histories.of(rules, [[turn] for turn in product(guesses, scores)])
    table = plan(rules).build(rules)
    assert (kernels.count_first_turns(rules, table, batch) == sweep(table, batch, 0).counts).all()


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("feedback", ["pegs", "exact", "common"])
@pytest.mark.parametrize("seed", range(4))
def test_the_columns_are_right_when_first_turns_are_counted_apart(seed, feedback, listed):
    rules = random_rules(f"opening{seed}{feedback}", feedback, most_codes=500, listed=listed)
    histories = random_histories(seed, rules, turns=(0, 1, 1, 1, 2, 0, 2, 3, 5, 0))
    batch = Histories.of(rules, histories)
    expected = [by_definition(rules, history) for history in histories]
    assert established(batch, explain(rules, batch, Effort())[1]) == expected
