import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmpipe.engine import solve as solving
from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.filters import kernels
from mmpipe.engine.filters.kernels import sweep
from mmpipe.engine.filters.tables import table_for
from mmpipe.engine.reference import consistent
from mmpipe.engine.rescore import score_all
from mmpipe.engine.search.answers import search
from mmpipe.engine.solve import estimate_seconds, scan, solve
from mmpipe.game.record import read_record
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.rules import Rules
from tests.engine.games import (
    FEEDBACKS,
    alphabet,
    random_histories,
    random_history,
    random_rules,
    random_string,
    with_words,
)

PUBLISHED = Path(__file__).parents[1] / "cases" / "published.jsonl"


def by_table(rules, histories, effort):
    return sweep(table_for(rules).build(rules), histories, effort.examples)


def plain(answers):
    columns = answers.counts, answers.exact, answers.ran_out
    examples = map(answers.codes, range(len(answers.counts)))
    return list(zip(*(column.tolist() for column in columns), examples, strict=True))


def assert_as_reference(method, rules, histories, examples=(0, 1, 3, 8, 9, 40, 10_000)):
    fitting = [consistent(rules, history) for history in histories]
    for most in examples:
        answers = method(rules, Histories.of(rules, histories), Effort(examples=most))
        assert plain(answers) == [(len(codes), True, False, codes[:most]) for codes in fitting]


@pytest.mark.parametrize("feedback", ["pegs", "exact", "common"])
@pytest.mark.parametrize("seed", range(25))
def test_a_table_of_all_codes_equals_the_reference(seed, feedback):
    rules = random_rules(f"{seed}{feedback}", feedback)
    assert_as_reference(by_table, rules, random_histories(seed, rules))


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("method", [by_table, scan])
def test_a_word_list_equals_the_reference(method, seed, feedback, monkeypatch):
    monkeypatch.setattr(solving, "MOST_WORDS_AT_ONCE", 200)
    rules = random_rules(f"{seed}{feedback}", feedback, most_codes=1500, listed=True)
    assert_as_reference(method, rules, random_histories(seed, rules), examples=(0, 3, 300))


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize(("length", "symbols"), [(64, 2), (63, 255), (17, 3)])
def test_words_may_be_as_long_and_wide_as_the_rules_allow(length, symbols, feedback):
    rng, rules = random.Random(1), Rules(length, alphabet(symbols), feedback=feedback)
    same = [bytes([symbol] * length) for symbol in (0, symbols - 1)]
    rules = with_words(rules, same + [random_string(rng, rules) for _ in range(1030)])
    won = {"positional": (2,) * length, "pegs": (length, 0)}.get(feedback, (length,))
    histories = [[(same[1], won)], *random_histories(0, rules, turns=(1, 2))]
    assert_as_reference(by_table, rules, histories, examples=[3])


@pytest.mark.parametrize("feedback", ["pegs", "exact", "common"])
def test_a_list_of_every_code_is_as_good_as_no_list(feedback):
    rules = Rules(6, alphabet(9), feedback=feedback)  # enough words for three groups
    listed = replace(rules, words=np.indices([9] * 6, np.uint8).reshape(6, -1).T.tobytes())
    batch, effort = Histories.of(rules, random_histories(0, rules)), Effort(examples=20)
    assert plain(solve(listed, batch, effort)) == plain(solve(rules, batch, effort))


@pytest.mark.parametrize(
    "rules",
    [
        Rules(4, alphabet(10), leading_zero=False),
        Rules(4, alphabet(13)),
        Rules(6, alphabet(10)),
        Rules(6, alphabet(10), repeats=False, leading_zero=False, feedback="exact"),
        Rules(7, alphabet(7), repeats=False, leading_zero=False),
        Rules(7, alphabet(5), leading_zero=False, scoring="anywhere"),
        Rules(5, alphabet(12), feedback="common"),
        Rules(15, alphabet(2)),
        Rules(19, alphabet(2), feedback="exact"),
        Rules(2, alphabet(255), leading_zero=False),
        Rules(2, alphabet(255), repeats=False, feedback="exact"),
        Rules(3, alphabet(40), feedback="exact"),
    ],
    ids=lambda rules: f"{rules.length}x{rules.symbols}-{rules.feedback}",
)
def test_tables_of_many_groups_and_pages_equal_scoring_every_code(rules):
    codes = np.indices([rules.symbols] * rules.length, np.uint8).reshape(rules.length, -1).T
    codes = codes[codes[:, 0] != rules.banned_first]
    if not rules.repeats:
        codes = codes[np.diff(np.sort(codes)).all(axis=1)]
    histories, expected = random_histories(0, rules, turns=(0, 1, 2, 3, 4, 7, 11)), []
    for history in histories:
        left = np.ascontiguousarray(codes)
        for guess, score in history:
            guesses = np.tile(np.frombuffer(guess, np.uint8), (len(left), 1))
            scores = score_all(rules, left, np.arange(len(left) + 1), guesses)
            left = left[(scores == score).all(axis=1)]
        expected.append((len(left), True, False, [code.tobytes() for code in left[:300]]))
    assert plain(by_table(rules, Histories.of(rules, histories), Effort(examples=300))) == expected


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_the_last_of_a_thousand_turns_counts(feedback):
    rules = random_rules(3, feedback, most_codes=100, listed=feedback == "positional")
    rng = random.Random(0)
    first, *_, last = history = random_history(rng, rules, 1000)
    histories = [history, [first] * 999 + [last], random_history(rng, rules, 1000, faults=1)]
    assert_as_reference(solve, rules, histories, examples=[3])


