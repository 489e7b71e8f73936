"""Models of counts that add up field by field, so that shards merge in any order."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Additive(BaseModel):
    """Numbers add, dicts add key by key, and None stands for a count that was not taken."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    def add(self, other: "Additive") -> None:
        """Add the fields that both models have to this one."""
        for name, value in other:
            if value is not None and name in type(self).model_fields:
                setattr(self, name, _plus(getattr(self, name), value))

    def __add__(self, other: "Additive") -> Self:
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
