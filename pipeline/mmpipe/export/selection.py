"""Select the records of some kinds from stored results, for `export` and `mmpipe show`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mmpipe.duplicates.stage import Duplicates, RowFlags, read_flags
from mmpipe.results.result import columns_for
from mmpipe.storage.parts import StoredPart

if TYPE_CHECKING:
    import pyarrow as pa

    from mmpipe.engine.batch import Flags


@dataclass(frozen=True)
class FlaggedPart:
    """A part, with what the pass over the whole dataset found in it."""

    part: StoredPart
    found: RowFlags | None

    @classmethod
    def of(cls, part: StoredPart, duplicates: Duplicates | None) -> FlaggedPart:
        return cls(part, duplicates.flags.get(part.name) if duplicates else None)

    def tables(
        self, kinds: Collection[str], columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.Table, dict[str, Flags]]]:
        """Yield tables with at least these columns, and which rows are of each of the kinds."""
        # Imported here, as the client of a run has no need of Arrow.
        from mmpipe.results.kinds import KIND_COLUMNS, ResultRows

        if columns is not None:
            needed = {*columns, *KIND_COLUMNS, "key_ok"}
            columns = [name for name in columns_for(self.part.spec) if name in needed]
        found = read_flags(self.part.folder, self.found) if self.found else {}
        start = 0
        for table in self.part.tables(columns):
            rows, here = ResultRows(table), slice(start, start := start + len(table))
            yield (
                table,
                {kind: found[kind][here] if kind in found else rows[kind] for kind in kinds},
            )
