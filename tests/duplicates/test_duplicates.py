import random
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from mmpipe.config.sections import DATASET_KINDS
from mmpipe.duplicates import _ENTRY, _duplicates, read_duplicates, read_flags
from mmpipe.errors import ConfigError
from mmpipe.storage.output import read_finished
from mmpipe.summary import counts as tally
from tests.job.runs import Recorder, puzzles, run, save

SOUGHT = "verify.duplicates=exact", "input.fields.split=set", "output.group_by=[level]"
SOUGHT += ("input.fields.expected=label",)
SMALL_TASKS = "cluster.shard_rows=20"  # three tasks in each step
STAGES = ["bucketing keys", "finding duplicates", "flagging records"]


def dataset(seed, count):
    """Records that share puzzles and ids. Some are faulty, or lack an id, a split or turns."""
    rng, pool = random.Random(seed), puzzles(70)
    return [
        rng.choice(pool)
        | {"id": rng.choice([None, *map(str, range(90))]), "secret": None}
        | {"set": rng.choice(["train"] * 5 + ["test", "val", None])}
        | {"label": rng.choice(["feasible", "feasible", "infeasible"])}
        | rng.choice([{}] * 12 + [{"history": []}, {"history": None}])
        for _ in range(count)
    ]


@pytest.fixture
def files(tmp_path):
    given = {"a.jsonl": dataset(1, 90), "b.parquet": dataset(2, 80), "c.jsonl": []}
    given["d/e.jsonl"] = dataset(3, 30)
    for name, records in given.items():
        save(tmp_path / "in" / name, records)
    return given


def is_sound(record):
    """Whether the record's label is true. `puzzles` spoils games with an impossible score."""
    turns = record["history"]
    if turns is None:
        return False
    is_spoilt = any((turn["exact"], turn["misplaced"]) == (3, 1) for turn in turns)
    return is_spoilt == (record["label"] == "infeasible")


def by_definition(files):
    """Each record with its source, split, key and kinds, in order."""
    records = [
        record
        | {"source": name, "set": record["set"] or "(none)", "key": record["history"] or None}
        for name in sorted(files)
        for record in files[name]
    ]
    sizes = Counter(record["set"] for record in records)
    preferred = sorted(records, key=lambda record: not is_sound(record))
    for at, record in enumerate(preferred):
        split, key = record["set"], record["key"]
        earlier = [each for each in preferred[:at] if each["set"] == split]
        record["found_in"] = {each["set"] for each in records if key and each["key"] == key}
        record["duplicate"] = bool(key) and key in [each["key"] for each in earlier]
        record["duplicate_id"] = bool(record["id"]) and record["id"] in [e["id"] for e in earlier]
        record["leak"] = any((sizes[s], s) < (sizes[split], split) for s in record["found_in"])
    return records, sizes


def kinds_of(counts):
    return {kind: getattr(counts, kind) for kind in DATASET_KINDS}


def totals(records):
    return {kind: sum(record[kind] for record in records) for kind in DATASET_KINDS}


def stored_flags(out):
    parts = sorted(read_finished(str(out))[1], key=lambda part: part.source)
    found = read_duplicates(parts[0].folder)
    each = [read_flags(p.folder, found.flags[p.name]) for p in parts if p.name in found.flags]
    return {kind: [flag for flags in each for flag in flags[kind]] for kind in DATASET_KINDS}


