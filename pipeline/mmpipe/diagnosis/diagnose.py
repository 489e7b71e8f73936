"""Find the cause of a run's faults, in the whole dataset or in a file or group, and word it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mmpipe.columnar.arrays import to_arrow
from mmpipe.columnar.grouping import OTHER_VALUES
from mmpipe.diagnosis.evidence import (
    COLUMNS,
    MAX_RECORDS,
    Evidence,
    Sample,
    is_read_whole,
    sampled_tables,
    without_padded,
)
from mmpipe.diagnosis.naming import LEAST_EXPLAINED, name_scorers
from mmpipe.diagnosis.traits import RescoredTurns, counterexample, find_traits, rescore_turns
from mmpipe.game.rules import Rules
from mmpipe.parsing.phrases import clipped, joined
from mmpipe.results.kinds import ResultRows
from mmpipe.storage.output import StoredPart
from mmpipe.summary.counts import Counts
from mmpipe.summary.summary import (
    Counterexample,
    Diagnosis,
    Summary,
    count_misscored,
    count_well_scored,
)

_MAX_GROUP_FIELDS = 3
_MAX_VALUES = 20
_MAX_TRAIT_GROUPS = 3
_MIN_SAMPLE = 200
#: Without secrets, some scorer often explains a handful of random mistakes.
_MIN_FAULTS_WITHOUT_SECRETS = 10
_MAX_SUSPECTS = 5
_VALUES_SHOWN = 3


@dataclass
class _Scope:
    """The whole dataset, or one file or group, and what was found in it."""

    counts: Counts
    evidence: Evidence
    #: For a file or group: the column that tells its rows, what users call that, and its value.
    column: str = ""
    name: str = ""
    value: str = ""
    samples: list[Sample] = field(default_factory=list)
    diagnosis: list[Diagnosis] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


#: The faultiest files, or the faultiest groups of one `group_by` field, in that order.
_Division = list[_Scope]


def diagnose_run(summary: Summary, parts: Sequence[StoredPart], rules: Rules | None) -> Summary:
    """Return the summary with its diagnosis, counterexample and traits.

    `rules` supply the word list. The parts are read a second time, to diagnose files and groups
    apart, unless one scorer explains every faulty record.
    """
    if not count_misscored(summary):
        return summary.model_copy(update={"diagnosis": [], "traits": []})
    whole = _Scope(summary, Evidence(rules))
    _examine([[whole]], summary, parts)
    missed = whole.evidence.seen(faulty=True) < LEAST_EXPLAINED <= count_misscored(summary)
    if missed and not is_read_whole(summary, parts):
        whole.warnings.append(
            "the diagnosis was not tried: the faulty records are too few and far between"
        )
    is_solved = any(entry.explains == entry.of for entry in whole.diagnosis)
    divisions = [] if is_solved else _divisions(summary, rules)
    if divisions:
        _examine(divisions, summary, parts)
    games = _rescored([whole])
    findings = {
        "diagnosis": _best_diagnosis(whole, divisions),
        "counterexample": counterexample(games),
        "traits": _traits(summary, games, divisions),
        "warnings": [*summary.warnings, *whole.warnings],
    }
    return summary.model_copy(update=findings)


def _divisions(summary: Summary, rules: Rules | None) -> list[_Division]:
    """Return each way to divide the run that leaves a file or group with faults to diagnose."""

    def divide(column: str, name: str, groups: Mapping[str, Counts]) -> _Division:
        values = _faultiest(groups) if len(groups) > 1 else []
        size = max(MAX_RECORDS // max(len(values), 1), _MIN_SAMPLE)
        return [_Scope(groups[v], Evidence(rules, size), column, name, v) for v in values]

    divisions = [divide("source", "source", summary.sources or {})]
    for name, groups in list(summary.groups.items())[:_MAX_GROUP_FIELDS]:
        divisions.append(divide(f"groups.{name}", name, groups))
    return [division for division in divisions if division]


def _faultiest(groups: Mapping[str, Counts]) -> list[str]:
    faults = {}
    for value, counts in groups.items():
        least = LEAST_EXPLAINED if counts.secrets else _MIN_FAULTS_WITHOUT_SECRETS
        if value != OTHER_VALUES and count_misscored(counts) >= least:
            faults[value] = count_misscored(counts)
    return sorted(faults, key=lambda value: (-faults[value], value))[:_MAX_VALUES]


def _examine(divisions: Sequence[_Division], summary: Summary, parts: Sequence[StoredPart]) -> None:
    """Sample each scope and try the scorers on it. Those of one division share the usual work."""
    scopes = [scope for division in divisions for scope in division]
    dividing = sorted({scope.column.partition(".")[0] for scope in scopes} - {""})
    for table in sampled_tables(summary, parts, [*COLUMNS, *dividing]):
        values = ResultRows(table.select(dividing).flatten())
        for scope in scopes:
            inside = to_arrow(values.equal(scope.column, scope.value)) if scope.column else None
            scope.evidence.add(table if inside is None else table.filter(inside))
    for division in divisions:
        for scope in division:
            ratio = count_well_scored(scope.counts) / count_misscored(scope.counts)
            scope.samples = scope.evidence.samples(None if is_read_whole(summary, parts) else ratio)
            if summary.config.get("input", {}).get("pad_zeros"):
                _drop_padded(scope)
            scope.diagnosis, untried = name_scorers(scope.samples, effort=1 / len(division))
            if untried:
                scope.warnings.append(
                    f"the diagnosis could not try {joined(untried)} on enough records: the puzzles "
                    "are too large for it. It is much quicker on records that give their secret"
                )


def _drop_padded(scope: _Scope) -> None:
    if (samples := list(map(without_padded, scope.samples))) != scope.samples:
        scope.samples = samples
        scope.warnings.append(
            "in most faulty records every code begins with 0, so input.pad_zeros seems to "
            "have lengthened a shorter game: unset it, and give those games their length"
        )


def _best_diagnosis(whole: _Scope, divisions: Sequence[_Division]) -> list[Diagnosis]:
    """Choose between the whole and its divisions, by the faulty records that each explains."""
    best, most = whole.diagnosis, _explained([whole])
    known = {(entry.scorer, entry.certain) for entry in whole.diagnosis[:1]}
    for division in divisions:
        merged = _merged(division)
        says_more = any((entry.scorer, entry.certain) not in known for entry in merged)
        if says_more and _explained(division) > most:
            best, most = merged, _explained(division)
    return best


def _explained(scopes: Iterable[_Scope]) -> tuple[float, float]:
    """Estimate how many faulty records the scopes' best scorers explain for certain, and at all."""
    certainly = at_all = 0.0
    for scope in scopes:
        for best in scope.diagnosis[:1]:
            records = best.explains / best.of * sum(each.all_faulty for each in scope.samples)
            certainly += records * best.certain
            at_all += records
    return certainly, at_all


