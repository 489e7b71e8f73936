"""What earlier releases wrote still opens, whole.

`stored/` has a folder for each format version. `1-all-features` is what 5719880 added to version 1:
grading, puzzle keys, the outcome of the search for duplicates, and an earlier run's summary.
"""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import mmpipe
from tests.cli.commands import mmpipe as command

STORED = Path(__file__).with_name("stored")
VERSIONS = range(1, mmpipe.Summary.model_fields["format_version"].default + 1)


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return shutil.copytree(STORED / str(request.param), tmp_path / "stored")


def rows_of(output):
    if output.name == "parquet":
        return pq.read_table(output).to_pylist()
    (part,) = output.glob("part-*")
    return list(map(json.loads, part.read_bytes().splitlines()))


def holds(new, old):
    """A later version may add fields, and may lose none."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_results_and_summary_open_whole(stored, format):
    rows = rows_of(stored / format)
    summary = json.loads((stored / format / "_summary.json").read_text())
    assert len(rows) == summary["rows"] == 7
    assert holds([mmpipe.Result.model_validate(row).model_dump(mode="json") for row in rows], rows)
    assert holds(mmpipe.Summary.model_validate(summary).model_dump(mode="json"), summary)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_a_report_can_be_made(stored, format):
    command("report", stored / format)
    assert "wrong-secret" in (stored / format / "_report.html").read_text()


def test_the_config_gives_the_same_results_over_its_old_output(stored):
    def without_sentences(rows):  # their wording may improve
        return [row | {"error": None, "explanation": None} for row in rows]

    before = without_sentences(rows_of(stored / "parquet"))
    assert mmpipe.run(stored / "config.yaml").complete
    assert holds(without_sentences(rows_of(stored / "parquet")), before)


@pytest.fixture
def featured(tmp_path):
    return shutil.copytree(STORED / "1-all-features", tmp_path / "stored")


def test_a_run_with_every_feature_opens_whole(featured):
    output = featured / "parquet"
    rows = rows_of(output)
    assert holds([mmpipe.Result.model_validate(row).model_dump(mode="json") for row in rows], rows)
    for path in (output / "_summary.json", *(output / "_summaries").iterdir()):
        summary = json.loads(path.read_text())
        assert holds(mmpipe.Summary.model_validate(summary).model_dump(mode="json"), summary)
    for kind, id in [("leak", "leaked"), ("duplicate", "copy"), ("wrong_key", "copy")]:
        assert json.loads(command("show", output, "--where", kind, "--json").stdout)["id"] == id
    command("report", output)
    assert "66.7%" in (output / "_report.html").read_text()


def test_stored_puzzle_keys_and_summaries_still_count(featured):
    keys = {row["puzzle_key"] for row in rows_of(featured / "parquet")}
    train = featured / "in/train.jsonl"
    train.write_text(train.read_text().partition("\n")[2])  # its second line is a copy
    summary = mmpipe.run(featured / "config.yaml")
    assert {row["puzzle_key"] for row in rows_of(featured / "parquet")} == keys
    assert [tripped.gate for tripped in summary.tripped] == ["max_shrink"]
