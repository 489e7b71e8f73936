"""Name the wrong scorer that made a dataset, from a sample of its faulty and sound records.

Work is counted, not timed, so the same sample always gets the same diagnosis.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mmpipe.engine.diagnosis.scorers import SCORERS, Scorer
from mmpipe.engine.diagnosis.trial import Case, Trial
from mmpipe.game.rules import Rules

LEAST_EXPLAINED = 3
_LEAST_EXAMINED = 10  # of the faulty, and of the sound, if there are so many
_WORK = 1_000_000_000
_FIRST_BATCH = 2


@dataclass(frozen=True)
class Sample:
    """Records with one kind of feedback, in no meaningful order, and how many they stand for."""

    faulty: Sequence[Case]
    sound: Sequence[Case]
    all_faulty: float
    all_sound: float


class Finding(NamedTuple):
    scorer: str
    explains: int
    of: int
    advice: str


class Verdict(NamedTuple):
    findings: list[Finding]  # best first
    untried: list[str]  # scorers that apply, but could be tried on too few records


@dataclass
class _Record:
    """How one scorer fared. `met` counts the cases of games that it applies to."""

    faulty_met: int = 0
    faulty: int = 0
    explained: int = 0
    sound_met: int = 0
    sound: int = 0
    broken: int = 0

    def conclusive(self) -> bool:
        if self.hopeless():
            return True
        enough_faulty = self.faulty >= min(self.faulty_met, _LEAST_EXAMINED)
        return enough_faulty and self.sound >= min(self.sound_met, _LEAST_EXAMINED)

    def hopeless(self) -> bool:
        """So far short of half that chance is not the reason: five standard deviations."""
        return 2 * self.explained < self.faulty - 5 * math.sqrt(self.faulty)

    def merit(self, sample: Sample) -> float | None:
        """Explained less broken, scaled to the dataset; None if the scorer is not to be named."""
        if self.explained < max(LEAST_EXPLAINED, self.faulty / 2) or not self.conclusive():
            return None
        explained = _scale(self.explained, self.faulty, self.faulty_met, sample.faulty)
        broken = _scale(self.broken, self.sound, self.sound_met, sample.sound)
        explained, broken = explained * sample.all_faulty, broken * sample.all_sound
        return explained - broken if 10 * broken <= explained * (1 + 1e-9) else None


def diagnose(samples: Sequence[Sample]) -> Verdict:
    samples = [sample for sample in samples if len(sample.faulty) >= LEAST_EXPLAINED]
    named: dict[Scorer, np.ndarray] = defaultdict(lambda: np.zeros(3))
    untried = set()
    for sample in samples:
        for scorer, record in _try_scorers(sample, _WORK / len(samples)).items():
            if (merit := record.merit(sample)) is not None:
                named[scorer] += merit, record.explained, record.faulty
            elif not record.conclusive():
                untried.add(scorer)
    ranked = sorted(named, key=lambda scorer: (-named[scorer][0], SCORERS.index(scorer)))
    return Verdict(
        [Finding(s.name, int(named[s][1]), int(named[s][2]), s.advice) for s in ranked],
        [scorer.name for scorer in SCORERS if scorer in untried and scorer not in named],
    )


def _scale(found: int, examined: int, met: int, cases: Sequence[Case]) -> float:
    """The share of all cases for which something would have been found."""
    return found / examined * met / len(cases) if found else 0.0


def _try_scorers(sample: Sample, work: float) -> dict[Scorer, _Record]:
    records: dict[Scorer, _Record] = defaultdict(_Record)
    applying: dict[Rules, list[Scorer]] = {}
    cases = [case for pair in zip_longest(sample.faulty, sample.sound) for case in pair if case]
    for case in cases:
        if case.rules not in applying:
            applying[case.rules] = [scorer for scorer in SCORERS if scorer.applies(case.rules)]
        for scorer in applying[case.rules]:
            records[scorer].faulty_met += case.faulty
            records[scorer].sound_met += not case.faulty
    # Scoring again is cheap, so the records with secrets go first, on up to half of the work.
    with_secret = [case for case in cases if case.secret is not None]
    without = [case for case in cases if case.secret is None]
    work -= _examine(with_secret, applying, records, work / 2 if without else work)
    _examine(without, applying, records, work)
    return records


def _examine(
    cases: Sequence[Case],
    applying: dict[Rules, list[Scorer]],
    records: dict[Scorer, _Record],
    work: float,
) -> float:
    """Try ever larger batches until the cases or the work run out. Returns the work done."""
    done, spent, size = 0, 0, _FIRST_BATCH
    while done < len(cases) and spent < work:
        for rules, batch in _by_rules(cases[done : done + size]):
            if spent >= work:
                break
            trial = Trial(batch, most_work=2 * work - spent)
            faulty = np.array([case.faulty for case in batch])
            for scorer in applying[rules]:
                if (record := records[scorer]).hopeless():
                    continue
                fits, known = trial.explains(scorer)
                record.faulty += int((known & faulty).sum())
                record.explained += int((fits & faulty).sum())
                record.sound += int((known & ~faulty).sum())
                record.broken += int((known & ~fits & ~faulty).sum())
            spent += trial.work
        done += size
        affordable = min(work - spent, work / 8) * done / max(spent, 1)
        size = max(min(3 * done, int(affordable)), _FIRST_BATCH)
    return spent


def _by_rules(cases: Sequence[Case]) -> Iterator[tuple[Rules, list[Case]]]:
    games = defaultdict(list)
    for case in cases:
        games[case.rules].append(case)
    return iter(games.items())
