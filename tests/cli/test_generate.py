import json
import re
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


SPLITS = ("generate", "--seed", 1, "--splits", "train=200,test=40")
MASTERMIND = ("--rules", "mastermind")
TINY = (
    "--rules",
    "{length: 2, alphabet: ABC}",
    "--turns",
    1,
)  # AA has 2 scores that are no win, AB 4


def lines(text):
    return list(map(json.loads, text.splitlines()))


def signed_off(call, folder, level):
    settings = [
        f"verify.duplicates={level}",
        "input.fields={options: options, key: key}",
        "fail_on=[faulty, ambiguous, duplicate, duplicate_id, leak]",
    ]
    call("verify", folder, "-o", "out", *(f"--set={each}" for each in settings))
    return json.loads(Path("out/_summary.json").read_text())


def test_a_benchmark_of_several_calls_passes_its_own_sign_off(call):
    levels = {
        "easy": ("--rules", "{length: 3, alphabet: ABCDEF}", "--kind", "unique"),
        "medium": (*MASTERMIND, "--kind", "unique"),
        "hard": (*MASTERMIND, "--kind", "minimal", "--format", "jsonl"),
    }
    for name, level in levels.items():
        call(*SPLITS, *level, "--distinct", "renamed", "--options", 4, "-o", f"all/{name}")
    summary = signed_off(call, "all", "renamed")
    assert summary["splits"] == {"train": 600, "test": 120}
    assert (summary["unique"], summary["wrong_key"], summary["leak"]) == (720, 0, 0)
    assert len(set(pq.read_table("out")["id"].to_pylist())) == 720


@pytest.mark.parametrize("level", ["exact", "reordered", "renamed", "secret"])
def test_distinct_keeps_the_first_of_each_puzzle(call, level):
    command = "generate", "--rules", "{length: 3, alphabet: ABCD}", "--turns", 2, "--seed", 2
    call(*command, "--count", 900, "-o", "plain.jsonl")
    keyed = call("verify", "plain.jsonl", "--set", f"verify.duplicates={level}").stdout
    firsts = {}
    for record, result in zip(lines(Path("plain.jsonl").read_text()), lines(keyed), strict=True):
        firsts.setdefault(result["puzzle_key"], record)
    assert len(firsts) < 900
    distinct = call(*command, "--count", len(firsts), "--distinct", level, "-o", "-").stdout
    assert lines(distinct) == list(firsts.values())


def test_every_puzzle_can_be_had_and_one_more_cannot(call):
    command = "generate", "--seed", 1, *TINY, "--format", "jsonl", "-o", "a/b", "--splits"
    refusal = call(*command, "train=1000000,test=5", code=2).stderr
    possible = int(re.search(r"has about (\d+) ", refusal)[1])
    assert f"about {possible} " in call(*command, f"x={possible},y=1", code=2).stderr
    assert "only 9 secrets" in call(*command, "x=10", "--distinct", "secret", code=2).stderr
    assert not list(Path().iterdir())
    call(*command, f"train={possible - 5},test=5")
    records = [each for path in Path("a/b").iterdir() for each in lines(path.read_text())]
    assert (
        len({str(record["history"]) for record in records})
        == len(records)
        == possible
        == 3 * 2 + 6 * 4
    )


def test_splits_replace_no_file_and_are_written_all_or_none(call):
    call(*SPLITS, *MASTERMIND, "-o", "a")
    made = {path: path.read_bytes() for path in Path("a").iterdir()}
    Path("a/test.parquet").unlink()
    call("generate", "--seed", 1, "--splits", "test=40, train=200", *MASTERMIND, "-o", "a")
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == made
    Path("a/train.parquet").unlink()
    Path("a/test.parquet").write_text("mine")
    assert "test.parquet exists" in call(*SPLITS, *MASTERMIND, "-o", "a", code=2).stderr
    assert [path.read_text() for path in Path("a").iterdir()] == ["mine"]


def test_options_leave_the_puzzles_as_they_were(call):
    plain, asked = (lines(call(*CALL, *more, "-o", "-").stdout) for more in ([], ["--options", 3]))
    assert [each.pop("options")[each.pop("key")] for each in asked] == [r["secret"] for r in plain]
    assert asked == plain


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o a", "either --count or --splits"),
        ("--count 3 --splits a=1 -o a", "either --count or --splits"),
        ("--splits ../a=1 -o a", "not a name and a size"),
        ("--splits a=0 -o a", "not a name and a size"),
        ("--splits a=1,A=2 -o a", "named twice"),
        ("--splits a=1 -o a.jsonl", "it is a folder"),
        ("--splits a=1 --format csv -o a", "format"),
        ("--count 3 --format parquet -o a.jsonl", "means jsonl"),
        ("--count 3 --distinct same -o a.jsonl", "renamed"),
        ("--count 20000000 --distinct exact -o a.jsonl", "the limit of 10,000,000"),
        ("--count 3 --options 1 -o a.jsonl", "options"),
        ("--count 3 --options 4 --kind infeasible -o a.jsonl", "no option is right"),
        ("--splits a=3 --options 4 --turns 0 -o a/b", "0 wrong codes"),
    ],
)
def test_a_wrong_request_is_explained(call, arguments, cause):
    assert cause in call("generate", *MASTERMIND, "--seed", 1, *arguments.split(), code=2).stderr
    assert not list(Path().iterdir())
