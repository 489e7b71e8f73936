"""The engine's inputs and outputs: many puzzles of one game, as flat arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmpipe.game.rules import Code, Rules, Score

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Uint64s = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
History = Sequence[tuple[Code, Score]]

#: Up to this many codes, examples are the first ones in alphabet order.
ORDERED_UP_TO = 10**8


def starts_of(lengths: Ints) -> Ints:
    """Return the offsets of consecutive runs of these lengths, ending with their total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def starts_of_kept(kept: Flags, starts: Ints) -> Ints:
    """Return the offsets of the same runs after the items that are not `kept` are removed."""
    return starts_of(kept.astype(np.int64))[starts]


def size_or_unknown(rules: Rules) -> int:
    """Return the number of legal secrets, or -1 if it is too large for an int64."""
    return rules.size if rules.size < 2**63 - 1 else -1


def code_array(codes: Sequence[Code], length: int) -> Bytes:
    """Return codes as an array (code, position).

    It is writable, because numba would compile a kernel again for a read-only array.
    """
    return np.frombuffer(bytearray().join(codes), np.uint8).reshape(-1, length)


@dataclass(frozen=True)
class Histories:
    """A batch of puzzles. Puzzle p has the turns `starts[p]:starts[p + 1]`.

    Arrays are C-contiguous and writable.

    Every score is in range, though it may be one that no code can produce. A guess may be any
    string of the alphabet, whether or not it could be the secret.
    """

    starts: Ints  # (puzzles + 1,), from 0
    guesses: Bytes  # (turn, position)
    scores: Bytes  # (turn, rules.score_width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def of(cls, rules: Rules, histories: Sequence[History]) -> Self:
        turns = [turn for history in histories for turn in history]
        return cls(
            np.array([0, *accumulate(map(len, histories))], np.int64),
            code_array([guess for guess, _ in turns], rules.length),
            code_array([bytes(score) for _, score in turns], rules.score_width),
        )

    @property
    def arrays(self) -> tuple[Ints, Bytes, Bytes]:
        """The starts, guesses and scores, as kernels take them."""
        return self.starts, self.guesses, self.scores

    @property
    def longest(self) -> int:
        """The largest number of turns in any puzzle."""
        return len(self.guesses) if len(self) <= 1 else int(np.diff(self.starts).max())

    @property
    def first_turns(self) -> Ints:
        """The index of the first turn of each puzzle that has one."""
        return self.starts[:-1][np.diff(self.starts) > 0]

    def owners_and_places(self) -> tuple[Ints, Ints]:
        """Return each turn's puzzle, and its place in that puzzle's history, from 0."""
        owners = np.arange(len(self)).repeat(np.diff(self.starts))
        return owners, np.arange(len(owners)) - self.starts[owners]

    def select(self, puzzles: Flags, turns: Flags) -> Self:
        """Return these puzzles, with only these of their turns."""
        turns = turns & puzzles.repeat(np.diff(self.starts))
        starts = starts_of(np.diff(starts_of_kept(turns, self.starts))[puzzles])
        guesses, scores = (rows.compress(turns, axis=0) for rows in (self.guesses, self.scores))
        return type(self)(starts, guesses, scores)

    def slice(self, start: int, stop: int) -> Self:
        """Return the puzzles `start:stop`, which share this batch's turns."""
        starts = self.starts[start : stop + 1]
        first, last = starts[0], starts[-1]
        return type(self)(starts - first, self.guesses[first:last], self.scores[first:last])

    def history(self, puzzle: int) -> History:
        turns = slice(*self.starts[puzzle : puzzle + 2].tolist())
        codes, length = self.guesses[turns].tobytes(), self.guesses.shape[1]
        guesses = [codes[at : at + length] for at in range(0, len(codes), length)]
        return list(zip(guesses, map(tuple, self.scores[turns].tolist()), strict=True))


@dataclass(frozen=True)
class Effort:
    """What to compute for each puzzle, and the time allowed for it."""

    examples: int = 3
    count: Literal["exact", "unique"] = "exact"
    budget_seconds: float = 10.0
    #: The search may stop counting here, and give this as a lower bound.
    count_limit: int = 2**63 - 1
    #: A hint that the count is large, and is all that is wanted. It changes only the speed.
    many_codes: bool = False


@dataclass(frozen=True)
class Answers:
    """Each puzzle's count of fitting codes, and some of those codes.

    A count of 0 means `infeasible` when it is exact, and `unknown` when it is not.
    """

    counts: Ints  # (puzzle,)
    exact: Flags  # (puzzle,); false: the count is a lower bound
    ran_out: Flags  # (puzzle,); a larger budget might have given a fuller answer
    example_starts: Ints  # (puzzles + 1,), from 0
    examples: Bytes  # (example, position)

    def codes(self, puzzle: int) -> list[Code]:
        first, last = self.example_starts[puzzle : puzzle + 2]
        return [code.tobytes() for code in self.examples[first:last]]


@dataclass(frozen=True)
class Reasons:
    """The explain columns of a batch. Arrays of turns line up with `Histories.guesses`.

    A turn's flag means something only where its puzzle's `*_known` is set: that is, where the
    column applies to the verdict and was established within the budget.
    """

    remaining: Ints  # (turn,): codes that fit this turn and those before; -1 if not established
    conflict: Flags  # (turn,): one of a contradictory set from which no turn can be left out
    conflict_known: Flags  # (puzzle,); infeasible puzzles only
    suspects: Flags  # (turn,): without it alone, the puzzle is feasible
    suspects_known: Flags  # (puzzle,); infeasible puzzles only
    redundant: Flags  # (turn,): without it alone, the count is the same
    redundant_known: Flags  # (puzzle,); feasible puzzles only
    ran_out: Flags  # (puzzle,)


@dataclass(frozen=True)
class Play:
    """The grades of a batch's guesses. Arrays of turns line up with `Histories.guesses`."""

    before: Ints  # (turn,): codes that fit the earlier turns; -1 if not established
    after: Ints  # (turn,): codes that fit this turn too; -1 if not established
    consistent: Flags  # (turn,): the guess is a legal secret that fits the earlier turns
    repeated: Flags  # (turn,): an earlier turn has the same guess
    expected_bits: Floats  # (turn,): the entropy of its score over the codes `before`, or NaN
    best_bits: Floats  # (turn,): the most that any legal guess had, or NaN; see `best`
    ran_out: Flags  # (puzzle,)


Output = TypeVar("Output", bound="DataclassInstance")


def concatenate(parts: Sequence[Output]) -> Output:
    """Join the outputs of consecutive batches, of which there is at least one."""
    if len(parts) == 1:
        return parts[0]

    def joined(name: str) -> NDArray[Any]:
        arrays = [getattr(part, name) for part in parts]
        if name == "example_starts":
            return starts_of(np.concatenate([np.diff(starts) for starts in arrays]))
        return np.concatenate(arrays)

    return type(parts[0])(*(joined(field.name) for field in fields(parts[0])))
