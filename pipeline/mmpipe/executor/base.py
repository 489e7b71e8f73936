"""Work to be done in this process or on Dask, and how its items fail or report their rows."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from mmpipe.errors import Fatal, format_error, is_transient

Item = TypeVar("Item")
Output = TypeVar("Output")

HEARTBEAT_SECONDS = 1.0


class Failed(NamedTuple):
    """Stands in for the output of an item whose function raised."""

    error: str
    traceback: str = ""
    is_transient: bool = False  # so another try may succeed


@dataclass(frozen=True)
class Work(Generic[Item, Output]):
    """A function to map over items. Only `function` and the items travel to workers."""

    function: Callable[[Item], Output]
    items: Sequence[Item]
    weights: Sequence[float]  # each item's share of a full task
    done: Callable[[Item, Output | Failed], None]
    heartbeat: Callable[[int], None] = lambda rows: None  # now and then, with the rows under way
    label: Callable[[Item], str] = lambda item: "mmpipe"  # begins the name of the item's task


def attempt(function: Callable[[Item], Output], item: Item) -> Output | Failed:
    """Return the function's output, or Failed if it raises. Only a Fatal error gets through."""
    try:
        return function(item)
    except Fatal:
        raise
    except Exception as error:
        return Failed(format_error(error), traceback.format_exc(), is_transient(error))


@dataclass
class _Listener:
    callback: Callable[[int], None]
    last: float = field(default_factory=time.monotonic)


_listener: ContextVar[_Listener] = ContextVar("listener")


@contextmanager
def reporting_to(callback: Callable[[int], None]) -> Iterator[None]:
    """Send what `report_rows` is given in this thread to `callback`."""
    token = _listener.set(_Listener(callback))
    try:
        yield
    finally:
        _listener.reset(token)


def report_rows(rows: int) -> bool:
    """Report the current item's rows so far. Passed on once a second, and then returns True."""
    listener = _listener.get(None)
    if listener is None or time.monotonic() < listener.last + HEARTBEAT_SECONDS:
        return False
    listener.last = time.monotonic()
    listener.callback(rows)
    return True
