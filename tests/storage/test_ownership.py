"""No run replaces or deletes a file without proof that its job wrote it, for that purpose."""

import json
import random
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from mmpipe.errors import ConfigError
from mmpipe.job.run import preview_job
from mmpipe.storage.stores import LocalStore
from tests.job.runs import Recorder, configured, run, save, snapshot

EXPORT = "export={path: clean, rejects: rejects}"
SWAPPED = "export={path: rejects, rejects: clean}"
GOOD = {"id": "good", "history": [["AABB", 0, 0]], "secret": "CCCC"}
BAD = GOOD | {"id": "bad", "secret": "AABB"}
STORED = Path(__file__).parents[1] / "stored" / "export-1"


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalStore, "sync", lambda *_: None)  # no power is cut here
    save(tmp_path / "in" / "a.jsonl", [GOOD, BAD])


def ids(folder):
    """The records of each file in a folder."""
    return {
        str(path.relative_to(folder)): [json.loads(x)["id"] for x in path.read_text().splitlines()]
        for path in Path(folder).rglob("*.jsonl")
    }


def assert_refused(folder, match, *overrides):
    before = snapshot(folder)
    for fresh in (False, True):
        with pytest.raises(ConfigError, match=match):
            run(folder, *overrides, fresh=fresh)
    with pytest.raises(ConfigError, match=match):
        preview_job(configured(folder, *overrides))
    assert snapshot(folder) == before


@contextmanager
def killed_at(step):
    """Stop a run at one of its changes outside the output folder, and allow it no more.

    A plain write is left half done.
    """
    steps = count()

    def dying(name, change):
        def call(store, *arguments):
            arguments = [list(arguments[0])] if name == "remove" else arguments
            if "/out" not in str(arguments) and (late := next(steps) - step) >= 0:
                if name == "write" and not late:
                    change(store, arguments[0], arguments[1][:20])
                raise Killed
            return change(store, *arguments)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("write", "commit", "remove", "remove_folder"):
            patch.setattr(LocalStore, name, dying(name, getattr(LocalStore, name)))
        yield


def test_folders_cannot_change_roles(tmp_path):
    run(tmp_path, SWAPPED)
    assert_refused(tmp_path, r"written as export\.rejects: _SUCCESS, a\.jsonl", EXPORT)


def test_a_file_under_a_name_that_was_never_written_is_kept(tmp_path):
    save(tmp_path / "in" / "a.jsonl", [GOOD])
    run(tmp_path, EXPORT)
    save(tmp_path / "rejects" / "a.jsonl", [{"id": "mine"}])
    assert_refused(tmp_path, r"export\.rejects: .*a\.jsonl", EXPORT)


@pytest.mark.parametrize("name", ["rejects/a.jsonl", "clean/_SUCCESS"])
def test_a_file_that_was_edited_in_place_is_kept(tmp_path, name):
    run(tmp_path, EXPORT)
    save(tmp_path / name, [BAD | {"secret": "CCCC"}])  # of the same size
    assert_refused(tmp_path, f"changed since: {Path(name).name}", EXPORT)


@pytest.mark.parametrize("records", [[GOOD], [BAD, BAD], None], ids=["empty", "new", "stale"])
def test_an_edit_made_during_the_run_is_kept(tmp_path, records):
    def edit(stage):
        if stage == "verifying":
            save(tmp_path / "rejects" / "a.jsonl", [{"id": "mine"}])

    run(tmp_path, EXPORT)
    (tmp_path / "in" / "a.jsonl").unlink()
    save(tmp_path / "in" / ("a.jsonl" if records else "b.jsonl"), records or [GOOD])
    with pytest.raises(ConfigError, match=r"a\.jsonl"):
        run(tmp_path, EXPORT, progress=Recorder(on_stage=edit))
    assert ids("rejects") == {"a.jsonl": ["mine"]}
    assert not list(tmp_path.glob("*/_SUCCESS"))


@pytest.mark.parametrize("other", ["input.path=more", "export.drop=[invalid]"])
def test_another_jobs_copy_is_kept(tmp_path, other):
    run(tmp_path, EXPORT)
    save(tmp_path / "more" / "a.jsonl", [GOOD])
    assert_refused(tmp_path, r"another job.*a\.jsonl", EXPORT, other, "output.path=out2")


def test_a_job_is_still_itself_after_a_move_or_a_change(tmp_path, monkeypatch):
    first = shutil.copytree(tmp_path / "in", tmp_path / "first" / "in").parent
    monkeypatch.chdir(first)
    run(first, EXPORT)
    monkeypatch.chdir(moved := first.rename(tmp_path / "moved"))
    assert run(moved, EXPORT, "export.drop=[invalid]").export.kept == 2
    shutil.rmtree("out")
    run(moved, EXPORT)
    run(moved, EXPORT, "output.path=today", "output.format=jsonl")
    Path("clean").rename(tmp_path / "published")
    save(moved / "new" / "b.jsonl", [GOOD])
    run(moved, EXPORT, "output.path=today", "input.path=new", "export.path=../published")
    assert (ids("../published"), ids("rejects")) == ({"b.jsonl": ["good"]}, {})


