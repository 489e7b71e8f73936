"""A finished file of results, as the diagnosis and the report read it back."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from mmpipe.audit.tally import Tally


class Part(Protocol):
    """One file of results. Nothing is read until it is asked for."""

    @property
    def tally(self) -> Tally:
        """Its counts, without `groups`."""

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Its rows in order, a modest table at a time, with the same types in either format."""
