"""Each method, forced onto small spaces, agrees with the reference."""

import random
from functools import cache
from typing import get_args

import pytest

from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.reference import all_codes, consistent
from mmpipe.engine.search import answers as answering
from mmpipe.engine.search import counting, portfolio
from mmpipe.engine.search.answers import search
from mmpipe.engine.search.marks import solve_marks
from mmpipe.engine.search.portfolio import Order, Search
from mmpipe.engine.search.puzzle import TOO_MANY
from tests.engine.search.puzzles import (
    COUNTED,
    FEEDBACKS,
    any_history,
    finish,
    restated,
    small_puzzles,
    small_rules,
)

every_feedback = pytest.mark.parametrize("feedback", FEEDBACKS)
every_order = pytest.mark.parametrize("order", get_args(Order))


@cache
def solved(feedback):
    puzzles = small_puzzles(feedback, 300)
    return [(rules, history, consistent(rules, history)) for rules, history in puzzles]


def searched(rules, history, **how):
    walk = Search(restated(rules, history), **how)
    finish(walk.run(TOO_MANY))
    return walk.count, [code.tobytes() for code in walk.examples]


@every_feedback
def test_the_puzzles_have_every_kind_of_answer(feedback):
    counts = [min(len(codes), 2) for _, _, codes in solved(feedback)]
    assert min(counts.count(0), counts.count(1), counts.count(2)) >= 10


@every_feedback
@every_order
def test_search_lists_every_code_once(feedback, order):
    for rules, history, codes in solved(feedback):
        count, found = searched(rules, history, order=order, examples=2000, ordered=False)
        assert (count, sorted(found)) == (len(codes), codes), (rules, history)


@every_feedback
@every_order
def test_search_counts_one_node_at_a_time(feedback, order, monkeypatch):
    monkeypatch.setattr(portfolio, "QUOTA", 1)
    for rules, history, codes in solved(feedback):
        count, _ = searched(rules, history, order=order, examples=1, ordered=False)
        assert count == len(codes), (rules, history)


@every_feedback
@every_order
def test_ordered_search_finds_the_first_codes(feedback, order):
    for rules, history, codes in solved(feedback):
        _, found = searched(rules, history, order=order, examples=5, ordered=True)
        assert found == codes[:5], (rules, history)


@every_feedback
@pytest.mark.parametrize("quota", [50, counting.QUOTA])
def test_dynamic_programming_counts(feedback, quota, monkeypatch):
    monkeypatch.setattr(counting, "QUOTA", quota)
    declined = 0
    for rules, history, codes in solved(feedback):
        puzzle = restated(rules, history)
        if counting.least_work(puzzle) > 10**6:
            declined += 1
        else:
            assert finish(counting.count_codes(puzzle)) == len(codes), (rules, history)
    assert declined < 15


def test_dynamic_programming_gives_up_rather_than_pass_its_memory(monkeypatch):
    monkeypatch.setattr(counting, "MOST_ENTRIES", 40)
    counts = [(finish(counting.count_codes(restated(r, h))), len(c)) for r, h, c in solved("pegs")]
    assert all(count in (None, right) for count, right in counts)
    assert 50 < sum(count is None for count, _ in counts) < 250


def test_marks_reduce_to_places_and_tallies():
    for rules, history, codes in solved("positional"):
        puzzle = restated(rules, history)
        places, ranges = puzzle.places.tolist(), list(zip(puzzle.least, puzzle.most, strict=True))
        allowed = [
            code
            for code in all_codes(rules)
            if all(places[symbol] >> position & 1 for position, symbol in enumerate(code))
            and all(least <= code.count(s) <= most for s, (least, most) in enumerate(ranges))
        ]
        assert allowed == codes, (rules, history)


def test_the_table_of_marks_counts_and_lists():
    for rules, history, codes in solved("positional"):
        counts, found = solve_marks(rules, Histories.of(rules, [history]), 0, 2000)
        assert counts.tolist() == [len(codes)], (rules, history)
        assert [code.tobytes() for code in found] == codes, (rules, history)


@every_feedback
@pytest.mark.parametrize("count", ["exact", "unique"])
@pytest.mark.parametrize("examples", [0, 1, 3, 10_000])
def test_the_whole_search(feedback, count, examples):
    for rules, history, codes in solved(feedback):
        answers = search(rules, Histories.of(rules, [history]), Effort(examples, count))
        cut = count == "unique" and len(codes) >= 2
        assert answers.counts.tolist() == [2 if cut else len(codes)], (rules, history)
        assert (answers.exact[0], answers.ran_out[0]) == (not cut, False), (rules, history)
        assert answers.codes(0) == codes[:examples], (rules, history)


@pytest.mark.parametrize("feedback", COUNTED)
@pytest.mark.parametrize(
    ("quota", "fewest", "most"), [(0, 1800, 1800), (2000, 100, 1700), (10**9, 0, 0)]
)
def test_a_batch_leaves_the_kernel_only_when_a_quota_is_spent(
    feedback, quota, fewest, most, monkeypatch
):
    handed_over, solve = [], portfolio.Portfolio.solve
    monkeypatch.setattr(portfolio.Portfolio, "solve", lambda p: handed_over.append(p) or solve(p))
    monkeypatch.setattr(answering, "QUOTA", quota)
    monkeypatch.setattr(answering, "QUOTA_FOR_A_CALL", 20_000)
    rng = random.Random(feedback)
    for _ in range(30):
        rules = small_rules(rng, feedback, most_codes=400)
        histories = [any_history(rng, rules) for _ in range(20)]
        batch, truth = Histories.of(rules, histories), [consistent(rules, h) for h in histories]
        counted, listed, first = (
            search(rules, batch, effort) for effort in (Effort(0), Effort(401), Effort(3, "unique"))
        )
        assert counted.counts.tolist() == listed.counts.tolist() == list(map(len, truth))
        assert counted.exact.all()
        for puzzle, codes in enumerate(truth):
            assert (listed.codes(puzzle), first.codes(puzzle)) == (codes, codes[:3])
    assert fewest <= len(handed_over) <= most


@every_feedback
@pytest.mark.parametrize("examples", [0, 3])
def test_a_close_race(feedback, examples, monkeypatch):
    """With no head start and the shortest slices, any method may win, in either round."""
    monkeypatch.setattr(portfolio, "HEAD_START", 0)
    monkeypatch.setattr(portfolio, "QUOTA", 1)
    for rules, history, codes in solved(feedback):
        result = portfolio.Portfolio(
            restated(rules, history), Effort(examples), ordered=True
        ).solve()
        assert result[:3] == (len(codes), True, False), (rules, history)
        assert [code.tobytes() for code in result.examples] == codes[:examples], (rules, history)
