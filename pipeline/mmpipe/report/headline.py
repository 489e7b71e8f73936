"""Answer "is this dataset sound?", in the same words on the terminal and on the page."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mmpipe.diagnosis.diagnose import where
from mmpipe.parsing.phrases import agreeing, clipped, joined, percent
from mmpipe.parsing.values import counted
from mmpipe.summary.summary import Diagnosis, InvalidFiles, Summary

Tone = Literal["good", "bad", "open"]
_MAX_CAUSES = 3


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
    if summary.passed and tone != "good":
        reason += " The run passes only because its gates tolerate that."
    return Headline(tone, answer, reason, list(_details(summary)))


def _answer(summary: Summary) -> tuple[Tone, str, str]:
    records, undecided = counted(summary.rows, "record"), summary.verdicts["unknown"]

    def share(count: int) -> str:
        return f"{count:,} of {records} ({percent(count, summary.rows)})"

    if not summary.complete:
        reason = f"the run did not complete, and has results for only {records}."
        return "open", "Unfinished", reason
    if not summary.rows:
        return "open", "Empty", "the input holds no records."
    if faulty := summary.faulty:
        return "bad", "Not sound", f"{share(faulty)} {'has' if faulty == 1 else 'have'} a fault."
    if leak := summary.leak:
        return "bad", "Not sound", f"{share(leak)} leak{'s' * (leak == 1)} between splits."
    if count := undecided or summary.unconfirmed:
        doubt = "got no verdict" if undecided else "got no check of the expected count"
        return "open", "Undecided", f"no fault was found, but {count:,} of {records} {doubt}."
    if summary.tripped:
        return "bad", "Not passed", f"no record has a fault, but {_objection(summary)}."
    return "good", "Sound", f"no fault in {records}."


def _objection(summary: Summary) -> str:
    gates = dict.fromkeys(tripped.gate for tripped in summary.tripped)
    if "min_rows" in gates:
        return "there are too few"
    if "max_shrink" in gates:
        return "too many are gone since the last run that passed"
    return f"fail_on does not allow {joined(list(gates))}"


def _details(summary: Summary) -> Iterator[str]:
    if not summary.complete:
        yield "The figures leave out what failed. Running again resumes."
    if summary.faulty:
        yield from _faults(summary)
        yield from map(_all_invalid, summary.invalid_files)
        yield from _causes(summary.diagnosis or [])
    yield from _leaks(summary)
    if summary.duplicate:
        repeat = agreeing(summary.duplicate, "record repeats", "records repeat")
        yield f"{repeat} an earlier {compared(summary)}."
    if summary.rows and not summary.faulty:
        yield from _assurances(summary)
    if summary.no_word_list:
        yield (
            f"With no word list, every string of letters was counted as a word, in "
            f"{counted(summary.no_word_list, 'puzzle')}. To count only words, set rules.codes."
        )
    if unknown := summary.verdicts["unknown"]:
        yield (
            f"{counted(unknown, 'puzzle')} ran out of time with no code and no proof; "
            "raise verify.budget_seconds."
        )
    if summary.unconfirmed:
        yield (
            f"{counted(summary.unconfirmed, 'puzzle')} ran out of time before the expected count "
            "was confirmed or refuted; raise verify.budget_seconds."
        )


def _all_invalid(found: InvalidFiles) -> str:
    others = f" and {counted(found.files - 1, 'more file')}" if found.files > 1 else ""
    return (
        f"All {found.rows:,} records of {clipped(found.source, 80)}{others} fail in the same way "
        f"({found.error_code}). In row {found.row:,}: {found.reason}"
    )


def _faults(summary: Summary) -> Iterator[str]:
    kinds = [
        (summary.verdicts["infeasible"], "is infeasible", "are infeasible"),
        (summary.verdicts["invalid"], "is invalid", "are invalid"),
        (summary.wrong_secret, "contradicts its secret", "contradict their secret"),
        (summary.wrong_label, "is labelled wrongly", "are labelled wrongly"),
        (summary.wrong_key or 0, "has a wrong key", "have a wrong key"),
    ]
    found = [agreeing(*kind) for kind in kinds if kind[0]]
    overlap = sum(kind[0] for kind in kinds) > summary.faulty
    yield f"{joined(found)}. A record may count twice." if overlap else f"{joined(found)}."


def _causes(diagnosis: Sequence[Diagnosis]) -> Iterator[str]:
    """Name the best scorer of the dataset, or of each of its parts, if it is certain."""
    for entry in diagnosis[:_MAX_CAUSES]:
        if entry.certain and (entry.field or entry is diagnosis[0]):
            yield (
                f"The cause{where(entry)} is the wrong scorer '{entry.scorer}', which explains "
                f"{entry.explains:,} of {counted(entry.of, 'faulty record')} examined."
            )


def compared(summary: Summary) -> str:
    """Return what a key stands for in this run: a secret, or a puzzle."""
    return "secret" if summary.config.get("verify", {}).get("duplicates") == "secret" else "puzzle"


def _leaks(summary: Summary) -> Iterator[str]:
    """Say how much of each smaller split a larger one gives away, the worst first."""
    sizes = summary.splits or {}
    pairs = [
        (shared, small, large)
        for small, others in (summary.leaks or {}).items()
        for large, shared in others.items()
        if shared and (sizes[small], small) < (sizes[large], large)
    ]
    one, many = "is", "are"
    if compared(summary) == "secret":
        one, many = "has a secret that is", "have a secret that is"
    for shared, small, large in sorted(pairs, key=lambda pair: -pair[0])[:_MAX_CAUSES]:
        yield (
            f"{shared:,} of the {counted(sizes[small], 'record')} of {clipped(small, 60)} "
            f"{one if shared == 1 else many} also in {clipped(large, 60)}."
        )


def _assurances(summary: Summary) -> Iterator[str]:
    """Say what was checked in a dataset with no fault, and what could not be."""
    if infeasible := summary.verdicts["infeasible"]:
        yield f"{agreeing(infeasible, 'puzzle is', 'puzzles are')} infeasible, as labelled."
    if summary.secrets:
        yield f"{counted(summary.secrets, 'secret')} checked, and each fits its history."
        if others := summary.rows - summary.secrets:
            yield f"{agreeing(others, 'record has', 'records have')} no secret to check."
    elif summary.verdicts["feasible"]:
        yield "No secret was checked, so a wrong score that some code fits would not show."
