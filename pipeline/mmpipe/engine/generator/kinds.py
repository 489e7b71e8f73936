"""The kinds of puzzle. Each function makes one try for every key, and says which succeeded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mmpipe.engine.batch import (
    ORDERED_UP_TO,
    Answers,
    Bytes,
    Effort,
    Flags,
    Histories,
    Ints,
    starts_of,
)
from mmpipe.engine.generator.random_keys import RandomKeys
from mmpipe.engine.rescore import score_all
from mmpipe.engine.solve import solve
from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules

_REJECTION_DRAWS = 32
_EFFORT = Effort(count="unique")


class TurnRange(NamedTuple):
    """The number of turns in a history: from `least` to `most`."""

    least: int
    most: int
    aim: int  # a try begins with between `least` and this many turns
    room: int  # and may grow to this many before it is trimmed


@dataclass(frozen=True)
class Games:
    """Generated puzzles, padded to the same number of turns. `used` marks the real turns."""

    secrets: Bytes  # (puzzle, position)
    guesses: Bytes  # (puzzle, turn, position)
    scores: Bytes  # (puzzle, turn, rules.score_width)
    used: Flags  # (puzzle, turn)

    def __getitem__(self, which: Ints) -> Self:
        return type(self)(*(array.take(which, axis=0) for array in vars(self).values()))

    def __setitem__(self, which: Ints, games: Self) -> None:
        for array, new in zip(vars(self).values(), vars(games).values(), strict=True):
            array[which] = new

    def use_first(self, counts: Ints) -> None:
        self.used[:] = np.arange(self.used.shape[1]) < counts[:, None]

    def histories(self) -> Histories:
        turns = np.flatnonzero(self.used)
        guesses, scores = (
            array.reshape(-1, array.shape[2]).take(turns, axis=0)
            for array in (self.guesses, self.scores)
        )
        return Histories(starts_of(self.used.sum(axis=1)), guesses, scores)


Attempts = tuple[Games, Flags]  # the puzzles, and which of them succeeded


def random(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles of uniformly random guesses, correctly scored."""
    secrets = keys.to("secret").codes(rules, 1)[:, 0]
    guesses = keys.to("guess").codes(rules, turns.room, other_than=secrets)
    used = np.empty((len(keys), turns.room), np.bool_)
    games = Games(secrets, guesses, _score(rules, secrets, guesses), used)
    games.use_first(turns.least + keys.to("turns").below(turns.aim - turns.least + 1))
    return games, np.ones(len(keys), np.bool_)


