"""Running again reuses what is still right, and nothing else."""

import os
import random
import shutil

import pytest

from mmpipe.errors import ConfigError
from mmpipe.results.result import Result
from mmpipe.summary.summary import Unfinished
from tests.job.runs import (
    SHARDS,
    Recorder,
    parts,
    puzzles,
    rows,
    run,
    save,
    save_input,
    snapshot,
    undisturbed,
)


@pytest.fixture(scope="module")
def first_output(tmp_path_factory):
    folder = save_input(tmp_path_factory.mktemp("first"))
    run(folder, SHARDS)
    return folder / "out"


@pytest.fixture
def rerun(folder, first_output):
    """After one whole run: run again, hold it equal to a fresh run, and count the reused shards."""
    shutil.copytree(first_output, folder / "out")

    def rerun(*overrides, **options):
        summary = run(folder, SHARDS, *overrides, **options)
        assert rows(folder / "out") == undisturbed(folder, *overrides)
        assert summary.rows == len(rows(folder / "out"))
        assert len(list(folder.glob("out/_mmpipe/checkpoints/*"))) == summary.shards.total
        return summary.shards.reused

    return rerun


def test_nothing_is_redone_without_cause(folder, rerun):
    before = [part.stat().st_ino for part in parts(folder / "out")]
    os.utime(folder / "in" / "a.jsonl", (0, 0))
    assert rerun("verify.budget_seconds=99", "fail_on=[]") == 6
    assert [part.stat().st_ino for part in parts(folder / "out")] == before
    assert rerun(fresh=True) == 0


def test_a_run_can_be_moved(folder, rerun, tmp_path_factory):
    moved = shutil.copytree(folder, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert run(moved, SHARDS).shards.reused == 6


def test_an_added_file_costs_only_itself_and_a_removed_one_leaves_nothing(folder, rerun):
    save(folder / "in" / "0" / "first.jsonl", puzzles(30, seed=3))
    assert rerun() == 6
    (folder / "in" / "a.jsonl").unlink()
    assert rerun() == 5


def test_an_edit_is_seen_even_with_the_same_size_and_time(folder, rerun):
    path = folder / "in" / "a.jsonl"
    before = path.stat()
    path.write_text(path.read_text().replace('"1-30"', '"edit"'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert rerun() == 3


@pytest.mark.parametrize(
    "override",
    [
        "rules.repeats=false",
        "verify.examples=1",
        "verify.count=unique",
        "input.fields.id=secret",
        "output.keep=level",
        "output.group_by=level",
        "output.format=jsonl",
        "cluster.shard_rows=1000",
    ],
)
def test_changed_settings_redo_everything(rerun, override):
    assert rerun(override) == 0


def test_another_release_redoes_everything(rerun, monkeypatch):
    monkeypatch.setattr("mmpipe.storage.digests.__version__", "99")
    assert rerun() == 0


def test_a_part_that_lacks_a_new_column_is_redone(folder, monkeypatch):
    with monkeypatch.context() as patch:  # as if the column were yet to be added
        patch.setattr(Result.model_fields["count_exact"], "metadata", [lambda spec: False])
        run(folder, SHARDS)
        assert "count_exact" not in rows(folder / "out")[0]
    assert run(folder, SHARDS).shards.reused == 0
    assert rows(folder / "out") == undisturbed(folder)


def test_a_changed_word_list_is_changed_rules(folder, rerun):
    words = folder / "words.txt"
    for text, reused in (("AAAA\nABCD\n", 0), ("ABCD\nAAAA\n", 6), ("AAAA\nABCE\n", 0)):
        words.write_text(text)
        assert rerun(f"rules.codes={words}") == reused


def test_missing_and_damaged_parts_and_checkpoints_are_redone(folder, rerun):
    missing, flipped, longer, *_ = parts(folder / "out")
    *_, miscounted, cut = sorted(folder.glob("out/_mmpipe/checkpoints/*"))
    missing.unlink()
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    longer.write_bytes(longer.read_bytes() + b"\n")
    miscounted.write_text(miscounted.read_text().replace('"rows":20', '"rows":21'))
    cut.write_bytes(cut.read_bytes()[:50])
    assert rerun() == 1
    shutil.rmtree(folder / "out" / "_mmpipe")
    assert rerun() == 0


def test_with_no_input_nothing_is_touched(folder, rerun):
    for path in (folder / "in").iterdir():
        path.unlink()
    before = snapshot(folder)
    with pytest.raises(ConfigError, match="no file matches"):
        run(folder, SHARDS)
    assert snapshot(folder) == before


def test_a_file_that_is_unreadable_for_a_while_keeps_its_parts(folder, rerun):
    path = folder / "in" / "b.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    with pytest.raises(Unfinished):
        run(folder, SHARDS)
    path.write_bytes(whole)
    assert rerun() == 6


@pytest.mark.parametrize(("after_rows", "failed"), [(20, [1, 2]), (120, [None])])
def test_a_file_that_changes_during_the_run_fails(folder, rerun, after_rows, failed):
    def append(stage, progress):
        if stage == "verifying" and progress.rows == after_rows:
            assert not {"_SUCCESS", "_summary.json"} & set(os.listdir(folder / "out"))
            save(folder / "in" / "a.jsonl", puzzles(61, seed=1))

    with pytest.raises(Unfinished, match=r"a\.jsonl changed during the run") as caught:
        run(folder, SHARDS, fresh=True, progress=Recorder(on_progress=append))
    assert [each.shard for each in caught.value.summary.failures] == failed
    assert rerun() == 3


def test_a_larger_budget_redoes_only_the_shards_that_ran_out(folder):
    rng, alphabet = random.Random(1), "ABCDEFGHIJKLMNOPQRST"
    secret, *guesses = ("".join(rng.choices(alphabet, k=60)) for _ in range(101))
    history = [{"guess": g, "exact": sum(map(str.__eq__, g, secret))} for g in guesses]
    rules = {"length": 60, "alphabet": alphabet, "feedback": "exact"}
    save(folder / "in" / "hard.jsonl", [{"history": history, "rules": rules}])
    for budget, reused in ((0.05, 0), (0.05, 7), (0.01, 7), (0.1, 6), (0.1, 7)):
        summary = run(folder, SHARDS, f"verify.budget_seconds={budget}")
        assert (summary.ran_out, summary.shards.reused) == (1, reused)


@pytest.mark.parametrize("setting", ["input.pattern", "input.fields.id"])
def test_a_larger_budget_tries_a_pattern_again_that_ran_out_of_time(tmp_path, setting):
    save(tmp_path / "in" / "a.jsonl", [{"history": "A" * 80 + "!: o"}])
    slow = r"(?P<guess>(?:A|AA|B)+)\s*[:;] (?P<feedback>\w+)"
    override = f"{setting}=" + (
        slow if "pattern" in setting else f"regexp_extract(history, '{slow}')"
    )
    reused = [
        run(tmp_path, override, f"verify.budget_seconds={seconds}").shards.reused
        for seconds in (1, 1, 1.1)
    ]
    assert reused == [0, 1, 0]
    assert "raise verify.budget_seconds" in rows(tmp_path / "out")[0]["error"]
