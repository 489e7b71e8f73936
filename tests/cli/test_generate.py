import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

CALL = ("generate", "--rules", "mastermind", "--count", 30, "--seed", 1)


def test_both_formats_hold_the_same_puzzles_and_verify_as_they_are(call):
    for name in ("new/a.jsonl", "new/a.parquet"):
        call(*CALL, "--kind", "minimal", "--turns", "4-5", "-o", name)
    records = list(map(json.loads, Path("new/a.jsonl").read_text().splitlines()))
    assert pq.read_table("new/a.parquet").to_pylist() == records
    assert {len(record["history"]) for record in records} == {4, 5}
    results = map(json.loads, call("verify", "new/a.jsonl").stdout.splitlines())
    assert [result["examples"] for result in results] == [[r["secret"]] for r in records]


def test_only_the_same_puzzles_may_replace_a_file(call):
    call(*CALL, "-o", "a.jsonl")
    call(*CALL, "-o", "a.jsonl")
    assert "remove it first" in call(*CALL, "--faults", 0.5, "-o", "a.jsonl", code=2).stderr
    assert Path("a.jsonl").read_text() == call(*CALL, "-o", "-").stdout
    assert [path.name for path in Path().iterdir()] == ["a.jsonl"]


@pytest.mark.parametrize(
    "arguments",
    [
        "-o a.csv",
        "--kind easy -o a.jsonl",
        "--turns 6-4 -o a.jsonl",
        "--kind minimal --turns 40 -o a.jsonl",
    ],
)
def test_a_request_that_cannot_be_met_leaves_nothing(call, arguments):
    assert call(*CALL, *arguments.split(), code=2).stderr.startswith("mmpipe: ")
    assert not list(Path().iterdir())


def test_the_same_puzzles_in_other_bytes_are_left_as_they_are(call, tmp_path):
    path = tmp_path / "a.parquet"
    command = "generate", "--rules", "mastermind", "--count", "70000", "-o", str(path), "--seed"
    call(*command, "1")
    pq.write_table(pq.read_table(path), path, compression="gzip", row_group_size=9999)
    stored = path.read_bytes()
    call(*command, "1")
    assert "holds something else" in call(*command, "2", code=2).stderr
    assert path.read_bytes() == stored
