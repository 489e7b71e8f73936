"""What a summary says of the causes of faults, and how many records a scorer may explain."""

from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from mmpipe.audit.tally import Counts, Tally
from mmpipe.game.faults import ErrorCode

_CERTAIN_PERCENT = 95


class Diagnosis(BaseModel):
    """A wrong scorer that would have made the faulty records."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    scorer: str
    explains: int
    """Faulty records that it explains."""
    of: int
    """Faulty records examined."""
    certain: bool = False
    """It explains at least 95% of them. Otherwise it is only the closest known scorer."""
    advice: str
    field: str | None = None
    """`source` or a field of `group_by`, if its files or groups were diagnosed apart."""
    values: list[str] = []
    """The files or groups that this entry is about."""

    @model_validator(mode="after")
    def _judge(self) -> Self:
        self.certain = 100 * self.explains >= _CERTAIN_PERCENT * self.of
        return self


class Counterexample(BaseModel):
    """A turn whose logged score is not the one that its secret gives."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    secret: str
    guess: str
    logged: dict[str, int | str]
    """The score in the dataset, in the fields of a turn: `marks`, or the counts."""
    correct: dict[str, int | str]
    """The score that the rules give."""


class FirstFault(BaseModel):
    """Where a faulty record is, and what is wrong with it."""

    source: str
    row: int
    id: str | None
    reason: str


def count_misscored(counts: Counts) -> int:
    """Count the records that a wrong scorer may have made. With labels, an upper bound.

    The counts of a file or group do not tell its errors apart, so its invalid records all count.
    """
    invalid = counts.verdicts["invalid"]
    contradictory = counts.verdicts["infeasible"] + counts.wrong_secret
    out_of_range = (
        counts.errors.get(ErrorCode.SCORE_RANGE, 0) if isinstance(counts, Tally) else invalid
    )
    return min(counts.faulty - invalid, contradictory) + out_of_range


def count_well_scored(counts: Counts) -> int:
    return min(counts.verdicts["feasible"], counts.rows - count_misscored(counts))
