"""How a command ends: on a signal, or with an exit code and one line in place of a traceback."""

import io
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import IntEnum

from mmpipe.config.credentials import redact_url
from mmpipe.errors import ConfigError, LockedError, format_error
from mmpipe.parsing.values import printable

GRACE_SECONDS = 5
_SIGNALLED = 128  # plus the signal's number is the exit code
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 0.05  # `timeout` and the like signal both a process and its group


class Stopped(BaseException):
    """A signal came. Like KeyboardInterrupt, this passes through `except Exception`."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = number

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.signal).name}"


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise Stopped on SIGINT, SIGTERM or SIGHUP. Outside the main thread, does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if not received:
            received.append(number)
            raise Stopped(number)

    heard, wake = os.pipe()
    os.set_blocking(wake, False)
    enforcer = threading.Thread(target=_enforce, args=(heard,), name="mmpipe-stop", daemon=True)
    enforcer.start()
    former_wake = signal.set_wakeup_fd(wake)
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [each for each in _SIGNALS if each != signal.SIGHUP or not under_nohup]
    former = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(former_wake)
        os.close(wake)
        enforcer.join()
        os.close(heard)
        if received:  # a library may have swallowed the exception, or raised its own instead
            raise Stopped(received[0]) from None


def _enforce(heard: int) -> None:
    """Exit on a second signal, or when the grace period ends.

    Python runs a handler only between bytecodes, but writes to the wake-up pipe at once.
    """
    first, when = 0, 0.0
    while select.select([heard], [], [], GRACE_SECONDS if first else None)[0]:
        if not (byte := os.read(heard, 1)):
            return
        if byte[0] not in _SIGNALS:
            continue
        if not first:
            first, when = byte[0], time.monotonic()
        elif time.monotonic() > when + _ECHO_SECONDS:
            break
    os._exit(_SIGNALLED + first)


class Exit(IntEnum):
    FINISHED = 0
    TRIPPED = 1
    WRONG_CALL = 2
    UNFINISHED = 3
    LOCKED = 4


def complain(message: str) -> None:
    """Print a line to standard error, without credentials or control characters."""
    print(f"mmpipe: {printable(redact_url(message))}", file=sys.stderr)


@contextmanager
def exiting(stoppable: bool = True) -> Iterator[None]:
    """Turn any error or signal into a message and an exit code."""
    if sys.stdout is None:  # closed. This fails only if written to, and keeps files off its number
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stop_on_signals() if stoppable else nullcontext():
            try:
                yield
            finally:
                _flush()
    except Stopped as stopped:
        complain(str(stopped))
        sys.exit(_SIGNALLED + stopped.signal)
    except KeyboardInterrupt:
        sys.exit(_SIGNALLED + signal.SIGINT)
    except BrokenPipeError:  # as after `| head`
        sys.exit(_SIGNALLED + signal.SIGPIPE)
    except Exception as error:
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
