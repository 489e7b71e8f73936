"""How a command ends: its exit code, and one clear line in place of a traceback."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from typing import NoReturn

from mmpipe.cli.signals import Stopped, stop_on_signals
from mmpipe.errors import ConfigError, LockedError, format_error
from mmpipe.parsing.values import printable

_SIGNALLED = 128


class Exit(IntEnum):
    FINISHED = 0
    TRIPPED = 1
    WRONG_CALL = 2
    UNFINISHED = 3
    LOCKED = 4


def complain(message: str) -> None:
    from mmpipe.config.redaction import redact_url  # --help has no need of pydantic

    print(f"mmpipe: {printable(redact_url(message))}", file=sys.stderr)


@contextmanager
def exiting(stoppable: bool = True) -> Iterator[Callable[[int], NoReturn]]:
    """Yield the function that exits with a code, and turn any error into a message and a code."""
    if sys.stdout is None:  # closed. This fails only if written to, and keeps files off its number
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stop_on_signals() if stoppable else nullcontext():
            try:
                yield sys.exit
            finally:
                _flush()
    except Stopped as stopped:
        complain(str(stopped))
        sys.exit(_SIGNALLED + stopped.signal)
    except KeyboardInterrupt:
        sys.exit(_SIGNALLED + signal.SIGINT)
    except Exception as error:
        if isinstance(error, BrokenPipeError):  # as after `| head`
            sys.exit(_SIGNALLED + signal.SIGPIPE)
        complain(format_error(error))
        if isinstance(error, ConfigError):
            sys.exit(Exit.WRONG_CALL)
        sys.exit(Exit.LOCKED if isinstance(error, LockedError) else Exit.UNFINISHED)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # What could not be written would fail again as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
