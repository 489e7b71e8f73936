"""`mmpipe verify PATH -o DIR`, with nothing else, gives the known results of public datasets."""

import json

import pyarrow.parquet as pq
import pytest

from tests.cli.commands import mmpipe


def verified(path, folder, code):
    done = mmpipe("verify", path, "-o", folder, code=code)
    parts = sorted(folder.glob("part-*.parquet"))
    rows = [row for part in parts for row in pq.read_table(part).to_pylist()]
    return rows, json.loads((folder / "_summary.json").read_text()), done.stderr


@pytest.mark.parametrize(
    ("name", "records", "unique"),
    [
        ("number-baseball/structured_hard.jsonl", 200, 200),
        ("number-baseball/number_baseball_en.csv", 300, 300),
        ("bulls-and-cows-llm/llama31-8bi-3d.results.json", 50, 41),
        ("bulls-and-cows-llm", 550, 499),
    ],
)
def test_a_sound_dataset(third_party, tmp_path, name, records, unique):
    rows, _, _ = verified(third_party / name, tmp_path, 0)
    assert [row["secret_ok"] for row in rows] == [True] * records
    assert sum(row["unique"] for row in rows) == unique


def test_clembench_has_two_episodes_with_wrong_marks(third_party, tmp_path):
    rows, _, _ = verified(third_party / "clembench-wordle/episodes.jsonl", tmp_path, 1)
    assert [row["secret_ok"] for row in rows] == [True, False, False, True]


def test_openmanus_is_not_sound(third_party, tmp_path):
    rows, summary, told = verified(third_party / "openmanus-wordle", tmp_path, 1)
    verdicts = [row["verdict"] for row in rows]
    assert (len(rows), verdicts.count("infeasible"), verdicts.count("feasible")) == (996, 90, 906)
    assert summary["leak"] == 41
    assert "Not sound" in told
