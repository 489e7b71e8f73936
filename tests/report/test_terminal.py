import os
import re
import subprocess
import sys
from itertools import count

import pexpect

from mmpipe.executor.work import ProgressUpdate
from mmpipe.report.terminal import show_summary, watching
from mmpipe.summary.summary import Failure, Summary
from tests.report.runs import CONTRADICTORY, MALFORMED, ONE_FITS, run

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
