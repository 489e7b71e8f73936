import random

import pytest

from mmpipe.report.figures import headline
from mmpipe.summary.summary import Diagnosis, Summary
from tests.report.runs import (
    CONTRADICTORY,
    MALFORMED,
    MANY_FIT,
    ONE_FITS,
    WRONG_SECRET,
    leaky,
    page_of,
    run,
)

CASES = {
    "sound": ([ONE_FITS] * 2, "Sound: no fault in 2 records.", "2 secrets checked"),
    "no secrets": ([MANY_FIT], "Sound: no fault in 1 record.", "No secret was checked"),
    "empty": ([], "Empty: the input holds no records.", ""),
    "infeasible": (
        [ONE_FITS, CONTRADICTORY],
        "Not sound: 1 of 2 records (50%) has a fault.",
        "1 is infeasible.",
    ),
    "feasible, but not for its secret": (
        [WRONG_SECRET],
        "Not sound: 1 of 1 record (100%) has a fault.",
        "1 contradicts its secret.",
    ),
    "labelled rightly": (
        [CONTRADICTORY | {"expected": False}],
        "Sound: no fault in 1 record.",
        "1 puzzle is infeasible, as labelled.",
    ),
    "labelled wrongly": (
        [ONE_FITS | {"expected": False}, ONE_FITS],
        "Not sound: 1 of 2 records (50%) has a fault.",
        "1 is labelled wrongly.",
    ),
    "two faults in one record": (
        [CONTRADICTORY | {"secret": "AAAB"}, MALFORMED],
        "Not sound: 2 of 2 records (100%) have a fault.",
        "1 is infeasible, 1 is invalid and 1 contradicts its secret. A record may count twice.",
    ),
    "unfinished": (
        {"a.jsonl": [ONE_FITS], "b.parquet": b"PAR1 cut short"},
        "Unfinished: the run did not complete, and has results for only 1 record.",
        "Running again resumes.",
    ),
}


@pytest.mark.parametrize(("files", "answer", "detail"), CASES.values(), ids=CASES)
def test_the_answer(tmp_path, files, answer, detail):
    told = headline(summary := run(tmp_path, files))
    assert summary.passed == answer.startswith("Sound")
    assert str(told) == answer
    assert (told.tone == "good") == answer.startswith("Sound")
    assert detail in " ".join(told.details)
    assert "passed" not in " ".join(told.details)


@pytest.mark.parametrize(
    ("records", "setting"),
    [([MANY_FIT, CONTRADICTORY], "fail_on.faulty=0.5"), ([], "gates.min_rows=0")],
)
def test_a_pass_by_tolerance_says_so(tmp_path, records, setting):
    summary = run(tmp_path, records, setting)
    assert summary.passed
    assert str(headline(summary)).endswith("passes only because its gates tolerate that.")


@pytest.mark.parametrize("codes", ["null", "[plank]"])
def test_wordle_with_no_list_says_what_it_counted(tmp_path, codes):
    settings = "rules=wordle", f"rules.codes={codes}"
    told = headline(run(tmp_path, [{"history": [["crane", "--GG-"]]}], *settings))
    assert ("every string" in " ".join(told.details)) == (codes == "null")


def test_a_gate_may_trip_with_no_fault(tmp_path):
    told = headline(run(tmp_path, [MANY_FIT], "fail_on=[ambiguous]"))
    assert str(told) == "Not passed: no record has a fault, but fail_on does not allow ambiguous."


def test_an_unknown_verdict_is_not_called_sound():
    verdicts = {"feasible": 9, "infeasible": 0, "invalid": 0, "unknown": 1}
    told = headline(Summary(rows=10, verdicts=verdicts, passed=False))
    assert str(told) == "Undecided: no fault was found, but 1 of 10 records got no verdict."
    assert "raise verify.budget_seconds" in told.details[-1]


def test_a_count_that_the_budget_left_unchecked_is_not_called_sound(tmp_path):
    digits = random.Random(1)
    guesses = ["".join(digits.choices("0123456789", k=16)) for _ in range(14)]
    record = {"history": [[guess, guess.count("0")] for guess in guesses], "n": 10**15}
    settings = "rules=number-mind", "input.fields.expected_count=n", "verify.budget_seconds=0.05"
    summary = run(tmp_path, [record], *settings)
    assert (summary.verdicts["feasible"], summary.unconfirmed, summary.passed) == (1, 1, False)
    assert str(headline(summary)).endswith("1 of 1 record got no check of the expected count.")
    assert "<b>1</b> undecided" in page_of(tmp_path)


def test_leaks_make_a_dataset_not_sound_and_duplicates_do_not():
    told = headline(leaky(passed=False))
    assert str(told) == "Not sound: 15 of 100 records (15%) leak between splits."
    assert told.details[:2] == [
        "12 of the 12 records of test are also in train.",
        "3 records repeat an earlier puzzle.",
    ]
    assert headline(leaky(leak=0, leaks={})).answer == "Sound"


def test_a_wrong_key_is_a_fault_and_a_wrong_answer_is_not(tmp_path):
    record = MANY_FIT | {"options": ["ACCC", "FFFF"], "key": "A", "answer": "B"}
    fields = [f"input.fields.{name}={name}" for name in ("options", "key", "answer")]
    assert headline(run(tmp_path, [record], *fields)).answer == "Sound"
    summary = run(tmp_path, [record | {"key": "B"}], *fields)
    assert (headline(summary).answer, headline(summary).details) == (
        "Not sound",
        ["1 has a wrong key."],
    )
    assert summary.first_faults[0].reason == "wrong key: the options that fit are A"


def test_too_few_records_are_not_passed(tmp_path):
    told = headline(run(tmp_path, [MANY_FIT], "gates.min_rows=2"))
    assert str(told) == "Not passed: no record has a fault, but there are too few."


@pytest.mark.parametrize(("explains", "blamed"), [(83, False), (101, True)])
def test_only_a_certain_scorer_is_called_the_cause(explains, blamed):
    entry = Diagnosis(scorer="anywhere", explains=explains, of=101, advice="")
    told = headline(Summary(rows=101, faulty=101, wrong_secret=101, diagnosis=[entry]))
    assert ("anywhere" in " ".join(told.details)) is blamed