def _merged(division: _Division) -> list[Diagnosis]:
    """Take the best scorer of each file or group, and make one entry of those that agree."""
    entries: dict[tuple[str, bool], Diagnosis] = {}
    for scope in sorted(division, key=lambda scope: scope.value):
        for best in scope.diagnosis[:1]:
            blank = {"explains": 0, "of": 0, "field": scope.name, "values": []}
            entry = entries.setdefault((best.scorer, best.certain), best.model_copy(update=blank))
            entry.explains += best.explains
            entry.of += best.of
            entry.values.append(scope.value)
    return sorted(entries.values(), key=lambda entry: (not entry.certain, -entry.explains))


def _traits(
    summary: Summary, games: Sequence[RescoredTurns], divisions: Sequence[_Division]
) -> list[str]:
    """Find the traits of all wrong turns or, if they have none, of those in a file or group."""
    # Where some files hold every fault, the others' turns may differ in ways that are no cause.
    fewest = summary.rows
    for division in divisions:
        total = sum((scope.counts for scope in division), Counts())
        if total.wrong_secret == summary.wrong_secret and total.rows < fewest:
            games, fewest = _rescored(division), total.rows
    return find_traits(games) or max(map(_traits_apart, divisions), key=len, default=[])


def _traits_apart(division: _Division) -> list[str]:
    return [
        f"With {scope.name} {scope.value}: {trait}"
        for scope in division[:_MAX_TRAIT_GROUPS]
        for trait in find_traits(_rescored([scope]))
    ]


def _rescored(scopes: Iterable[_Scope]) -> list[RescoredTurns]:
    samples = [sample for scope in scopes for sample in scope.samples]
    return rescore_turns(case for each in samples for case in (*each.faulty, *each.sound))


# Wording, which calls a scorer the cause only when that is certain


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
    values = [clipped(value, 80) for value in entry.values[:_VALUES_SHOWN]]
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
