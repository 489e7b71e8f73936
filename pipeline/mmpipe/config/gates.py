"""The `fail_on` key: which records make a run fail."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from mmpipe.parsing.sections import Share, listed, suggestion
from mmpipe.parsing.values import shown

Gate = Literal["invalid", "infeasible", "unknown", "ambiguous", "wrong_secret", "wrong_label"]


def _gates(given: object) -> object:
    given = listed(given)
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError(f"must be a list of gates or a mapping to shares, not {shown(given)}")
    for gate in given:
        if gate not in get_args(Gate):
            raise ValueError(f"unknown gate {shown(gate)}; {suggestion(gate, get_args(Gate))}")
    if isinstance(given, Mapping):
        return {gate: share for gate, share in given.items() if share is not None}
    return dict.fromkeys(given, 0.0)


Gates = Annotated[
    dict[Gate, Share],
    BeforeValidator(_gates, json_schema_input_type=Gate | list[Gate] | dict[Gate, Share]),
]
