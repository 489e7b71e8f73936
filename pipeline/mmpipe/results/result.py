"""The result of one record, as users get it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from mmpipe.game.faults import ErrorCode

Verdict = Literal["feasible", "infeasible", "invalid", "unknown"]

EXPLAIN_COLUMNS = ("remaining", "conflict", "suspects", "redundant", "wrong_turns", "explanation")


class Turn(BaseModel):
    """A guess and its score. What the game does not give is null."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    guess: str
    marks: str | None = None
    """For each position: G exact, Y misplaced, - absent."""
    exact: int | None = None
    misplaced: int | None = None
    common: int | None = None
    """Exact and misplaced together, in a game that gives only their sum."""


class Result(BaseModel):
    """One for each input record, always. Turns count from 1."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    id: str | None = None
    source: str | None = None
    """The file, relative to the input's root."""
    row: int | None = None
    """The record's place in its file, from 1; for JSONL, its line."""
    verdict: Verdict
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
    """The verdict equals `expected`; null without one, or without a verdict to compare."""
    error_code: ErrorCode | None = None
    error: str | None = None
    """When invalid: the turn, field and cause."""
    record: str | None = None
    """When invalid: the record as it came, cut at the size limit."""
    history: list[Turn] | None = None
    secret: str | None = None
    rules: str | None = None
    """The rules as JSON text, less `codes`."""
    extra: dict[str, str | None] | None = None
    """With `output.keep`: each kept field as text."""
    remaining: list[int | None] | None = None
    """With `explain`: consistent codes after each turn."""
    conflict: list[int] | None = None
    """With `explain`, when infeasible: turns that contradict each other, none to spare."""
    suspects: list[int] | None = None
    """With `explain`, when infeasible: each turn whose removal alone makes it feasible."""
    redundant: list[int] | None = None
    """With `explain`, when feasible: each turn whose removal alone leaves the count as it is."""
    wrong_turns: list[int] | None = None
    """With `explain`: turns that the given secret contradicts."""
    explanation: str | None = None
    """With `explain`, for a puzzle with a fault: the turn, its feedback and what would fit."""
