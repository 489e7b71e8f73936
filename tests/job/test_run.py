"""A run in this process: its results, its summary and its folder."""

import gzip
import json
import shutil
from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from mmpipe.columnar import grouping
from mmpipe.errors import ConfigError, Misunderstood
from mmpipe.storage.output import read_finished, write_report
from mmpipe.summary import counts as tally
from mmpipe.summary.counts import Tally
from mmpipe.summary.summary import Summary, Unfinished
from tests.job.runs import (
    Recorder,
    parts,
    puzzles,
    rows,
    run,
    save,
    snapshot,
    stored_summary,
    undisturbed,
)


def counts(summary):
    fields = set(Tally.model_fields) - {"slow_path"}
    return summary.model_dump(include=fields, exclude_none=True)


def test_one_result_a_record_in_order(folder):
    summary = run(folder, "cluster.shard_rows=5")
    assert [(row["source"], row["row"], row["id"]) for row in rows(folder / "out")] == [
        (source, at + 1, f"{seed}-{at}")
        for seed, source in ((1, "a.jsonl"), (2, "b.parquet"))
        for at in range(60)
    ]
    assert (summary.files, summary.shards.total, summary.shards.reused) == (2, 24, 0)
    assert Summary.model_validate(stored_summary(folder)) == summary
    assert (folder / "out" / "_SUCCESS").exists()


def test_results_depend_on_neither_shards_nor_format(folder):
    (folder / "in" / "c.jsonl.gz").write_bytes(gzip.compress(b'{"history": []}\n\nnonsense\n'))
    expected, whole = undisturbed(folder), run(folder, "output.group_by=level")
    for override in ("cluster.shard_rows=1", "cluster.shard_rows=17", "output.format=jsonl"):
        assert counts(run(folder, override, "output.group_by=level")) == counts(whole)
        assert rows(folder / "out") == expected


@pytest.mark.parametrize("count", ["exact", "unique"])
def test_the_summary_counts_what_the_parts_hold(folder, count):
    labelled = [record | {"expected": at % 2 == 0} for at, record in enumerate(puzzles(30, 3))]
    save(folder / "in" / "c.jsonl", [*labelled, {"history": 1}, {"history": [], "secret": "Z"}])
    overrides = ["cluster.shard_rows=25", "output.group_by=level", "output.keep=level"]
    summary, found = run(folder, *overrides, f"verify.count={count}"), rows(folder / "out")

    def plain(found):
        def having(test):
            return sum(map(bool, map(test, found)))

        return {
            "rows": len(found),
            "verdicts": {v: [r["verdict"] for r in found].count(v) for v in tally.VERDICTS},
            "unique": having(lambda r: r["unique"]),
            "ambiguous": having(lambda r: r["verdict"] == "feasible" and r["unique"] is False),
            "secrets": having(lambda r: r["secret_ok"] is not None),
            "wrong_secret": having(lambda r: r["secret_ok"] is False),
            "labels": having(lambda r: r["expected_ok"] is not None),
            "wrong_label": having(lambda r: r["expected_ok"] is False),
            "unconfirmed": 0,
            "faulty": having(
                lambda r: (
                    r["verdict"] == "invalid"
                    or False in (r["secret_ok"], r["expected_ok"])
                    or (r["verdict"] == "infeasible" and not r["expected_ok"])
                )
            ),
        }

    levels = {
        name: [r for r in found if (r["extra"]["level"] or "(none)") == name]
        for name in ("easy", "hard", "(none)")
    }
    exact = [row["count"] for row in found if row["count_exact"]]
    assert counts(summary) == plain(found) | {
        "errors": Counter(row["error_code"] for row in found if row["error_code"]),
        "ran_out": 0,
        "no_word_list": 0,
        "lower_bounds": sum(row["count_exact"] is False for row in found),
        "solution_counts": Counter(n and 2 ** (n.bit_length() - 1) for n in exact),
        "turn_counts": Counter(len(row["history"]) for row in found if row["history"] is not None),
        "groups": {"level": {name: plain(members) for name, members in levels.items()}},
    }
    assert [name for name, number in plain(found).items() if not number] == ["unconfirmed"]