@pytest.mark.parametrize("count", ["exact", "unique"])
@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_answers_depend_on_neither_the_method_nor_the_batch(feedback, count):
    for seed in range(4):
        rules, effort = random_rules(seed, feedback), Effort(examples=4, count=count)
        histories = random_histories(seed, rules)
        together = plain(solve(rules, Histories.of(rules, histories), effort))
        assert together == plain(search(rules, Histories.of(rules, histories), effort))
        alone = [solve(rules, Histories.of(rules, [history]), effort) for history in histories]
        assert together == [row for answers in alone for row in plain(answers)]


def test_count_unique_stops_at_two_and_keeps_the_examples():
    rules = Rules(2, alphabet(2))
    histories = [[], [(b"\0\0", (1, 0))], [(b"\0\1", (2, 0))], [(b"\0\1", (1, 1))]]
    assert plain(solve(rules, Histories.of(rules, histories), Effort(count="unique"))) == [
        (2, False, False, [b"\0\0", b"\0\1", b"\1\0"]),
        (2, False, False, [b"\0\1", b"\1\0"]),
        (1, True, False, [b"\0\1"]),
        (0, True, False, []),
    ]


@pytest.mark.parametrize("examples", [0, 3, 50])
def test_a_batch_that_takes_several_calls_loses_nothing(examples, monkeypatch):
    monkeypatch.setattr(kernels, "EXAMPLES_PER_CALL", 60)
    rules = Rules(6, alphabet(10))
    histories, effort = random_histories(0, rules, turns=[8, 3, 12] * 200), Effort(examples)
    alone = [
        plain(solve(rules, Histories.of(rules, [history]), effort))[0] for history in histories
    ]
    assert plain(solve(rules, Histories.of(rules, histories), effort)) == alone


@pytest.mark.parametrize("preset", PRESETS)
def test_an_empty_batch_has_no_answers(preset):
    answers = solve(PRESETS[preset], Histories.of(PRESETS[preset], []), Effort())
    assert plain(answers) == []
    assert answers.examples.shape == (0, PRESETS[preset].length)


def test_a_scan_out_of_time_gives_a_lower_bound(monkeypatch):
    monkeypatch.setattr(solving, "MOST_WORDS_AT_ONCE", 2)
    rules = with_words(Rules(1, alphabet(5)), [bytes([symbol]) for symbol in range(5)])
    answers = scan(rules, Histories.of(rules, [[]]), Effort(budget_seconds=0))
    assert plain(answers) == [(2, False, True, [b"\0", b"\1"])]


@pytest.mark.parametrize(
    "case", list(map(json.loads, PUBLISHED.read_bytes().splitlines())), ids=lambda case: case["id"]
)
def test_published_puzzles(case):
    record = read_record(case, None)
    answers = solve(record.rules, Histories.of(record.rules, [record.history]), Effort(examples=1))
    first = next(map(record.rules.format_code, answers.codes(0)), None)
    assert answers.exact[0]
    assert (answers.counts[0], first) == (case["expect"]["count"], case["expect"]["first"])


def test_harder_games_are_expected_to_take_longer():
    easiest_first = ["mastermind", "super-mastermind", "six-digit", "number-mind"]
    games = [*(PRESETS[name] for name in easiest_first), Rules(64, alphabet(255))]
    seconds = [estimate_seconds(rules) for rules in games]
    assert 0 < seconds[0] < seconds[1] < seconds[2] < seconds[3] < seconds[4] <= 10
