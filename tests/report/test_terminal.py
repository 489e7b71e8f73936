import os
import re
import subprocess
import sys
from itertools import count

import pexpect
import pytest

from mmpipe.diagnosis.diagnose import failing_test
from mmpipe.executor.work import ProgressUpdate
from mmpipe.game.scoring import pegs
from mmpipe.report.page import render_page
from mmpipe.report.terminal import show_summary, watching
from mmpipe.summary.summary import Counterexample, Diagnosis, Failure, Summary, Tripped
from tests.report.runs import (
    CONTRADICTORY,
    GRADING,
    MALFORMED,
    ONE_FITS,
    WRONG_SECRET,
    graded_games,
    leaky,
    run,
)

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d"
HOSTILE = "[bold red]x[/] [/nothing] :smile: \x1b[2J\n"
AS_TEXT = r"[bold red]x[/] [/nothing] :smile: \x1b[2J\n"
WATCHED = f"""
import time
from mmpipe.executor.work import ProgressUpdate
from mmpipe.report.terminal import watching
with watching() as progress:
    progress.stage("verifying", {HOSTILE!r})
    progress.notice({HOSTILE!r})
    time.sleep(0.1)
    progress.progress(ProgressUpdate(0.25, 2500, 10_000))
    input()
"""


def test_the_closing_summary(tmp_path, capsys):
    files = {"a.jsonl": [ONE_FITS] * 1200 + [CONTRADICTORY, MALFORMED], "b.parquet": b"PAR1"}
    show_summary(run(tmp_path, files), report="out/_report.html")
    out, err = capsys.readouterr()
    assert out == ""
    for line in (
        r"Unfinished: .* 1,202 records\.",
        r"feasible +1,200 +99\.8% ",
        r"infeasible +1 +0\.08% ",
        r"  bad_guess +1 ",
        r"unknown +0 +0% ",
        r"wrong_secret +0 +0% +of 1,200 secrets",
        r"failed: b\.parquet: ",
        r"error: fail_on faulty tripped: \d+ of 1,202 records \(.*%\), and it tolerates none",
        r"Report: out/_report\.html",
    ):
        assert re.search(f"^{line}", err, re.MULTILINE), line


def test_quiet_shows_only_what_went_wrong(tmp_path, capsys):
    with watching(quiet=True) as progress:
        show_summary(run(tmp_path / "a", [ONE_FITS], progress=progress), quiet=True)
        assert capsys.readouterr() == ("", "")
        progress.notice("a worker died")
    show_summary(run(tmp_path / "b", [MALFORMED]), quiet=True)
    lines = f"{STAMP} warning: a worker died\nerror: fail_on faulty tripped.*\n"
    assert re.fullmatch(lines, capsys.readouterr().err)


def test_users_text_stays_text(capsys):
    failures = [Failure(source=HOSTILE, error=HOSTILE)] * 500
    show_summary(Summary(complete=False, failures=failures, warnings=[HOSTILE]), report=HOSTILE)
    err = capsys.readouterr().err
    assert err.count(AS_TEXT) == 2 * 10 + 2
    assert "failed: and 490 more" in err
    assert "\x1b" not in err


def test_a_log_gets_few_lines_however_long_the_run(monkeypatch, capsys):
    monkeypatch.setattr("mmpipe.executor.work.monotonic", count().__next__)
    with watching() as progress:
        progress.stage("verifying", "2 files")
        for second in range(1, 7200):
            progress.progress(ProgressUpdate(second / 7200, 100 * second, 720_000))
    lines = capsys.readouterr().err.splitlines()
    assert 20 < len(lines) < 50
    assert re.fullmatch(f"{STAMP} verifying: 2 files", lines[0])
    assert re.fullmatch(
        f"{STAMP} verifying: 0%, 500 of 720,000 records, 100/s, 1 h 59 min left", lines[1]
    )


def test_a_terminal_gets_a_bar():
    env = os.environ | {"TERM": "xterm"}
    terminal = pexpect.spawn(
        sys.executable, ["-c", WATCHED], env=env, encoding="utf-8", dimensions=(24, 100)
    )
    terminal.expect_exact(AS_TEXT)
    terminal.expect(r"━.*25%, 2,500 of 10,000 records, [\d.]+k?/s, [\d.]+ s left")
    terminal.sendline()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_a_closed_pipe_does_not_stop_the_work():
    reader, writer = os.pipe()
    os.close(reader)
    script = WATCHED + "print('done')"
    ended = subprocess.run(
        [sys.executable, "-c", script], input=b"\n", stdout=subprocess.PIPE, stderr=writer
    )
    os.close(writer)
    assert (ended.stdout, ended.returncode) == (b"done\n", 0)


ODD_NAME = "[bold]\x1b[2J\u202e\n"


@pytest.fixture
def shown(capsys):
    def show(summary, **options):
        show_summary(summary, **options)
        return capsys.readouterr().err

    return show


def missing(text, *patterns):
    return [pattern for pattern in patterns if not re.search(f"^{pattern}", text, re.MULTILINE)]


def test_the_first_faults_the_groups_and_the_files(tmp_path, shown):
    files = {
        "a.jsonl": [ONE_FITS | {"day": 9}, WRONG_SECRET | {"id": "g7", "day": 10}],
        "b.jsonl": [MALFORMED, CONTRADICTORY, CONTRADICTORY],
    }
    text = shown(
        run(tmp_path, files, "output.group_by=[day]", "gates.per=[source]"),
        report="my out/_report.html",
    )
    assert not missing(
        text,
        r"a\.jsonl, row 2 \(id g7\): wrong secret: EDEC contradicts turn 2",
        r"b\.jsonl, row 1: .*AAB",
        r"b\.jsonl, row 2: turns in conflict: 2, 4\nand 1 more faulty record",
        "and .* mmpipe show 'my out'$",
        r"day +records +with a fault.*\n9 +1 +0%.*\n10 +1 +100%",
        r"file +records +with a fault.*\nb\.jsonl +3 +100%.*\na\.jsonl +2 +50%",
        r"error: fail_on faulty tripped in b\.jsonl: 3 of 3 records \(100%\)",
    )


