"""The columns that a run's settings add or leave empty."""

import pytest

import mmpipe
from tests.results.games import run

SOUND = {"history": [["AABB", 0, 0]], "secret": "CDEF"}
FAULTY = [SOUND | {"secret": "AAAA"}, {"history": [["AABB", 3, 1]]}, {"history": [["AABB", 5, 0]]}]


def test_only_faulty_puzzles_are_written_and_nothing_else_changes(tmp_path):
    records = [SOUND, *FAULTY, {}, SOUND | {"rules": {"repeats": False}}, SOUND]
    everything, all_rows = run(tmp_path, records)
    summary, rows = run(tmp_path, records, output={"puzzles": "faulty"})
    empty = dict.fromkeys(("history", "secret", "rules"))
    assert rows == [row if 0 < at < 5 else row | empty for at, row in enumerate(all_rows)]
    assert all(row["history"] for row in rows[1:4])
    assert (summary.turn_counts, summary.faulty) == (everything.turn_counts, 4)


def test_faulty_puzzles_alone_cannot_be_explained(tmp_path):
    with pytest.raises(mmpipe.ConfigError, match=r"cannot go with verify\.explain"):
        run(tmp_path, [SOUND], output={"puzzles": "faulty"}, verify={"explain": True})


def test_a_claimed_count_is_checked_and_a_lower_bound_can_refute_it(tmp_path):
    records = [SOUND | {"n": 256}, SOUND | {"n": 5}, SOUND | {"n": 1}]
    records += [SOUND | {"n": 256, "expected": False}, SOUND]
    fields = {"fields": {"expected_count": "n"}}
    _, rows = run(tmp_path, records, input=fields)
    assert [row["expected_ok"] for row in rows] == [True, False, False, False, None]
    _, (row,) = run(tmp_path, [SOUND | {"n": 1}], input=fields, verify={"count": "unique"})
    assert (row["count_exact"], row["expected_ok"]) == (False, False)


def test_a_wrong_count_is_explained(tmp_path):
    fields = {"fields": {"expected_count": "n"}}
    _, (row,) = run(tmp_path, [SOUND | {"n": 5}], input=fields, verify={"explain": True})
    assert row["explanation"] == "Its count is given as 5, but it is 256."


def test_skipped_turns_are_listed_and_counted(tmp_path):
    records = [{"history": [["AB", 0, 0], ["AABB", 0, 0], "pass"]}, SOUND, {}]
    summary, rows = run(tmp_path, records, input={"bad_turns": "skip"})
    assert [row["skipped_turns"] for row in rows] == [[1, 3], [], None]
    assert summary.skipped_turns == 2
