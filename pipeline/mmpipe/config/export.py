"""The `export` section: a copy of the input without the records that are dropped."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from mmpipe.config.gates import RECORD_KINDS, RecordKind
from mmpipe.parsing.sections import Location, Section, listed, suggestion
from mmpipe.parsing.values import shown


def _kinds(given: object) -> object:
    given = listed(given)
    for kind in given if isinstance(given, list | tuple) else ():
        if kind not in RECORD_KINDS:
            raise ValueError(f"unknown kind {shown(kind)}; {suggestion(kind, RECORD_KINDS)}")
    return given


Kinds = Annotated[
    tuple[RecordKind, ...],
    BeforeValidator(_kinds, json_schema_input_type=RecordKind | list[RecordKind]),
]


class ExportConfig(Section):
    """Where the input's records are copied, as they were stored."""

    path: Location = Field(repr=False)
    """A folder or an fsspec URL for the records that are kept."""
    rejects: Location | None = Field(default=None, repr=False)
    """Another for those that are dropped."""
    drop: Kinds = ("faulty",)
    """The kinds of record to leave out."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""

    @model_validator(mode="after")
    def _are_folders(self) -> Self:
        if "-" in (self.path, self.rejects):
            raise ValueError("needs a folder, not standard output")
        return self
