"""Put values that were computed group by group back into the order of their batch."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, zip_longest

import numpy as np
import pyarrow as pa

from mmpipe.columnar.arrays import nulls, to_arrow
from mmpipe.engine.batch import Ints
from mmpipe.errors import RunError
from mmpipe.results.to_arrow import dictionary_column
from mmpipe.results.values import Categories

_ROWS_WORTH_A_SLICE = 64  # a slice costs about as much as taking this many rows


class BatchOrder:
    """Merges one array for each group of records. A missing or None array stands for nulls."""

    def __init__(self, groups: Sequence[Ints], rows: int) -> None:
        """`groups` hold positions. Raises RunError unless each is in exactly one of them."""
        self._groups, self._rows = groups, rows
        self._sources = np.full(rows, -1)  # each row's place, with the groups end to end
        start = 0
        for positions in groups:
            self._sources[positions] = np.arange(start, start := start + len(positions))
        if start != rows or (self._sources < 0).any():
            raise RunError("a record has no result, or two, which is a bug in mmpipe")

    def merge(self, arrays: Sequence[pa.Array | None], kind: pa.DataType) -> pa.Array:
        if all(array is None for array in arrays):
            return nulls(self._rows, kind)
        if len(self._groups) == 1:
            return arrays[0]
        kind = next(array.type for array in arrays if array is not None)
        pairs = zip_longest(arrays, self._groups)
        joined = pa.concat_arrays([nulls(len(at), kind) if a is None else a for a, at in pairs])
        if kind.num_fields and self._runs:
            return pa.concat_arrays([joined.slice(*run) for run in self._runs])
        return joined.take(to_arrow(self._sources))

    def merge_categories(self, groups: Sequence[Categories | None]) -> pa.Array:
        """Merge texts by their indices, which is quicker, into a dictionary-encoded array."""
        if len(self._groups) == 1 and groups[:1] and (only := groups[0]) is not None:
            return dictionary_column(only)
        texts: dict[str, int] = {}
        indices = np.full(self._rows, -1, np.int32)
        for group, positions in zip(groups, self._groups, strict=False):
            if group is not None:
                renumbered = [texts.setdefault(text, len(texts)) for text in group.texts]
                indices[positions] = np.array([*renumbered, -1])[group.indices]
        return dictionary_column(Categories(list(texts), indices))

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """(start, length) of each run of neighbours, if they are long enough to copy whole."""
        sources = self._sources
        edges = [0, *(np.flatnonzero(np.diff(sources) != 1) + 1).tolist(), len(sources)]
        if len(edges) * _ROWS_WORTH_A_SLICE >= len(sources):
            return []
        return [(sources[start], stop - start) for start, stop in pairwise(edges)]
