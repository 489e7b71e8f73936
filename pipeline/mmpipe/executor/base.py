"""Where work is done: the interface, and the pool that is simply this process."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from mmpipe.errors import Fatal, format_error

Item = TypeVar("Item")
Result = TypeVar("Result")

HEARTBEAT_SECONDS = 1.0


class Failed(NamedTuple):
    """What a piece of work gives in place of its result."""

    error: str


@dataclass(frozen=True)
class Work(Generic[Item, Result]):
    """One stage of a run. Only `function` and the items travel to workers."""

    function: Callable[[Item], Result]
    items: Sequence[Item]
    weights: Sequence[float]  # each item's share of a full task
    done: Callable[[Item, Result | Failed], None]
    heartbeat: Callable[[int], None] = lambda rows: None  # now and then, with the rows under way


class Executor(Protocol):
    def run(self, work: Work[Item, Result]) -> None:
        """Call `work.done` once for each item, in any order. Raises RunError if it cannot."""


class InProcess:
    def run(self, work: Work[Item, Result]) -> None:
        with reporting_to(work.heartbeat):
            for item in work.items:
                work.done(item, *attempt(work.function, [item]))


def attempt(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | Failed]:
    """One item's failure does not touch the others."""
    results: list[Result | Failed] = []
    for item in items:
        try:
            results.append(function(item))
        except Fatal:
            raise
        except Exception as error:
            results.append(Failed(format_error(error)))
    return results


@dataclass
class _Listener:
    hear: Callable[[int], None]
    last: float = field(default_factory=time.monotonic)


_listener: ContextVar[_Listener] = ContextVar("listener")


@contextmanager
def reporting_to(hear: Callable[[int], None]) -> Iterator[None]:
    token = _listener.set(_Listener(hear))
    try:
        yield
    finally:
        _listener.reset(token)


def report_rows(rows: int) -> bool:
    """Say how far the current item has come. True about once a second, when it is passed on."""
    listener = _listener.get(None)
    if listener is None or time.monotonic() < listener.last + HEARTBEAT_SECONDS:
        return False
    listener.last = time.monotonic()
    listener.hear(rows)
    return True
