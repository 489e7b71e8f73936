"""Sample a run's results, and add the wrong scorers that explain its faults to its summary."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from mmpipe.audit.evidence import COLUMNS, MAX_RECORDS, Evidence
from mmpipe.audit.parts import Part
from mmpipe.audit.summary import Diagnosis, Summary
from mmpipe.audit.tally import Tally
from mmpipe.engine.diagnosis.naming import LEAST_EXPLAINED, diagnose
from mmpipe.game.faults import ErrorCode
from mmpipe.game.rules import Rules
from mmpipe.parsing.phrases import joined

#: A run within both limits is read whole, so its diagnosis does not depend on its shards.
MAX_ROWS, MAX_PARTS = 250_000, 300
_MIN_PICKS = 8


def diagnose_run(summary: Summary, parts: Sequence[Part], rules: Rules | None) -> Summary:
    """Return the summary with a diagnosis from its parts. `rules` supply the word list."""
    evidence = Evidence(rules)
    if _faulty(summary) < LEAST_EXPLAINED:
        return with_diagnosis(summary, evidence)
    if summary.rows <= MAX_ROWS and len(parts) <= MAX_PARTS:
        for table in (table for part in parts for table in part.tables(COLUMNS)):
            evidence.add(table)
        return with_diagnosis(summary, evidence)
    _sample_parts(summary, parts, evidence)
    if evidence.seen(faulty=True) < LEAST_EXPLAINED:
        warning = "the diagnosis was not tried: the faulty records are too few and far between"
        return summary.model_copy(update={"warnings": [*summary.warnings, warning]})
    return with_diagnosis(summary, evidence, _sound(summary) / _faulty(summary))


def with_diagnosis(
    summary: Summary, evidence: Evidence, sound_per_faulty: float | None = None
) -> Summary:
    """Return the summary with a diagnosis from this evidence, and warn of untried scorers."""
    findings, untried = diagnose(evidence.samples(sound_per_faulty))
    warnings = list(summary.warnings)
    if untried:
        warnings.append(
            f"the diagnosis could not try {joined(untried)} on enough records: the puzzles are "
            "too large for it. It is much quicker on records that give their secret"
        )
    diagnosis = [Diagnosis(**finding._asdict()) for finding in findings]
    return summary.model_copy(update={"diagnosis": diagnosis, "warnings": warnings})


def _sample_parts(summary: Summary, parts: Sequence[Part], evidence: Evidence) -> None:
    """Add the first rows of some parts to the evidence, favouring those with many faults."""
    # The smaller the parts, the more of them it takes to fill the sample.
    picks = min(max(MAX_ROWS // 4 * len(parts) // summary.rows, _MIN_PICKS), MAX_PARTS // 2)
    tallies = (part.tally for part in parts)
    faults, sounds = zip(*((_faulty(tally), _sound(tally)) for tally in tallies), strict=True)
    faulty, sound = _spread(faults, picks), _spread(sounds, picks // 2)
    rows_left = 2 * MAX_ROWS
    for place in sorted(faulty | sound):
        share = min(faults[place], MAX_RECORDS // len(faulty)) if place in faulty else 0
        enough = evidence.seen(faulty=True) + share
        for table in parts[place].tables(COLUMNS):
            evidence.add(table)
            rows_left -= len(table)
            if evidence.seen(faulty=True) >= enough or rows_left <= 0:
                break


def _spread(weights: Sequence[int], picks: int) -> set[int]:
    """Pick indices in proportion to their weights, by systematic sampling.

    >>> sorted(_spread([0, 10, 0, 1, 30], picks=4))
    [1, 4]
    """
    ends = list(accumulate(weights))
    steps = range(picks if ends[-1] else 0)
    return {bisect_right(ends, ends[-1] * (2 * step + 1) // (2 * picks)) for step in steps}


def _faulty(tally: Tally) -> int:
    """Count the records that a wrong scorer may have made. With wrong labels, an upper bound."""
    contradictory = min(
        tally.faulty - tally.verdicts["invalid"], tally.verdicts["infeasible"] + tally.wrong_secret
    )
    return contradictory + tally.errors.get(ErrorCode.SCORE_RANGE, 0)


def _sound(tally: Tally) -> int:
    return min(tally.verdicts["feasible"], tally.rows - _faulty(tally))
