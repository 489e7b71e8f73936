"""The configs, samples and schemas that the project ships."""

import json
from pathlib import Path

import jsonschema
import pyarrow.parquet as pq
import pytest
import yaml

import mmpipe
from mmpipe.config.run import load_config
from mmpipe.job.run import run_job
from mmpipe.schemas import schema_files
from tests.cli.commands import mmpipe as command
from tests.read.helpers import column

ROOT = Path(__file__).parents[1]


def conforms(instance, name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    return jsonschema.Draft202012Validator(schema).is_valid(instance)


def test_the_schemas_are_current():
    stored = {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()}
    assert stored == schema_files(), "run `make schemas`"


def test_the_schemas_accept_what_is_shipped_and_refuse_mistakes():
    for path in (ROOT / "configs").rglob("*.yaml"):
        assert conforms(yaml.safe_load(path.read_text()), "config"), path
    for line in (ROOT / "data/samples/games.jsonl").read_text().splitlines()[:-1]:
        assert conforms(json.loads(line), "record"), line
    assert not conforms({"id": "a"}, "record")
    assert not conforms("chess", "rules")
    assert not conforms({"length": 65}, "rules")
    assert not conforms(
        {"input": {"path": "a"}, "output": {"path": "b"}, "rule": "wordle"}, "config"
    )


def test_the_sample_shows_each_verdict(tmp_path):
    command("run", ROOT / "configs/sample.yaml", "--set", f"output.path={tmp_path}")
    summary = json.loads((tmp_path / "_summary.json").read_text())
    assert summary["verdicts"] == {"feasible": 5, "infeasible": 2, "invalid": 3, "unknown": 1}
    assert conforms(summary, "summary")
    lines = [line for part in tmp_path.glob("part-*") for line in part.read_text().splitlines()]
    assert [conforms(json.loads(line), "result") for line in lines] == [True] * 11


@pytest.fixture
def run(tmp_path):
    def run(name, *sets):
        sets = ["cluster.workers=0", f"output.path={tmp_path / 'out'}", *sets]
        summary = run_job(load_config(ROOT / "configs" / f"{name}.yaml", sets))
        return summary, pq.read_table(tmp_path / "out").to_pylist()

    return run


def test_a_smaller_big_run_passes_its_gate(run, tmp_path):
    summary, _ = run("big", f"input.path={tmp_path / 'in'}", "input.generate.count=30000")
    verdicts = summary.verdicts
    assert summary.passed
    assert verdicts["feasible"] > 10 * verdicts["infeasible"] > 100 * verdicts["invalid"] > 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("colours", [(1, "blue red", True)]),
        ("agent-log", [(168, "0012", True)]),
        ("chat", [(168, "0152", None)]),
        ("turn-rows", [(24, "4578", True), (1, "2134", True)]),
        ("parallel-lists", [(3, "0123", None)]),
        ("prompt", [(1, "pink teal", None)]),
        ("sentences", [(23**3, "aaana", None)]),
        ("guesses-only", [(21**2, "alana", None), (23**3, "aaana", None)]),
        ("notes", [(28, "ABAA", True), (6, "ADEF", True)]),
        ("steps", [(36, "ABAA", None), (6, "ADEF", None)]),
    ],
)
def test_recipes_for_common_shapes(run, name, expected):
    _, rows = run(f"recipes/{name}")
    assert [(row["count"], row["examples"][0], row["secret_ok"]) for row in rows] == expected


@pytest.fixture
def datasets(third_party, monkeypatch):
    monkeypatch.setenv("DATASETS", str(third_party))
    return third_party


def test_structured_number_baseball_on_two_workers(run, datasets):
    files = sorted(datasets.glob("number-baseball/structured_*.jsonl"))
    records = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    summary, rows = run("recipes/number-baseball", "cluster.workers=2", "verify.explain=true")
    assert summary.unique == len(records) >= 300
    assert column(rows, "examples", "remaining") == [
        ([record["answer"]], record["step_metrics"]["residuals"]) for record in records
    ]


def test_number_baseball_as_text(run, datasets):
    summary, rows = run("recipes/number-baseball-text")
    assert (summary.rows, summary.unique) == (400, 400)
    assert all(row["examples"] == [row["secret"]] for row in rows)


def test_bulls_and_cows_documents(run, datasets):
    summary, rows = run("recipes/bulls-and-cows-llm")
    unique = column(rows, "unique")
    assert (sum(unique[:500]), sum(unique[500:]), summary.secrets) == (458, 41, 550)
    assert summary.passed
    assert {json.loads(row["rules"])["length"] for row in rows[500:]} == {3}
    models = summary.groups["_document.config.llm.model"]
    documents = [json.loads(path.read_bytes()) for path in datasets.glob("bulls*/*.json")]
    assert {model: (group.play.won, group.play.games) for model, group in models.items()} == {
        each["config"]["llm"]["model"]: (each["metrics"]["successful_games"], len(each["games"]))
        for each in documents
    }


def test_openmanus_is_scored_by_anywhere(run, datasets):
    summary, rows = run("recipes/openmanus-wordle", "export=null")
    assert (summary.verdicts["feasible"], summary.verdicts["infeasible"]) == (906, 90)
    assert sum(len(row["history"]) for row in rows) == 3211
    assert summary.diagnosis[0].scorer == "anywhere"


def test_openmanus_leaks_and_its_copy_does_not(run, datasets, tmp_path):
    summary, _ = run("recipes/openmanus-wordle", f"export.path={tmp_path / 'clean'}")
    leaks = summary.leaks["test"]["train"], summary.leaks["val"]["train"]
    assert (summary.leak, leaks) == (41, (21, 20))
    again, _ = run("recipes/openmanus-wordle", f"input.path={tmp_path / 'clean'}", "export=null")
    assert (again.rows, again.leak, again.passed) == (summary.export.kept, 0, True)


def test_clembench_has_two_wrong_games(run, datasets):
    _, rows = run("recipes/clembench-wordle")
    assert column(rows, "secret", "verdict", "secret_ok") == [
        ("blade", "feasible", True),
        ("there", "infeasible", False),
        ("penne", "infeasible", False),
        ("kayak", "feasible", True),
    ]


def test_run_returns_a_tripped_gate(tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n")
    config = "{input: {path: a.jsonl}, output: {path: out}, cluster: {workers: 0}}"
    (tmp_path / "c.yaml").write_text(config)
    summary = mmpipe.run(tmp_path / "c.yaml")
    assert isinstance(summary, mmpipe.Summary)
    assert (summary.complete, summary.passed, summary.errors) == (True, False, {"missing_field": 1})
