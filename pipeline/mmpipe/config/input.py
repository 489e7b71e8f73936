"""The `input` section: where the records are, and how to read them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mmpipe.game.history import TURN_NAMES
from mmpipe.game.rules import MAX_TURNS
from mmpipe.parsing.expressions import check_expression, compile_pattern
from mmpipe.parsing.settings import NUMBER, WHOLE, Flag, Location, Section, listed, suggestion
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


MAX_RECORD_BYTES = 16 << 20

InputFormat = Literal["parquet", "jsonl", "json", "csv", "arrow", "xlsx", "text"]

_NEEDED_GROUPS = "needs the named groups guess, and feedback or a score's fields"


def _pattern(pattern: str) -> str:
    groups = set(compile_pattern(pattern).groupindex)
    if name := min(groups - TURN_NAMES, default=None):
        raise ValueError(f"unknown group {name!r}; {suggestion(name, sorted(TURN_NAMES))}")
    if "guess" not in groups:
        raise ValueError(_NEEDED_GROUPS)
    return pattern


def _regular_expression(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}; try utf-8, cp1251 or shift_jis") from None
    return name


def _character(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in "\r\n\0":
        raise ValueError("must be one ASCII punctuation mark, a space, or tab")
    return text


def _delimiter(text: str) -> str:
    if text == '"':
        raise ValueError("cannot be the quote")
    return text


Expression = Annotated[str, AfterValidator(check_expression)]
Character = Annotated[str, AfterValidator(_character)]


class Fields(Section):
    """Where a record keeps each field, as JMESPath.

    The first five go by their own names unless they are set. The others are read only if set.
    """

    id: Expression | None = None
    history: Expression | None = None
    secret: Expression | None = None
    expected: Expression | None = None
    rules: Expression | None = None
    turn: Expression | None = None
    """With turn rows, the number by which a puzzle's rows are ordered."""
    expected_count: Expression | None = None
    """The dataset's own count of the codes that fit."""
    split: Expression | None = None
    """The part of the dataset that a record is in, such as train or test."""
    answer: Expression | None = None
    """A player's answer, to be graded."""
    options: Expression | None = None
    """The codes that a multiple-choice puzzle offers."""
    key: Expression | None = None
    """The right option: a letter from A, or an index from 0."""


class CsvConfig(Section):
    """How a CSV file is written, where that cannot be told from the file."""

    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The columns' names, for a file with no header."""
    delimiter: Annotated[Character, AfterValidator(_delimiter)] | None = None
    """By default the comma, tab, semicolon or bar that divides the header."""
    escape: Character | None = None
    """What comes before a quote inside a quoted cell, if not another quote. Spark writes `\\`."""


class InputConfig(Section):
    """How to understand the input."""

    format: InputFormat | None = None
    """By default, from each file's extension and first bytes. Text is never guessed."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """For text with no byte-order mark. By default UTF-8, UTF-16 or UTF-32."""
    records: str | None = None
    """Where the records are: JMESPath in JSON, a workbook's sheet, a regular expression in text."""
    csv: CsvConfig = CsvConfig()
    turn_rows: Flag | None = None
    """Each row is one turn. By default, true where rows have `guess` and no history."""
    id_scope: Literal["dataset", "file"] = "dataset"
    """With turn rows: an id that stands in two files stops the run, or ids begin again in each."""
    fields: Fields = Fields()
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression that finds the turns in a text history."""
    ignore: Annotated[str, AfterValidator(_regular_expression)] | None = None
    """A regular expression for the lines and messages that are known to be no turn."""
    empty_ok: Flag = False
    """A text with no turn, or with only a guess that got no reply, is an empty history."""
    pad_zeros: Flag = False
    """Short digit strings lost their leading zeros."""
    drop_winning_turn: Flag = False
    """Ignore a last turn that is all exact."""
    score_from_secret: Flag = False
    """A turn with no score gets it from the secret, and may be a bare code."""
    bad_turns: Literal["invalid", "skip"] = "invalid"
    """Whether a turn that cannot be read makes its record invalid, or is left out."""

    @field_validator("records")
    @classmethod
    def _records_suit_the_format(cls, records: str | None, info: ValidationInfo) -> str | None:
        if records is not None and info.data.get("format") == "text":
            compile_pattern(records)
        elif records is not None and info.data.get("format") in ("json", "jsonl"):
            check_expression(records)
        return records

    @model_validator(mode="after")
    def _pattern_finds_a_score(self) -> Self:
        finds_no_score = self.pattern and len(compile_pattern(self.pattern).groupindex) < 2
        if finds_no_score and not self.score_from_secret:
            raise ValueError(f"pattern {_NEEDED_GROUPS}; or set input.score_from_secret")
        return self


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

    @model_validator(mode="after")
    def _records_can_be_found(self) -> Self:
        """Unless it may name a sheet, `records` is JMESPath, and a typo in it is caught now."""
        in_json = all(re.search(r"\.json\w*(\.\w+)?$", path.lower()) for path in self.path)
        no_sheet_name = re.search(r"[][*?:/\\]", self.records or "")
        if self.records and self.format is None and (in_json or no_sheet_name):
            try:
                check_expression(self.records)
            except ValueError as error:
                hint = "; for a regular expression, set input.format to text"
                raise ValueError(f"records: {error}{'' if in_json else hint}") from None
        return self
