"""Commands run as users run them: in a process of their own."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "mmpipe"]


def mmpipe(*arguments, code=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == code, done.stderr
    return done