def test_groups_are_bounded_and_do_not_depend_on_the_shards(folder, monkeypatch):
    for module in (tally, grouping):
        monkeypatch.setattr(module, "MOST_GROUPS", 4)
    for shard_rows in (3, 1000):
        groups = run(folder, "output.group_by=id", f"cluster.shard_rows={shard_rows}").groups["id"]
        sizes = {name: group.rows for name, group in groups.items()}
        assert sizes == {"1-0": 1, "1-1": 1, "1-10": 1, "1-11": 1, "(other)": 116}


def test_a_gate_trips_only_above_its_share(folder):
    infeasible = run(folder).verdicts["infeasible"]
    assert run(folder, f"fail_on={{infeasible: {infeasible / 120}}}").passed
    summary = run(folder, f"fail_on={{infeasible: {(infeasible - 1) / 120}, invalid: 0}}")
    assert [(each.gate, each.count) for each in summary.tripped] == [("infeasible", infeasible)]
    assert summary.complete
    assert not summary.passed
    assert summary.shards.reused == 2
    assert (folder / "out" / "_SUCCESS").exists()
    summary = run(folder, "fail_on=[invalid, unknown, ambiguous, wrong_secret, wrong_label]")
    assert [each.gate for each in summary.tripped] == ["ambiguous", "wrong_secret"]


def test_a_field_that_no_record_has(folder):
    assert run(folder, "input.fields.secret=secret").warnings == []
    with pytest.raises(Misunderstood, match=r"input\.fields\.secret"):
        run(folder, "input.fields.secret=answr")
    assert not (folder / "out" / "_SUCCESS").exists()
    with pytest.raises(Misunderstood, match=r"gates\.per"):
        run(folder, "output.group_by=levl", "gates.per=levl")
    warnings = run(folder, "output.group_by=[level, levl]").warnings
    assert {"levl" in warning for warning in warnings} == {True}


def test_pyarrow_and_pandas_read_the_folder_as_it_is(folder):
    (folder / "in" / "0.jsonl").touch()
    run(folder, "cluster.shard_rows=20", "output.keep=level", "verify.explain=true")
    assert pq.read_table(folder / "out").to_pylist() == rows(folder / "out")
    assert len(pd.read_parquet(folder / "out")) == 120
    run(folder, "output.format=jsonl")
    assert (
        ds.dataset(folder / "out", format="json").to_table()["row"].to_pylist()
        == [*range(1, 61)] * 2
    )


def test_empty_input_gives_a_readable_folder(tmp_path):
    save(tmp_path / "in" / "empty.jsonl", [])
    summary = run(tmp_path)
    assert (summary.rows, summary.passed) == (0, False)
    assert "verdict" in pq.read_table(tmp_path / "out").column_names
    assert pd.read_parquet(tmp_path / "out").empty
    run(tmp_path, "output.format=jsonl")
    assert ds.dataset(tmp_path / "out", format="json").count_rows() == 0
    assert run(tmp_path, "output.format=jsonl").shards.reused == 1


@pytest.mark.parametrize(
    "name", ["notes.txt", "part-0.parquet", "_SUCCESS", "_summary.json", "a/b"]
)
def test_a_folder_with_foreign_files_is_refused_untouched(folder, name):
    (folder / "out" / name).parent.mkdir(parents=True)
    (folder / "out" / name).write_text("{}")
    before = snapshot(folder)
    with pytest.raises(ConfigError, match=f"did not write: {name.split('/')[0]}"):
        run(folder, fresh=True)
    assert snapshot(folder) == before


