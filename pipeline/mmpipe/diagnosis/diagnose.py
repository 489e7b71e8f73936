"""Look for the cause of a run's faults, in the whole dataset and in each file or group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from mmpipe.columnar.arrays import to_arrow
from mmpipe.columnar.grouping import OTHER_VALUES
from mmpipe.diagnosis.evidence import (
    COLUMNS,
    MAX_RECORDS,
    Evidence,
    is_read_whole,
    sampled_tables,
    without_padded,
)
from mmpipe.diagnosis.naming import LEAST_EXPLAINED, Sample, diagnose
from mmpipe.diagnosis.traits import RescoredTurns, find_traits, rescore_turns, simplest_wrong_turn
from mmpipe.game.history import plain_turn
from mmpipe.game.rules import Rules, Score
from mmpipe.parsing.phrases import joined
from mmpipe.results.kinds import ResultRows
from mmpipe.storage.parts import Part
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
#: Without secrets, some scorer often explains a handful of random mistakes.
_MIN_FAULTS_WITHOUT_SECRETS = 10


@dataclass(frozen=True)
class Division:
    """The faultiest files, or the faultiest values of one `group_by` field, with their counts."""

    field: str
    counts: Mapping[str, Counts]
    by_file: bool = False

    @property
    def column(self) -> str:
        """The column of a part's tables that tells which file or group a row is in."""
        return "source" if self.by_file else "groups"

    def select(self, table: pa.Table, value: str) -> pa.Table:
        """Return the rows of one file or group."""
        column = table.select([self.column]).flatten()
        name = self.column if self.by_file else f"{self.column}.{self.field}"
        return table.filter(to_arrow(ResultRows(column).equal(name, value)))


def divisions(summary: Summary) -> list[Division]:
    """Return each way to divide the run that leaves a file or group with faults to diagnose."""
    ways = [Division("source", _faultiest(summary.sources or {}), by_file=True)]
    for field, groups in list(summary.groups.items())[:_MAX_GROUP_FIELDS]:
        ways.append(Division(field, _faultiest(groups)))
    return [way for way in ways if way.counts]


def _faultiest(groups: Mapping[str, Counts]) -> dict[str, Counts]:
    if len(groups) < 2:
        return {}
    faults = {
        value: count_misscored(counts)
        for value, counts in groups.items()
        if value != OTHER_VALUES and count_misscored(counts) >= _least_faults(counts)
    }
    ranked = sorted(faults, key=lambda value: (-faults[value], value))
    return {value: groups[value] for value in ranked[:_MAX_VALUES]}


def _least_faults(counts: Counts) -> int:
    return LEAST_EXPLAINED if counts.secrets else _MIN_FAULTS_WITHOUT_SECRETS


_MIN_SAMPLE = 200
_MAX_TRAIT_GROUPS = 3


class _Scope(NamedTuple):
    """The samples of the whole dataset, or of one file or group, and the scorers that they name."""

    samples: list[Sample]
    diagnosis: list[Diagnosis]
    warnings: list[str]

    def explained(self) -> tuple[float, float]:
        """Estimate how many faulty records the best scorer explains for certain, and at all."""
        if not self.diagnosis:
            return 0, 0
        best = self.diagnosis[0]
        records = best.explains / best.of * sum(sample.all_faulty for sample in self.samples)
        return records if best.certain else 0, records


#: The scope of each file or group of one division, the faultiest first.
_Scopes = dict[str, _Scope]


def diagnose_run(summary: Summary, parts: Sequence[Part], rules: Rules | None) -> Summary:
    """Return the summary with its diagnosis, counterexample and traits.

    `rules` supply the word list. The parts are read a second time, to diagnose files and groups
    apart, unless one scorer explains every faulty record.
    """
    if not count_misscored(summary):
        return summary.model_copy(update={"diagnosis": [], "traits": []})
    examiner = _Examiner(summary, parts, rules)
    whole = examiner.whole()
    solved = any(entry.explains == entry.of for entry in whole.diagnosis)
    apart = [] if solved else examiner.apart(divisions(summary))
    games = _rescored([whole])
    findings = {
        "diagnosis": _best_diagnosis(whole, apart),
        "counterexample": _counterexample(games),
        "traits": _traits(summary, games, apart),
        "warnings": [*summary.warnings, *whole.warnings],
    }
    return summary.model_copy(update=findings)


