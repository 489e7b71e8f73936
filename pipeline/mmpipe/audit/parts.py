"""A finished file of results, as the diagnosis and the report read it back."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from mmpipe.audit.tally import Tally

if TYPE_CHECKING:
    import pyarrow as pa


class Part(Protocol):
    """One file of results. Nothing is read until it is asked for."""

    @property
    def tally(self) -> Tally:
        """Its counts, without `groups`."""

    @property
    def source(self) -> str:
        """The input file that its rows came from."""

    def tables(self, columns: Sequence[str] | None = None) -> Iterator["pa.Table"]:
        """Its rows in order, a modest table at a time, with the same types in either format.

        In a run that `Config.keeps_groups`, the column `groups` can be asked for too.
        """
