import json
import shutil
from pathlib import Path

import pytest

from tests.job.runs import SHARDS, parts, puzzles, rows, run, save

STORED = Path(__file__).parents[1] / "stored" / "1"


def ids(done):
    return [json.loads(line)["id"] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_the_first_faulty_records_or_all(call, folder, format):
    summary = run(folder, SHARDS, f"output.format={format}")
    faulty = [row for row in rows(folder / "out") if not row["secret_ok"]]
    printed = call("show", "out", "--json", "--limit", 0)
    assert list(map(json.loads, printed.stdout.splitlines())) == faulty
    assert (len(faulty), printed.stderr) == (summary.faulty, "")
    first = call("show", "out", "--json", "--limit", 3)
    assert ids(first) == ["1-6", "1-13", "1-20"]
    assert "the first 3 of 16" in first.stderr
    assert len(ids(call("show", "out", "--json", "--where", "feasible"))) == 20


def test_the_layout_is_that_of_check(call, tmp_path):
    history = [["AABB", "oo"], ["CDEF", ""], ["ABAB", "x"]]
    save(tmp_path / "in" / "a.jsonl", [{"id": "a1", "history": history, "secret": "AAAA"}])
    run(tmp_path, "verify.explain=true")
    turns = map("=".join, history)
    checked = call("check", "--rules", "mastermind", *turns, "--secret", "AAAA", code=1).stdout
    assert call("show", "out").stdout == f"== a.jsonl, row 1, id a1\n{checked}"


def test_a_secret_marks_its_turns_without_explain(call, folder):
    run(folder)
    printed = call("show", "out", "--id", "2-6").stdout
    assert printed.startswith("== b.parquet, row 7, id 2-6\ninfeasible: no code fits\nwrong secret")
    assert "3 exact, 1 misplaced  the secret gives" in printed
    assert "codes left" not in printed


def test_an_id_finds_a_sound_record_too_even_without_its_puzzle(call, folder):
    run(folder, "output.puzzles=faulty")
    assert call("show", "out", "--id", "1-0").stdout.startswith("== a.jsonl, row 1, id 1-0\nfeas")
    none = call("show", "out", "--id", "1-0", "--where", "faulty")
    assert none.stdout == ""
    assert none.stderr == "mmpipe: no record is faulty and has the id '1-0'\n"


def test_parts_whose_counts_show_no_match_are_not_read(call, folder):
    save(folder / "in" / "c.jsonl", [{"id": "typo", "history": [["ABCZ", "o"]]}])
    run(folder, SHARDS)
    for part in parts(folder / "out")[:-1]:
        part.write_bytes(b"")
    assert ids(call("show", "out", "--where", "invalid", "--json")) == ["typo"]


def test_duplicates_and_leaks(call, tmp_path):
    games = puzzles(6)
    save(tmp_path / "in" / "train.jsonl", [*games, games[1] | {"id": "again"}])
    save(tmp_path / "in" / "test.jsonl", [games[4] | {"id": "held out"}])
    run(tmp_path, "verify.duplicates=exact", "input.fields.split=_source", "cluster.shard_rows=2")
    assert ids(call("show", "out", "--where", "duplicate", "--json")) == ["again"]
    assert ids(call("show", "out", "--where", "leak", "--json")) == ["0-4"]
    assert "\nleak: the same puzzle" in call("show", "out", "--id", "0-4").stdout
    shutil.rmtree(tmp_path / "out" / "_mmpipe")
    assert "feasible" in call("show", "out", "--id", "0-4").stdout
    assert "run the job again" in call("show", "out", "--where", "leak", code=2).stderr


def test_wrong_calls(call, folder):
    assert "not the output of a finished run" in call("show", "in", code=2).stderr
    run(folder)
    assert "did you mean 'faulty'" in call("show", "out", "--where", "fault", code=2).stderr
    assert "verify.duplicates" in call("show", "out", "--where", "duplicate", code=2).stderr


def test_users_text_cannot_control_the_terminal(call, tmp_path):
    text = "\x1b[2J[bold]\n\u202e"
    save(tmp_path / "in" / "\x1b[31m.jsonl", [{"id": text, "history": [[text, "o"]]}])
    run(tmp_path)
    lines = call("show", "out").stdout.splitlines()
    assert lines[0] == r"== \x1b[31m.jsonl, row 1, id \x1b[2J[bold]\n\u202e"
    assert [line.isprintable() for line in lines] == [True] * 3


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_the_first_releases_output(call, format):
    faulty = ["wrong-secret", "contradiction", "typo", None]
    assert ids(call("show", STORED / format, "--json")) == faulty
    assert "turns in conflict: 1, 2, 3" in call("show", STORED / format).stdout
