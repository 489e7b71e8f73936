"""What a field of `Result` says about its column, beyond its type and meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from mmpipe.config.spec import VerifySpec

if TYPE_CHECKING:
    import pyarrow as pa

    from mmpipe.results.findings import Findings
    from mmpipe.results.origin import Origin
    from mmpipe.results.rejections import Rejection
    from mmpipe.results.values import Values


@dataclass(frozen=True, kw_only=True)
class Column:
    """How a column is computed. It is null for the records that no function here covers."""

    #: For all the records of a batch, from where they came.
    batch: Callable[[Origin], pa.Array] | None = None
    #: For the valid puzzles of one game. It may return None for nulls.
    valid: Callable[[Findings], Values | None] | None = None
    #: For one invalid record, as a Python value.
    invalid: Callable[[Rejection], object] | None = None
    #: Whether a run with these settings has the column.
    when: Callable[[VerifySpec], object] = lambda spec: True
    #: It holds a few distinct texts, and is dictionary-encoded in memory.
    categorical: bool = False

    def field(self, default: Any = None) -> Any:
        """Return a pydantic field that carries this column. A default of `...` means required."""
        info = Field(default)
        info.metadata.append(self)
        return info


def columns_of(model: type[BaseModel]) -> dict[str, Column]:
    """Return the column of each of a model's fields, in order."""
    fields = model.model_fields.items()
    return {name: m for name, info in fields for m in info.metadata if isinstance(m, Column)}
