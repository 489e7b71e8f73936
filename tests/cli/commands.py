"""Run a command and check its exit code: in this process, or in a child if that is the subject."""

import os
import subprocess
import sys
from contextlib import chdir

from typer.testing import CliRunner

from mmpipe.cli.main import app

COMMAND = [sys.executable, "-m", "mmpipe"]


def mmpipe(*arguments, code=0, input=None, cwd=None, env=None):
    """Return `stdout`, `stderr` and `exit_code`. With `code=None`, any exit code will do."""
    with chdir(cwd or "."):
        done = CliRunner().invoke(
            app, list(map(str, arguments)), input, env, catch_exceptions=False
        )
    assert code in (None, done.exit_code), done.stderr
    return done


def in_a_child(*arguments, code=0, env=None, **options):
    """The same in a process of its own, which costs two seconds. `env` adds to the environment."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | (env or {}),
        **options,
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == code, done.stderr
    return done
