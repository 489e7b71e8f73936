"""Keep a bounded random sample of faulty and sound results, as evidence for the diagnosis."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, to_arrow, to_numpy
from mmpipe.diagnosis.scorers import Scores
from mmpipe.engine.batch import Bytes, Flags, Ints, code_array
from mmpipe.engine.feedback import revealed
from mmpipe.game.codes import read_code
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Code, Feedback, Rules, Score
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import load_json
from mmpipe.results.kinds import KIND_COLUMNS, ResultRows
from mmpipe.storage.output import StoredPart
from mmpipe.summary.counts import Tally
from mmpipe.summary.summary import count_misscored, count_well_scored

#: The columns of a result table that evidence is read from.
COLUMNS = (*KIND_COLUMNS, "history", "secret", "rules")

#: A run within both limits is read whole, so its diagnosis does not depend on its shards.
MAX_ROWS, MAX_PARTS = 250_000, 300
_MIN_PICKS = 8

MAX_RECORDS = 2000
_MAX_TURNS = 30_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


@dataclass(frozen=True, eq=False)
class Case:
    """A sampled record, with at least one turn."""

    rules: Rules
    guesses: Bytes  # (turn, position)
    scores: Scores
    secret: Code | None
    faulty: bool


@dataclass(frozen=True)
class Sample:
    """A random sample of the records with one kind of feedback, and the totals it represents."""

    faulty: Sequence[Case]
    sound: Sequence[Case]
    all_faulty: float
    all_sound: float


def is_read_whole(tally: Tally, parts: Sequence[StoredPart]) -> bool:
    return tally.rows <= MAX_ROWS and len(parts) <= MAX_PARTS


def sampled_tables(
    tally: Tally, parts: Sequence[StoredPart], columns: Sequence[str]
) -> Iterator[pa.Table]:
    """Yield every table or, of a large run, the first rows of parts spread over its records."""
    if is_read_whole(tally, parts):
        for part in parts:
            yield from part.tables(columns)
        return
    # The smaller the parts, the more of them it takes to fill the sample.
    picks = min(max(MAX_ROWS // 4 * len(parts) // tally.rows, _MIN_PICKS), MAX_PARTS // 2)
    faults, sounds = [], []
    for part in parts:
        faults.append(count_misscored(counts := part.tally))
        sounds.append(count_well_scored(counts))
    faulty, sound = _spread(faults, picks), _spread(sounds, picks // 2)
    rows_left = 2 * MAX_ROWS
    for place in sorted(faulty | sound):
        wanted = min(faults[place], MAX_RECORDS // len(faulty)) if place in faulty else 0
        for table in parts[place].tables(columns):
            yield table
            rows_left -= len(table)
            wanted -= int(ResultRows(table)["misscored"].sum())
            if wanted <= 0 or rows_left <= 0:
                break


def _spread(weights: Sequence[int], picks: int) -> set[int]:
    """Pick indices in proportion to their weights, by systematic sampling.

    >>> sorted(_spread([0, 10, 0, 1, 30], picks=4))
    [1, 4]
    """
    ends = list(accumulate(weights))
    steps = range(picks if ends[-1] else 0)
    return {bisect_right(ends, ends[-1] * (2 * step + 1) // (2 * picks)) for step in steps}


class Evidence:
    """A sample of the result tables that are added, in order, however they were cut."""

    def __init__(self, rules: Rules | None = None, size: int = MAX_RECORDS) -> None:
        """Take the run's `rules`, which have the word list that a result's own rules lack.

        At most `size` faulty and `size` sound records are kept for each kind of feedback.
        """
        self._rules = rules
        self._reservoirs: dict[tuple[Feedback, bool], _Reservoir] = defaultdict(
            lambda: _Reservoir(size)
        )

    def add(self, table: pa.Table) -> None:
        for batch in table.select(COLUMNS).to_batches():
            turns = np.diff(offsets_of(batch["history"])) * is_valid(batch["history"])
            kinds = ResultRows(batch)
            faulty, sound = kinds["misscored"], kinds["well_scored"]
            for feedback, plays in _by_feedback(batch["rules"]):
                for is_faulty, which in ((True, faulty), (False, sound)):
                    if len(rows := np.flatnonzero(plays & which & (turns > 0))):
                        self._reservoirs[feedback, is_faulty].add(batch, rows, turns[rows])

    def seen(self, faulty: bool) -> int:
        return sum(each.seen for key, each in self._reservoirs.items() if key[1] == faulty)

    def samples(self, sound_per_faulty: float | None = None) -> list[Sample]:
        """Return a sample for each kind of feedback that has faults.

        If only some of the results were added, pass `sound_per_faulty` for the whole run.
        """
        if not self.seen(faulty=True):
            return []
        weight = 1.0
        if sound_per_faulty is not None and self.seen(faulty=False):
            weight = sound_per_faulty * self.seen(faulty=True) / self.seen(faulty=False)
        samples = []
        for feedback in get_args(Feedback):
            faulty, sound = self._reservoirs[feedback, True], self._reservoirs[feedback, False]
            if faulty.seen:
                cases = self._cases(faulty, True), self._cases(sound, False)
                samples.append(Sample(*cases, faulty.seen, sound.seen * weight))
        return samples

    def _cases(self, reservoir: "_Reservoir", faulty: bool) -> list[Case]:
        cases = []
        for row in reservoir.kept.to_pylist() if reservoir.kept else ():
            rules, history = result_rules(row["rules"], self._rules), row["history"]
            guesses = [read_code(turn["guess"], rules) for turn in history]
            scores = np.array([logged_score(rules, turn) for turn in history], np.int16)
            secret = None if row["secret"] is None else read_code(row["secret"], rules)
            cases.append(Case(rules, code_array(guesses, rules.length), scores, secret, faulty))
        return cases


class _Reservoir:
    """A bottom-k sample: the records with the lowest priorities, each a hash of its ordinal."""

    def __init__(self, size: int) -> None:
        self.seen = 0
        self._size = size
        self._threshold = np.uint64(2**64 - 1)
        self._priorities = np.empty(0, np.uint64)
        self._turns = np.empty(0, np.int64)
        self.kept: pa.Table | None = None

    def add(self, batch: pa.RecordBatch, rows: Ints, turns: Ints) -> None:
        priorities = np.arange(self.seen + 1, self.seen + len(rows) + 1, dtype=np.uint64) * _GOLDEN
        self.seen += len(rows)
        if not (low := priorities < self._threshold).any():
            return
        new = batch.select(["history", "secret", "rules"]).take(to_arrow(rows[low]))
        new = pa.Table.from_batches([new.set_column(2, "rules", decoded(new["rules"]))])
        priorities = np.append(self._priorities, priorities[low])
        turns = np.append(self._turns, turns[low])
        order = np.argsort(priorities)
        room = min(int((turns[order].cumsum() <= _MAX_TURNS).sum()), self._size)
        if room < len(order):
            self._threshold, order = priorities[order[room]], order[:room]
        self.kept = (pa.concat_tables([self.kept, new]) if self.kept else new).take(to_arrow(order))
        self._priorities, self._turns = priorities[order], turns[order]


def _by_feedback(rules: pa.Array) -> Iterator[tuple[Feedback, Flags]]:
    """Yield each kind of feedback in a `rules` column, with a mask of its rows."""
    encoded = rules if pa.types.is_dictionary(rules.type) else rules.dictionary_encode()
    for feedback in get_args(Feedback):
        plays = pc.match_substring(encoded.dictionary, f'"feedback":"{feedback}"')
        if plays.true_count:
            yield feedback, to_numpy(plays.take(encoded.indices)).astype(bool) & is_valid(rules)


def by_rules(cases: Iterable[Case]) -> dict[Rules, list[Case]]:
    games = defaultdict(list)
    for case in cases:
        games[case.rules].append(case)
    return games


def without_padded(sample: Sample) -> Sample:
    """Drop the records whose every code begins with 0, if most of the faulty ones are such.

    They are shorter games that `pad_zeros` lengthened, and would pass for `zeros-stripped`.
    """
    faulty = [case for case in sample.faulty if not _is_padded(case)]
    if 2 * len(faulty) > len(sample.faulty):
        return sample
    share = len(faulty) / len(sample.faulty)
    return replace(sample, faulty=faulty, all_faulty=share * sample.all_faulty)


def _is_padded(case: Case) -> bool:
    first_symbols = {*case.guesses[:, 0].tolist(), *(case.secret or b"")[:1]}
    return first_symbols == {case.rules.numbers.get("0")}


def result_rules(text: str, run_rules: Rules | None = None) -> Rules:
    """Parse a result's `rules`, adding the run's word list if it is for the same game."""
    try:
        return record_rules(text, run_rules)
    except Invalid:
        return record_rules(load_json(text) | {"word_list": None}, None)


def logged_score(rules: Rules, turn: dict[str, Any]) -> Score:
    """Return the score in a turn of a result's `history`."""
    if revealed(rules).marks:
        return tuple(map(MARK_LETTERS.index, turn["marks"]))
    return tuple(turn[name] for name in SCORE_FIELDS[rules.feedback])
