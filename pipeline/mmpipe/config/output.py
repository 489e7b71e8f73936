"""The `output` section: where the results go."""

from typing import Any, Literal

from pydantic import Field

from mmpipe.parsing.sections import Location, Names, Section

OutputFormat = Literal["parquet", "jsonl"]


#: The group of the records that lack a `group_by` field.
NO_VALUE = "(none)"


class OutputConfig(Section):
    """Where the results go."""

    path: Location = Field(repr=False)
    """A folder or an fsspec URL, for this run alone."""
    format: OutputFormat = "parquet"
    keep: Names = ()
    """Further input fields to carry along."""
    group_by: Names = ()
    """Input fields by which the summary also counts."""
    puzzles: Literal["all", "faulty"] = "all"
    """`faulty` leaves `history`, `secret` and `rules` null for sound records."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""
