import random

import pytest

from mmpipe.engine import explain as solving
from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.explain import explain, explain_by_solving
from mmpipe.engine.reference import fits
from mmpipe.engine.search.answers import search
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from tests.engine.games import (
    FEEDBACKS,
    alphabet,
    charge_a_second_a_solve,
    codes_of,
    random_histories,
    random_history,
    random_rules,
    random_string,
)
from tests.engine.test_solve import plain


def by_definition(rules, history):
    everything = set(codes_of(rules))
    fitting = [{code for code in everything if fits(rules, code, [turn])} for turn in history]
    turns = list(range(len(history)))

    def count(these, without=None):
        return len(everything.intersection(*(fitting[t] for t in these if t != without)))

    columns = {"remaining": [count(turns[: t + 1]) for t in turns]}
    if count(turns):
        return columns | {"redundant": [t for t in turns if count(turns, t) == count(turns)]}
    conflict = list(turns)
    for turn in reversed(turns):
        if not count(conflict, turn):
            conflict.remove(turn)
    assert not count(conflict)
    assert all(count(conflict, turn) for turn in conflict)
    return columns | {"conflict": conflict, "suspects": [t for t in turns if count(turns, t)]}


def established(histories, reasons):
    """For each puzzle, the columns that are known."""
    rows = []
    for puzzle in range(len(histories)):
        turns = slice(*histories.starts[puzzle : puzzle + 2])
        rows.append({"remaining": reasons.remaining[turns].tolist()})
        for name in ("conflict", "suspects", "redundant"):
            if getattr(reasons, f"{name}_known")[puzzle]:
                rows[-1][name] = getattr(reasons, name)[turns].nonzero()[0].tolist()
    return rows


