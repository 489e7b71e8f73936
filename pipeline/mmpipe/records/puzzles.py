"""Valid records of one game, as the arrays that the engine reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, code_array, starts_of
from mmpipe.game.record import Record
from mmpipe.game.rules import Rules


@dataclass(frozen=True)
class Puzzles:
    rules: Rules
    positions: Ints  # (puzzle,): where each stands in its batch, ascending
    histories: Histories
    secrets: Bytes  # (puzzle, position); zeros where there is none
    has_secret: Flags
    labels: Flags  # the dataset says feasible
    has_label: Flags

    def __len__(self) -> int:
        return len(self.positions)

    @classmethod
    def of(cls, rules: Rules, positions: Sequence[int], records: Sequence[Record]) -> Self:
        return cls(
            rules,
            np.array(positions, np.int64),
            Histories.of(rules, [record.history for record in records]),
            code_array([record.secret or bytes(rules.length) for record in records], rules.length),
            np.array([record.secret is not None for record in records]),
            np.array([record.expected is True for record in records]),
            np.array([record.expected is not None for record in records]),
        )


def per_puzzle(turn_flags: Flags, starts: Ints) -> Ints:
    """How many of each puzzle's turns are flagged."""
    owners = np.searchsorted(starts, np.flatnonzero(turn_flags), side="right") - 1
    return np.bincount(owners, minlength=len(starts) - 1)


def only_turns(histories: Histories, kept: Flags, lengths: Ints) -> Histories:
    """The kept turns, as puzzles of these lengths."""
    turns = np.flatnonzero(kept)
    guesses, scores = histories.guesses.take(turns, axis=0), histories.scores.take(turns, axis=0)
    return Histories(starts_of(lengths), guesses, scores)
