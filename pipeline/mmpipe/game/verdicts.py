"""The verdicts on a puzzle and on an answer, and the errors that say why a record is invalid."""

from enum import StrEnum
from typing import Literal

Verdict = Literal["feasible", "infeasible", "invalid", "unknown"]
AnswerVerdict = Literal["right", "wrong", "illegal", "missing"]


class ErrorCode(StrEnum):
    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    MISSING_FIELD = "missing_field"
    BAD_RULES = "bad_rules"
    BAD_GUESS = "bad_guess"
    BAD_FEEDBACK = "bad_feedback"
    SCORE_RANGE = "score_range"
    BAD_SECRET = "bad_secret"
    BAD_HISTORY = "bad_history"
    BAD_FIELD = "bad_field"


class Invalid(Exception):
    """A fault in one record. It is not a ValueError, which pydantic would catch and rewrap."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class TooSlow(Invalid):
    """A pattern ran out of time on a record, which a larger budget may find valid."""
