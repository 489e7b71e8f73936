import subprocess
import sys

import pytest

from mmpipe import __version__
from tests.cli.commands import in_a_child


@pytest.mark.parametrize(
    "command", ["run", "verify", "check", "score", "generate", "play", "report"]
)
def test_help_has_an_example(call, command):
    assert f"Example:\n    mmpipe {command} " in call(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "run s3://key:HUSH@bucket/job.yaml",
        "run job.yaml input.storage_options.secret=HUSH",
        "run input.storage_options.secret=HUSH",
        "verify input.storage_options.secret=HUSH --rules wordle",
        "generate --rules wordle --count 1 --seed 1 -o s3://key:HUSH@bucket/a.jsonl",
        "play --save s3://key:HUSH@bucket/a.jsonl",
    ],
)
def test_a_mistaken_argument_is_refused_unquoted(call, tmp_path, arguments):
    refusal = call(*arguments.split(), code=2).stderr
    assert "HUSH" not in refusal
    assert "--set" in refusal or "local file" in refusal
    assert not list(tmp_path.iterdir())


def test_version(call):
    assert call("--version").stdout == f"mmpipe {__version__}\n"


@pytest.mark.parametrize("arguments", ["--help", "score --rules mastermind AFDE ADFE"])
def test_light_commands_import_nothing_heavy(arguments):
    imports = in_a_child(*arguments.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert modules.isdisjoint({"dask", "distributed", "numba", "numpy", "pyarrow"})


def test_shell_completion():
    words = {"_MMPIPE_COMPLETE": "complete_bash", "COMP_WORDS": "mmpipe ge", "COMP_CWORD": "1"}
    assert in_a_child(env=words).stdout.split() == ["generate"]


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ("mastermind AFDE ADFE", "ooxx"),
        ("mastermind AAAA BBBB", ""),
        ("bulls-and-cows 0123 0219", "1A2B"),
        ("six-digit 013486 175286", "2"),
        ("wordle crane EERIE", "--Y-G"),
    ],
)
def test_score(call, arguments, printed):
    assert call("score", "--rules", *arguments.split()).stdout == printed + "\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score --rules mastermind AFDE AD\x1bE", r"guess 'AD\x1bE' holds '\x1b'"),
        ("score --rules bulls-and-cows 1123 0123", "secret '1123' repeats a symbol"),
        ("score --rules chess A B", "unknown preset 'chess'"),
        ("score AFDE ADFE", "--rules"),
        ("run nowhere.yaml", "nowhere.yaml"),
        ("report nowhere", "not the output of a finished run"),
    ],
)
def test_a_wrong_call_exits_2(call, arguments, message):
    done = call(*arguments.split(), code=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_exits_3():
    script = f"{sys.executable} -m mmpipe score --rules mastermind AFDE ADFE >/dev/full"
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(" (")[0]) == (3, "mmpipe: the disk is full")