def assert_as_defined(summary, files, out):
    records, sizes = by_definition(files)
    assert all(totals(records).values())
    assert kinds_of(summary) == totals(records)
    assert summary.splits == sizes
    assert summary.leaks == {
        a: {b: sum(r["set"] == a and b in r["found_in"] for r in records) for b in sizes if b != a}
        for a in sizes
    }
    for name, counts in summary.sources.items():
        assert kinds_of(counts) == totals([r for r in records if r["source"] == name])
    named = summary.groups["level"]
    for record in records:
        level = record["level"] or "(none)"
        record["group"] = level if level in named else "(other)"
    for level, counts in named.items():
        assert kinds_of(counts) == totals([r for r in records if r["group"] == level])
    assert stored_flags(out) == {kind: [r[kind] for r in records] for kind in DATASET_KINDS}


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["cluster.shard_rows=4"],
        [SMALL_TASKS, "output.format=jsonl"],
        [SMALL_TASKS, "cluster.workers=2"],
    ],
    ids=" ".join,
)
def test_counts_and_flags_are_as_defined_however_the_work_is_cut(tmp_path, files, settings):
    assert_as_defined(run(tmp_path, *SOUGHT, *settings), files, tmp_path / "out")


def test_earlier_means_by_source_whatever_the_order_of_the_paths(tmp_path, files):
    del files["c.jsonl"], files["d/e.jsonl"]
    paths = f"input.path=[{tmp_path}/in/b.parquet, {tmp_path}/in/a.jsonl]"
    assert_as_defined(run(tmp_path, *SOUGHT, paths), files, tmp_path / "out")


def test_a_part_that_is_larger_than_a_task_is_cut_into_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("mmpipe.duplicates._MOST_ROWS", 25)
    monkeypatch.setattr("mmpipe.storage.output._ROWS", 10)
    save(tmp_path / "in" / "a.jsonl", records := dataset(4, 200))
    assert_as_defined(run(tmp_path, *SOUGHT), {"a.jsonl": records}, tmp_path / "out")


def test_groups_past_the_limit_are_counted_together(tmp_path):
    records = [each | {"level": f"{at % 1100:04}"} for at, each in enumerate(dataset(5, 1200))]
    save(tmp_path / "in" / "a.jsonl", records)
    summary = run(tmp_path, *SOUGHT, "cluster.shard_rows=500")
    assert summary.groups["level"]["(other)"].rows == 1100 - tally.MOST_GROUPS
    assert_as_defined(summary, {"a.jsonl": records}, tmp_path / "out")


def test_of_equal_splits_the_first_by_name_is_left_whole(tmp_path):
    record = puzzles(1)[0] | {"label": "feasible"}
    save(tmp_path / "in" / "a.jsonl", [record | {"set": name} for name in ("b", "a")])
    assert run(tmp_path, *SOUGHT).leaks == {"a": {"b": 1}, "b": {"a": 1}}
    assert stored_flags(tmp_path / "out")["leak"] == [True, False]


def test_a_corrected_record_is_the_original_of_the_faulty_one_before_it(tmp_path):
    good = puzzles(1)[0]
    save(tmp_path / "in" / "a.jsonl", [good | {"secret": "FFFF"}, good, good])
    assert run(tmp_path, "verify.duplicates=exact").faulty == 1
    flags = stored_flags(tmp_path / "out")
    assert flags["duplicate"] == flags["duplicate_id"] == [True, False, True]


@pytest.mark.parametrize("seed", range(20))
def test_originals_are_as_defined_even_where_hashes_nearly_agree(seed):
    rng = np.random.default_rng(seed)
    entries = np.zeros(rng.integers(200), _ENTRY)
    entries["hash"] = rng.integers(2, size=(len(entries), 2)) << 40
    entries["hash"] += rng.integers(1 + 2 * seed, size=(len(entries), 2), dtype=np.uint64)
    entries["split"] = rng.choice([0, 1, 255], len(entries))
    entries["is_unsound"] = rng.random(len(entries)) < 0.6
    groups = defaultdict(list)
    for at, entry in sorted(enumerate(entries), key=lambda each: each[1]["is_unsound"]):
        groups[*entry["hash"], entry["split"]].append(at)
    expected = {at: original for original, *others in groups.values() for at in others}
    assert dict(zip(*_duplicates(entries, entries["split"]), strict=True)) == expected


