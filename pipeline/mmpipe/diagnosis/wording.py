"""Put the diagnosis into words, which call a scorer the cause only when that is certain."""

from typing import NamedTuple

from mmpipe.diagnosis.naming import LEAST_EXPLAINED
from mmpipe.parsing.phrases import clipped, joined
from mmpipe.summary.summary import Counterexample, Diagnosis, Summary, count_misscored

_MAX_SUSPECTS = 5
_MAX_VALUES = 3


class Suspect(NamedTuple):
    """One entry of the diagnosis, to be read as "{label}: {scorer} {finding} {advice}"."""

    label: str
    scorer: str
    finding: str
    advice: str = ""


def suspects(summary: Summary) -> list[Suspect]:
    entries = (summary.diagnosis or [])[:_MAX_SUSPECTS]
    return [_suspect(entry, entries[0]) for entry in entries]


def no_suspect(summary: Summary) -> str | None:
    """Say why no scorer is named, if a wrong one could be behind any of the faults."""
    if summary.diagnosis or not count_misscored(summary):
        return None
    if summary.diagnosis is None:
        return "To look for the cause, set verify.explain=true."
    if count_misscored(summary) < LEAST_EXPLAINED:
        return f"Diagnosis: it takes {LEAST_EXPLAINED} faulty records to name a wrong scorer."
    return "Diagnosis: no known wrong scorer was found to explain the faults."


def where(entry: Diagnosis) -> str:
    """Return " in a.jsonl" or " where model is x", or nothing for the whole dataset."""
    if entry.field is None:
        return ""
    values = [clipped(value, 80) for value in entry.values[:_MAX_VALUES]]
    if more := len(entry.values) - len(values):
        values.append(f"{more:,} more")
    if entry.field == "source":
        return f" in {joined(values)}"
    return f" where {clipped(entry.field, 60)} is {' or '.join(values)}"


def failing_test(example: Counterexample) -> str:
    """Write a counterexample as a line of Python that the wrong scorer fails.

    >>> logged, correct = {"marks": "--"}, {"marks": "Y-"}
    >>> print(failing_test(Counterexample(secret="ab", guess="bc", logged=logged, correct=correct)))
    assert score(secret='ab', guess='bc') == 'Y-'  # marks; the dataset has '--'
    """

    def literal(score: dict[str, int | str]) -> str:
        values = tuple(score.values())
        return repr(values[0] if len(values) == 1 else values)

    call = f"score(secret={example.secret!r}, guess={example.guess!r})"
    comment = f"{', '.join(example.correct)}; the dataset has {literal(example.logged)}"
    return clipped(f"assert {call} == {literal(example.correct)}  # {comment}", 4000)


def _suspect(entry: Diagnosis, best: Diagnosis) -> Suspect:
    scorer = clipped(entry.scorer)
    counts = f"{entry.explains:,} of {entry.of:,} faulty records examined{where(entry)}"
    if entry is not best and entry.field is None:
        label = "Also possible" if entry.certain else "Less close"
        return Suspect(label, scorer, f"explains {counts}.")
    if entry.certain:
        return Suspect("Diagnosis", scorer, f"explains {counts}.", clipped(entry.advice, 600))
    doubt = "The bug may be another, or there may be several."
    return Suspect("Closest known scorer", scorer, f"explains only {counts}.", doubt)
