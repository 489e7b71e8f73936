import pytest

from mmpipe.audit.summary import Summary
from mmpipe.report.headline import headline
from tests.report.runs import CONTRADICTORY, MALFORMED, MANY_FIT, ONE_FITS, WRONG_SECRET, run

CASES = {
    "sound": ([ONE_FITS] * 2, "Sound: no fault in 2 records.", "2 secrets checked"),
    "no secrets": ([MANY_FIT], "Sound: no fault in 1 record.", "No record gives its secret"),
    "empty": ([], "Empty: the input holds no records.", ""),
    "infeasible": (
        [ONE_FITS, CONTRADICTORY],
        "Not sound: 1 of 2 records (50%) has a fault.",
        "1 is infeasible. The run passed, as fail_on tolerates this.",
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
    told = headline(run(tmp_path, files))
    assert str(told) == answer
    assert (told.tone == "good") == answer.startswith("Sound")
    assert detail in " ".join(told.details)


def test_a_gate_may_trip_with_no_fault(tmp_path):
    told = headline(run(tmp_path, [MANY_FIT], "fail_on=[ambiguous]"))
    assert str(told) == "Not passed: no record has a fault, but fail_on does not allow ambiguous."


def test_an_unknown_verdict_is_not_called_sound():
    verdicts = {"feasible": 9, "infeasible": 0, "invalid": 0, "unknown": 1}
    told = headline(Summary(rows=10, verdicts=verdicts))
    assert str(told) == "Undecided: no fault was found, but 1 of 10 records got no verdict."
    assert "raise verify.budget_seconds" in told.details[-1]
