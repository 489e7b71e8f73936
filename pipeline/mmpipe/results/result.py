"""The result of one record. Each field gives a column's name, type and meaning.

`results/columns.py` computes the values, in a function of the same name.
"""

from collections.abc import Callable
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from mmpipe.config.run import VerifySpec
from mmpipe.game.verdicts import AnswerVerdict, ErrorCode, Verdict
from mmpipe.parsing.settings import Documented

#: These hold a few distinct texts, and are dictionary-encoded until they are stored.
CATEGORICAL = ("source", "verdict", "error_code", "rules", "answer_verdict")

Int16 = Annotated[int, "int16"]
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def _only_with(setting: Callable[[VerifySpec], object]) -> Any:
    """Return a field for a column that a run has only if `setting` holds."""
    field: Any = Field(None)
    field.metadata.append(setting)
    return field


def _explained(spec: VerifySpec) -> object:
    return spec.verify.explain


def _played(spec: VerifySpec) -> object:
    return spec.verify.play


class Turn(Documented):
    """A guess and its score. What the game does not give is null."""

    model_config = ConfigDict(frozen=True)

    guess: str
    marks: str | None = None
    """For each position: G exact, Y misplaced, - absent."""
    exact: Int16 | None = None
    misplaced: Int16 | None = None
    common: Int16 | None = None
    """Exact and misplaced together, in a game that gives only their sum."""


class Result(Documented):
    """One for each input record, always. Turns count from 1."""

    model_config = ConfigDict(frozen=True)

    id: str | None = None
    """As given. A whole number has no decimal point."""
    source: str | None = None
    """The file, relative to the input's root."""
    row: int | None = None
    """The record's place in its file, from 1; for JSONL, its line."""
    verdict: Verdict
    """`unknown`: the budget ran out with no code and no proof."""
    count: int | None = None
    """Consistent codes; null when invalid or unknown."""
    count_exact: bool | None = None
    """False when `count` is a lower bound; null when there is no count."""
    unique: bool | None = None
    """Exactly one code fits; null if not established."""
    examples: list[str] | None = None
    """The first consistent codes in alphabet order; past 10^8 codes, any. Null when invalid."""
    secret_ok: bool | None = None
    """The given secret fits every turn; null without one."""
    expected_ok: bool | None = None
    """The result agrees with `expected` and `expected_count`; null if neither could be checked."""
    error_code: ErrorCode | None = None
    """When invalid: a stable name for the kind of fault."""
    error: str | None = None
    """When invalid: the turn, field and cause."""
    record: str | None = None
    """When invalid: the record as it came, cut at the size limit."""
    history: list[Turn] | None = None
    """The turns in plain form."""
    secret: str | None = None
    """The secret in plain form."""
    rules: str | None = None
    """The rules as JSON text, less `codes`."""
    extra: dict[str, str | None] | None = _only_with(lambda spec: spec.keep)
    """With `output.keep`: each kept field as text."""

    remaining: list[int | None] | None = _only_with(_explained)
    """With `explain`: consistent codes after each turn."""
    conflict: list[Int16] | None = _only_with(_explained)
    """With `explain`, when infeasible: turns that contradict each other, none to spare."""
    suspects: list[Int16] | None = _only_with(_explained)
    """With `explain`, when infeasible: each turn whose removal alone makes it feasible."""
    redundant: list[Int16] | None = _only_with(_explained)
    """With `explain`, when feasible: each turn whose removal alone leaves the count as it is."""
    wrong_turns: list[Int16] | None = _only_with(_explained)
    """With `explain`: turns that the given secret contradicts."""
    explanation: str | None = _only_with(_explained)
    """With `explain`, for a puzzle with a fault: the turn, its feedback and what would fit."""

    skipped_turns: list[Int16] | None = _only_with(lambda spec: spec.input.bad_turns == "skip")
    """With `bad_turns: skip`: the turns that were left out, numbered as in the record."""
    split: str | None = _only_with(lambda spec: spec.input.fields.split)
    """With `fields.split`: the record's split."""
    puzzle_key: str | None = _only_with(lambda spec: spec.verify.duplicates != "none")
    """With `duplicates`: a hash that is equal exactly for the same puzzle, or the same secret."""

    answer_verdict: AnswerVerdict | None = _only_with(lambda spec: spec.input.fields.answer)
    """With `fields.answer`: `right` is any legal secret that fits every turn."""
    options_fit: list[bool] | None = _only_with(lambda spec: spec.input.fields.options)
    """With `fields.options`: whether each is a legal secret that fits every turn."""
    key_ok: bool | None = _only_with(lambda spec: spec.input.fields.key)
    """With `fields.key`: the key's option fits, and no other does."""

    won: bool | None = _only_with(_played)
    """With `play`: the last guess was the secret, judged before `drop_winning_turn`."""
    consistent: list[bool | None] | None = _only_with(_played)
    """With `play`, for each turn: the guess could have been the secret, given the turns before."""
    repeated: list[bool] | None = _only_with(_played)
    """With `play`, for each turn: the guess was made before."""
    bits: list[float | None] | None = _only_with(_played)
    """With `play`, for each turn: log2 of the codes left before, over those left after."""
    expected_bits: list[float | None] | None = _only_with(_played)
    """With `play`, for each turn: the entropy of the guess's score over the codes left before."""
    best_bits: list[float | None] | None = _only_with(lambda spec: spec.verify.play == "best")
    """With `play: best`, for each turn: the most `expected_bits` that any legal guess had."""


class Unwritten(BaseModel):
    """Further columns, which the summary counts and no output has."""

    turns: int | None = None
    ran_out: bool | None = None
    unconfirmed: bool | None = None
    key_fell_back: bool | None = _only_with(lambda spec: spec.verify.duplicates == "renamed")
    turns_played: int | None = _only_with(_played)
    initial_bits: float | None = _only_with(_played)


def columns_for(spec: VerifySpec, model: type[BaseModel] = Result) -> tuple[str, ...]:
    """Return the names of the columns that a run with these settings has, in order."""
    fields = model.model_fields.items()
    return tuple(name for name, field in fields if not field.metadata or field.metadata[0](spec))


def result_schema(spec: VerifySpec, model: type[BaseModel] = Result) -> pa.Schema:
    """Return the columns that a run with these settings has, with their stored types."""
    return _schema(model, columns_for(spec, model), spec.keep)


def encoded(schema: pa.Schema) -> pa.Schema:
    """Return a schema with its categorical columns dictionary-encoded."""
    texts = pa.dictionary(pa.int32(), pa.string())
    return pa.schema(f.with_type(texts) if f.name in CATEGORICAL else f for f in schema)


@lru_cache(maxsize=64)
def _schema(model: type[BaseModel], names: tuple[str, ...], keep: tuple[str, ...]) -> pa.Schema:
    return pa.schema({n: _arrow_type(model.model_fields[n].annotation, keep) for n in names})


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
        return pa.struct({n: _arrow_type(f.annotation) for n, f in annotation.model_fields.items()})
    return _SCALARS.get(annotation, pa.string())


TURN = _arrow_type(Turn)
