"""Verify datasets of guess-history puzzles. These names are public, and nothing else is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmpipe.errors import ConfigError, Error, LockedError, RunError
from mmpipe.version import __version__

if TYPE_CHECKING:
    from mmpipe.api import Game, run, score, verify, verify_table
    from mmpipe.grading.play import BestGuess, Grade
    from mmpipe.results.result import Result, Turn
    from mmpipe.summary.summary import Summary

__all__ = [
    "BestGuess",
    "ConfigError",
    "Error",
    "Game",
    "Grade",
    "LockedError",
    "Result",
    "RunError",
    "Summary",
    "Turn",
    "__version__",
    "run",
    "score",
    "verify",
    "verify_table",
]

_HOMES = {
    "Summary": "summary.summary",
    "BestGuess": "grading.play",
    "Grade": "grading.play",
    "Result": "results.result",
    "Turn": "results.result",
}


def __getattr__(name: str) -> Any:
    """Load a name on first use, so that `mmpipe --help` imports next to nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'mmpipe' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"mmpipe.{_HOMES.get(name, 'api')}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
