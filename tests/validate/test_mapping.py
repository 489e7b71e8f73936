import json

import pytest

from mmpipe import ConfigError
from mmpipe.config.input import InputConfig
from mmpipe.parsing.sections import checked
from tests.read.helpers import TURN, column, lines, results

PATTERN = r"(?P<guess>[A-F]+): (?P<black>\d)S (?P<white>\d)B"


def one(record, **settings):
    (row,) = results(json.dumps(record), **settings)
    return row


@pytest.mark.parametrize(
    "history", ["[AABB: 1S 2B], [FFFF: 0S 0B]", ["AABB: 1S 2B", "FFFF: 0S 0B"]]
)
def test_a_pattern_finds_turns_in_text(history):
    assert column(one({"history": history}, pattern=PATTERN)["history"], "guess") == [
        "AABB",
        "FFFF",
    ]


def test_a_pattern_that_finds_nothing_is_an_error_unless_declared():
    assert "input.empty_ok" in one({"history": "no hints"}, pattern=PATTERN)["error"]
    assert one({"history": "no hints"}, pattern=PATTERN, empty_ok=True)["count"] == 1296


def test_text_without_a_pattern_names_the_setting():
    assert "input.pattern" in one({"history": "AABB: 1S 2B"})["error"]
    assert "input.pattern" in one({"history": "[AABB: 1S 2B]"})["error"]


def test_a_missing_field_lists_those_there_are():
    row = one({"id": 3, "hints": []}, fields={"history": "hint"})
    assert (row["id"], row["error_code"]) == ("3", "missing_field")
    assert row["error"] == "input.fields.history (hint) finds nothing: the record has 'id', 'hints'"


def test_an_expression_that_fails_spoils_one_record():
    records = [{"history": [], "tag": "ab"}, {"history": [], "tag": 7}]
    rows = results(lines(records), fields={"id": "length(tag)"})
    assert column(rows, "id", "error_code") == [("2", None), (None, "bad_field")]


@pytest.mark.parametrize("copies", [1, 60])
def test_kept_fields_are_text(copies):
    record = {"history": [TURN], "a b": "x", "n": 1, "f": 1.0, "m": {"k": [True]}, "id": 2.0}
    rows = results(lines([record] * copies), keep=["a b", "n", "f", "m", "m.k", "gone"])
    extra = {"a b": "x", "n": "1", "f": "1.0", "m": '{"k": [true]}', "m.k": "[true]", "gone": None}
    assert column(rows, "id", "extra") == [("2", extra)] * copies


def test_labels_are_checked():
    impossible = [{"guess": "ABCD", "exact": 3, "misplaced": 1}]
    records = [{"history": h, "expected": e} for h in ([], impossible) for e in (True, False, None)]
    assert column(results(lines(records)), "expected_ok") == [True, False, None, False, True, None]


def test_a_record_without_rules_is_invalid():
    assert one({"history": []}, rules=None)["error_code"] == "bad_rules"


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "(?P<guess>.)"}, "needs the named groups"),
        ({"pattern": "(?P<guess>.)(?P<exat>.)"}, "did you mean 'exact'"),
        ({"fields": {"history": "my turns"}}, 'fields.history: .*needs "quotes"'),
        ({"encoding": "latin-99"}, "unknown encoding"),
    ],
)
def test_wrong_settings(reading, message):
    with pytest.raises(ConfigError, match=message):
        checked(InputConfig, reading)