def played(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles in which each guess fits the turns before, until only the secret is left."""
    games, _ = random(rules, keys, turns)
    for turn in range(1, turns.most):
        going = np.flatnonzero(games.used[:, turn])
        if not len(going):
            break
        so_far = games[going]
        so_far.used[:, turn:] = False
        guesses, found = _fitting_guesses(rules, keys[going].to(f"turn {turn}"), so_far, turn)
        games.guesses[going, turn] = guesses
        games.scores[going, turn] = _score(rules, so_far.secrets, guesses[:, None])[:, 0]
        games.used[going[~found], turn:] = False
    return games, games.used.sum(axis=1) >= turns.least


def unique(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles that exactly one code fits."""
    return _make_unique(rules, keys, turns, trim_to=turns.most)


def minimal(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles that exactly one code fits, and in which every turn is needed."""
    return _make_unique(rules, keys, turns, trim_to=0)


def infeasible(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles that no code fits, by scoring one turn against another secret.

    Each turn alone is still possible.
    """
    games, _ = random(rules, keys, turns)
    # Seeded puzzles depend on the text "spoil", which is hashed.
    corrupted = np.arange(len(keys)), keys.to("spoil").below(games.used.sum(axis=1))
    decoys = keys.to("decoy").codes(rules, 1, other_than=games.guesses[corrupted])[:, 0]
    games.scores[corrupted] = _score(rules, decoys, games.guesses[corrupted][:, None])[:, 0]
    return games, _solve(rules, games).counts == 0


MakeAttempts = Callable[[Rules, RandomKeys, TurnRange], Attempts]
KINDS: dict[str, MakeAttempts] = {
    kind.__name__: kind for kind in (random, played, unique, minimal, infeasible)
}


def _make_unique(rules: Rules, keys: RandomKeys, turns: TurnRange, trim_to: int) -> Attempts:
    """Add random turns while another code fits, then drop spare ones until `trim_to` are left.

    One pass is enough: a turn that was needed is still needed once others have gone.
    """
    games, _ = random(rules, keys, turns)
    low, high = games.used.sum(axis=1), np.full(len(keys), turns.room + 1)
    while len(open_ := np.flatnonzero(low < high)):  # bisect for the fewest that are enough
        middle = (low[open_] + high[open_]) // 2
        trial = games[open_]
        trial.use_first(middle)
        enough = _solve(rules, trial).counts == 1
        high[open_[enough]] = middle[enough]
        low[open_[~enough]] = middle[~enough] + 1
    games.use_first(high)
    made, lengths = high <= turns.room, high.copy()
    for turn in range(turns.room):
        if len(long := np.flatnonzero(made & games.used[:, turn] & (lengths > trim_to))):
            trial = games[long]
            trial.used[:, turn] = False
            spare = long[_solve(rules, trial).counts == 1]
            games.used[spare, turn] = False
            lengths[spare] -= 1
    return games, made & (turns.least <= lengths) & (lengths <= turns.most)


def _fitting_guesses(
    rules: Rules, keys: RandomKeys, games: Games, turns: int
) -> tuple[Bytes, Flags]:
    """Pick a code other than the secret that fits the first `turns` turns; flag where one exists.

    While many codes fit, a random draw finds one; once few do, they can be listed.
    """
    draws = keys.to("draw").codes(rules, _REJECTION_DRAWS, other_than=games.secrets)
    fits = np.ones(draws.shape[:2], np.bool_)
    for turn in range(turns):
        puzzle, draw = np.nonzero(fits)
        scores = _score(rules, draws[puzzle, draw], games.guesses[puzzle, turn, None])[:, 0]
        fits[puzzle, draw] = (scores == games.scores[puzzle, turn]).all(axis=1)
    first_fit = np.arange(len(keys)), fits.argmax(axis=1)
    guesses, found = draws[first_fit], fits[first_fit]
    if len(rest := np.flatnonzero(~found)):
        answers = _solve(rules, games[rest], examples=256 if rules.size <= ORDERED_UP_TO else 4)
        first, listed = answers.example_starts[:-1], np.diff(answers.example_starts)
        pick = keys[rest].to("pick").below(np.maximum(listed - 1, 1))
        is_secret = (answers.examples[first + pick] == games.secrets[rest]).all(axis=1)
        guesses[rest] = answers.examples[first + np.where(is_secret, listed - 1, pick)]
        found[rest] = listed > 1
    return guesses, found


def _score(rules: Rules, secrets: Bytes, guesses: Bytes) -> Bytes:
    """Guesses (puzzle, turn, position) -> scores (puzzle, turn, rules.score_width)."""
    puzzles, turns, length = guesses.shape
    starts = np.arange(puzzles + 1) * turns
    flat = np.ascontiguousarray(guesses).reshape(-1, length)
    scores = score_all(rules, np.ascontiguousarray(secrets), starts, flat)
    return scores.reshape(puzzles, turns, rules.score_width)


def _solve(rules: Rules, games: Games, examples: int = 0) -> Answers:
    effort = replace(_EFFORT, examples=examples)
    answers = solve(rules, games.histories(), effort)
    if answers.ran_out.any():  # to try another puzzle instead would let timing change the dataset
        raise ConfigError(
            f"a puzzle under these rules took over {effort.budget_seconds:g} seconds to "
            "solve; use the kind 'random', a shorter code or a smaller alphabet"
        )
    return answers
