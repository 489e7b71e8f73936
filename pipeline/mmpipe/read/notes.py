"""What reading a file left out by rule, and what it inferred, for the summary to state."""

from pydantic import BaseModel

_MOST_NOTES = 100  # of each kind


class Notes(BaseModel):
    """Phrases about one file, each once and without the file's name.

    >>> notes = Notes()
    >>> for _ in range(2):
    ...     notes.leave_out("the hidden sheet 'Old'")
    >>> notes.left_out
    ["the hidden sheet 'Old'"]
    """

    left_out: list[str] = []
    inferred: list[str] = []

    def leave_out(self, what: str) -> None:
        """Note a part of the file that is not read."""
        _add(self.left_out, what)

    def infer(self, what: str) -> None:
        """Note a choice that no setting made."""
        _add(self.inferred, what)


def _add(phrases: list[str], phrase: str) -> None:
    if phrase not in phrases and len(phrases) <= _MOST_NOTES:
        phrases.append(phrase if len(phrases) < _MOST_NOTES else "more, which is not listed")