def test_litter_is_left_alone_and_a_file_is_no_folder(folder):
    (folder / "out").mkdir()
    (folder / "out" / ".gitkeep").touch()
    run(folder, fresh=True)
    assert (folder / "out" / ".gitkeep").exists()
    with pytest.raises(ConfigError, match="is not a folder"):
        run(folder, f"output.path={folder}/out/.gitkeep")


def test_an_output_within_the_input_is_not_read(folder):
    assert [run(folder, f"output.path={folder}/in/results").rows for _ in range(2)] == [120, 120]


def test_unreadable_files_are_named_and_the_rest_finishes(folder):
    expected = undisturbed(folder)
    whole = (folder / "in" / "b.parquet").read_bytes()
    (folder / "in" / "b.parquet").write_bytes(whole[:-20])
    packed = gzip.compress(save(folder / "big.jsonl", puzzles(9) * 1000).read_bytes())
    (folder / "in" / "c.jsonl.gz").write_bytes(packed[:-50])
    (folder / "in" / "d.jsonl").symlink_to("nowhere")
    with pytest.raises(Unfinished, match=r"b\.parquet.*2 more") as caught:
        run(folder)
    stored = stored_summary(folder)
    assert [each["source"] for each in stored["failures"]] == ["b.parquet", "c.jsonl.gz", "d.jsonl"]
    assert (stored["complete"], stored["passed"], caught.value.summary.rows) == (False, False, 60)
    assert rows(folder / "out") == expected[:60]  # and no short part of the truncated file
    assert not (folder / "out" / "_SUCCESS").exists()
    (folder / "in" / "b.parquet").write_bytes(whole)
    for name in ("c.jsonl.gz", "d.jsonl"):
        (folder / "in" / name).unlink()
    assert run(folder).shards.reused == 1
    assert rows(folder / "out") == expected


def test_the_watcher_sees_each_stage_and_steady_progress(folder):
    run(folder, "cluster.shard_rows=20", progress=(progress := Recorder()))
    assert progress.stages == ["starting", "scanning", "verifying", "finishing"]
    steps = [step for stage, step in progress.steps if stage == "verifying"]
    assert [step.rows for step in steps] == sorted(step.rows for step in steps)
    assert (steps[-1].rows, steps[-1].total_rows, steps[-1].share) == (120, 120, pytest.approx(1))


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_parts_are_read_back_with_and_without_their_checkpoints(folder, format):
    settings = ["cluster.shard_rows=20", "verify.explain=true", "output.keep=level"]
    expected = undisturbed(folder, *settings)

    def check(stored):
        assert [part.tally.rows for part in stored] == [20] * 6
        assert pa.concat_tables(t for part in stored for t in part.tables()).to_pylist() == expected
        assert next(stored[0].tables(["row"])).column_names == ["row"]

    summary = run(folder, *settings, f"output.format={format}")
    check(read_finished(str(folder / "out"))[1])
    shutil.rmtree(folder / "out" / "_mmpipe")
    again, stored = read_finished(str(folder / "out"))
    assert again == summary
    check(stored)
    assert write_report(str(folder / "out"), "new") == str(folder / "out" / "_report.html")
    assert (folder / "out" / "_report.html").read_text() == "new"


def test_a_failed_report_leaves_the_run_unfinished_and_the_parts_kept(folder, monkeypatch):
    monkeypatch.setattr("mmpipe.job.run.render_page", lambda *_: 1 / 0)
    with pytest.raises(Unfinished, match=r"_report\.html: internal error: ZeroDivisionError"):
        run(folder)
    assert len(parts(folder / "out")) == 2
    with pytest.raises(ConfigError, match="did not finish"):
        read_finished(str(folder / "out"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"format_version": 2, "rows": "new"}), "format version 2.*upgrade"),
        (json.dumps({"format_version": 1, "rows": "many"}), "damaged: rows"),
        ("[", "not a summary"),
    ],
)
def test_a_summary_that_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "_summary.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_finished(str(tmp_path))
