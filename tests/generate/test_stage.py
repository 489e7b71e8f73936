import shutil
import threading

import pyarrow.parquet as pq
import pytest

from mmpipe.config.input import GenerateConfig
from mmpipe.config.run import load_config
from mmpipe.errors import ConfigError
from mmpipe.game.rulebook import PRESETS
from mmpipe.generate.records import Dataset
from mmpipe.generate.stage import GenerateTask
from mmpipe.job.run import preview_job, run_job
from mmpipe.storage import digests
from mmpipe.storage.folder import Folder
from mmpipe.storage.stores import LocalStore
from tests.job.runs import Recorder, configured, puzzles, rows, run, save, snapshot, wait_for
from tests.release.seeded_puzzles import GENERATED

GENERATE = "input.generate={count: 2500, seed: 4}"


def made(folder):
    return {path.name: path.stat().st_ctime_ns for path in folder.glob("in/generated-*")}


def test_the_input_is_made_once_and_mended(tmp_path):
    assert run(tmp_path, GENERATE).rows == 2500
    whole = Dataset(PRESETS["mastermind"], GenerateConfig(count=2500, seed=4)).table(range(2500))
    assert pq.read_table(tmp_path / "in").to_pylist() == whole.to_pylist()
    expected, before = rows(tmp_path / "out"), made(tmp_path)
    first, second, third = sorted(before)
    (tmp_path / "in" / first).unlink()
    (tmp_path / "in" / second).write_bytes(b"PAR1")
    assert run(tmp_path, GENERATE).shards.reused == 3
    assert made(tmp_path)[third] == before[third]
    assert rows(tmp_path / "out") == expected


@pytest.mark.parametrize(
    "change", ["input.generate.seed=5", "rules.alphabet=UVWXYZ", "input.format=jsonl"]
)
def test_other_settings_make_it_anew(tmp_path, change):
    run(tmp_path, GENERATE)
    summary = run(tmp_path, GENERATE, change)
    assert (summary.rows, summary.wrong_secret, summary.shards.reused) == (2500, 0, 0)
    assert run(tmp_path, GENERATE, change, "input.generate.count=0").rows == 0


def test_foreign_files_are_never_overwritten(folder):
    before = snapshot(folder)
    for path in ("in", "in/a.jsonl", "new.csv", "out/in"):
        with pytest.raises(ConfigError, match=r"input\.generate"):
            run(folder, GENERATE, f"input.path={folder}/{path}")
    assert snapshot(folder) == before


def test_one_file_is_mended_if_cut_and_spared_if_replaced(folder):
    path = folder / "in" / "made.jsonl"
    run(folder, GENERATE, f"input.path={path}")
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    assert run(folder, GENERATE, f"input.path={path}").rows == 2500
    assert path.read_bytes() == whole
    save(path, puzzles(3))
    with pytest.raises(ConfigError, match=r"changed since: made\.jsonl"):
        run(folder, GENERATE, f"input.path={path}")


def test_an_impossible_request_and_a_dry_run_change_nothing(tmp_path):
    with pytest.raises(ConfigError, match=r"input\.generate"):
        run(tmp_path, "input.generate={count: 5, kind: unique, turns: 0}")
    planned = preview_job(configured(tmp_path, GENERATE))
    assert [(file.size, file.rows) for file in planned.files] == [
        (None, 1000),
        (None, 1000),
        (None, 500),
    ]
    with planned.files[1].open() as file:
        assert pq.read_table(file)["id"][0].as_py() == "1001"
    assert snapshot(tmp_path) == {}


def test_a_run_waits_while_another_generates(tmp_path):
    progress, summaries = Recorder(), []
    second = threading.Thread(
        target=lambda: summaries.append(run(tmp_path, GENERATE, progress=progress))
    )
    with Folder(LocalStore(), str(tmp_path / "in"), "_mmpipe-generated").locked():
        second.start()
        assert "waiting for the input" in wait_for(lambda: progress.notices)[0]
        assert not made(tmp_path)
    second.join()
    assert summaries[0].rows == 2500


def refused(folder, *overrides):
    before = snapshot(folder)
    with pytest.raises(ConfigError, match=r"input\.generate: .* did not write, .*: (made|gen)"):
        run(folder, *overrides)
    return snapshot(folder) == before


def test_a_file_that_is_only_named_like_ours_is_kept(tmp_path):
    run(tmp_path, GENERATE)
    theirs = save(tmp_path / "in" / "generated-20261224.jsonl", puzzles(3))
    assert refused(tmp_path, GENERATE)
    theirs.unlink()
    save(tmp_path / "in" / "generated-00000001.parquet", puzzles(3))
    assert refused(tmp_path, GENERATE)
    assert refused(tmp_path, GENERATE, "input.generate.count=1")


def test_a_dataset_put_where_generating_was_stopped_is_kept(tmp_path):
    path = save(tmp_path / "in" / "made.jsonl", puzzles(3))
    (tmp_path / "in" / "_mmpipe-generated-made.jsonl").mkdir()
    assert refused(tmp_path, GENERATE, f"input.path={path}")


def test_an_appended_record_is_kept(tmp_path):
    path = tmp_path / "in" / "made.jsonl"
    run(tmp_path, GENERATE, f"input.path={path}")
    path.write_bytes(path.read_bytes() + b'{"history": []}\n')
    assert refused(tmp_path, GENERATE, f"input.path={path}")


def test_a_file_put_there_while_generating_is_kept(tmp_path, monkeypatch):
    path, write = tmp_path / "in" / "made.jsonl", GenerateTask.write
    monkeypatch.setattr(GenerateTask, "write", lambda *a: (path.write_text("mine"), write(*a)))
    with pytest.raises(ConfigError, match=r"changed since: made\.jsonl"):
        run(tmp_path, GENERATE, f"input.path={path}")
    assert path.read_text() == "mine"


def test_our_files_are_known_after_fresh_and_without_their_checkpoints(tmp_path):
    run(tmp_path, GENERATE)
    before = made(tmp_path)
    assert run(tmp_path, GENERATE, "input.generate.seed=5", fresh=True).rows == 2500
    assert not set(before.values()) & set(made(tmp_path).values())
    shutil.rmtree(tmp_path / "in" / "_mmpipe-generated")
    assert run(tmp_path, GENERATE, "input.generate.seed=5").rows == 2500


@pytest.mark.parametrize("form", ["file", "folder"])
def test_what_an_earlier_release_generated_is_still_ours(tmp_path, monkeypatch, form):
    job = shutil.copytree(GENERATED / form, tmp_path / form) / "job.yaml"
    # With another seed, only the old checkpoint can prove it.
    assert run_job(load_config(job, ["input.generate.seed=9"])).rows == 4
    assert not list(tmp_path.rglob("*.receipt"))
    monkeypatch.setattr(digests, "__version__", "99.0")
    assert run_job(load_config(job, ["input.generate.count=5"])).rows == 5


def test_hard_mode_is_refused(tmp_path):
    rules = "rules={preset: wordle, length: 3, hard_mode: true}"
    with pytest.raises(ConfigError, match="hard_mode"):
        run(tmp_path, GENERATE, rules)
