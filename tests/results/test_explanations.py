import json

import pytest

import mmpipe
from tests.read.helpers import lines, results

CASES = [
    (
        {"secret": "EDEC", "history": [["AAAA", 0, 0], ["EDDD", 2, 1]]},
        [2],
        "Turn 2 (EDDD) is logged as 2 exact, 1 misplaced; the secret EDEC gives 2 exact,"
        " 0 misplaced.",
    ),
    ({"secret": "ABAC", "history": [["AABB", 1, 2]]}, [], None),
    (
        {"secret": "crane", "rules": "wordle", "history": {"eerie": "YYY-G", "crane": "GGGG-"}},
        [1, 2],
        "Turn 1 (eerie) is logged as YYY-G; the secret crane gives --Y-G."
        " It contradicts 1 more turn.",
    ),
    (
        {"history": [["FFFF", 0, 0], ["ABCD", 3, 1]]},
        None,
        "Turn 2 (ABCD) is logged as 3 exact, 1 misplaced, which no code gives.",
    ),
    (
        {"history": [["AAAA", 1, 0], ["BBBB", 2, 0], ["CCCC", 2, 0]]},
        None,
        "Turn 3 (CCCC) is logged as 2 exact, 0 misplaced, which contradicts turns 1 and 2;"
        " ABBC fits every other turn and gives 1 exact, 0 misplaced.",
    ),
    (
        {"rules": "six-digit", "history": {"123456": 4, "345678": 4, "567890": 4}},
        None,
        "Turn 2 (345678) is logged as 4 exact, which contradicts turn 1; 013456 fits turn 1 and"
        " gives 0 exact.",
    ),
    (
        {"history": [], "expected": False},
        None,
        "It is labelled infeasible, but AAAA fits every turn.",
    ),
]


def test_sentences_in_one_batch():
    rows = results(lines([case[0] for case in CASES] * 2), verify={"explain": True})
    assert [(row["wrong_turns"], row["explanation"]) for row in rows] == [c[1:] for c in CASES] * 2


@pytest.mark.parametrize("history", [case[0]["history"] for case in CASES] + [[["ABCD", 5, 0]], 7])
@pytest.mark.parametrize("keys", [{"explain": True}, {"count": "unique", "examples": 0}])
def test_one_puzzle_alone_gets_the_same_result_as_in_a_table(history, keys):
    (row,) = results(json.dumps({"history": history}), verify=keys)
    alone = mmpipe.verify(history, rules="mastermind", **keys).model_dump(include=set(row))
    assert alone == row | {"source": None, "row": None}
