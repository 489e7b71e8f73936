"""The `input` section: where the records are, and how to read them."""

import re
from typing import Annotated, Any, Literal

import jmespath
from pydantic import AfterValidator, BeforeValidator, Field

from mmpipe.config.generate import GenerateConfig
from mmpipe.game.turns import TURN_NAMES
from mmpipe.parsing.sections import Flag, Location, Section, listed, suggestion

MAX_RECORD_BYTES = 16 << 20

InputFormat = Literal["parquet", "jsonl", "json", "csv"]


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


Expression = Annotated[str, AfterValidator(_query)]


class Fields(Section):
    """Where a record keeps each field, as JMESPath. A field left out goes by its own name."""

    id: Expression | None = None
    history: Expression | None = None
    secret: Expression | None = None
    expected: Expression | None = None
    rules: Expression | None = None


class InputConfig(Section):
    """How to understand the input."""

    format: InputFormat | None = None
    """By default, from each file's extension."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """For text with no byte-order mark. By default UTF-8, or else Windows-1252 for CSV."""
    records: Expression | None = None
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


Locations = Annotated[
    tuple[Location, ...],
    Field(min_length=1),
    BeforeValidator(listed, json_schema_input_type=str | list[str]),
]


class InputSection(InputConfig):
    """Where the records are, and how to understand them."""

    path: Locations = Field(repr=False)
    """A file, folder, glob or fsspec URL, or a list of them."""
    generate: GenerateConfig | None = None
    """Make the input first, unless it is there, whole, from these settings."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec."""
