"""Stops a command on a signal: cleanly if that is quick, and by force if not.

Force is safe: the next run repairs whatever is left, and local workers end with their run.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 0.05  # `timeout` and the like signal both a process and its group


class Stopped(BaseException):
    """Like KeyboardInterrupt, it passes through `except Exception`."""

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
    os._exit(128 + first)
