"""Spaces that the reference cannot list: known counts, planted secrets, budgets and batches."""

import json
import math
import random
import time
from dataclasses import replace
from itertools import count as count_up
from pathlib import Path

import numpy as np
import pytest

from mmpipe.engine import budget
from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.reference import fits
from mmpipe.engine.search import answers as answering
from mmpipe.engine.search import portfolio
from mmpipe.engine.search.answers import search
from mmpipe.engine.search.counting import count_codes
from mmpipe.engine.search.portfolio import Search
from mmpipe.engine.search.puzzle import TOO_MANY
from mmpipe.errors import RunError
from mmpipe.game.record import read_record
from mmpipe.game.rules import ABSENT, MISPLACED
from mmpipe.game.scoring import score
from mmpipe.read.wordlist import load_rules
from tests.engine.search.puzzles import (
    COUNTED,
    FEEDBACKS,
    any_history,
    finish,
    make_rules,
    planted,
    restated,
)

CASES = [
    json.loads(line)
    for name in ("large", "published")
    for line in (Path(__file__).parents[2] / "cases" / f"{name}.jsonl").read_text().splitlines()
]
NO_HURRY = Effort(budget_seconds=600)


def solve(rules, history, effort=NO_HURRY):
    """(count, exact, ran_out, examples)"""
    answers = search(rules, Histories.of(rules, [history]), effort)
    return answers.counts[0], answers.exact[0], answers.ran_out[0], answers.codes(0)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves a second whenever it is read, so a budget is a number of slices."""
    ticks = count_up()
    monkeypatch.setattr(budget, "clock", lambda: next(ticks))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_known_counts(case):
    rules = load_rules(case["rules"])
    count, exact, _, codes = solve(rules, read_record({"history": case["history"]}, rules).history)
    assert (count, exact) == (case["expect"]["count"], True)
    if case["expect"].get("first"):
        assert rules.format_code(codes[0]) == case["expect"]["first"]


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize(("length", "symbols", "turns"), [(7, 8, 5), (9, 9, 9), (4, 40, 6)])
def test_searching_and_counting_agree(length, symbols, turns, repeats, feedback):
    rules = make_rules(length, symbols, repeats=repeats, leading_zero=False, feedback=feedback)
    rng = random.Random(rules.json)
    for _ in range(5):
        puzzle = restated(rules, planted(rng, rules, turns)[1])
        walk = Search(puzzle, "profiles", examples=0, ordered=False)
        finish(walk.run(TOO_MANY))
        assert walk.count == finish(count_codes(puzzle)) > 0


@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize("feedback", ["pegs", "exact", "positional"])
@pytest.mark.parametrize(
    ("length", "symbols", "turns", "repeats"),
    [(64, 255, 1000, True), (64, 255, 1000, False), (64, 2, 70, True), (60, 20, 400, True)],
)
def test_a_planted_secret_is_found(length, symbols, turns, repeats, feedback, scoring):
    rules = make_rules(length, symbols, repeats=repeats, feedback=feedback, scoring=scoring)
    secret, history = planted(random.Random(rules.json), rules, turns)
    count, exact, ran_out, codes = solve(rules, history, replace(NO_HURRY, examples=10_000))
    assert (exact, ran_out, len(set(codes))) == (True, False, min(count, 10_000))
    if count > len(codes):  # the secret need not be listed, until a last turn gives it away
        won = secret, score(rules, secret, secret)
        codes = solve(rules, [*history[:-1], won])[3]
    assert secret in codes


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize(
    ("length", "symbols", "repeats"),
    [
        (62, 2, True),
        (63, 2, True),
        (64, 2, True),
        (20, 20, False),
        (21, 21, False),
        (8, 255, False),
    ],
)
def test_a_count_past_int64_stops_there(length, symbols, repeats, feedback):
    rules = make_rules(length, symbols, repeats=repeats, feedback=feedback)
    expected = min(rules.size, TOO_MANY)
    assert solve(rules, [])[:3] == (expected, rules.size < TOO_MANY, False)
    assert finish(count_codes(restated(rules, []))) == expected


@pytest.mark.parametrize("exact", [1, 20, 32, 55, 60, 64])
def test_counts_near_the_top_of_int64_are_exact(exact):
    for symbols in (2, 3, 255):
        rules = make_rules(64, symbols, feedback="exact")
        codes = math.comb(64, exact) * (symbols - 1) ** (64 - exact)
        assert finish(count_codes(restated(rules, [(bytes(64), (exact,))]))) == min(codes, TOO_MANY)


def test_marks_too_wide_for_the_table_keep_their_place_in_a_batch():
    rules = make_rules(14, 15, feedback="positional")
    guess = bytes(range(14))
    none_there, all_astray = [(guess, (ABSENT,) * 14)], [(guess, (MISPLACED,) * 14)]
    answers = search(rules, Histories.of(rules, [none_there, all_astray, none_there]), NO_HURRY)
    derangements = round(math.factorial(14) / math.e)
    assert answers.counts.tolist() == [1, derangements, 1]
    assert answers.codes(0) == answers.codes(2) == [bytes([14] * 14)]


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_answers_depend_on_neither_the_batch_nor_the_budget_nor_the_count(feedback):
    rules, rng = make_rules(9, 9, feedback=feedback), random.Random(feedback)
    histories = [any_history(rng, rules) for _ in range(30)]
    together = search(rules, Histories.of(rules, histories), NO_HURRY)
    for puzzle, history in enumerate(histories):
        alone = solve(rules, history, Effort(budget_seconds=900))
        assert alone == (together.counts[puzzle], True, False, together.codes(puzzle))
        assert solve(rules, history, replace(NO_HURRY, count="unique"))[3] == alone[3]


@pytest.mark.usefixtures("ticking")
def test_a_known_count_comes_with_examples():
    rules = load_rules({"length": 19, "alphabet": "ABCDEFGHIJ", "feedback": "common"})
    written = {"IIHCIGCAIDFGDJFCFBE": 16, "JEDGDHHEIHFCIEJJJEJ": 11}
    history = read_record({"history": written}, rules).history
    count, exact, ran_out, codes = solve(rules, history, Effort(budget_seconds=1000))
    assert (count, exact, ran_out, len(set(codes))) == (71439657835946400, True, False, 3)


@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize("scoring", ["standard", "anywhere"])
@pytest.mark.parametrize("feedback", COUNTED)
def test_a_few_turns_need_only_a_few_slices_for_their_examples(feedback, scoring):
    rng = random.Random(feedback + scoring)
    for _ in range(150):
        length, symbols = rng.randint(12, 64), rng.choice([3, 6, 10, 16, 26, 62])
        rules = make_rules(
            length,
            symbols,
            repeats=length > symbols or rng.random() < 0.5,
            leading_zero=rng.random() < 0.5,
            feedback=feedback,
            scoring=scoring,
        )
        _, history = planted(rng, rules, rng.randint(1, 3))
        _, _, ran_out, codes = solve(rules, history, Effort(count="unique", budget_seconds=200))
        assert (ran_out, len(set(codes))) == (False, 3), (rules, history)


def test_an_empty_batch():
    rules = make_rules(20, 8)
    answers = search(rules, Histories.of(rules, []), NO_HURRY)
    assert (answers.counts.shape, answers.examples.shape) == ((0,), (0, 20))


@pytest.mark.usefixtures("ticking")
def test_a_growing_budget_gives_unknown_then_a_lower_bound_then_the_count(monkeypatch):
    monkeypatch.setattr(answering, "QUOTA", 0)
    rules = make_rules(22, 8)
    _, history = planted(random.Random(7), rules, 18)
    truth, *_ = solve(rules, history, Effort(budget_seconds=math.inf))
    seen = []
    for slices in [0, *(2**power for power in range(13))]:
        count, exact, ran_out, codes = solve(rules, history, Effort(budget_seconds=slices))
        assert count == truth if exact else (ran_out and len(codes) <= count <= truth)
        assert all(fits(rules, code, history) for code in codes)
        seen.append("count" if exact else "bound" if count else "unknown")
    assert list(dict.fromkeys(seen)) == ["unknown", "bound", "count"]


@pytest.mark.usefixtures("ticking")
def test_counting_that_began_in_the_first_round_goes_on_in_the_second(monkeypatch):
    monkeypatch.setattr(portfolio, "HEAD_START", 0)
    monkeypatch.setattr(portfolio, "QUOTA", 1)
    monkeypatch.setattr(answering, "QUOTA", 0)
    rules = make_rules(16, 10, feedback="exact")
    _, history = planted(random.Random(1), rules, 6)
    assert solve(rules, history, Effort(budget_seconds=5000))[1:3] == (True, False)


@pytest.mark.parametrize(
    ("length", "symbols", "turns", "feedback"),
    [(60, 20, 40, "pegs"), (60, 20, 4, "pegs"), (64, 255, 100, "pegs"), (64, 255, 60, "common")],
)
def test_work_comes_in_slices_so_that_a_budget_holds(length, symbols, turns, feedback):
    rules = make_rules(length, symbols, feedback=feedback)
    _, history = planted(random.Random(1), rules, turns)
    solve(rules, history, Effort(budget_seconds=0.3))  # whatever this needs is now compiled
    began = time.process_time()
    _, exact, ran_out, _ = solve(rules, history, Effort(budget_seconds=0.2))
    assert (exact, ran_out) == (False, True)
    assert time.process_time() - began < 1.0


@pytest.mark.parametrize(
    "code", [b"\1\2\3", b"\1\4\4", b"\0\2\4"], ids=["wrong score", "repeat", "leading zero"]
)
def test_an_example_that_does_not_fit_is_an_error(code, monkeypatch):
    rules = make_rules(3, 10, repeats=False, leading_zero=False, feedback="exact")
    examples = np.frombuffer(bytearray(b"\1\5\6" + code), np.uint8).reshape(2, 3)
    monkeypatch.setattr(answering, "QUOTA", 0)
    monkeypatch.setattr(
        answering.Portfolio, "solve", lambda _: portfolio.SearchResult(2, True, False, examples)
    )
    with pytest.raises(RunError, match="does not fit"):
        solve(rules, [(b"\1\2\3", (1,))])
