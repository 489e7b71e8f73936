"""Mistakes that leave every record valid must be warned of, and sound records must not."""

import io
import json
from itertools import permutations

import pytest

from mmpipe.results.files import verify_file
from mmpipe.validate.observations import Observations
from tests.read.helpers import TURN, games, lines, results, spec_of

LISTED = {"preset": "wordle", "codes": ["plank", "blank", "level"]}
CLUE = {"history": [["crane", "--GG-"]]}
HEADER = "id,guess,black,white\n"


def observed(files, spec):
    return [
        batch.observations
        for name, text in files.items()
        for batch in verify_file(io.BytesIO(text.encode()), name, spec)
    ]


def total(parts):
    seen = Observations()
    for part in parts:
        seen.add(Observations.model_validate_json(part.model_dump_json()))
    return seen


def warnings(files, **settings):
    files = files if isinstance(files, dict) else {"a.jsonl": lines(files)}
    spec = spec_of(**settings)
    return list(total(observed(files, spec)).warnings(spec))


@pytest.mark.parametrize("validation", ["fast", "every-row"])
@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [
        (
            games(3),
            {"fields": {"secret": "answer"}},
            "input.fields.secret ('answer') finds nothing",
        ),
        (games(3), {"fields": {"id": "name"}}, "input.fields.id ('name') finds nothing"),
        (games(3), {"fields": {"answer": "reply"}}, "input.fields.answer ('reply') finds nothing"),
        (games(3), {"keep": ["model"]}, "output.keep ('model') finds nothing"),
        (games(3), {"fields": {"rules": "{length: size}"}}, "'length' is null in every record"),
        (games(3), {"fields": {"history": "history[?parsed]"}}, "none of the 3 valid records"),
        ([*games(300), {"history": [], "Expected": True}], {}, "write Expected in input.fields."),
        ([*games(3), *games(3)[2:]], {}, "'g2' repeats in neighbouring records (a.jsonl, row 4)"),
        ([CLUE | {"rules": "wordle"}], {"rules": LISTED}, "1 record names a preset"),
        ([{"history": [[123, 0, 0]] * 20}], {"rules": "bulls-and-cows"}, "check rules.length"),
        ({"a.csv": HEADER + "1,AABB,1,2\n2,AABB,1,2\n"}, {}, "set input.fields.id"),
        *(
            ({"a.csv": HEADER + "gé,AABB,1,2\n" * 2 + f"{id},FFFF,0,0\n"}, {}, "spell them alike")
            for id in ("GÉ", "gé.", "ge\u0301", "\uff47é")
        ),
        (
            {"a.csv": HEADER + "g,AABB,1,2\n" * 2, "b.csv": HEADER + "g,FFFF,0,0\n"},
            {},
            "'g' is in both a.csv and b.csv",
        ),
    ],
)
def test_one_warning(records, settings, message, validation):
    (warning,) = warnings(records, verify={"validation": validation}, **settings)
    assert message in warning


def test_a_field_that_one_record_has_is_found():
    records = [*games(50), {"history": [TURN], "size": 4, "model": "m"}]
    assert warnings(records, fields={"rules": "{length: size}"}, keep=["model"]) == []


def test_results_need_the_word_list_that_made_them():
    made = results(lines([CLUE]), rules=LISTED)
    assert warnings(made, rules=LISTED) == []
    for rules in ("wordle", None, LISTED | {"codes": ["plank"]}):
        (warning,) = warnings(made, rules=rules)
        assert "set rules.codes" in warning


def test_the_advice_works_when_followed():
    steps = [{"id": "e", "history": [TURN]}] * 2
    advised = warnings(steps)[0].rpartition(" to ")[2]
    (row,) = results(lines(steps), turn_rows=True, fields={"history": advised})
    assert len(row["history"]) == 2
    records = [CLUE | {"rules": "wordle"}]
    advised = json.loads(warnings(records, rules=LISTED)[0].rpartition(" to ")[2])
    assert results(lines(records), rules=LISTED, fields={"rules": advised})[0]["count"] == 2


def test_observations_add_up_in_any_order():
    files = {
        "a.csv": HEADER + "g,AABB,1,2\nh,AABB,1,2\n",
        "b.jsonl": lines([*games(2), *games(2)[1:], {"ID": 1}]),
        "c.jsonl": lines([{"id": 1, "history": {"AABB": "oxx"}}] * 2),
    }
    first, *others = map(total, permutations(observed(files, spec_of())))
    assert others == [first] * 5
    assert first.repeated_id == ("b.jsonl", 3, "g1")
    assert first.slow_path == sum(first.slow_reasons.values()) == 3
