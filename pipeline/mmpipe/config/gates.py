"""The `fail_on` key and the `gates` section: what makes a run fail."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from mmpipe.parsing.sections import WHOLE, Names, Section, Share, listed, suggestion
from mmpipe.parsing.values import shown

#: The kinds of record that only a pass over the whole dataset can find.
DatasetKind = Literal["duplicate", "duplicate_id", "leak"]
#: The kinds of record that a user can name. `results.kinds` defines the others.
RecordKind = Literal[
    "invalid",
    "infeasible",
    "unknown",
    "ambiguous",
    "wrong_secret",
    "wrong_label",
    "wrong_key",
    "faulty",
    DatasetKind,
]
DATASET_KINDS: tuple[DatasetKind, ...] = get_args(DatasetKind)
RECORD_KINDS: tuple[RecordKind, ...] = get_args(RecordKind)
#: What makes a dataset not sound, besides a leak.
DEFAULT_GATES: tuple[RecordKind, ...] = ("faulty", "unknown")


def _shares(given: object) -> object:
    given = listed(given)
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError(f"must be a list of gates or a mapping to shares, not {shown(given)}")
    for gate in given:
        if gate not in RECORD_KINDS:
            raise ValueError(f"unknown gate {shown(gate)}; {suggestion(gate, RECORD_KINDS)}")
    if isinstance(given, Mapping):
        return {gate: share for gate, share in given.items() if share is not None}
    return dict.fromkeys(given, 0.0)


FailOn = Annotated[
    dict[RecordKind, Share],
    BeforeValidator(
        _shares, json_schema_input_type=RecordKind | list[RecordKind] | dict[RecordKind, Share]
    ),
]


class GatesConfig(Section):
    """What else makes the run exit 1."""

    per: Names = ()
    """`fail_on` must also hold in each file (`source`), or each group of these fields."""
    min_rows: Annotated[int, Field(ge=0), WHOLE] = 1
    """The fewest records that the dataset may have."""
    max_shrink: Share | None = None
    """The share of records that may be gone since the last run that passed."""
