"""Counts that add up field by field, and counting a batch's records for each of some groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmpipe.columnar.arrays import is_valid, strings, to_numpy
from mmpipe.config.sections import NO_VALUE
from mmpipe.engine.batch import Flags, Ints
from mmpipe.parsing.settings import Documented


class Additive(Documented):
    """Numbers add, dicts add key by key, and None stands for a count that was not taken."""

    def add(self, other: Additive) -> None:
        """Add the fields that both models have to this one."""
        for name, value in other:
            if value is not None and name in type(self).model_fields:
                setattr(self, name, _plus(getattr(self, name), value))

    def __add__(self, other: Additive) -> Self:
        total = self.model_copy()
        total.add(other)
        return total


def _plus(first: Any, second: Any) -> Any:
    """Add two values without changing either.

    >>> _plus({"a": 1, "b": {"c": 2}}, {"b": {"c": 3}, "d": 4})
    {'a': 1, 'b': {'c': 5}, 'd': 4}
    """
    if first is None:
        return second
    if isinstance(first, dict):
        return first | {key: _plus(first.get(key), value) for key, value in second.items()}
    return first + second


#: A field's groups are its first values in sort order; the rest are counted together.
MOST_GROUPS = 1000
OTHER_VALUES = "(other)"


@dataclass(frozen=True)
class Grouping:
    """The names of some groups, and each item's group."""

    names: list[str]
    groups: Ints

    @classmethod
    def whole(cls, items: int) -> Self:
        """Put all items in one group."""
        return cls([""], np.zeros(items, np.int64))

    @classmethod
    def by_name(cls, names: pa.Array) -> Self:
        """Group items by name: the first names in sort order apart, and the others together."""
        distinct = names.unique()
        first = distinct.take(pc.bottom_k_unstable(distinct, MOST_GROUPS + 2)).to_pylist()
        named = sorted(name for name in first if name not in (NO_VALUE, OTHER_VALUES))
        kept = [*named[:MOST_GROUPS], NO_VALUE, OTHER_VALUES]
        places = pc.index_in(names, strings(kept))
        return cls(kept, np.where(is_valid(places), to_numpy(places), len(kept) - 1))

    def repeated(self, lengths: NDArray[Any]) -> Grouping:
        """Return the grouping of the items of a list column with these lengths."""
        return Grouping(self.names, np.repeat(self.groups, lengths))

    def count(self, flags: Flags) -> list[int]:
        if len(self.names) == 1:
            return [int(np.count_nonzero(flags))]
        return list(np.bincount(self.groups[flags], minlength=len(self.names)).tolist())

    def sum(self, values: NDArray[Any], flags: Flags) -> list[float]:
        """Add up the flagged values."""
        return list(np.bincount(self.groups[flags], values[flags], len(self.names)).tolist())


def transposed(fields: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Turn each field's values by group into each group's values by field.

    >>> transposed({"a": [1, 2], "b": [3, 4]})
    [{'a': 1, 'b': 3}, {'a': 2, 'b': 4}]
    """
    return [dict(zip(fields, each, strict=True)) for each in zip(*fields.values(), strict=True)]
