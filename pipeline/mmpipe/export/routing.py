"""Send each stored line or row of a file where its record goes."""

from collections.abc import Callable, Iterator, Mapping
from enum import IntFlag
from typing import IO

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Ints


class To(IntFlag):
    """The copies that a row goes to."""

    NEITHER = 0
    KEPT = 1
    REJECTED = 2
    BOTH = 3


Routes = NDArray[np.uint8]
#: Says where stored rows go, given their numbers from 1.
Route = Callable[[Ints], Routes]
#: The numbers of the stored rows at which records begin, ascending, and the records' routes.
Records = Iterator[tuple[Ints, Routes]]
Sinks = Mapping[To, IO[bytes]]

_CONTINUED = 4  # added to the route of a row whose record began further up


def interleaved(results: Records, sizes: Ints, order: Ints, numbers: Ints) -> Records:
    """Give each row of interleaved games its game's route.

    The games have `sizes` rows each, at the places in `order`. `numbers` are by place.
    """
    routes = np.repeat(np.concatenate([routes for _, routes in results]) | _CONTINUED, sizes)
    routes[np.cumsum(sizes) - sizes] -= _CONTINUED
    by_place = np.empty_like(routes)
    by_place[order] = routes
    yield numbers, by_place


class Router:
    """Gives a stored row the route of the last record that begins at or before it.

    So a game keeps all its rows. Rows must be asked for in order, and only a batch is held.
    """

    def __init__(self, records: Records, before: To = To.NEITHER) -> None:
        """`before` is the route of the rows above the first record."""
        self._records = records
        self._starts, self._routes = np.zeros(1, np.int64), np.array([before], np.uint8)
        #: How many records have been reached, by their route.
        self.counts = np.zeros(To.BOTH + 1, np.int64)

    def __call__(self, rows: Ints) -> Routes:
        if not len(rows):
            return self._routes[:0]
        while self._starts[-1] <= rows[-1] and (more := next(self._records, None)):
            self._starts = np.append(self._starts, more[0])
            self._routes = np.append(self._routes, more[1])
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        routes, last = self._routes[owners] & np.uint8(To.BOTH), owners[-1]
        reached = owners[np.diff(owners, prepend=0) > 0]  # the first was counted by the last call
        self.counts += np.bincount(self._routes[reached], minlength=_CONTINUED)[:_CONTINUED]
        self._starts, self._routes = self._starts[last:], self._routes[last:]
        return routes
