"""The verdicts on a puzzle and on an answer."""

from typing import Literal

Verdict = Literal["feasible", "infeasible", "invalid", "unknown"]
AnswerVerdict = Literal["right", "wrong", "illegal", "missing"]
