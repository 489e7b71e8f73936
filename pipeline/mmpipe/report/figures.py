"""Turn a summary's counts and messages into rows that the terminal and the page both show."""

from typing import NamedTuple

from mmpipe.audit.summary import Failure, Summary
from mmpipe.audit.tally import VERDICTS
from mmpipe.game.faults import ErrorCode
from mmpipe.parsing.phrases import clipped, percent
from mmpipe.parsing.values import counted

_VERDICTS = {
    "feasible": "some code fits every turn",
    "infeasible": "no code fits",
    "invalid": "not a well-formed puzzle",
    "unknown": "the budget ran out first",
}
_CAUSES: dict[str, str] = {
    ErrorCode.MALFORMED: "cannot be parsed",
    ErrorCode.TOO_LARGE: "past a size limit",
    ErrorCode.MISSING_FIELD: "lacks a field that it needs",
    ErrorCode.BAD_RULES: "its rules are missing or wrong",
    ErrorCode.BAD_GUESS: "a guess is no code of the game",
    ErrorCode.BAD_FEEDBACK: "a score cannot be read",
    ErrorCode.SCORE_RANGE: "a score is out of range",
    ErrorCode.BAD_SECRET: "the rules forbid its secret",
    ErrorCode.BAD_HISTORY: "its history is no list of turns, or too long",
    ErrorCode.BAD_FIELD: "another field is wrong",
}


class Figure(NamedTuple):
    """A count, the total of which it is a share, and what it means."""

    name: str
    number: int
    whole: int
    meaning: str

    @property
    def share(self) -> str:
        return percent(self.number, self.whole)


def verdicts(summary: Summary) -> list[Figure]:
    return [Figure(v, summary.verdicts[v], summary.rows, _VERDICTS[v]) for v in VERDICTS]


def checks(summary: Summary) -> list[Figure]:
    """Return the counts beyond the verdicts, leaving out the checks that applied to no record."""
    feasible, secrets, labels = summary.verdicts["feasible"], summary.secrets, summary.labels
    figures = [
        Figure("unique", summary.unique, feasible, "of the feasible: exactly one code fits"),
        Figure("ambiguous", summary.ambiguous, feasible, "of the feasible: more than one fits"),
        Figure("wrong_secret", summary.wrong_secret, secrets, f"of {counted(secrets, 'secret')}"),
        Figure("wrong_label", summary.wrong_label, labels, f"of {counted(labels, 'label')}"),
    ]
    if summary.ran_out:
        figures.append(Figure("ran_out", summary.ran_out, summary.rows, "ran out of budget"))
    return [figure for figure in figures if figure.whole]


def errors(summary: Summary) -> list[Figure]:
    """Return the invalid records by error code, the commonest first."""
    by_count = sorted(summary.errors.items(), key=lambda error: (-error[1], error[0]))
    return [Figure(clipped(code), n, summary.rows, _CAUSES.get(code, "")) for code, n in by_count]


def gates(summary: Summary) -> list[str]:
    """Describe each gate that tripped."""
    return [
        f"fail_on {gate.gate} tripped: {gate.count:,} of {counted(summary.rows, 'record')} "
        f"({percent(gate.share)}), and it tolerates "
        + (f"{100 * gate.tolerated:g}%" if gate.tolerated else "none")
        for gate in summary.tripped
    ]


def failures(summary: Summary, limit: int) -> list[str]:
    return _with_remainder(
        [_failure(failure) for failure in summary.failures[:limit]], len(summary.failures)
    )


def warnings(summary: Summary, limit: int) -> list[str]:
    return _with_remainder(
        [clipped(text, 600) for text in summary.warnings[:limit]], len(summary.warnings)
    )


def scoring_faults(summary: Summary) -> bool:
    """Return whether a wrong scorer could be behind any of the faults."""
    suspect = summary.verdicts["infeasible"] and summary.faulty > summary.verdicts["invalid"]
    return bool(suspect or summary.wrong_secret or summary.errors.get(ErrorCode.SCORE_RANGE))


def _failure(failure: Failure) -> str:
    shard = "" if failure.shard is None else f", shard {failure.shard}"
    return f"{clipped(failure.source)}{shard}: {clipped(failure.error, 600)}"


def _with_remainder(lines: list[str], total: int) -> list[str]:
    """Add a last line that counts those of the `total` that were left out."""
    left_out = total - len(lines)
    return [*lines, f"and {left_out:,} more, in _summary.json"] if left_out else lines
