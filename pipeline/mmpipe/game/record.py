"""The pydantic model of a record. Only it rejects records; vectorised validation follows it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo, model_validator

from mmpipe.game.codes import read_secret
from mmpipe.game.history import Context as Context
from mmpipe.game.history import NoSecret, ParsedHistory, read_history
from mmpipe.game.notation import describe_score
from mmpipe.game.rulebook import RulesSpec, record_rules
from mmpipe.game.rules import Code, Rules, Score
from mmpipe.game.scoring import in_range
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.json_text import encodable
from mmpipe.parsing.values import absent, shown, to_int, truth

FIELDS = ("id", "history", "secret", "expected", "rules")
_LARGEST_COUNT = 2**63 - 1
LABELS = {"feasible": True, "infeasible": False}


class OutOfRange(Invalid):
    """A score out of range. The rest of the record is valid, and is kept for the diagnosis."""

    record: "Record"


def read_id(written: object) -> str | None:
    """Return an id as text. Raises Invalid."""
    if isinstance(written, bytes):
        return written.decode(errors="backslashreplace")
    if absent(written):
        return None
    if isinstance(written, str):
        return encodable(written)
    if isinstance(written, bool | list | tuple | Mapping):
        raise Invalid(ErrorCode.BAD_FIELD, f"id: {shown(written)} is not text or a number")
    return str(written if (number := to_int(written)) is None else number)


def read_label(written: object) -> bool | None:
    """Return whether the dataset calls a puzzle feasible, if it says. Raises Invalid."""
    if absent(written):
        return None
    label = LABELS.get(written.strip().lower()) if isinstance(written, str) else None
    if label is None and (label := truth(written)) is None:
        cause = f"{shown(written)} is not true, false, feasible or infeasible"
        raise Invalid(ErrorCode.BAD_FIELD, f"expected: {cause}; input.fields.expected can map it")
    return label


def read_expected_count(written: object) -> int | None:
    """Return the dataset's own count of codes, if it has one. Raises Invalid."""
    if absent(written):
        return None
    if (count := to_int(written)) is None or count < 0:
        raise Invalid(ErrorCode.BAD_FIELD, f"expected_count: {shown(written)} is not a count")
    return min(count, _LARGEST_COUNT)


def _context(info: ValidationInfo) -> Context:
    return info.context or Context()


def _rules(written: object, info: ValidationInfo) -> Rules:
    return record_rules(None if absent(written) else written, _context(info).rules)


def _history(pair: tuple[object, object], info: ValidationInfo) -> ParsedHistory:
    (written, written_secret), secret = pair, None
    if absent(written):
        raise Invalid(ErrorCode.MISSING_FIELD, "no history")
    with suppress(Invalid):  # the secret's own fault is reported after the history's
        secret = _secret(written_secret, info)
    try:
        return read_history(written, info.data["rules"], secret, _context(info))
    except NoSecret:
        _secret(written_secret, info)
        cause = "a turn has no score, and score_from_secret finds no secret"
        advice = "input.fields.secret can map it"
        raise Invalid(ErrorCode.MISSING_FIELD, f"{cause}; {advice}") from None


def _secret(written: object, info: ValidationInfo) -> Code | None:
    pad_zeros = _context(info).pad_zeros
    return None if absent(written) else read_secret(written, info.data["rules"], pad_zeros)


# These types only shape the JSON Schema. The validators above do the parsing.
CodeSchema = str | int | list[str | int]


class WrittenTurn(BaseModel):
    """A guess and its score. The score's fields have other names too, such as black and white."""

    guess: CodeSchema
    exact: int | None = None
    misplaced: int | None = None
    common: int | None = None
    marks: str | list[str] | None = None
    feedback: str | int | list[str | int] | dict[str, Any] | None = None


HistorySchema = list[WrittenTurn | list[Any]] | dict[str, Any]
LabelSchema = bool | Literal["feasible", "infeasible"] | None


def _read_by(reader: Any, shape: Any) -> PlainValidator:
    return PlainValidator(reader, json_schema_input_type=shape)


class Record(BaseModel):
    """One puzzle: a history of guesses and their scores."""

    model_config = ConfigDict(frozen=True)

    id: Annotated[str | None, _read_by(read_id, str | int | None)] = None
    rules: Annotated[Rules, _read_by(_rules, RulesSpec | str | None)] = Field(
        None, validate_default=True
    )
    history: Annotated[ParsedHistory, _read_by(_history, HistorySchema)]
    secret: Annotated[Code | None, _read_by(_secret, CodeSchema | None)] = None
    expected: Annotated[bool | None, _read_by(read_label, LabelSchema)] = None
    expected_count: Annotated[int | None, _read_by(read_expected_count, int | None)] = None

    @property
    def secret_checked(self) -> bool:
        """Whether the secret can be checked: there is one, and it did not give every score."""
        derived = self.history.derived
        all_derived = bool(derived) and set(derived).issuperset(range(len(self.history)))
        return self.secret is not None and not all_derived

    @model_validator(mode="before")
    @classmethod
    def _pair_history_with_secret(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        # A history may need the secret, yet its own faults are reported first.
        return {**fields, "history": (fields.get("history"), fields.get("secret"))}

    @model_validator(mode="after")
    def _scores_in_range(self) -> Self:
        scores = [score for _, score in self.history]
        for score in dict.fromkeys(scores):
            if not in_range(self.rules, score):
                raise self._out_of_range(self.history.written_number(scores.index(score)), score)
        return self

    def _out_of_range(self, number: int, score: Score) -> OutOfRange:
        cause = (
            "is below zero" if min(score) < 0 else f"is more than {self.rules.length} places hold"
        )
        told = describe_score(self.rules, score) if max(map(abs, score)) < 10**30 else "the score"
        fault = OutOfRange(ErrorCode.SCORE_RANGE, f"turn {number}: {told} {cause}")
        fault.record = self
        return fault


def read_record(
    fields: Mapping[str, Any], rules: Rules | None = None, context: Context | None = None
) -> Record:
    """Validate a record's fields under `context`, or else under `rules`. Raises Invalid."""
    return Record.model_validate(fields, context=context or Context(rules))
