"""Answer "is this dataset sound?", in the same words on the terminal and on the page."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mmpipe.audit.summary import Summary
from mmpipe.parsing.phrases import agreeing, joined, percent
from mmpipe.parsing.values import counted

Tone = Literal["good", "bad", "open"]


class Headline(NamedTuple):
    """The answer, its reason, and the sentences that go under it."""

    tone: Tone
    answer: str  # a word or two
    reason: str
    details: list[str]

    def __str__(self) -> str:
        return f"{self.answer}: {self.reason}"


def headline(summary: Summary) -> Headline:
    tone, answer, reason = _answer(summary)
    return Headline(tone, answer, reason, list(_details(summary)))


def _answer(summary: Summary) -> tuple[Tone, str, str]:
    records, unknown = counted(summary.rows, "record"), summary.verdicts["unknown"]
    if not summary.complete:
        return (
            "open",
            "Unfinished",
            f"the run did not complete, and has results for only {records}.",
        )
    if not summary.rows:
        return "open", "Empty", "the input holds no records."
    if summary.faulty:
        have = "has" if summary.faulty == 1 else "have"
        share = percent(summary.faulty, summary.rows)
        return "bad", "Not sound", f"{summary.faulty:,} of {records} ({share}) {have} a fault."
    if unknown:
        return (
            "open",
            "Undecided",
            f"no fault was found, but {unknown:,} of {records} got no verdict.",
        )
    if summary.tripped:
        gates = joined([tripped.gate for tripped in summary.tripped])
        return "bad", "Not passed", f"no record has a fault, but fail_on does not allow {gates}."
    return "good", "Sound", f"no fault in {records}."


def _details(summary: Summary) -> Iterator[str]:
    if not summary.complete:
        yield "The figures leave out what failed. Running again resumes."
    if summary.faulty:
        yield from _faults(summary)
    elif summary.rows:
        yield from _assurances(summary)
    if unknown := summary.verdicts["unknown"]:
        yield (
            f"{counted(unknown, 'puzzle')} ran out of time with no code and no proof; "
            "raise verify.budget_seconds."
        )


def _faults(summary: Summary) -> Iterator[str]:
    kinds = [
        (summary.verdicts["infeasible"], "is infeasible", "are infeasible"),
        (summary.verdicts["invalid"], "is invalid", "are invalid"),
        (summary.wrong_secret, "contradicts its secret", "contradict their secret"),
        (summary.wrong_label, "is labelled wrongly", "are labelled wrongly"),
    ]
    found = [agreeing(*kind) for kind in kinds if kind[0]]
    overlap = summary.verdicts["infeasible"] and sum(kind[0] for kind in kinds) > summary.faulty
    yield f"{joined(found)}. A record may count twice." if overlap else f"{joined(found)}."
    if summary.diagnosis:
        best = summary.diagnosis[0]
        yield (
            f"The likely cause is the wrong scorer '{best.scorer}', which explains "
            f"{best.explains:,} of {counted(best.of, 'faulty record')} examined."
        )
    if summary.passed:
        yield "The run passed, as fail_on tolerates this."


def _assurances(summary: Summary) -> Iterator[str]:
    """Say what was checked in a dataset with no fault, and what could not be."""
    if infeasible := summary.verdicts["infeasible"]:
        yield f"{agreeing(infeasible, 'puzzle is', 'puzzles are')} infeasible, as labelled."
    if summary.secrets:
        yield f"{counted(summary.secrets, 'secret')} checked, and each fits its history."
    elif summary.verdicts["feasible"]:
        yield "No record gives its secret, so a wrong score that some code fits would not show."
