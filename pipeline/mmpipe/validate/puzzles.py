"""What validation gives: valid records of one game as the engine's arrays, and invalid records."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, starts_of
from mmpipe.game.record import Record
from mmpipe.game.rules import Rules
from mmpipe.game.verdicts import Invalid


@dataclass(frozen=True)
class Puzzles:
    """The valid records of a batch that share their rules."""

    rules: Rules
    positions: Ints  # (puzzle,): where each stands in its batch, ascending
    histories: Histories
    secrets: Bytes  # (puzzle, position); zeros where there is none
    has_secret: Flags
    labels: Flags  # the dataset says feasible
    has_label: Flags
    won: Flags  # the last guess is known to be the secret, judged before `drop_winning_turn`
    unanswered: Flags  # the last guess got no reply, and so is no turn
    secret_checked: Flags  # there is a secret, and not every score came from it
    expected_counts: Ints  # -1 where there is none
    #: With `bad_turns: skip`, the numbers of the turns left out, and where each puzzle's start.
    skipped_turns: Ints
    skipped_starts: Ints
    #: Where records list their codes, each puzzle's `Rules.words`. `rules` then has no list.
    own_codes: NDArray[np.object_] | None = None
    #: With `drop_winning_turn`, the guess that was dropped from each puzzle that `won`.
    dropped_wins: Bytes | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def games(self) -> Iterator[tuple[Rules, Histories, slice]]:
        """Yield the puzzles that have the same codes: their whole rules, histories and indices.

        That is all of them at once, unless each has its own list.
        """
        if self.own_codes is None:
            yield self.rules, self.histories, slice(None)
            return
        for at, words in enumerate(self.own_codes):
            yield self.rules.listing(words), self.histories.slice(at, at + 1), slice(at, at + 1)

    def holds(self, puzzle: int, record: Record) -> bool:
        """Whether a puzzle is this record, which has no skipped turn."""
        count = int(self.expected_counts[puzzle])
        return (
            self.rules == record.rules
            and self.histories.history(puzzle) == record.history
            and (self.secrets[puzzle].tobytes() if self.has_secret[puzzle] else None)
            == record.secret
            and (self.labels[puzzle] if self.has_label[puzzle] else None) == record.expected
            and (None if count < 0 else count) == record.expected_count
            and self.won[puzzle] == record.history.won
            and self.unanswered[puzzle] == record.history.unanswered
            and self.secret_checked[puzzle] == record.secret_checked
            and not record.history.skipped
        )


class Collector:
    """Builds `Puzzles` from records, in flat arrays that the garbage collector can ignore."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules.shared
        self._dropped_wins = bytearray()
        self._own_codes: list[bytes | None] = []
        self._positions, self._counts, self._skipped = (array("q") for _ in range(3))
        self._starts, self._skipped_starts = array("q", [0]), array("q", [0])
        self._guesses, self._scores, self._secrets, self._flags = (bytearray() for _ in range(4))

    def add(self, position: int, record: Record) -> None:
        history, secret, label = record.history, record.secret, record.expected
        self._positions.append(position)
        self._starts.append(self._starts[-1] + len(history))
        self._guesses += b"".join([guess for guess, _ in history])
        self._scores.extend(chain.from_iterable([score for _, score in history]))
        self._secrets += secret or bytes(self._rules.length)
        self._dropped_wins += history.dropped_win or bytes(self._rules.length)
        self._flags.extend((secret is not None, label is True, label is not None))
        self._flags.extend((history.won, history.unanswered, record.secret_checked))
        self._counts.append(-1 if record.expected_count is None else record.expected_count)
        self._skipped.extend(history.skipped)
        self._skipped_starts.append(len(self._skipped))
        if record.rules.own_codes:
            self._own_codes.append(record.rules.words)

    def puzzles(self) -> Puzzles:
        def rows(data: bytearray, width: int) -> Bytes:
            return np.frombuffer(data, np.uint8).reshape(-1, width)

        rules = self._rules
        guesses, scores = rows(self._guesses, rules.length), rows(self._scores, rules.score_width)
        flags = rows(self._flags, 6).T.astype(bool, order="C")
        has_secret, labels, has_label, won, unanswered, checked = flags
        return Puzzles(
            rules,
            np.array(self._positions, np.int64),
            Histories(np.array(self._starts, np.int64), guesses, scores),
            rows(self._secrets, rules.length),
            has_secret,
            labels,
            has_label,
            won,
            unanswered,
            checked,
            np.array(self._counts, np.int64),
            np.array(self._skipped, np.int64),
            np.array(self._skipped_starts, np.int64),
            np.array(self._own_codes, object) if rules.own_codes else None,
            rows(self._dropped_wins, rules.length),
        )


def only_turns(histories: Histories, kept: Flags, lengths: Ints) -> Histories:
    """Select the kept turns, and group them into histories of these lengths."""
    turns = np.flatnonzero(kept)
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    return Histories(starts_of(lengths), guesses, scores)


@dataclass(frozen=True)
class Rejected:
    """An invalid record of a batch."""

    position: int
    fault: Invalid
    text: str  # the record as it was stored
