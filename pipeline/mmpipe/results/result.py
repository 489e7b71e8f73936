"""The result of one record. Each field defines a column: its type, meaning and computation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from mmpipe.config.run import VerifySpec
from mmpipe.game.verdicts import AnswerVerdict, ErrorCode, Verdict

if TYPE_CHECKING:
    from mmpipe.columnar.values import Values
    from mmpipe.results.findings import Findings, Origin, Rejection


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


Int16 = Annotated[int, "int16"]


class Turn(BaseModel):
    """A guess and its score. What the game does not give is null."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    guess: str
    marks: str | None = None
    """For each position: G exact, Y misplaced, - absent."""
    exact: Int16 | None = None
    misplaced: Int16 | None = None
    common: Int16 | None = None
    """Exact and misplaced together, in a game that gives only their sum."""


def _explained(spec: VerifySpec) -> bool:
    return spec.verify.explain


def _played(spec: VerifySpec) -> bool:
    return spec.verify.play


class Result(BaseModel):
    """One for each input record, always. Turns count from 1."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    id: str | None = Column(batch=lambda b: b.ids).field()
    """As given. A whole number has no decimal point."""
    source: str | None = Column(batch=lambda b: b.sources(), categorical=True).field()
    """The file, relative to the input's root."""
    row: int | None = Column(batch=lambda b: b.row_numbers()).field()
    """The record's place in its file, from 1; for JSONL, its line."""
    verdict: Verdict = Column(
        valid=lambda f: f.verdicts, invalid=lambda _: "invalid", categorical=True
    ).field(...)
    """`unknown`: the budget ran out with no code and no proof."""
    count: int | None = Column(valid=lambda f: f.if_decided(f.answers.counts)).field()
    """Consistent codes; null when invalid or unknown."""
    count_exact: bool | None = Column(valid=lambda f: f.if_decided(f.answers.exact)).field()
    """False when `count` is a lower bound; null when there is no count."""
    unique: bool | None = Column(valid=lambda f: f.unique).field()
    """Exactly one code fits; null if not established."""
    examples: list[str] | None = Column(valid=lambda f: f.examples).field()
    """The first consistent codes in alphabet order; past 10^8 codes, any. Null when invalid."""
    secret_ok: bool | None = Column(valid=lambda f: f.secret_ok).field()
    """The given secret fits every turn; null without one."""
    expected_ok: bool | None = Column(valid=lambda f: f.expected_ok).field()
    """The result agrees with `expected` and `expected_count`; null if neither could be checked."""
    error_code: ErrorCode | None = Column(invalid=lambda r: r.code, categorical=True).field()
    """When invalid: a stable name for the kind of fault."""
    error: str | None = Column(invalid=lambda r: r.message).field()
    """When invalid: the turn, field and cause."""
    record: str | None = Column(invalid=lambda r: r.text).field()
    """When invalid: the record as it came, cut at the size limit."""
    history: list[Turn] | None = Column(
        valid=lambda f: f.history, invalid=lambda r: r.history
    ).field()
    """The turns in plain form."""
    secret: str | None = Column(valid=lambda f: f.secret, invalid=lambda r: r.secret).field()
    """The secret in plain form."""
    rules: str | None = Column(
        valid=lambda f: f.rules_json, invalid=lambda r: r.rules_json, categorical=True
    ).field()
    """The rules as JSON text, less `codes`."""
    extra: dict[str, str | None] | None = Column(
        batch=lambda b: b.kept_fields(), when=lambda spec: spec.keep
    ).field()
    """With `output.keep`: each kept field as text."""

    remaining: list[int | None] | None = Column(
        valid=lambda f: f.remaining, when=_explained
    ).field()
    """With `explain`: consistent codes after each turn."""
    conflict: list[Int16] | None = Column(
        valid=lambda f: f.turns(f.reasons.conflict, f.reasons.conflict_known), when=_explained
    ).field()
    """With `explain`, when infeasible: turns that contradict each other, none to spare."""
    suspects: list[Int16] | None = Column(
        valid=lambda f: f.turns(f.reasons.suspects, f.reasons.suspects_known), when=_explained
    ).field()
    """With `explain`, when infeasible: each turn whose removal alone makes it feasible."""
    redundant: list[Int16] | None = Column(
        valid=lambda f: f.turns(f.reasons.redundant, f.reasons.redundant_known), when=_explained
    ).field()
    """With `explain`, when feasible: each turn whose removal alone leaves the count as it is."""
    wrong_turns: list[Int16] | None = Column(
        valid=lambda f: f.turns(f.solved.wrong_turns, f.puzzles.has_secret), when=_explained
    ).field()
    """With `explain`: turns that the given secret contradicts."""
    explanation: str | None = Column(valid=lambda f: f.explanation, when=_explained).field()
    """With `explain`, for a puzzle with a fault: the turn, its feedback and what would fit."""

    skipped_turns: list[Int16] | None = Column(
        valid=lambda f: f.skipped_turns, when=lambda spec: spec.input.bad_turns == "skip"
    ).field()
    """With `bad_turns: skip`: the turns that were left out, numbered as in the record."""
    split: str | None = Column(
        batch=lambda b: b.mapped["split"], when=lambda spec: spec.input.fields.split
    ).field()
    """With `fields.split`: the record's split."""
    puzzle_key: str | None = Column(
        valid=lambda f: f.puzzle_key, when=lambda spec: spec.verify.duplicates != "none"
    ).field()
    """With `duplicates`: a hash that is equal exactly for the same puzzle."""

    answer_verdict: AnswerVerdict | None = Column(
        valid=lambda f: f.answering.verdicts,
        when=lambda spec: spec.input.fields.answer,
        categorical=True,
    ).field()
    """With `fields.answer`: `right` is any legal secret that fits every turn."""
    options_fit: list[bool] | None = Column(
        valid=lambda f: f.answering.options_fit, when=lambda spec: spec.input.fields.options
    ).field()
    """With `fields.options`: whether each is a legal secret that fits every turn."""
    key_ok: bool | None = Column(
        valid=lambda f: f.answering.key_ok, when=lambda spec: spec.input.fields.key
    ).field()
    """With `fields.key`: the key's option fits, and no other does."""

    won: bool | None = Column(valid=lambda f: f.playing.won, when=_played).field()
    """With `play`: the last guess was the secret, judged before `drop_winning_turn`."""
    consistent: list[bool | None] | None = Column(
        valid=lambda f: f.playing.consistent, when=_played
    ).field()
    """With `play`, for each turn: the guess could have been the secret, given the turns before."""
    repeated: list[bool] | None = Column(valid=lambda f: f.playing.repeated, when=_played).field()
    """With `play`, for each turn: the guess was made before."""
    bits: list[float | None] | None = Column(valid=lambda f: f.playing.bits, when=_played).field()
    """With `play`, for each turn: log2 of the codes left before, over those left after."""
    expected_bits: list[float | None] | None = Column(
        valid=lambda f: f.playing.expected_bits, when=_played
    ).field()
    """With `play`, for each turn: the entropy of the guess's score over the codes left before."""


