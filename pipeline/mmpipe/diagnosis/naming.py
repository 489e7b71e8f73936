"""Name the wrong scorers that explain a dataset's faulty records, and spare its sound ones.

Work is counted, not timed, so the same sample always gets the same diagnosis.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np

from mmpipe.diagnosis.evidence import Case, Sample, by_rules
from mmpipe.diagnosis.scorers import (
    CONSTANT,
    SCORERS,
    Bug,
    Pairs,
    Scorer,
    Scores,
    as_scores,
    strip_zeros,
)
from mmpipe.engine.batch import Bytes, Effort, Flags, Histories, Ints, starts_of
from mmpipe.engine.feedback import revealed
from mmpipe.game.rules import ABSENT, EXACT, Rules
from mmpipe.summary.summary import Diagnosis

LEAST_EXPLAINED = 3
_LEAST_EXAMINED = 10  # of the faulty, and of the sound, if there are so many
_WORK = 1_000_000_000  # for a whole diagnosis, in about nanoseconds
_FIRST_BATCH = 2
_BUGS = (*SCORERS, CONSTANT)

_CALL = 100_000  # what a round of NumPy calls costs, however small its arrays
_SEARCH = Effort(examples=0, count="unique", budget_seconds=0.05)
_SEARCH_COST = 10_000_000
_SYMBOLS_AT_ONCE = 2**21
#: A listing is given up when a step would compare more symbols than this.
_LARGEST_STEP = 30_000_000
_STEP_OVERHEAD = 50_000

Listing = tuple[Bytes | None, int]  # (position, code), or None if too many; and the work done


def name_scorers(
    samples: Sequence[Sample], effort: float = 1.0
) -> tuple[list[Diagnosis], list[str]]:
    """Return the scorers that explain the samples, best first, and those tried on too few records.

    `effort` is the share of the usual work that may be spent.
    """
    samples = [sample for sample in samples if len(sample.faulty) >= LEAST_EXPLAINED]
    named: dict[Bug, np.ndarray] = defaultdict(lambda: np.zeros(3))  # net, explained, examined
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


# Whether a scorer gives a record's scores, for its secret or else for some secret


class Trial:
    """Tests scorers on cases that share their rules. `work` is the effort so far, in about ns."""

    def __init__(self, cases: Sequence[Case], most_work: float) -> None:
        self.work = 0
        self._most_work = most_work
        self._cases = cases
        self._rules = cases[0].rules
        self._turns = np.array([len(case.guesses) for case in cases])
        self._starts = starts_of(self._turns)
        self._guesses = np.concatenate([case.guesses for case in cases]).T.copy()
        self._scores = np.concatenate([case.scores for case in cases]).T.copy()
        self._listed: dict[object, list[Bytes | None]] = {}

    def explains(self, scorer: Scorer) -> tuple[Flags, Flags]:
        """Return, per case, whether some secret gives its scores, and whether that is known."""
        secrets = self._secrets(scorer)
        known = np.array([codes is not None for codes in secrets])
        fits = np.zeros(len(known), np.bool_)
        if listed := [codes for codes in secrets if codes is not None]:
            owners = np.flatnonzero(known).repeat([codes.shape[1] for codes in listed])
            codes = np.concatenate(listed, axis=1)
            step = _SYMBOLS_AT_ONCE // self._rules.length
            for at in range(0, len(owners), step):
                self._rescore(scorer, codes[:, at : at + step], owners[at : at + step], fits, known)
        if scorer.undo is not None:
            for place in np.flatnonzero(~known).tolist():
                case = self._cases[place]
                fits[place], known[place] = self._search(case, scorer.undo(case.scores))
        return fits, known | fits

    def _secrets(self, scorer: Scorer) -> list[Bytes | None]:
        view = scorer.stripped, scorer.undo
        if view not in self._listed:
            self._listed[view] = [self._list(case, scorer) for case in self._cases]
        return self._listed[view]

    def _list(self, case: Case, scorer: Scorer) -> Bytes | None:
        if case.secret is not None:
            return np.frombuffer(case.secret, np.uint8)[:, None]
        scores = scorer.undo(case.scores) if scorer.undo else case.scores
        codes, work = _candidates(self._rules, case.guesses, scores, scorer.stripped)
        self.work += work + _CALL
        return codes

    def _rescore(
        self, scorer: Scorer, codes: Bytes, owners: Ints, fits: Flags, known: Flags
    ) -> None:
        """Score a few turns, drop the secrets that fail them, and go on with more turns."""
        length, done = self._rules.length, 0
        while len(owners):
            if self.work > self._most_work:
                known[owners] = False
                return
            room = _SYMBOLS_AT_ONCE // (length * len(owners))
            count = min(max(done, 1, 1024 // len(owners)), room, self._turns.max() - done)
            ahead = np.arange(done, done + count)[:, None]
            # A history that has ended repeats its last turn.
            turns = (self._starts[owners] + np.minimum(ahead, self._turns[owners] - 1)).ravel()
            pairs = Pairs(self._rules, np.tile(codes, count), self._guesses.take(turns, axis=1))
            given = as_scores(self._rules, scorer.mark(pairs)).T
            agree = given == self._scores.take(turns, axis=1)
            alive = agree.reshape(-1, len(owners)).all(axis=0)
            done += count
            fits[owners[alive & (self._turns[owners] <= done)]] = True
            alive &= ~fits[owners]
            codes, owners = codes.compress(alive, axis=1), owners[alive]
            self.work += _CALL * (1 + length // 8) + len(turns) * (30 + length * (length + 16) // 2)

    def _search(self, case: Case, scores: Scores) -> tuple[bool, bool]:
        """Solve a case from its corrected scores, in a space of any size. Return (fits, known)."""
        from mmpipe.engine.solve import solve  # it loads numba, and is seldom needed

        too_many = scores.sum(axis=1).max() > self._rules.length
        if scores.min() < 0 or (too_many and not revealed(self._rules).marks):
            return False, True
        if self.work > self._most_work:
            return False, False
        self.work += _SEARCH_COST
        starts = np.array([0, len(scores)], np.int64)
        history = Histories(starts, case.guesses.copy(), scores.astype(np.uint8, order="C"))
        answers = solve(self._rules, history, _SEARCH)
        return bool(answers.counts[0]), bool(answers.counts[0] or answers.exact[0])


def _candidates(rules: Rules, guesses: Bytes, scores: Scores, stripped: bool = False) -> Listing:
    """List secrets such that, if any secret gives these scores under a scorer, one of them does.

    Wrong scorers agree on which symbols occur, unless they are `needs_secret`, and in counts on
    what is exact. With `stripped`, that is once both codes have lost their leading zeros.
    """
    allowed = np.ones((rules.length, rules.symbols), np.bool_)
    if rules.banned_first >= 0:
        allowed[0, rules.banned_first] = False
    exact = scores[:, 0] if revealed(rules).exact else None
    if revealed(rules).marks:
        _narrow_by_marks(allowed, guesses, scores)
    if rules.words is not None:
        return _words(rules, allowed, guesses, None if stripped else exact)
    # Symbols that no guess holds are all alike, so a few can stand for the rest.
    unseen = np.bincount(guesses.ravel(), minlength=rules.symbols) == 0
    if "0" in rules.alphabet:
        unseen[rules.alphabet.index("0")] = False
    allowed[:, np.flatnonzero(unseen)[1 if rules.repeats else rules.length :]] = False
    return (_grow_stripped if stripped else _grow)(rules, allowed, guesses, exact)


def _narrow_by_marks(allowed: Flags, guesses: Bytes, marks: Scores) -> None:
    turns, positions = np.nonzero(marks == EXACT)
    for position, symbol in set(zip(positions, guesses[turns, positions], strict=True)):
        allowed[position] &= np.arange(allowed.shape[1]) == symbol
    never_marked = np.setdiff1d(guesses, guesses[marks != ABSENT])
    allowed[:, never_marked] = False


def _words(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    words = np.frombuffer(rules.words or b"", np.uint8).reshape(-1, rules.length)
    work = words.size * (1 if exact is None else 1 + len(guesses))
    if work > _LARGEST_STEP:
        return None, 0
    for position, symbols in enumerate(allowed):
        words = words.compress(symbols.take(words[:, position]), axis=0)
    if exact is not None:
        words = words[((words[:, None] == guesses).sum(axis=2) == exact).all(axis=1)]
    return np.ascontiguousarray(words.T), 2 * work + _STEP_OVERHEAD


def _grow_stripped(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    """Run `_grow` for each number of leading zeros, for scorers that strip them.

    A secret with k leading zeros meets each stripped guess k positions further right.
    """
    zero = rules.alphabet.index("0")
    is_zero = np.arange(rules.symbols) == zero
    met = strip_zeros(guesses.T, zero, filler=255).T
    lists, work = [], 0
    for zeros in range(rules.length if rules.repeats else min(rules.length, 2)):
        begun = allowed.copy()
        begun[:zeros] &= is_zero
        begun[zeros : min(zeros + 1, rules.length - 1)] &= ~is_zero
        codes, more = _grow(rules, begun, met, exact)
        work += more
        if codes is None:
            return None, work
        lists.append(codes)
        met = np.hstack([np.full((len(met), 1), 255, np.uint8), met[:, :-1]])
    return np.hstack(lists), work


def _grow(rules: Rules, allowed: Flags, guesses: Bytes, exact: Scores | None) -> Listing:
    """List codes breadth first, dropping each prefix that can no longer meet the exact scores."""
    if exact is None:
        guesses, exact = guesses[:0], np.zeros(0, np.int16)
    codes = np.empty((0, 1), np.uint8)
    owed = exact.clip(-1, rules.length + 1).astype(np.int8)[:, None]  # (turn, beginning)
    work = 0
    for position in range(rules.length):
        symbols = np.flatnonzero(allowed[position]).astype(np.uint8)
        step = len(symbols) * codes.shape[1] * (len(guesses) + rules.length + 8)
        if step > _LARGEST_STEP:
            return None, work
        work += step + _STEP_OVERHEAD
        hits = guesses[:, position, None] == symbols
        owed = owed[:, None, :] - hits[:, :, None]  # (turn, symbol, beginning)
        keep = (owed.view(np.uint8) < rules.length - position).all(axis=0)  # -1 reads as 255
        if not rules.repeats:
            keep &= (codes[:, None, :] != symbols[:, None]).all(axis=0)
        symbol, beginning = np.nonzero(keep)
        codes = np.vstack([codes.take(beginning, axis=1), symbols.take(symbol)])
        owed = owed.reshape(len(guesses), keep.size).compress(keep.ravel(), axis=1)
    return codes, work