def test_an_export_with_the_first_manifest_is_recognised(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    save(tmp_path / "more" / "c.jsonl", [GOOD])
    assert_refused(tmp_path, r"does not read: a\.jsonl", EXPORT, "input.path=more")
    written = (path := tmp_path / "rejects" / "a.jsonl").read_bytes()
    save(path, [GOOD])
    assert_refused(tmp_path, r"changed since: a\.jsonl", EXPORT)
    path.write_bytes(written)
    with killed_at(12):
        run(tmp_path, EXPORT, fresh=True)
    save(tmp_path / "in" / "a.jsonl", [BAD, GOOD, GOOD])
    run(tmp_path, EXPORT)
    assert ids("clean") == {"a.jsonl": ["good", "good"]}
    assert not (tmp_path / "rejects" / "b.csv").exists()


def test_a_later_manifest_is_refused(tmp_path):
    run(tmp_path, EXPORT)
    (tmp_path / "clean" / "_mmpipe-export" / "manifest").write_text('{"version": 3}')
    assert_refused(tmp_path, "upgrade mmpipe", EXPORT)


@pytest.mark.parametrize("generates", [False, True])
def test_a_kill_at_any_step_leaves_only_files_that_can_be_proved(tmp_path, generates):
    """Each run writes other bytes, and is killed one step later than the one before."""
    for step in count():
        save(tmp_path / "in" / "a.jsonl", [GOOD | {"id": step}, BAD | {"id": -step}])
        generate = f"input={{path: made, generate: {{count: 2, seed: {step}}}}}"
        with killed_at(step):
            run(tmp_path, generate if generates else EXPORT, fresh=step % 2 == 1)
            break
    assert step > 6


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_runs_kills_and_edits_loses_a_byte(tmp_path, seed):
    rng, names, numbers = random.Random(seed), ["a.jsonl", "b.jsonl", "x/c.jsonl"], count()
    mine, finished, outcomes = {}, {}, set()  # `finished` has what each folder should hold

    def write_input(job):
        records = rng.choices([GOOD, BAD], k=rng.randrange(1, 4))
        path = tmp_path / job / rng.choice(names)
        save(path, [each | {"id": f"{each['id']}-{next(numbers)}"} for each in records])

    def expected(job, drop):
        def chosen(is_kept):
            kept = {
                name: [x for x in found if (x.startswith("good") or drop == "invalid") == is_kept]
                for name, found in ids(job).items()
            }
            return {name: found for name, found in kept.items() if found}

        return chosen(True), chosen(False)

    write_input("other")
    owner = None  # the job and the roles with which the folders were last begun
    for _ in range(30):
        action = rng.choice(["input", "input", "delete", "edit", "tidy", "tidy", "clear", None])
        if action == "input":
            write_input("in")
        elif action == "delete":
            rng.choice([tmp_path / "in", tmp_path / "clean"]).joinpath("b.jsonl").unlink(True)
            finished.pop("clean", None)
        elif action == "edit":
            path = tmp_path / rng.choice(["clean", "rejects"]) / rng.choice(names)
            mine[path] = save(path, [{"id": f"mine-{next(numbers)}"}]).read_bytes()
            finished.clear()
        elif action in ("tidy", "clear"):
            for path in list(tmp_path.glob("[cr]*/**/*.jsonl") if action == "clear" else mine):
                path.unlink()
                finished.clear()
            mine.clear()
        mine = {path: data for path, data in mine.items() if path.exists()}
        if action == "clear":
            for path in tmp_path.glob("[cr]*/_SUCCESS"):
                path.unlink()
            owner = None

        job, roles = rng.choices(
            [("in", EXPORT), ("in", SWAPPED), ("other", EXPORT), owner or ("in", EXPORT)],
            [1, 1, 1, 6],
        )[0]
        drop = rng.choice(["faulty", "invalid"])
        settings = roles, f"input.path={job}", f"output.path=out-{job}", f"export.drop={drop}"
        before, outcome = snapshot(tmp_path), "killed"
        is_empty = not [*tmp_path.glob("[cr]*/**/*.jsonl"), *tmp_path.glob("[cr]*/_SUCCESS")]
        try:
            with killed_at(rng.choice([rng.randrange(25), 999])):
                run(tmp_path, *settings, fresh=rng.random() < 0.3)
                outcome = "done"
        except ConfigError:
            outcome = "refused"
        assert (outcome == "refused") == bool(mine or not (is_empty or owner == (job, roles)))
        if outcome == "refused":
            assert snapshot(tmp_path) == before
        else:
            owner = job, roles
            sides = ["clean", "rejects"][:: 1 if roles == EXPORT else -1]
            for side, records in zip(sides, expected(job, drop), strict=True):
                marker = tmp_path / side / "_SUCCESS"
                if marker.exists() and before.get(marker) != snapshot(marker.parent)[marker]:
                    finished[side] = records
                assert marker.exists() or outcome == "killed"
        for side, records in finished.items():
            assert not (tmp_path / side / "_SUCCESS").exists() or ids(side) == records
        assert {path: path.read_bytes() for path in mine} == mine
        outcomes.add(outcome)
    assert outcomes == {"done", "killed", "refused"}


def test_the_rule_holds_in_object_storage(bucket):
    export = bucket.section("export", "clean")
    (bucket.folder / "in" / "b.parquet").unlink()
    for fresh in (False, True):
        assert run(bucket.folder, *export, fresh=fresh).export.kept == 52
    bucket.put("clean/a.jsonl", b"mine")
    with pytest.raises(ConfigError, match=r"changed since: a\.jsonl"):
        run(bucket.folder, *export)
    assert bucket.fs.cat_file(f"{bucket.name}/clean/a.jsonl") == b"mine"
