"""The `verify` section: how much to find out about each puzzle."""

from typing import Annotated, Literal

from pydantic import Field

from mmpipe.parsing.sections import NUMBER, WHOLE, Flag, Section

MAX_EXAMPLES = 10_000


class VerifyConfig(Section):
    """How much to find out about each puzzle."""

    examples: Annotated[int, Field(ge=0, le=MAX_EXAMPLES), WHOLE] = 3
    """How many consistent codes to list."""
    count: Literal["exact", "unique"] = "exact"
    """`unique` counts no further than 2."""
    explain: Flag = False
    """Add the columns that say why, and diagnose the scorer."""
    play: Flag = False
    """Add the columns that grade each guess."""
    duplicates: Literal["none", "exact", "reordered", "renamed"] = "none"
    """Give each puzzle a key, to find duplicates and leaks. With splits, the default is `exact`."""
    budget_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER] = 10.0
    """The CPU time allowed for one puzzle."""
    validation: Literal["fast", "every-row"] = "fast"
    """`every-row` sends each record through the pydantic model."""
