import gzip
import json
import subprocess
from pathlib import Path

import pyarrow.parquet as pq

from tests.cli.commands import COMMAND, in_a_child
from tests.read.helpers import column, games, lines

RULES = ("--rules", "mastermind")
IN_PROCESS = ("--set", "cluster.workers=0")


def printed(done):
    return list(map(json.loads, done.stdout.splitlines()))


def test_results_come_in_input_order_with_standard_input_among_them(call):
    Path("b.jsonl").write_text(lines(games(2)))
    Path("a.csv").write_text("id,guess,feedback\nc,ADFE,ooxx\n")
    piped = gzip.compress(json.dumps(games(1)).encode())
    done = call("verify", "b.jsonl", "a.csv", "-", *RULES, input=piped)
    assert column(printed(done), "source", "row", "count") == [
        ("b.jsonl", 1, 36),
        ("b.jsonl", 2, 36),
        ("a.csv", 1, 6),
        ("stdin", 1, 36),
    ]
    assert "no fault in 4 records" in done.stderr


def test_exit_codes(call):
    Path("a.jsonl").write_text(lines([*games(1), {"id": "x"}]))
    Path("cut.parquet").write_bytes(b"PAR1")
    Path("empty.jsonl").touch()
    assert len(printed(call("verify", "a.jsonl", *RULES, code=1))) == 2
    assert len(printed(call("verify", "a.jsonl", *RULES, "--set", "fail_on=[]"))) == 2
    assert not call("verify", "empty.jsonl", *RULES, code=1).stdout
    assert not call("verify", "a.jsonl", "missing.jsonl", *RULES, code=2).stdout
    unfinished = call("verify", "cut.parquet", "a.jsonl", *RULES, code=3)
    assert "cut.parquet: damaged or truncated" in unfinished.stderr
    assert len(printed(unfinished)) == 2


def test_explain_diagnoses_the_scorer(call):
    history = [["ABCD", 0, 3], ["ABFF", 0, 2], ["EEEE", 0, 1]]
    records = lines([{"history": history, "secret": "ABCE"}] * 20)
    done = call("verify", "-", *RULES, "--explain", input=records, code=1)
    assert printed(done)[0]["wrong_turns"] == [1, 2, 3]
    assert "Diagnosis: swapped explains 20 of 20" in done.stderr


def test_an_output_folder_and_its_report(call):
    call("verify", "-", *RULES, *IN_PROCESS, "-o", "out", input=lines(games(3)))
    assert pq.read_table("out")["count"].to_pylist() == [36] * 3
    page = Path("out/_report.html").read_text()
    Path("out/_report.html").unlink()
    assert Path(call("report", "out").stdout.strip()).read_text().count("<") == page.count("<")


def test_a_dry_run_shows_the_plan_and_changes_nothing(call):
    Path("a.jsonl").write_text(lines([{"id": "\x1b[2J", "hints": []}, *games(9)]))
    Path("c.yaml").write_text("{input: {path: a.jsonl}, rules: mastermind, output: {path: out}}")
    shown = call("run", "c.yaml", "--dry-run", "--set", "cluster.shard_rows=5").stdout
    assert shown.startswith("1 file in 2 shards\n  a.jsonl: jsonl, ")
    assert "invalid (missing_field): no history: the record has 'id', 'hints'" in shown
    assert "turn 1   AABB: 1 exact, 2 misplaced\n  secret   ABAC" in shown
    assert not Path("out").exists()
    slow = call("run", "c.yaml", "--dry-run", "--set", "verify.validation=every-row").stdout
    assert "10 of the first 10 records took the slow path" in slow
    assert "verify.validation is every-row" in slow


def test_a_dry_run_of_verify_says_a_common_fault_once(call, tmp_path):
    shown = call("verify", "-", *RULES, "--dry-run", input=lines([{"hints": []}] * 5)).stdout
    assert "stdin: the first 5 records all fail in the same way" in shown
    assert shown.count("no history") == 1
    shown = call("verify", "-", *RULES, "--dry-run", "-o", "out", input=lines(games(5))).stdout
    assert shown.count("turn 1 ") == 3
    assert not list(tmp_path.iterdir())


def test_a_run_prints_its_summary_as_json(call):
    Path("a.jsonl").write_text(lines(games(2)))
    Path("c.yaml").write_text("{input: {path: a.jsonl}, rules: mastermind, output: {path: out}}")
    summary = json.loads(call("run", "c.yaml", "--json", *IN_PROCESS).stdout)
    assert summary == json.loads(Path("out/_summary.json").read_text())
    assert summary["sources"]["a.jsonl"]["rows"] == 2


def test_a_quiet_run_prints_nothing(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(games(1)))
    config = tmp_path / "c.yaml"
    config.write_text("{input: {path: a.jsonl}, rules: mastermind, output: {path: out}}")
    done = in_a_child("run", config, "--quiet", "--fresh", *IN_PROCESS)
    assert (done.stdout, done.stderr) == ("", "")
    assert (tmp_path / "out" / "_SUCCESS").exists()


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(games(5000)))
    command = [*COMMAND, "verify", tmp_path / "a.jsonl", *RULES]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["id"] == "g0"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
