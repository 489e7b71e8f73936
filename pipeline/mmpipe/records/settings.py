"""The settings that decide what a record's result is."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

import jmespath
from pydantic import AfterValidator, Field

from mmpipe.game.rules import Rules
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.sections import NUMBER, WHOLE, Flag, Section, suggestion

MAX_EXAMPLES = 10_000
MAX_RECORD_BYTES = 16 << 20

InputFormat = Literal["parquet", "jsonl", "json", "csv"]
OutputFormat = Literal["parquet", "jsonl"]


def _query(expression: str) -> str:
    try:
        jmespath.compile(expression)
    except jmespath.exceptions.JMESPathError as error:
        cause = str(error).splitlines()[0].rstrip(":").removesuffix(", for expression")
        raise ValueError(f'{cause}; a name beyond a-z, 0-9 and _ needs "quotes"') from None
    return expression


def _pattern(pattern: str) -> str:
    try:
        groups = set(re.compile(pattern).groupindex)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    for name in sorted(groups - TURN_NAMES):
        raise ValueError(f"unknown group {name!r}; {suggestion(name, sorted(TURN_NAMES))}")
    if "guess" not in groups or len(groups) < 2:
        raise ValueError("needs the named groups guess, and feedback or a score's fields")
    return pattern


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}; try utf-8, cp1251 or shift_jis") from None
    return name


Query = Annotated[str, AfterValidator(_query)]


class Fields(Section):
    """Where a record keeps each field, as JMESPath. A field left out goes by its own name."""

    id: Query | None = None
    history: Query | None = None
    secret: Query | None = None
    expected: Query | None = None
    rules: Query | None = None


class Reading(Section):
    """How to understand the input."""

    format: InputFormat | None = None
    """By default, from each file's extension."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """For text with no byte-order mark. By default UTF-8, or else Windows-1252 for CSV."""
    records: Query | None = None
    """JMESPath to the list of records in a JSON document."""
    fields: Fields = Fields()
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression that finds the turns in a text history."""
    empty_ok: Flag = False
    """A text in which no turn is found is an empty history."""
    pad_zeros: Flag = False
    """Short digit strings lost their leading zeros."""
    drop_winning_turn: Flag = False
    """Ignore a last turn that is all exact."""


class Verifying(Section):
    """How much to find out about each puzzle."""

    examples: Annotated[int, Field(ge=0, le=MAX_EXAMPLES), WHOLE] = 3
    """How many consistent codes to list."""
    count: Literal["exact", "unique"] = "exact"
    """`unique` counts no further than 2."""
    explain: Flag = False
    """Add the columns that say why, and diagnose the scorer."""
    budget_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER] = 10.0
    """The time allowed for one puzzle."""
    validation: Literal["fast", "every-row"] = "fast"
    """`every-row` sends each record through the pydantic model."""


@dataclass(frozen=True)
class Recipe:
    """Everything that turns a file's bytes into results."""

    rules: Rules | None = None
    reading: Reading = field(default_factory=Reading)
    verifying: Verifying = field(default_factory=Verifying)
    keep: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
