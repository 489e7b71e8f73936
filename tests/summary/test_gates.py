"""Gates over the whole dataset, each file and each group, and what a run says of itself."""

from datetime import UTC, datetime

import pytest

import mmpipe
from tests.results.games import run

GOOD, BAD = {"history": [["AABB", 0, 0]], "by": "ann"}, {"history": [["AABB", 3, 1]], "by": "bot"}
WEEK = {f"day{n}.jsonl": [GOOD] * 10 for n in range(6)} | {"day6.jsonl": [BAD] * 3}


def tripped(summary):
    return [(gate.gate, gate.field, gate.value, gate.count, gate.of) for gate in summary.tripped]


def test_a_bad_day_trips_only_when_each_file_or_group_is_judged(tmp_path):
    settings = {"fail_on": {"infeasible": 0.1}, "output": {"group_by": "by"}}
    assert run(tmp_path, WEEK, **settings)[0].passed
    summary, _ = run(tmp_path, WEEK, gates={"per": ["source", "by"]}, **settings)
    assert not summary.passed
    assert tripped(summary) == [
        ("infeasible", "source", "day6.jsonl", 3, 3),
        ("infeasible", "by", "bot", 3, 3),
    ]
    assert [(name, c.rows, c.faulty) for name, c in summary.sources.items()][:2] == [
        ("day6.jsonl", 3, 3),
        ("day0.jsonl", 10, 0),
    ]


def test_a_file_beyond_the_listed_sources_is_judged_too(tmp_path, monkeypatch):
    monkeypatch.setattr("mmpipe.job.run._MOST_SOURCES", 1)
    files = {"a.jsonl": [BAD], "b.jsonl": [GOOD]}
    summary, _ = run(tmp_path, files, fail_on={"ambiguous": 0.5}, gates={"per": "source"})
    assert list(summary.sources) == ["a.jsonl"]
    assert tripped(summary) == [("ambiguous", "source", "b.jsonl", 1, 1)]


def test_too_few_rows(tmp_path):
    assert tripped(run(tmp_path, [], gates={"min_rows": 2})[0]) == [("min_rows", None, None, 2, 2)]
    assert run(tmp_path, [GOOD] * 2, gates={"min_rows": 2})[0].passed


def test_a_run_that_shrank_fails_until_the_data_returns_or_is_accepted(tmp_path):
    def passes(rows, **options):
        return run(tmp_path, [GOOD] * rows, gates={"max_shrink": 0.2}, **options)[0].passed

    assert [passes(rows) for rows in (10, 8, 6, 6, 6, 7)] == [True, True] + [False] * 3 + [True]
    assert [passes(1), passes(1, fresh=True), passes(1)] == [False, True, True]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"fail_on": "duplicate"}, "duplicate needs verify.duplicates"),
        ({"fail_on": "leak", "verify": {"duplicates": "exact"}}, "needs input.fields.split"),
        ({"fail_on": "wrong_key"}, "input.fields.key"),
        ({"gates": {"per": "by"}}, "must be source, or in output.group_by"),
    ],
)
def test_a_gate_that_could_never_trip_is_refused(tmp_path, settings, advice):
    with pytest.raises(mmpipe.ConfigError, match=advice):
        run(tmp_path, [GOOD], **settings)


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["train.jsonl", "dev-1.jsonl", "Eval.jsonl"], {"train": 1, "validation": 1, "test": 1}),
        (
            ["test_train.jsonl", "test_test.jsonl", "test.jsonl"],
            {"train": 1, "test": 1, "(none)": 1},
        ),
        (["train_test.jsonl", "val_test.jsonl"], {"train": 1, "validation": 1}),
        (["train.jsonl", "latest.jsonl", "value.jsonl"], None),
        (["val.jsonl", "dev.jsonl"], None),
    ],
)
def test_splits_come_from_the_paths_and_a_leak_fails(tmp_path, names, splits):
    summary, _ = run(tmp_path, {name: [GOOD] for name in names})
    assert summary.splits == splits
    assert [each.gate for each in summary.tripped] == (["leak"] if splits else [])
    assert len(summary.inferred) == len(splits or ())


def test_too_many_splits_stop_the_run(tmp_path):
    source = {"path": str(tmp_path / "in"), "fields": {"split": "n"}}
    with pytest.raises(mmpipe.ConfigError, match="limit of 256"):
        run(tmp_path, [GOOD | {"n": n} for n in range(257)], input=source)


def test_the_digest_follows_the_files_and_the_word_list_and_nothing_else(tmp_path):
    began = datetime.now(UTC).replace(microsecond=0)
    first, _ = run(tmp_path / "here", [GOOD])
    moved, _ = run(tmp_path / "there", [GOOD], verify={"examples": 1})
    assert began <= first.started_at <= moved.started_at <= datetime.now(UTC)
    assert first.run_id != moved.run_id
    assert first.input_digest == moved.input_digest
    others = [run(tmp_path / "edited", [BAD])[0], run(tmp_path / "named", {"b.jsonl": [GOOD]})[0]]
    for codes in (["CCCC"], ["DDDD"]):
        others.append(run(tmp_path / "here", [GOOD], {"preset": "mastermind", "codes": codes})[0])
    assert len({summary.input_digest for summary in (first, *others)}) == 5
