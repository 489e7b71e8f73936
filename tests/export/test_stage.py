"""The export's folders: whole or plainly unfinished, resumable, never stale, and ours alone."""

import json
import random
import shutil

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

from mmpipe import export as export_stage
from mmpipe.errors import ConfigError, LockedError
from mmpipe.export import STATE
from mmpipe.read.formats import jsonl
from mmpipe.storage.folder import Folder
from mmpipe.storage.stores import LocalStore
from mmpipe.summary.summary import Unfinished
from tests.job.runs import SHARDS, Recorder, puzzles, run, save, snapshot
from tests.read.helpers import results
from tests.read.test_turn_rows import SAVERS, guesses, side_by_side

EXPORT = "export={path: clean, rejects: rejects}"
SPLITS = "verify.duplicates=exact", "input.fields.split=regexp_extract(_source, 'train|test')"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    """The bytes of everything but the state, by name."""
    paths = (path for path in folder.rglob("*") if path.is_file() and STATE not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def exported(folder):
    return files(folder / "clean"), files(folder / "rejects")


def undisturbed(folder, *overrides):
    """What a first run would export."""
    shutil.rmtree(folder / "first", ignore_errors=True)
    places = "export.path=first/clean", "export.rejects=first/rejects", "output.path=first/out"
    run(folder, *overrides, *places)
    return exported(folder / "first")


def rewritten(folder, *overrides, **options):
    """The kept files that a run writes."""
    before = snapshot(folder / "clean")
    run(folder, *overrides, **options)
    now = snapshot(folder / "clean")
    return sorted(path.name for path in now if path.suffix and now[path] != before.get(path))


def ids(path):
    return [json.loads(line)["id"] for line in path.read_text().splitlines()]


def test_folders_and_names_stay_and_workers_agree(folder, monkeypatch):
    save(folder / "in" / "day=1" / "c.jsonl", puzzles(7, seed=3))
    summary = run(folder, EXPORT, SHARDS)
    assert (summary.export.kept, summary.export.rejected) == (110, summary.faulty)
    assert sorted(files(folder / "clean")) == ["_SUCCESS", "a.jsonl", "b.parquet", "day=1/c.jsonl"]
    assert ids(folder / "rejects" / "day=1" / "c.jsonl") == ["3-6"]
    monkeypatch.setattr(export_stage, "PIECE_BYTES", 1)
    assert run(folder, EXPORT, SHARDS, "cluster.workers=2").export == summary.export
    assert "a.00002-of-00003.jsonl" in files(folder / "clean")
    assert exported(folder) == undisturbed(folder, SHARDS)


def test_only_what_changed_is_written_again(folder):
    run(folder, EXPORT)
    assert rewritten(folder, EXPORT, SHARDS, "verify.examples=1") == []
    save(folder / "in" / "c.jsonl", puzzles(5))
    assert rewritten(folder, EXPORT) == ["c.jsonl"]
    (folder / "rejects" / "a.jsonl").unlink()
    (folder / "clean" / "b.parquet").unlink()
    assert rewritten(folder, EXPORT) == ["a.jsonl", "b.parquet"]
    assert exported(folder) == undisturbed(folder)
    assert rewritten(folder, EXPORT, fresh=True) == ["a.jsonl", "b.parquet", "c.jsonl"]


def test_after_any_changes_and_interruptions_it_is_what_a_first_run_gives(tmp_path, monkeypatch):
    rng, pool = random.Random(0), puzzles(30)
    names = ["train.jsonl", "test.jsonl", "x/train.parquet", "x/y/test.jsonl"]
    save(tmp_path / "in" / "train-0.jsonl", pool[:9])

    def interrupt(stage, progress):
        if stage == "exporting" and progress.rows:
            raise KeyboardInterrupt

    for _ in range(5):
        for path in (tmp_path / "in" / name for name in rng.sample(names, 2)):
            path.unlink(missing_ok=True)
            if rng.random() < 0.6:
                save(path, rng.choices(pool, k=rng.randrange(1, 20)))
        monkeypatch.setattr(export_stage, "PIECE_BYTES", rng.choice([1000, 1 << 30]))
        drop = rng.sample(["faulty", "duplicate", "duplicate_id", "leak"], rng.randrange(4))
        settings = *SPLITS, f"export.drop={drop}", f"cluster.shard_rows={rng.choice([4, 99])}"
        if rng.random() < 0.4:
            with pytest.raises(KeyboardInterrupt):
                run(tmp_path, EXPORT, *settings, progress=Recorder(on_progress=interrupt))
            assert not list(tmp_path.glob("*/_SUCCESS"))
        else:
            summary = run(tmp_path, EXPORT, *settings)
            assert summary.export.rejected >= max(map(summary.count_of, drop), default=0)
            assert exported(tmp_path) == undisturbed(tmp_path, *settings)


def test_a_new_test_file_takes_its_leaks_out_of_an_unchanged_training_file(tmp_path):
    games = puzzles(5)
    save(tmp_path / "in" / "train.jsonl", [*games, games[0] | {"id": "again"}])
    settings = EXPORT, *SPLITS, "export.drop=[duplicate, leak]"
    run(tmp_path, *settings)
    assert ids(tmp_path / "rejects" / "train.jsonl") == ["again"]
    save(tmp_path / "in" / "held" / "test.jsonl", games[2:3])
    run(tmp_path, *settings)
    assert ids(tmp_path / "rejects" / "train.jsonl") == ["0-2", "again"]
    assert ids(tmp_path / "clean" / "held" / "test.jsonl") == ["0-2"]
    again = run(tmp_path, *SPLITS, "input.path=clean", "output.path=again")
    assert (again.splits, again.leak, again.duplicate) == ({"test": 1, "train": 4}, 0, 0)
    shutil.rmtree(tmp_path / "in" / "held")
    run(tmp_path, *settings)
    assert not (tmp_path / "clean" / "held").exists()


def test_an_unfinished_run_exports_nothing(folder):
    run(folder, EXPORT)
    before = exported(folder)
    save(folder / "in" / "a.jsonl", puzzles(3))
    (folder / "in" / "c.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(Unfinished) as raised:
        run(folder, EXPORT)
    assert raised.value.summary.export is None
    assert exported(folder) == tuple(
        {n: b for n, b in s.items() if n != "_SUCCESS"} for s in before
    )


def test_a_lost_record_fails_the_run(folder, monkeypatch):
    def short_of_a_line(file, file_format, span, route, *rest):
        copy_lines(file, file_format, span, lambda lines: route(lines.clip(max=59)), *rest)

    copy_lines = jsonl.copy_lines
    monkeypatch.setattr(jsonl, "copy_lines", short_of_a_line)
    with pytest.raises(Unfinished, match=r"a\.jsonl: not exported: 59 of 60 records"):
        run(folder, EXPORT)
    assert sorted(files(folder / "clean")) == ["b.parquet"]
    assert not (folder / "out" / "_SUCCESS").exists()


@pytest.mark.parametrize("name", ["a.jsonl", "_SUCCESS", "deep/down/notes.txt"])
def test_a_folder_with_other_files_is_refused_unchanged(folder, name):
    save(folder / "rejects" / name, [])
    before = snapshot(folder)
    with pytest.raises(ConfigError, match=r"export\.rejects: .* that mmpipe did not write"):
        run(folder, EXPORT)
    assert snapshot(folder) == before


def test_a_file_added_to_an_export_is_never_removed(folder):
    run(folder, EXPORT)
    save(folder / "clean" / ".git" / "config", [])
    assert run(folder, EXPORT).complete
    save(folder / "clean" / "mine.jsonl", puzzles(1))
    before = snapshot(folder)
    with pytest.raises(ConfigError, match=r"mine\.jsonl"):
        run(folder, EXPORT, fresh=True)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("setting", "clash"),
    [
        ("export.path=in", "input.path"),
        ("export.path=in/clean", "input.path"),
        ("export.path=link/clean", "input.path"),
        ("input.path=*/*.jsonl", "input.path"),
        ("export.path=.", "output.path"),
        ("export.rejects=out/rejects", "output.path"),
        ("output.path=clean/out", "output.path"),
        ("export.rejects=clean", "export.path"),
        ("export.rejects=clean/rejects", "export.path"),
    ],
)
def test_overlapping_paths_are_refused_before_any_change(folder, setting, clash):
    (folder / "link").symlink_to("in")
    before = snapshot(folder)
    with pytest.raises(ConfigError, match=f"overlaps {clash}"):
        run(folder, EXPORT, setting)
    assert snapshot(folder) == before


def test_it_may_lie_beside_input_files_but_no_link_may_lead_into_it(folder):
    assert run(folder, "export.path=in/clean", "input.path=in/*.jsonl").export.kept == 52
    (folder / "in" / "c.jsonl").symlink_to("clean/a.jsonl")
    with pytest.raises(ConfigError, match=r"overlaps input\.path"):
        run(folder, "export.path=in/clean", "input.path=in/*.jsonl")


def test_a_locked_export_stops_the_run_before_any_change(folder):
    run(folder, EXPORT)
    with Folder(LocalStore(), str(folder / "rejects"), STATE).locked(), pytest.raises(LockedError):
        run(folder, EXPORT)
    assert len(list(folder.glob("*/_SUCCESS"))) == 3


def test_names_that_would_collide_keep_their_old_extension(tmp_path):
    save(tmp_path / "in" / "a.jsonl", puzzles(2, seed=1))
    for seed, name in enumerate(["a.json", "b.json"], 2):
        (tmp_path / "in" / name).write_text(json.dumps(puzzles(1, seed)))
    run(tmp_path, EXPORT)
    found = {path.name: ids(path) for path in tmp_path.glob("clean/*.jsonl")}
    assert found == {"a.jsonl": ["1-0", "1-1"], "a.json.jsonl": ["2-0"], "b.jsonl": ["3-0"]}


@pytest.mark.parametrize(
    ("drop", "cause"),
    [("leak", "input.fields.split"), ("duplicate", "verify.duplicates"), ("fault", "'faulty'")],
)
def test_a_kind_that_the_run_cannot_find_is_refused(folder, drop, cause):
    with pytest.raises(ConfigError, match=rf"export\.drop: .*{cause}"):
        run(folder, EXPORT, f"export.drop={drop}")


def test_repeated_ids_can_be_dropped_without_puzzle_keys(folder):
    save(folder / "in" / "c.jsonl", puzzles(2, seed=1))
    assert run(folder, EXPORT, "export.drop=duplicate_id").export.rejected == 2


def test_other_readers_see_only_the_records(folder):
    (folder / "in" / "a.jsonl").unlink()
    run(folder, EXPORT)
    assert len(pq.read_table("clean")) == len(pd.read_parquet("clean")) == 52
    assert duckdb.sql("select count(*) from 'clean/**/*.parquet'").fetchall() == [(52,)]
    # Hugging Face's datasets looks into the state, and goes by extensions.
    assert [path.name for path in (folder / "clean").rglob("*.*")] == ["b.parquet"]


def test_a_corrected_record_is_kept_in_place_of_the_faulty_one(tmp_path):
    good = {"id": "good", "history": [["AABB", 0, 0]], "secret": "CCCC"}
    save(tmp_path / "in" / "a.jsonl", [good | {"id": "bad", "secret": "AABB"}, good])
    run(tmp_path, EXPORT, "export.drop=[faulty, duplicate]", "verify.duplicates=exact")
    assert ids(tmp_path / "clean" / "a.jsonl") == ["good"]


@pytest.mark.parametrize("name", SAVERS)
def test_interleaved_games_are_divided_in_every_format(tmp_path, name):
    rows, games = side_by_side(3)
    rows = [row | {"exact": int(row["guess"] < "B") * 9} for row in rows]
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(SAVERS[name](rows))
    run(tmp_path, EXPORT, "export.drop=[invalid]")
    (copy,) = (tmp_path / "clean").glob("*.*")
    kept = [game for game in games if min(game) >= "B"]
    assert 5 < len(kept) < len(games)
    assert guesses(results(copy.read_bytes(), copy.name)) == kept


def test_games_that_are_played_side_by_side_go_whole(tmp_path):
    lines = ["id,guess,exact,misplaced", "a,AAAA,1,0", "b,AAAA,1,0", "a,BBBB,1,0", "b,AAAA,2,0"]
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("\n".join(lines) + "\n")
    run(tmp_path, EXPORT)
    assert (tmp_path / "clean" / "a.csv").read_text().split() == [lines[0], lines[1], lines[3]]
