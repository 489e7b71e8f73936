"""Evidence for the diagnosis: a bounded sample of faulty and sound results."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmpipe.columnar.arrays import decoded, is_valid, offsets_of, to_arrow, to_numpy
from mmpipe.engine.batch import Flags, Ints, code_array
from mmpipe.engine.diagnosis.naming import Sample
from mmpipe.engine.diagnosis.trial import Case
from mmpipe.game.codes import read_code
from mmpipe.game.faults import ErrorCode, Invalid
from mmpipe.game.rulebook import record_rules
from mmpipe.game.rules import MARK_LETTERS, SCORE_FIELDS, Feedback, Rules, Score

#: The columns of a result table that evidence is read from.
COLUMNS = ("verdict", "secret_ok", "expected_ok", "error_code", "history", "secret", "rules")

MOST_RECORDS = 2000
_MOST_TURNS = 30_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Evidence:
    """Takes result tables in order. The sample does not depend on where they were cut."""

    def __init__(self, rules: Rules | None = None) -> None:
        """`rules` are the run's, for the sake of their word list."""
        self._rules = rules
        self._pools: dict[tuple[Feedback, bool], _Pool] = defaultdict(_Pool)

    def add(self, table: pa.Table) -> None:
        for batch in table.select(COLUMNS).to_batches():
            turns = np.diff(offsets_of(batch["history"])) * is_valid(batch["history"])
            faulty, sound = _sort_out(batch)
            for feedback, plays in _by_feedback(batch["rules"]):
                for is_faulty, which in ((True, faulty), (False, sound)):
                    if len(rows := np.flatnonzero(plays & which & (turns > 0))):
                        self._pools[feedback, is_faulty].add(batch, rows, turns[rows])

    def seen(self, faulty: bool) -> int:
        return sum(pool.seen for key, pool in self._pools.items() if key[1] == faulty)

    def samples(self, sound_for_each_faulty: float | None = None) -> list[Sample]:
        """If only some of the results were added, give that ratio for the whole of them."""
        if not self.seen(faulty=True):
            return []
        weight = 1.0
        if sound_for_each_faulty is not None and self.seen(faulty=False):
            weight = sound_for_each_faulty * self.seen(faulty=True) / self.seen(faulty=False)
        pools = ((self._pools[f, True], self._pools[f, False]) for f in get_args(Feedback))
        return [
            Sample(self._cases(bad, True), self._cases(good, False), bad.seen, good.seen * weight)
            for bad, good in pools
            if bad.seen
        ]

    def _cases(self, pool: "_Pool", faulty: bool) -> list[Case]:
        cases = []
        for row in pool.rows():
            rules, history = result_rules(row["rules"], self._rules), row["history"]
            guesses = [read_code(turn["guess"], rules) for turn in history]
            scores = np.array([logged_score(rules, turn) for turn in history], np.int16)
            secret = None if row["secret"] is None else read_code(row["secret"], rules)
            cases.append(Case(rules, code_array(guesses, rules.length), scores, secret, faulty))
        return cases


def result_rules(text: str, run_rules: Rules | None = None) -> Rules:
    """A result's `rules` column, with the run's word list if it is of the same game."""
    try:
        return record_rules(text, run_rules)
    except Invalid:
        return record_rules(text, None)


def logged_score(rules: Rules, turn: dict[str, Any]) -> Score:
    """The score in a turn of a result's `history`."""
    if rules.feedback == "positional":
        return tuple(map(MARK_LETTERS.index, turn["marks"]))
    return tuple(turn[name] for name in SCORE_FIELDS[rules.feedback])


class _Pool:
    """The records of one sort whose numbers draw the lowest lots, as many as there is room for."""

    def __init__(self) -> None:
        self.seen = 0
        self._too_high = np.uint64(2**64 - 1)
        self._lots = np.empty(0, np.uint64)
        self._turns = np.empty(0, np.int64)
        self._kept: list[pa.Table] = []

    def add(self, batch: pa.RecordBatch, rows: Ints, turns: Ints) -> None:
        lots = np.arange(self.seen + 1, self.seen + len(rows) + 1, dtype=np.uint64) * _GOLDEN
        self.seen += len(rows)
        if not (low := lots < self._too_high).any():
            return
        new = batch.select(["history", "secret", "rules"]).take(to_arrow(rows[low]))
        new = new.set_column(2, "rules", decoded(new["rules"]))
        lots, turns = np.append(self._lots, lots[low]), np.append(self._turns, turns[low])
        order = np.argsort(lots)
        room = min(int((turns[order].cumsum() <= _MOST_TURNS).sum()), MOST_RECORDS)
        if room < len(order):
            self._too_high, order = lots[order[room]], order[:room]
        self._kept = [
            pa.concat_tables([*self._kept, pa.Table.from_batches([new])]).take(to_arrow(order))
        ]
        self._lots, self._turns = lots[order], turns[order]

    def rows(self) -> list[dict[str, Any]]:
        return [row for table in self._kept for row in table.to_pylist()]


def _sort_out(batch: pa.RecordBatch) -> tuple[Flags, Flags]:
    """Faulty rows and sound ones. A puzzle that is labelled infeasible, and is so, is neither."""
    feasible = _true(pc.starts_with(decoded(batch["verdict"]), "feasible"))
    infeasible = _true(pc.starts_with(decoded(batch["verdict"]), "infeasible"))
    out_of_range = _true(pc.starts_with(decoded(batch["error_code"]), ErrorCode.SCORE_RANGE))
    contradicts = infeasible | _true(pc.invert(batch["secret_ok"]))
    faulty = contradicts & ~(infeasible & _true(batch["expected_ok"])) | out_of_range
    return faulty, (feasible | _true(batch["secret_ok"])) & ~faulty


def _true(flags: pa.Array) -> Flags:
    return is_valid(flags) & to_numpy(flags).astype(np.bool_)


def _by_feedback(rules: pa.Array) -> Iterator[tuple[Feedback, Flags]]:
    encoded = rules if pa.types.is_dictionary(rules.type) else rules.dictionary_encode()
    for feedback in get_args(Feedback):
        plays = pc.match_substring(encoded.dictionary, f'"feedback":"{feedback}"')
        if plays.true_count:
            yield feedback, _true(plays.take(encoded.indices))