def test_files_whose_records_all_fail_alike_are_named_once(tmp_path, shown):
    files = {"a.jsonl": [{"hints": []}] * 50, "b.jsonl": [{"hints": []}] * 2}
    text = shown(run(tmp_path, files, "cluster.shard_rows=20"))
    assert "All 52 records of a.jsonl and 1 more file fail in the same way (missing_field)" in text
    assert text.count("no history") == 1
    mixed = {"c.jsonl": [{"hints": []}, MALFORMED], "d.jsonl": [MALFORMED], "e.jsonl": [ONE_FITS]}
    assert run(tmp_path / "mixed", mixed).invalid_files == []


def test_grading_and_skipped_turns(tmp_path, shown):
    assert not missing(
        shown(run(tmp_path, graded_games(), *GRADING)),
        "Sound: ",
        r"ace +4 +75% \(30\.1-95\.4\) +2\.00 +0% +0% +0% ",
        r"\(all\) +5 +60% \(23\.1-88\.2\) +20% +0% +20%$",
        "1 turn was left out as unreadable",
    )


def test_leaks(shown):
    assert not missing(
        shown(leaky()),
        r"leak +15 +15% ",
        r"split +records +also in train +also in test +also in val",
        r"test +12 +12 \(100%\) +0$",
        r"Not sound.*passes only because its gates tolerate that",
    )


def test_the_export_is_counted_here_and_on_the_page(shown):
    config = {"export": {"path": "clean", "rejects": "bad", "drop": ["faulty", "leak"]}}
    summary = leaky(export={"kept": 85, "rejected": 15}, config=config)
    line = "85 records kept, in clean; 15 rejected as faulty or leak, in bad"
    assert f"Export: {line}" in shown(summary)
    assert line in render_page(summary, [])


def test_gates_on_size_say_what_to_do(shown):
    tripped = [
        Tripped(gate="min_rows", count=900, of=1000, share=0.9, tolerated=0),
        Tripped(gate="max_shrink", count=600, of=700, share=6 / 7, tolerated=0.2),
    ]
    assert not missing(
        shown(leaky(tripped=tripped, passed=False), quiet=True),
        "error: gates.min_rows tripped: 100 records, and it needs 1,000",
        r"error: gates.max_shrink tripped: 600 of 700 records \(85\.7%\) are gone.* 20%.* --fresh",
    )


def test_a_win_rate_says_which_games_it_leaves_out(tmp_path, shown):
    records = [ONE_FITS | {"model": "a"}, MALFORMED | {"model": "a"}, MALFORMED | {"model": "b"}]
    summary = run(tmp_path, records, "verify.play=true", "output.group_by=[model]")
    assert not missing(
        shown(summary),
        r"model +games +invalid +won",
        r"a +1 +1 +100%",
        r"b +0 +1 +- ",
        r"\(the win rate leaves out 2 invalid records\)",
    )
    summary.play.games, summary.play.outcome_unknown = 5, 3
    assert not missing(shown(summary), r"\(all\) +5 +3 +2 +50%", ".*3 games of unknown outcome")


@pytest.mark.parametrize(("slow", "mentioned"), [(60_000, False), (400_000, True)])
def test_the_slow_path_is_mentioned_when_it_cost_time(shown, slow, mentioned):
    assert ("slow path" in shown(Summary(rows=10**6, slow_path=slow))) is mentioned


def test_an_uncertain_scorer_is_only_the_closest_known(shown):
    entry = Diagnosis(scorer="anywhere", explains=83, of=101, advice="Set scoring: anywhere.")
    text = shown(Summary(rows=101, faulty=101, wrong_secret=101, diagnosis=[entry]))
    assert "Closest known scorer: anywhere explains only 83 of 101" in text
    assert "Set scoring" not in text


def test_the_counterexample_is_a_test_that_only_the_wrong_scorer_fails():
    logged, correct = {"exact": 1, "misplaced": 1}, {"exact": 1, "misplaced": 0}
    line = failing_test(Counterexample(secret="''2", guess="'\\\\", logged=logged, correct=correct))
    exec(line, {"score": pegs})
    with pytest.raises(AssertionError):
        exec(line, {"score": lambda secret, guess: (1, 1)})


def test_names_in_tables_and_findings_stay_text(tmp_path, shown):
    records = [WRONG_SECRET | {"id": ODD_NAME, "model": ODD_NAME}] * 3 + [ONE_FITS] * 30
    summary = run(
        tmp_path, {"\x1b[2J.jsonl": records, "b.jsonl": [ONE_FITS | {"answer": "ABCD"}]}, *GRADING
    )
    summary.traits, summary.leak = [ODD_NAME], 1
    summary.splits, summary.leaks = {ODD_NAME: 1, "b": 2}, {ODD_NAME: {"b": 1}}
    where = {"field": ODD_NAME, "values": [ODD_NAME]}
    summary.diagnosis = [Diagnosis(scorer="swapped", explains=3, of=3, advice="", **where)]
    text = shown(summary)
    assert text.count(r"[bold]\x1b[2J\u202e\n") >= 12
    assert not {"\x1b", "\u202e"} & set(text)