@pytest.mark.parametrize("listed", [False, True], ids=["all", "listed"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("seed", range(10))
def test_each_column_equals_its_definition_by_each_method(seed, feedback, listed):
    rules = random_rules(f"{seed}{feedback}{listed}", feedback, most_codes=750, listed=listed)
    histories = random_histories(seed, rules)
    expected = [by_definition(rules, history) for history in histories]
    batch, effort = Histories.of(rules, histories), Effort(count=["exact", "unique"][seed % 2])
    for method in (explain, explain_by_solving):
        answers, reasons = method(rules, batch, effort)
        assert established(batch, reasons) == expected
        assert plain(answers) == plain(solve(rules, batch, effort))
        assert not reasons.ran_out.any()


@pytest.mark.parametrize(
    "rules",
    [
        Rules(4, alphabet(10), repeats=False),
        Rules(5, alphabet(8)),
        Rules(6, alphabet(10)),
        Rules(6, alphabet(9), leading_zero=False),
        Rules(6, alphabet(10), scoring="anywhere"),
        Rules(7, alphabet(8), repeats=False),
        Rules(8, alphabet(4)),
        Rules(6, alphabet(10), feedback="common"),
        Rules(6, alphabet(10), repeats=False, feedback="exact"),
    ],
    ids=lambda rules: f"{rules.length}x{rules.symbols}-{rules.feedback}",
)
def test_the_methods_agree_on_tables_of_many_groups(rules):
    batch = Histories.of(rules, random_histories(0, rules, turns=list(range(15)) * 3))
    found = [method(rules, batch, Effort())[1] for method in (explain, explain_by_solving)]
    assert established(batch, found[0]) == established(batch, found[1])


@pytest.mark.parametrize("feedback", ["pegs", "exact"])
def test_a_thousand_turns(feedback):
    rules, rng = Rules(3, alphabet(3), feedback=feedback), random.Random(0)
    histories = [random_history(rng, rules, 1000, faults) for faults in (0, 3)]
    batch = Histories.of(rules, histories)
    expected = [by_definition(rules, history) for history in histories]
    assert established(batch, explain(rules, batch, Effort())[1]) == expected


def test_a_space_too_large_to_list():
    rules, guess = Rules(12, alphabet(12), feedback="exact"), bytes(12)
    histories = [[(guess, (0,)), (b"\1" * 12, (0,)), (guess, (last,))] for last in (0, 1)]
    batch = Histories.of(rules, histories)
    assert established(batch, explain(rules, batch, Effort(count="unique"))[1]) == [
        {"remaining": [11**12, 10**12, 10**12], "redundant": [0, 2]},
        {"remaining": [11**12, 10**12, 0], "conflict": [0, 2], "suspects": [0, 2]},
    ]


@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize("feedback", ["pegs", "exact"])
def test_the_search_explains_as_the_tables_do(feedback, scoring, monkeypatch):
    efforts = []

    def searched(rules, histories, effort):
        efforts.append(effort)
        return search(rules, histories, effort)

    rules = Rules(6, alphabet(7), feedback=feedback, scoring=scoring)
    batch = Histories.of(rules, random_histories(3, rules, turns=list(range(9)) * 3))
    expected = established(batch, explain(rules, batch, Effort())[1])
    monkeypatch.setattr(solving, "solve", searched)
    monkeypatch.setattr(solving, "MANY_CODES", 50)
    assert established(batch, explain_by_solving(rules, batch, Effort())[1]) == expected
    assert any(effort.many_codes for effort in efforts)
    assert any(2 < effort.count_limit < rules.size for effort in efforts)


def test_a_count_past_int64_is_not_established_but_no_budget_would_help():
    rules = Rules(30, alphabet(10), feedback="exact")
    batch = Histories.of(rules, [[(bytes(30), (0,)), (b"\1" * 30, (29,))]])
    _, reasons = explain(rules, batch, Effort())
    assert established(batch, reasons) == [{"remaining": [-1, 30 * 8], "redundant": []}]
    assert not reasons.ran_out[0]


@pytest.mark.parametrize("feedback", ["pegs", "positional"])
def test_what_is_reported_is_right_wherever_the_budget_ends(feedback, monkeypatch):
    charge_a_second_a_solve(solving, monkeypatch)
    rules = Rules(4, alphabet(4), feedback=feedback)
    histories = random_histories(2, rules, turns=(3, 4, 4, 5))
    batch, truth = Histories.of(rules, histories), [by_definition(rules, h) for h in histories]
    assert {"conflict", "redundant"} <= {name for row in truth for name in row}
    cut_short = []
    for seconds in range(1, 18):
        answers, reasons = explain_by_solving(rules, batch, Effort(budget_seconds=seconds))
        assert plain(answers) == plain(solve(rules, batch, Effort()))
        rows = established(batch, reasons)
        for row, true, ran_out in zip(rows, truth, reasons.ran_out, strict=True):
            assert ran_out == (row != true)
            counts = zip(row.pop("remaining"), true["remaining"], strict=True)
            assert all(count in (-1, right) for count, right in counts)
            assert row.items() <= true.items()
        cut_short.append(reasons.ran_out.sum())
    assert (cut_short[0], cut_short[-1]) == (len(histories), 0)


def test_a_hopeless_puzzle_shares_one_budget_between_all_its_questions(monkeypatch):
    granted = []

    def timed(rules, histories, effort):
        granted.append(effort.budget_seconds)
        return solve(rules, histories, effort)

    rules, effort = Rules(60, alphabet(20)), Effort(budget_seconds=0.2)
    rng = random.Random(0)
    secret, *guesses = (random_string(rng, rules) for _ in range(41))
    batch = Histories.of(rules, [[(guess, score(rules, secret, guess)) for guess in guesses]])
    solve(rules, batch, effort)
    monkeypatch.setattr(solving, "solve", timed)
    answers, reasons = explain(rules, batch, effort)
    assert not answers.exact[0]
    assert reasons.ran_out[0]
    assert established(batch, reasons) == [{"remaining": [-1] * 40}]
    assert sum(granted[1:]) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_an_empty_batch_has_no_reasons(feedback):
    for rules in (Rules(length, alphabet(6), feedback=feedback) for length in (4, 30)):
        answers, reasons = explain(rules, Histories.of(rules, []), Effort())
        assert len(answers.counts) == len(reasons.remaining) == len(reasons.ran_out) == 0
