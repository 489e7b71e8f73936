import pytest

from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.expressions import Interpreter, check_expression
from mmpipe.read.query import Query

RECORD = {
    "text": "a is placed. b is missing.",
    "config": '{"repeats": true, "inner": "[1, 2]"}',
    "turns": "[['AABB', 1], ['ABCD', 2]]",
    "note": "[INFO] started",
    "cut": '{"repeats": tr',
    "n": "3",
    "wide": {"G10": "c", "g2": "b", "s2": 0, "g3": "", "s3": None, "s4": 1, "g2x": "z"},
    "rows": [
        {"word": "FALSE", "ok": "True", "step": "0"},
        {"word": "crane", "ok": "False", "step": "10"},
    ],
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("zip(rows[].word, turns[*][1])", [["FALSE", 1], ["crane", 2]]),
        ("zip(gone, gone)", None),
        ("numbered(wide, 'g#', 's#')", [["b", 0], [None, 1], ["c", None]]),
        ("numbered(gone, 'g#')", None),
        (r"regexp_extract(text, 'is (\w+)')", "placed"),
        (r"regexp_extract(text, 'b is \w+')", "b is missing"),
        ("regexp_extract(text, 'z')", None),
        ("regexp_extract(gone, 'z')", None),
        (r"regexp_extract_all(text, 'is (\w+)')", ["placed", "missing"]),
        (r"regexp_replace(text, '(\w) is \w+\.', '\1')", "a b"),
        ("split(text, '. ')", ["a is placed", "b is missing."]),
        ("split(rows[1].word, '')", list("crane")),
        ("sequence(`1`, n)", [1, 2, 3]),
        ("{repeats: config.repeats}", {"repeats": True}),
        ("config.inner[1]", 2),
        ("turns[*] || `[]`", [["AABB", 1], ["ABCD", 2]]),
        ("turns[1:]", [["ABCD", 2]]),
        ("length(turns)", 2),
        ("keys(config)", ["repeats", "inner"]),
        ("contains(config, 'rep')", True),
        ("note.text || note", "[INFO] started"),
        ("rows[?ok].word", ["FALSE"]),
        ("rows[?!ok].word", ["crane"]),
        ("rows[?ok == `false`].word", ["crane"]),
        ("rows[?step > `9`].word", ["crane"]),
        ("rows[?word].word", ["FALSE", "crane"]),
        ("rows[].word | [?@]", ["FALSE", "crane"]),
    ],
)
def test_values(expression, expected):
    assert Query(expression).find(RECORD) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("zip(rows, `[1]`)", "lists of one length, not of 2 and 1"),
        ("numbered(wide, 'g')", "# for the number"),
        ("zip(rows, gone)", "takes lists, not null"),
        ("{repeats: cut.repeats}", "not valid JSON"),
        ("sequence(`1`, `10000000000`)", "at most 10,000"),
        ("sequence(`1`, text)", "whole numbers"),
        (r"regexp_replace(text, 'a', '\2')", "replacement"),
        ("regexp_extract(text, to_string('('))", "not a regular expression"),
    ],
)
def test_a_failure_is_a_fault_of_the_record(expression, message):
    with pytest.raises(Invalid, match=message):
        Query(expression).find(RECORD)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("regex_extract(a, 'b')", "did you mean 'regexp_extract'"),
        ("split(a)", "takes 2 arguments, not 1"),
        ("regexp_extract(a, '(')", "not a regular expression"),
    ],
)
def test_what_no_record_could_satisfy_is_refused_at_once(expression, message):
    with pytest.raises(ValueError, match=message):
        check_expression(expression)


def test_variables_reach_any_depth_but_yield_to_a_field():
    interpreter = Interpreter(1)
    interpreter.variables = {"_source": "a.jsonl"}
    assert Query("rows[]._source", interpreter).find(RECORD) == ["a.jsonl"] * 2
    assert Query("_source.id", interpreter).find({"_source": {"id": 7}}) == 7


def test_a_function_that_backtracks_is_stopped():
    with pytest.raises(Invalid, match="probably backtracks"):
        Query("regexp_extract(a, '(a|aa)+$')", Interpreter(0.05)).find({"a": "a" * 80 + "b"})