COLUMNS = columns_of(Result)
#: With `output.puzzles: faulty`, these are null for sound records.
PUZZLE_COLUMNS = ("history", "secret", "rules")
#: What the summary counts besides. These are computed like the others, and never written.
UNWRITTEN = {
    "turns": Column(valid=lambda f: f.turn_counts, invalid=lambda r: r.turns),
    "turns_played": Column(valid=lambda f: f.playing.turns_played, when=_played),
    "initial_bits": Column(valid=lambda f: f.playing.initial_bits, when=_played),
    "key_fell_back": Column(
        valid=lambda f: f.key_fell_back, when=lambda spec: spec.verify.duplicates == "renamed"
    ),
}


def columns_for(spec: VerifySpec) -> dict[str, Column]:
    """Return the columns that a run with these settings has, in order."""
    return {name: column for name, column in COLUMNS.items() if column.when(spec)}


_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def result_schema(spec: VerifySpec) -> pa.Schema:
    """Return the columns that a run with these settings writes."""
    return _schema(tuple(columns_for(spec)), spec.keep)


@lru_cache(maxsize=64)
def _schema(names: tuple[str, ...], keep: tuple[str, ...]) -> pa.Schema:
    types = _field_types(Result, keep)
    return pa.schema((name, types[name]) for name in names)


def _field_types(model: type[BaseModel], keys: tuple[str, ...] = ()) -> dict[str, pa.DataType]:
    return {name: _arrow_type(info.annotation, keys) for name, info in model.model_fields.items()}


def _arrow_type(annotation: Any, keys: tuple[str, ...] = ()) -> pa.DataType:
    """Return the Arrow type of an annotation. A dict is a struct of texts with these keys.

    >>> print(_arrow_type(list[Annotated[int, "int16"]] | None))
    list<item: int16>
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return _arrow_type(inner, keys)
    if origin is Annotated:
        return pa.type_for_alias(arguments[1])
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.struct(dict.fromkeys(keys, pa.string()))
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return pa.struct(_field_types(annotation))
    return _SCALARS.get(annotation, pa.string())


TURN = _arrow_type(Turn)
