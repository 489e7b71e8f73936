"""Valid records of one game, as the arrays that the engine reads."""

from dataclasses import dataclass

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, starts_of
from mmpipe.game.record import Record
from mmpipe.game.rules import Rules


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

    def __len__(self) -> int:
        return len(self.positions)


class Collector:
    """Builds `Puzzles` from records, in byte arrays that the garbage collector can ignore."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._positions: list[int] = []
        self._starts = [0]
        self._guesses, self._scores, self._secrets, self._flags = (bytearray() for _ in range(4))

    def add(self, position: int, record: Record) -> None:
        history, secret, label = record.history, record.secret, record.expected
        self._positions.append(position)
        self._starts.append(self._starts[-1] + len(history))
        for guess, score in history:
            self._guesses += guess
            self._scores.extend(score)
        self._secrets += secret or bytes(self._rules.length)
        self._flags.extend((secret is not None, label is True, label is not None))

    def puzzles(self) -> Puzzles:
        def rows(data: bytearray, width: int) -> Bytes:
            return np.frombuffer(data, np.uint8).reshape(-1, width)

        rules, starts = self._rules, np.array(self._starts, np.int64)
        guesses, scores = rows(self._guesses, rules.length), rows(self._scores, rules.score_width)
        return Puzzles(
            rules,
            np.array(self._positions, np.int64),
            Histories(starts, guesses, scores),
            rows(self._secrets, rules.length),
            *rows(self._flags, 3).T.astype(bool, order="C"),
        )


def per_puzzle(turn_flags: Flags, starts: Ints) -> Ints:
    """Count each puzzle's flagged turns."""
    owners = np.searchsorted(starts, np.flatnonzero(turn_flags), side="right") - 1
    return np.bincount(owners, minlength=len(starts) - 1)


def only_turns(histories: Histories, kept: Flags, lengths: Ints) -> Histories:
    """Select the kept turns, and group them into histories of these lengths."""
    turns = np.flatnonzero(kept)
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    return Histories(starts_of(lengths), guesses, scores)
