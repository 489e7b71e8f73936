"""The `input.generate` section: a seeded dataset to make."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mmpipe.game.rules import MAX_TURNS
from mmpipe.parsing.sections import NUMBER, WHOLE, Section
from mmpipe.parsing.values import shown

Kind = Literal["random", "played", "unique", "minimal", "infeasible"]


def _turn_range(value: object) -> str:
    """Normalise a number of turns, or a range, to `least-most`.

    >>> _turn_range(5), _turn_range("4 - 6")
    ('5-5', '4-6')
    """
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", str(value))
    if not match:
        raise ValueError(f"must be a number or a range, such as 5 or 4-6, not {shown(value)}")
    least, most = int(match[1]), int(match[2] or match[1])
    if least > most:
        raise ValueError(f"must run from low to high, not {least}-{most}")
    if most > MAX_TURNS:
        raise ValueError(f"must be at most {MAX_TURNS}, not {most}")
    return f"{least}-{most}"


class GenerateConfig(Section):
    """A dataset to make. The same settings and rules always give the same records."""

    count: Annotated[int, Field(ge=0, le=10**15), WHOLE]
    """How many records."""
    seed: Annotated[int, Field(ge=0, lt=2**64), WHOLE] = 0
    kind: Kind = "random"
    turns: Annotated[
        str | None, BeforeValidator(_turn_range, json_schema_input_type=str | int | None)
    ] = None
    """Turns in a history, such as `5` or `4-6`. By default, what suits the game and the kind."""
    faults: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), NUMBER] = 0.0
    """The share of records to corrupt: most get one wrong score, and 1 in 50 is malformed."""
