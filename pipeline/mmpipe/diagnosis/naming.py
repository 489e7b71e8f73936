"""Name the wrong scorers that explain a dataset's faulty records, and spare its sound ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from mmpipe.diagnosis.evidence import Case, Sample, by_rules
from mmpipe.diagnosis.scorers import CONSTANT, SCORERS, Bug, Scorer
from mmpipe.diagnosis.trial import Trial
from mmpipe.game.rules import Rules
from mmpipe.summary.summary import Diagnosis

LEAST_EXPLAINED = 3
_LEAST_EXAMINED = 10  # of the faulty, and of the sound, if there are so many
_WORK = 1_000_000_000  # for a whole diagnosis, in about nanoseconds
_FIRST_BATCH = 2
_BUGS = (*SCORERS, CONSTANT)


def name_scorers(
    samples: Sequence[Sample], effort: float = 1.0
) -> tuple[list[Diagnosis], list[str]]:
    """Return the scorers that explain the samples, best first, and those tried on too few records.

    `effort` is the share of the usual work that may be spent.
    """
    samples = [sample for sample in samples if len(sample.faulty) >= LEAST_EXPLAINED]
    named: dict[Bug, np.ndarray] = defaultdict(lambda: np.zeros(3))
    untried = set()
    for sample in samples:
        tried = _try_scorers(sample, effort * _WORK / len(samples))
        for bug, stats in (*tried.items(), (CONSTANT, _try_constant(sample))):
            if (net := stats.net_explained(sample)) is not None:
                named[bug] += net, stats.explained, stats.faulty
            elif not stats.conclusive():
                untried.add(bug.name)
    found: dict[str, Diagnosis] = {}  # of the variants that share a name, the best
    for bug in sorted(named, key=lambda bug: (-named[bug][0], _BUGS.index(bug))):
        _, explained, examined = map(int, named[bug])
        entry = Diagnosis(scorer=bug.name, explains=explained, of=examined, advice=bug.advice)
        found.setdefault(bug.name, entry)
    names = dict.fromkeys(bug.name for bug in _BUGS)
    return list(found.values()), [name for name in names if name in untried - found.keys()]


@dataclass
class _ScorerStats:
    """How one scorer did on a sample.

    `*_met` counts the cases that it applies to, and `faulty` and `sound` those it was tried on. It
    reproduces the scores of `explained` faulty cases, and fails to for `broken` sound ones.
    """

    faulty_met: int = 0
    faulty: int = 0
    explained: int = 0
    sound_met: int = 0
    sound: int = 0
    broken: int = 0

    def conclusive(self) -> bool:
        """Return whether it was tried on enough cases to be accepted or rejected."""
        if self.hopeless():
            return True
        enough_faulty = self.faulty >= min(self.faulty_met, _LEAST_EXAMINED)
        return enough_faulty and self.sound >= min(self.sound_met, _LEAST_EXAMINED)

    def hopeless(self) -> bool:
        """Return whether it explains fewer than half, by over five standard deviations."""
        return 2 * self.explained < self.faulty - 5 * math.sqrt(self.faulty)

    def net_explained(self, sample: Sample) -> float | None:
        """Estimate records explained less records broken, or return None to reject the scorer."""
        if self.explained < max(LEAST_EXPLAINED, self.faulty / 2) or not self.conclusive():
            return None
        explained = _scale(self.explained, self.faulty, self.faulty_met, sample.faulty)
        broken = _scale(self.broken, self.sound, self.sound_met, sample.sound)
        explained, broken = explained * sample.all_faulty, broken * sample.all_sound
        return explained - broken if 10 * broken <= explained * (1 + 1e-9) else None


def _scale(found: int, examined: int, met: int, cases: Sequence[Case]) -> float:
    """Extrapolate `found` of the `examined` cases to a share of all the cases."""
    return found / examined * met / len(cases) if found else 0.0


def _try_constant(sample: Sample) -> _ScorerStats:
    """Try giving every guess the commonest first score of the faulty records."""
    commonest = Counter(case.scores[0].tobytes() for case in sample.faulty).most_common(1)[0][0]

    def fits(case: Case) -> bool:
        return all(score.tobytes() == commonest for score in case.scores)

    explained = list(filter(fits, sample.faulty))
    # One guess that always has the same score shows nothing.
    guesses = {guess.tobytes() for case in explained for guess in case.guesses}
    return _ScorerStats(
        faulty_met=len(sample.faulty),
        faulty=len(sample.faulty),
        explained=len(explained) if len(guesses) >= LEAST_EXPLAINED else 0,
        sound_met=len(sample.sound),
        sound=len(sample.sound),
        broken=sum(not fits(case) for case in sample.sound),
    )


def _try_scorers(sample: Sample, work: float) -> dict[Scorer, _ScorerStats]:
    stats_of: dict[Scorer, _ScorerStats] = defaultdict(_ScorerStats)
    cases = [case for pair in zip_longest(sample.faulty, sample.sound) for case in pair if case]
    for case in cases:
        for scorer in _applying(case.rules, case.secret is not None):
            stats_of[scorer].faulty_met += case.faulty
            stats_of[scorer].sound_met += not case.faulty
    # Scoring again is cheap, so the records with secrets go first, on up to half of the work.
    with_secret = [case for case in cases if case.secret is not None]
    without = [case for case in cases if case.secret is None]
    work -= _examine(with_secret, stats_of, work / 2 if without else work)
    _examine(without, stats_of, work)
    return stats_of


@lru_cache(maxsize=64)
def _applying(rules: Rules, has_secret: bool) -> list[Scorer]:
    return [s for s in SCORERS if s.applies(rules) and (has_secret or not s.needs_secret)]


def _examine(cases: Sequence[Case], stats_of: dict[Scorer, _ScorerStats], work: float) -> float:
    """Try ever larger batches until the cases or the work run out. Return the work done.

    Either all the cases have a secret, or none has.
    """
    done, spent, size = 0, 0, _FIRST_BATCH
    while done < len(cases) and spent < work:
        for rules, batch in by_rules(cases[done : done + size]).items():
            if spent >= work:
                break
            trial = Trial(batch, most_work=2 * work - spent)
            faulty = np.array([case.faulty for case in batch])
            for scorer in _applying(rules, batch[0].secret is not None):
                if (stats := stats_of[scorer]).hopeless():
                    continue
                fits, known = trial.explains(scorer)
                stats.faulty += int((known & faulty).sum())
                stats.explained += int((fits & faulty).sum())
                stats.sound += int((known & ~faulty).sum())
                stats.broken += int((known & ~fits & ~faulty).sum())
            spent += trial.work
        done += size
        affordable = min(work - spent, work / 8) * done / max(spent, 1)
        size = max(min(3 * done, int(affordable)), _FIRST_BATCH)
    return spent
