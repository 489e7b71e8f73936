"""A mistake that leaves every record valid must stop the run, and sound records must not."""

import io
from itertools import permutations

import pytest

import mmpipe
from mmpipe.errors import Misunderstood
from mmpipe.results.verify import verify_file
from mmpipe.validate.observations import Observations
from tests.read.helpers import TURN, games, lines, results, spec_of

DIGITS = {"rules": "bulls-and-cows"}
STEPS = [{"id": "e", "history": [TURN]}, {"id": "e", "history": [TURN | {"exact": 0}]}]


def guessing(guesses):
    return [{"history": [[guess, 0, 0]]} for guess in guesses]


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


def judged(records, **settings):
    """Return the warnings about a file of records. Raises Misunderstood."""
    spec = spec_of(**settings)
    seen = total(observed({"a.jsonl": lines(records)}, spec))
    seen.check_file("a.jsonl")
    seen.check_dataset(spec)
    return list(seen.warnings())


@pytest.mark.parametrize("validation", ["fast", "every-row"])
@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [
        *(
            (games(3), {"fields": {name: "typo"}}, f"{name} .'typo'. finds nothing.*'history'")
            for name in ("history", "secret", "expected", "expected_count", "rules", "answer")
        ),
        (games(3), {"fields": {"rules": "{length: size}"}}, "rules .'length'. finds nothing"),
        (games(3), {"fields": {"history": "history[?parsed]"}}, "selects none"),
        (guessing(["AAB"]), {"bad_turns": "skip"}, "bad_turns.*'AAB'"),
        (
            [{"history": "no game"}],
            {"pattern": r"(?P<guess>\w+)=(?P<feedback>.*)", "empty_ok": True},
            "empty_ok.*input.pattern",
        ),
        (STEPS, {}, "share the id 'e'"),
        (guessing(range(123, 128)), DIGITS, "rules.length.*set input.pad_zeros"),
        (guessing(map(str, range(120, 140))), DIGITS | {"pad_zeros": True}, "rules.length"),
    ],
)
def test_a_misreading_stops_the_run(records, settings, message, validation):
    with pytest.raises(Misunderstood, match=message):
        judged(records, verify={"validation": validation}, **settings)


@pytest.mark.parametrize(
    ("records", "settings"),
    [
        ([*games(50), {"history": [TURN], "size": 4}], {"fields": {"rules": "{length: size}"}}),
        (games(1) * 2, {}),
        (STEPS, {"turn_rows": False}),
        (guessing(f"0{n}" for n in range(120, 150)), DIGITS),
        (guessing([0, 1, 2, n] for n in range(10)), DIGITS),
        (guessing([*range(120, 150), 1234]), DIGITS),
        (guessing(range(123, 128)), DIGITS | {"pad_zeros": True}),
        ([{"history": [["AABB", 4, 0]]}] * 2, {"drop_winning_turn": True, "bad_turns": "skip"}),
    ],
)
def test_sound_records_raise_no_alarm(records, settings):
    assert judged(records, **settings) == []


def test_what_decides_no_result_is_a_warning():
    assert judged(games(3), keep=["model"]) == ["output.keep ('model') finds nothing in any record"]
    assert "none of the 2" in judged([{"history": []}] * 2)[0]


def test_a_count_that_cannot_be_checked_stops_the_run():
    settings = {"fields": {"expected_count": "n"}, "verify": {"count": "unique"}}
    assert judged([{"history": [TURN], "n": 1}], **settings) == []
    with pytest.raises(Misunderstood, match=r"verify\.count"):
        judged([{"history": [TURN], "n": 5}], **settings)


def test_a_table_is_judged_too():
    with pytest.raises(mmpipe.ConfigError, match=r"rules\.length"):
        mmpipe.verify_table(guessing(range(120, 150)), "bulls-and-cows")


def test_the_advice_works_when_followed():
    with pytest.raises(Misunderstood) as raised:
        judged(STEPS)
    advised = str(raised.value).rpartition(" to ")[2]
    (row,) = results(lines(STEPS), turn_rows=True, fields={"history": advised})
    assert len(row["history"]) == 2


def test_observations_add_up_in_any_order():
    files = {
        "a.jsonl": lines([*games(2), {"name": 1}]),
        "b.jsonl": lines([step | {"id": "f"} for step in STEPS]),
        "c.jsonl": lines([*STEPS, {"history": {"AABB": "oxx"}}]),
    }
    first, *others = map(total, permutations(observed(files, spec_of(keep=["name"]))))
    assert others == [first] * 5
    assert first.continued_id == "e"
    assert first.slow_path == sum(first.slow_reasons.values()) > 0
