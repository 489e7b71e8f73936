"""Answers, options and keys are graded by their definitions, however they are written."""

import random
from collections import Counter

import pytest

from mmpipe.engine.reference import all_codes, consistent
from mmpipe.read.wordlist import load_rules
from tests.results.games import RULES, any_code, games, run, turns

FIELDS = {"fields": {name: name for name in ("answer", "options", "key")}}


@pytest.mark.parametrize("written", RULES, ids=str)
def test_the_columns_equal_their_definitions(tmp_path, written):
    rules, rng, records, expected = load_rules(written), random.Random(1), [], []
    legal = set(all_codes(rules))
    for secret, history in games(written):
        fitting = consistent(rules, history)
        options = [any_code(rng) for _ in range(rng.randrange(3))]
        options.insert(key := rng.randrange(len(options) + 1), secret)
        answer = rng.choice([secret, any_code(rng), None])
        records.append(
            {
                "history": turns(rules, history),
                "answer": answer and rules.format_code(answer),
                "options": list(map(rules.format_code, options)),
                "key": rng.choice([key, "ABC"[key]]),
            }
        )
        verdict = "right" if answer in fitting else "wrong" if answer in legal else "illegal"
        fit = [option in fitting for option in options]
        expected.append((verdict if answer else "missing", fit, fit[key] and sum(fit) == 1))
    summary, rows = run(tmp_path, records, written, input=FIELDS)
    assert [(r["answer_verdict"], r["options_fit"], r["key_ok"]) for r in rows] == expected
    assert Counter(summary.answers) == Counter(verdict for verdict, _, _ in expected)
    assert 0 < summary.wrong_key == sum(not ok for _, _, ok in expected) < len(rows)


PUZZLE = {"history": [["0456", 1, 0]], "options": ["0123", "0456", "1234"], "key": "A"}
PUZZLE["answer"] = "A"


def graded(folder, column, changes):
    _, rows = run(folder, [PUZZLE | change for change in changes], "bulls-and-cows", input=FIELDS)
    return [row[column] for row in rows]


def test_answers_as_people_write_them(tmp_path):
    answers = {
        "right": ["0789", 123, " 0 1 2 3 ", [0, 1, 2, 3], "A", "(a)", "A."],
        "wrong": ["0456", "B"],
        "illegal": ["0011", "012", "D", "no idea", True, {"code": "0123"}, 1.5],
        "missing": [None, "", "  "],
    }
    cases = [(verdict, answer) for verdict, each in answers.items() for answer in each]
    verdicts = graded(tmp_path, "answer_verdict", [{"answer": answer} for _, answer in cases])
    assert verdicts == [verdict for verdict, _ in cases]


def test_options_as_people_write_them(tmp_path):
    forms = [[123, 456], '["0123", "0456"]', {"B": "0456", "A": "0123"}, ["A) 0123", "B) 0456"]]
    assert graded(tmp_path, "options_fit", [{"options": o} for o in forms]) == [[True, False]] * 4


def test_a_key_that_names_no_option_is_wrong_and_no_key_is_not(tmp_path):
    changes = [{"key": key} for key in ("a", "0", 0, "D", 3, -1, "first", None)]
    changes.append({"options": "none"})
    assert graded(tmp_path, "key_ok", changes) == [True] * 3 + [False] * 4 + [None, False]


def test_a_wrong_answer_is_no_fault_but_a_wrong_key_is(tmp_path):
    records = [PUZZLE | {"answer": "0456", "secret": "0123"}, {"answer": "0123"}]
    summary, rows = run(tmp_path, records[:1], "bulls-and-cows", input=FIELDS, fail_on="faulty")
    assert (summary.passed, summary.answers["wrong"], rows[0]["secret_ok"]) == (True, 1, True)
    records[0]["key"] = "B"
    summary, rows = run(tmp_path, records, "bulls-and-cows", input=FIELDS, fail_on="wrong_key")
    assert (summary.faulty, [gate.gate for gate in summary.tripped]) == (2, ["wrong_key"])
    assert rows[1]["answer_verdict"] is None


def test_a_field_is_read_only_when_it_is_mapped(tmp_path):
    summary, (row,) = run(tmp_path, [PUZZLE | {"answer": 1, "split": 2}], "bulls-and-cows")
    assert not {"answer_verdict", "options_fit", "key_ok", "split"} & set(row)
    assert (summary.answers, summary.wrong_key, summary.play) == (None, None, None)


def test_an_answer_that_its_pattern_had_no_time_to_find_is_not_graded(tmp_path):
    fields = {"answer": "regexp_extract(reply, '^(?:a|aa)+?(a*)*\\1$')"}
    records = [PUZZLE | {"reply": "a" * 200 + "!"}]
    settings = {"input": {"fields": fields}, "verify": {"budget_seconds": 0.1}}
    _, (row,) = run(tmp_path, records, "bulls-and-cows", **settings)
    assert (row["verdict"], row["answer_verdict"]) == ("invalid", None)
    assert "backtracks" in row["error"]
