"""What the diagnosis adds to a summary: the wrong scorers that fit, and a wrong turn."""

from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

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
