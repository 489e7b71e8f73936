"""Users' regular expressions, run with a time limit. Python's own `re` cannot be interrupted."""

from functools import lru_cache
from time import process_time

import regex

_LEAST_SECONDS = 0.1


@lru_cache(maxsize=256)
def compile_pattern(text: str) -> regex.Pattern[str]:
    """Compile a regular expression, or raise ValueError."""
    try:
        return regex.compile(text)
    except regex.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def pattern_seconds(budget_seconds: float) -> float:
    """Return the CPU time that a pattern may take on one record: a tenth of its budget."""
    return max(budget_seconds / 10, _LEAST_SECONDS)


class Deadline:
    """A limit on CPU time that several searches share. The first search starts the clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end: float | None = None

    def left(self) -> float:
        """Return the seconds left, or raise TimeoutError."""
        now = process_time()
        self._end = self._end or now + self._seconds
        if now >= self._end:
            raise TimeoutError
        return self._end - now


def too_slow(seconds: float) -> str:
    """Say that a pattern ran out of time, in words that follow its name."""
    cause = f"takes more than {seconds:g} s on this record, so it probably backtracks"
    return f"{cause}; make it stricter, or raise verify.budget_seconds"