class _Examiner:
    """Samples a run's results, and tries the wrong scorers on them."""

    def __init__(self, summary: Summary, parts: Sequence[Part], rules: Rules | None) -> None:
        self._summary, self._parts, self._rules = summary, parts, rules
        self._read_whole = is_read_whole(summary, parts)

    def whole(self) -> _Scope:
        evidence = Evidence(self._rules)
        for table in sampled_tables(self._summary, self._parts, COLUMNS):
            evidence.add(table)
        scope = self._examine(evidence, self._summary, effort=1)
        missed = evidence.seen(faulty=True) < LEAST_EXPLAINED <= count_misscored(self._summary)
        if missed and not self._read_whole:
            scope.warnings.append(
                "the diagnosis was not tried: the faulty records are too few and far between"
            )
        return scope

    def apart(self, ways: Sequence[Division]) -> list[tuple[Division, _Scopes]]:
        """Examine each file or group by itself. Those of one division share the usual work."""
        if not ways:
            return []
        gathered = [(way, {value: self._evidence(way) for value in way.counts}) for way in ways]
        columns = [*COLUMNS, *dict.fromkeys(way.column for way in ways)]
        for table in sampled_tables(self._summary, self._parts, columns):
            for way, by_value in gathered:
                for value, evidence in by_value.items():
                    evidence.add(way.select(table, value))
        return [
            (way, {v: self._examine(e, way.counts[v], 1 / len(each)) for v, e in each.items()})
            for way, each in gathered
        ]

    def _evidence(self, way: Division) -> Evidence:
        return Evidence(self._rules, max(MAX_RECORDS // len(way.counts), _MIN_SAMPLE))

    def _examine(self, evidence: Evidence, counts: Counts, effort: float) -> _Scope:
        ratio = None if self._read_whole else count_well_scored(counts) / count_misscored(counts)
        samples, warnings = evidence.samples(ratio), []
        if self._summary.config.get("input", {}).get("pad_zeros"):
            padded, samples = samples, [without_padded(sample) for sample in samples]
            if padded != samples:
                warnings.append(
                    "in most faulty records every code begins with 0, so input.pad_zeros seems to "
                    "have lengthened a shorter game: unset it, and give those games their length"
                )
        findings, untried = diagnose(samples, effort)
        if untried:
            warnings.append(
                f"the diagnosis could not try {joined(untried)} on enough records: the puzzles are "
                "too large for it. It is much quicker on records that give their secret"
            )
        return _Scope(samples, [Diagnosis(**each._asdict()) for each in findings], warnings)


def _best_diagnosis(whole: _Scope, apart: Sequence[tuple[Division, _Scopes]]) -> list[Diagnosis]:
    """Choose between the whole and its divisions, by the faulty records that each explains."""
    best, most = whole.diagnosis, whole.explained()
    for way, scopes in apart:
        certainly, at_all = map(sum, zip(*(s.explained() for s in scopes.values()), strict=True))
        merged = _merged(way.field, scopes)
        if (certainly, at_all) > most and not _says_no_more(merged, whole.diagnosis):
            best, most = merged, (certainly, at_all)
    return best


def _says_no_more(apart: Sequence[Diagnosis], whole: Sequence[Diagnosis]) -> bool:
    """Return whether the files or groups only repeat the whole dataset's best scorer."""
    return {(d.scorer, d.certain) for d in apart} <= {(d.scorer, d.certain) for d in whole[:1]}


def _merged(field: str, scopes: _Scopes) -> list[Diagnosis]:
    """Take the best scorer of each file or group, and make one entry of those that agree."""
    entries: dict[tuple[str, bool], Diagnosis] = {}
    for value, scope in sorted(scopes.items()):
        for best in scope.diagnosis[:1]:
            blank = best.model_copy(update={"explains": 0, "of": 0, "field": field, "values": []})
            entry = entries.setdefault((best.scorer, best.certain), blank)
            entry.explains += best.explains
            entry.of += best.of
            entry.values.append(value)
    return sorted(entries.values(), key=lambda entry: (not entry.certain, -entry.explains))


def _rescored(scopes: Iterable[_Scope]) -> list[RescoredTurns]:
    samples = [sample for scope in scopes for sample in scope.samples]
    return rescore_turns(case for each in samples for case in (*each.faulty, *each.sound))


def _counterexample(games: Sequence[RescoredTurns]) -> Counterexample | None:
    if (turn := simplest_wrong_turn(games)) is None:
        return None

    def fields(score: Score) -> dict[str, object]:
        written = plain_turn(turn.rules, turn.guess, score)
        return {name: value for name, value in written.items() if name != "guess"}

    secret, guess = map(turn.rules.format_code, (turn.secret, turn.guess))
    scores = {"logged": fields(turn.logged), "correct": fields(turn.correct)}
    return Counterexample.model_validate({"secret": secret, "guess": guess, **scores})


def _traits(
    summary: Summary, games: Sequence[RescoredTurns], apart: Sequence[tuple[Division, _Scopes]]
) -> list[str]:
    """Find the traits of all wrong turns or, if they have none, of those in a file or group."""
    # Where some files hold every fault, the others' turns may differ in ways that are no cause.
    holding_all = [
        (sum(counts.rows for counts in way.counts.values()), place)
        for place, (way, _) in enumerate(apart)
        if sum(counts.wrong_secret for counts in way.counts.values()) == summary.wrong_secret
    ]
    if holding_all and min(holding_all)[0] < summary.rows:
        games = _rescored(apart[min(holding_all)[1]][1].values())
    each_apart = (list(_traits_apart(way, scopes)) for way, scopes in apart)
    return find_traits(games) or max(each_apart, key=len, default=[])


def _traits_apart(way: Division, scopes: _Scopes) -> Iterator[str]:
    for value, scope in list(scopes.items())[:_MAX_TRAIT_GROUPS]:
        for trait in find_traits(_rescored([scope])):
            yield f"With {way.field} {value}: {trait}"
