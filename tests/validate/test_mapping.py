import json
from pathlib import Path

import pytest

from mmpipe import ConfigError
from mmpipe.config.input import InputConfig
from mmpipe.parsing.settings import checked
from mmpipe.read.batch import Batch, ObjectDecoder
from mmpipe.validate.batches import validate_batch
from mmpipe.validate.mapping import Mapper
from tests.read.helpers import TURN, column, lines, results, spec_of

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


def test_a_missing_side_of_a_score_is_zero():
    pattern = r"(?P<guess>[A-F]{4}):(?: (?P<bulls>\w+) in)?(?: (?P<cows>\w+) out)?"
    row = one({"history": "AABB: one in; CCDD: 2 out"}, pattern=pattern)
    assert column(row["history"], "exact", "misplaced") == [(1, 0), (0, 2)]
    assert "no score" in one({"history": "AABB: lost"}, pattern=pattern)["error"]


def test_the_documented_pattern_keeps_turns_with_no_pegs_and_is_linear():
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    (pattern,) = (text for text in page.split("`") if "(?P<guess>" in text)
    text = "x" * 300_000 + "\nFFFF ->\nEEEE -> \r\nAABB -> oxx"
    row = one({"history": text}, pattern=pattern)
    assert column(row["history"], "exact", "misplaced") == [(0, 0), (0, 0), (1, 2)]


def test_a_pattern_that_backtracks_costs_only_its_record():
    texts = ["AABB: oxx", "A" * 80 + "!: o", "AABB: oxx"]
    rows = results(
        lines({"history": text} for text in texts),
        pattern=r"(?P<guess>(?:A|AA|B)+)\s*[:;] (?P<feedback>\w+)",
        verify={"budget_seconds": 1},
    )
    assert column(rows, "count") == [36, None, 36]
    assert "probably backtracks" in rows[1]["error"]


def test_a_malformed_line_keeps_its_folders_fields():
    data = lines([{"history": [], "level": "own"}, {"history": [], "level": None}]) + "{oops\n"
    rows = results(data, "level=hard/a.jsonl", keep=["level", "_source"])
    assert column(column(rows, "extra"), "level") == ["own", "hard", "hard"]
    assert rows[2]["extra"]["_source"] == "level=hard/a.jsonl"


def test_a_rejected_record_holds_no_frames():
    batch = Batch.numbered(ObjectDecoder([{"history": [["AABB", "?"]]}, {"history": "[1,"}]), 0, 2)
    faults = [each.fault for each in validate_batch(batch, Mapper(spec_of()), True).rejected]
    assert [(f.__traceback__, f.__context__) for f in faults] == [(None, None)] * 2
