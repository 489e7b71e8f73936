"""Time budgets, charged in the CPU time of the solving thread, less what goes on compiling.

So neither a busy machine nor an empty kernel cache changes what a budget is enough for.
"""

import threading
import time


class CompileTime(threading.local):
    """Each thread's CPU seconds between `start` and `stop`, which `jit` calls and may nest."""

    seconds = 0.0
    _depth = 0
    _began = 0.0

    def start(self) -> None:
        if not self._depth:
            self._began = time.thread_time()
        self._depth += 1

    def stop(self) -> None:
        if self._depth == 1:
            self.seconds += time.thread_time() - self._began
        self._depth = max(self._depth - 1, 0)  # numba may have been at work before `jit` listened


COMPILE_TIME = CompileTime()


def clock() -> float:
    """Return the seconds that this thread has been charged so far."""
    return time.thread_time() - COMPILE_TIME.seconds


class Budget:
    """A number of seconds, spent from now on by the thread that made it."""

    def __init__(self, seconds: float) -> None:
        self._deadline = clock() + seconds

    @property
    def left(self) -> float:
        """The seconds left, or a negative number once they are spent."""
        return self._deadline - clock()