def stop_in(stage):
    def on_progress(now, progress):
        if now == stage and progress.share > 0.5:
            raise KeyboardInterrupt

    return Recorder(on_progress=on_progress)


def versions(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*")}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stopped_pass_goes_on_from_its_checkpoints(tmp_path, files, stage):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *SOUGHT, SMALL_TASKS, progress=stop_in(stage))
    buckets = tmp_path / "out/_mmpipe/buckets"
    (damaged := buckets / "keys-0").write_bytes(damaged.read_bytes()[::-1])
    before, after = versions(buckets), {}

    def look(now, _):
        if now == STAGES[-1]:
            after.update(versions(buckets))

    summary = run(tmp_path, *SOUGHT, SMALL_TASKS, progress=Recorder(on_progress=look))
    assert len(before) > 1
    assert [path for path in before if after[path] != before[path]] == [damaged]
    assert_as_defined(summary, files, tmp_path / "out")
    assert not buckets.exists()


def test_only_a_change_of_the_records_repeats_the_pass(tmp_path, files):
    first = run(tmp_path, *SOUGHT, SMALL_TASKS)
    again = run(tmp_path, *SOUGHT, SMALL_TASKS, progress=(progress := Recorder()))
    assert not set(STAGES) & set(progress.stages)
    assert_as_defined(again, files, tmp_path / "out")

    files["0.jsonl"] = dataset(6, 5)
    save(tmp_path / "in" / "0.jsonl", files["0.jsonl"])
    grown = run(tmp_path, *SOUGHT, SMALL_TASKS)
    assert grown.shards.reused == first.shards.total == grown.shards.total - 1
    assert_as_defined(grown, files, tmp_path / "out")

    del files["a.jsonl"]
    (tmp_path / "in" / "a.jsonl").unlink()
    assert_as_defined(run(tmp_path, *SOUGHT, SMALL_TASKS), files, tmp_path / "out")


def test_lost_flags_are_an_error_until_the_next_run(tmp_path, files):
    run(tmp_path, *SOUGHT, SMALL_TASKS)
    for name, harm in product(["index", "flags-1"], [Path.unlink, lambda p: p.write_text("x")]):
        harm(tmp_path / "out/_mmpipe/duplicates" / name)
        with pytest.raises(ConfigError, match="missing or damaged: run the job again"):
            stored_flags(tmp_path / "out")
        assert_as_defined(run(tmp_path, *SOUGHT, SMALL_TASKS), files, tmp_path / "out")


def test_ids_are_compared_without_keys_when_a_gate_asks(tmp_path, files):
    settings = *SOUGHT[1:], SMALL_TASKS, "verify.duplicates=none", "input.turn_rows=false"
    summary = run(tmp_path, *settings, "fail_on=[duplicate_id]")
    repeated = totals(by_definition(files)[0])["duplicate_id"]
    assert kinds_of(summary) == {"duplicate": None, "duplicate_id": repeated, "leak": None}
    assert summary.leaks is None
    assert [tripped.count for tripped in summary.tripped] == [repeated]

    assert run(tmp_path, *settings).duplicate_id is None
    assert not (tmp_path / "out/_mmpipe/duplicates").exists()


@pytest.mark.parametrize("records", [[], [{"history": None}] * 3], ids=["none", "invalid"])
def test_a_dataset_without_keys_or_ids_has_no_duplicates(tmp_path, records):
    save(tmp_path / "in" / "a.jsonl", records)
    assert kinds_of(run(tmp_path, SOUGHT[0])) == dict.fromkeys(DATASET_KINDS, 0)


@pytest.mark.parametrize("settings", [[], ["cluster.shard_rows=20"]])
def test_too_many_splits_are_refused(tmp_path, settings):
    save(tmp_path / "in" / "a.jsonl", puzzles(257))
    with pytest.raises(ConfigError, match=r"input\.fields\.split has more than the limit of 256"):
        run(tmp_path, SOUGHT[0], "input.fields.split=id", *settings)
