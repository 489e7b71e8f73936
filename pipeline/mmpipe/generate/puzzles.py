"""Generate puzzles, and the options of multiple-choice questions about them.

Puzzles come from rejection sampling: each is the first of its own seeded tries to succeed.
"""

import math
import time
from dataclasses import dataclass, replace
from functools import lru_cache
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
    code_array,
    starts_of,
)
from mmpipe.engine.random_keys import RandomKeys
from mmpipe.engine.reference import all_codes
from mmpipe.engine.rescore import fits, score_all
from mmpipe.engine.solve import estimate_seconds, solve
from mmpipe.errors import ConfigError
from mmpipe.game.rules import MAX_TURNS, Rules
from mmpipe.parsing.values import counted

_REJECTION_DRAWS = 32
_EFFORT = Effort(count="unique")
_SYMBOLS_AT_ONCE = 2**21
#: A pilot run makes this many puzzles first, so that an impossible request fails quickly.
_PILOT_PUZZLES = 4
_PILOT_SECONDS = 1.0  # by estimate
_PILOT_TIMEOUT_SECONDS = 20.0  # by the clock, which may end a request but never changes a puzzle
_RETRY_FACTOR = 50  # once the pilot shows that a request can be met, allow this many times more

#: In a game of up to this many codes, and in any word list, every code is tried.
MOST_CODES = 2**15
_DRAWS = 1024  # random codes that are tried as wrong options
_CHOICES = 16  # the ways to break ties among wrong options that are compared
_SUBSETS = 64  # the ways to leave out turns that are tried, for each number of turns above 1
_EXAMPLES = 32  # more than there can be options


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


def generate(rules: Rules, kind: str, turns: TurnRange, keys: RandomKeys) -> Games:
    """Generate one puzzle for each key. Pass at most `batch_size` keys."""
    return _first_successes(rules, kind, turns, keys, _RETRY_FACTOR * _tries(rules, turns))


def _first_successes(
    rules: Rules,
    kind: str,
    turns: TurnRange,
    keys: RandomKeys,
    limit: int,
    seconds: float = math.inf,
) -> Games:
    """Retry each puzzle until it succeeds. Raise ConfigError after `limit` tries or `seconds`."""
    games, made = KINDS[kind](rules, keys, turns)
    tried, deadline = 1, time.thread_time() + seconds  # from here, so that compiling is free
    while len(pending := np.flatnonzero(~made)):
        if tried == limit or time.thread_time() >= deadline:
            span = f"{turns.least} to " if turns.least < turns.most else ""
            raise ConfigError(
                f"found no {kind} puzzle of {span}{counted(turns.most, 'turn')} by try {tried:,}; "
                "under these rules, random guesses seldom or never make one, so ask for other turns"
            )
        each = min(tried, limit - tried, max(batch_size(rules, turns) // len(pending), 1))
        more, good = KINDS[kind](rules, keys[pending].each(np.arange(tried, tried + each)), turns)
        good = good.reshape(len(pending), each)
        games[pending] = more[np.arange(len(pending)) * each + good.argmax(axis=1)]
        made[pending] = good.any(axis=1)
        tried += each
    return games


def batch_size(rules: Rules, turns: TurnRange) -> int:
    """Return how many puzzles to generate at once, so that memory stays small."""
    return _SYMBOLS_AT_ONCE // (max(turns.room, 16) * rules.length)


@lru_cache(maxsize=16)
def plan_turns(rules: Rules, kind: str, asked: tuple[int, int] | None) -> TurnRange:
    """Return the range of turns asked for, or one that suits the game.

    Raises ConfigError if the rules forbid it, or if a pilot run finds no such puzzle.
    """
    if rules.hard_mode:
        raise ConfigError("generated guesses do not keep to rules.hard_mode; set it to false")
    if rules.guesses and rules.words is None:
        raise ConfigError("generating with rules.guesses needs rules.codes")
    limit = MAX_TURNS if rules.max_turns is None else min(rules.max_turns, MAX_TURNS)
    if asked is not None and asked[0] > limit:
        raise ConfigError(f"the rules allow at most {limit} turns, not {asked[0]}")
    if rules.size == 1:
        if kind == "infeasible" or (asked is not None and asked[0]):
            raise ConfigError("the rules allow one code only, so every guess would win")
        return TurnRange(0, 0, 0, 0)
    turns = _turns(rules, kind, asked, limit)
    for puzzle in range(_PILOT_PUZZLES):
        keys = RandomKeys.seeded(0, puzzle, puzzle + 1).to("pilot")
        _first_successes(rules, kind, turns, keys, _tries(rules, turns), _PILOT_TIMEOUT_SECONDS)
    return turns


def _turns(rules: Rules, kind: str, asked: tuple[int, int] | None, limit: int) -> TurnRange:
    enough = _turns_to_find(rules)
    plenty = math.ceil(1.5 * enough)
    ample = min(4 * plenty + 8, MAX_TURNS)
    grows = kind in ("unique", "minimal")
    fewest = (enough + 1) // 2 if kind == "played" else enough
    usual = (0, ample) if grows else (fewest, plenty)
    least, most = (min(turns, limit) for turns in asked or usual)
    if grows:
        return TurnRange(least, most, aim=most if asked else 0, room=max(most, ample))
    if kind == "infeasible":
        if most < 2:
            raise ConfigError("it takes at least 2 turns to contradict each other")
        least = max(least, 2)
    return TurnRange(least, most, aim=most, room=most)


def _turns_to_find(rules: Rules) -> int:
    """Estimate how many random guesses identify a secret: 4 for mastermind.

    That is the bits in a secret, divided by the bits that one random guess reveals.
    """
    games, _ = random(rules, RandomKeys.seeded(0, 0, 4096), TurnRange(1, 1, 1, 1))
    shares = np.unique(games.scores[:, 0], axis=0, return_counts=True)[1] / 4096
    bits = float(-(shares * np.log2(shares)).sum())
    return math.ceil(math.log2(rules.size) / bits) if bits else 1


def _tries(rules: Rules, turns: TurnRange) -> int:
    """Return how many failed tries at one puzzle show that a request cannot be met."""
    one_try = (estimate_seconds(rules) + 2e-8 * turns.room * rules.length) * (turns.room + 1)
    return min(max(int(_PILOT_SECONDS / one_try), 200), 20_000)


def random(rules: Rules, keys: RandomKeys, turns: TurnRange) -> Attempts:
    """Make puzzles of uniformly random guesses, correctly scored."""
    secrets = keys.to("secret").codes(rules, 1)[:, 0]
    has_more_guesses = rules.guesses and not rules.strict_guesses
    guessable = replace(rules, words=rules.guesses) if has_more_guesses else rules
    guesses = keys.to("guess").codes(guessable, turns.room, other_than=secrets)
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
        guesses, found = _fitting_guesses(rules, keys[going].to(f"turn {turn}"), so_far)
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
    corrupted = np.arange(len(keys)), keys.to("spoil").below(games.used.sum(axis=1))
    decoys = keys.to("decoy").codes(rules, 1, other_than=games.guesses[corrupted])[:, 0]
    games.scores[corrupted] = _score(rules, decoys, games.guesses[corrupted][:, None])[:, 0]
    return games, _solve(rules, games.histories()).counts == 0


KINDS = {kind.__name__: kind for kind in (random, played, unique, minimal, infeasible)}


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
        enough = _solve(rules, trial.histories()).counts == 1
        high[open_[enough]] = middle[enough]
        low[open_[~enough]] = middle[~enough] + 1
    games.use_first(high)
    made, lengths = high <= turns.room, high.copy()
    for turn in range(turns.room):
        if len(long := np.flatnonzero(made & games.used[:, turn] & (lengths > trim_to))):
            trial = games[long]
            trial.used[:, turn] = False
            spare = long[_solve(rules, trial.histories()).counts == 1]
            games.used[spare, turn] = False
            lengths[spare] -= 1
    return games, made & (turns.least <= lengths) & (lengths <= turns.most)


def _fitting_guesses(rules: Rules, keys: RandomKeys, games: Games) -> tuple[Bytes, Flags]:
    """Pick a code other than the secret that fits every turn, and flag where one exists.

    While many codes fit, a random draw finds one; once few do, they can be listed.
    """
    draws = keys.to("draw").codes(rules, _REJECTION_DRAWS, other_than=games.secrets)
    histories, owners = games.histories(), np.arange(len(keys)).repeat(_REJECTION_DRAWS)
    turns = histories.starts[owners], histories.starts[owners + 1]
    fitting = fits(rules, draws.reshape(-1, rules.length), histories, *turns).reshape(len(keys), -1)
    first_fit = np.arange(len(keys)), fitting.argmax(axis=1)
    guesses, found = draws[first_fit], fitting[first_fit]
    if len(rest := np.flatnonzero(~found)):
        examples = 256 if rules.size <= ORDERED_UP_TO else 4
        answers = _solve(rules, games[rest].histories(), examples)
        first, listed = answers.example_starts[:-1], np.diff(answers.example_starts)
        pick = keys[rest].to("pick").below(np.maximum(listed - 1, 1))
        is_secret = (answers.examples[first + pick] == games.secrets[rest]).all(axis=1)
        guesses[rest] = answers.examples[first + np.where(is_secret, listed - 1, pick)]
        found[rest] = listed > 1
    return guesses, found


def _score(rules: Rules, secrets: Bytes, guesses: Bytes) -> Bytes:
    """Score guesses (puzzle, turn, position), giving (puzzle, turn, rules.score_width)."""
    puzzles, turns, length = guesses.shape
    starts = np.arange(puzzles + 1) * turns
    flat = np.ascontiguousarray(guesses).reshape(-1, length)
    scores = score_all(rules, np.ascontiguousarray(secrets), starts, flat)
    return scores.reshape(puzzles, turns, rules.score_width)


def _solve(rules: Rules, histories: Histories, examples: int = 0) -> Answers:
    """Count each history's codes up to 2, and list some. Raises ConfigError if that is slow."""
    effort = replace(_EFFORT, examples=examples)
    answers = solve(rules, histories, effort)
    if answers.ran_out.any():  # to try another puzzle instead would let timing change the dataset
        raise ConfigError(
            f"a puzzle under these rules took over {effort.budget_seconds:g} seconds to "
            "solve; use the kind 'random' without options, a shorter code or a smaller alphabet"
        )
    return answers


# Multiple-choice options


def make_options(rules: Rules, games: Games, keys: RandomKeys, count: int) -> tuple[Bytes, Ints]:
    """Return `count` options for each puzzle (puzzle, option, position), and the secret's index.

    They are the secret and wrong codes that fail as few turns as possible, shuffled. A code that
    fits every turn is never offered, so exactly one option fits, even if the puzzle is not unique.
    Raises ConfigError if a puzzle has too few wrong codes.
    """
    options, histories = games.secrets[:, None].repeat(count, axis=1), games.histories()
    for at in range(len(options)):
        history, key = histories.slice(at, at + 1), keys[at : at + 1]
        choices = _distractors(rules, history, key, count - 1)
        options[at, 1:] = _least_telling(choices, games.secrets[at], key)
    order = _permutations(keys.to("order"), count)
    return np.take_along_axis(options, order[:, :, None], axis=1), order.argmin(axis=1)


def _distractors(rules: Rules, history: Histories, key: RandomKeys, count: int) -> Bytes:
    """Return the wrong codes that fail the fewest turns: (choice, distractor, position).

    Each choice breaks the ties at random.
    """
    is_listed = rules.words is not None or rules.size <= MOST_CODES
    codes = _every_code(rules) if is_listed else _near_misses(rules, history, key, count)
    failed = _failed_turns(rules, codes, history)
    if (wrong := np.count_nonzero(failed)) < count:
        raise ConfigError(
            f"--options: a puzzle of {counted(history.longest, 'turn')} has only "
            f"{counted(int(wrong), 'wrong code')}; ask for fewer options, or for more turns"
        )
    most = np.partition(failed[failed > 0], count - 1)[count - 1]
    near = np.flatnonzero((failed > 0) & (failed <= most))
    ties = key.to("tie").each(np.arange(_CHOICES * len(near))).keys.reshape(_CHOICES, -1)
    best = np.lexsort([ties, np.broadcast_to(failed[near], ties.shape)])[:, :count]
    return codes[near[best]]


def _least_telling(choices: Bytes, secret: Bytes, key: RandomKeys) -> Bytes:
    """Pick the distractors among which the secret stands out least.

    Near misses resemble the secret, so the option most like the others would often be the key.
    This aims for a rank by likeness that is drawn at random.
    """
    options = np.insert(choices, 0, secret, axis=1)
    likeness = (options[:, :, None] == options[:, None]).sum(axis=(2, 3))
    ranks = (np.sign(likeness[:, 1:] - likeness[:, :1]) + 1).sum(axis=1) / 2
    aim = key.to("rank").below(options.shape[1])
    return np.asarray(choices[np.abs(ranks - aim).argmin()])


def _failed_turns(rules: Rules, codes: Bytes, history: Histories) -> Ints:
    """Count the turns that each code does not fit."""
    failed, turn = np.zeros((2, len(codes)), np.int64)
    for _ in range(history.longest):
        failed += ~fits(rules, codes, history, turn, turn + 1)
        turn += 1
    return failed


@lru_cache(maxsize=1)
def _every_code(rules: Rules) -> Bytes:
    return code_array(list(all_codes(rules)), rules.length)


def _near_misses(rules: Rules, history: Histories, key: RandomKeys, count: int) -> Bytes:
    """List distinct codes, by solving the puzzle without 1, 2, 3, 4, 6, 9... of its turns.

    It stops once `count` wrong codes fail no more turns than are left out. Random codes come
    first, and are enough for a puzzle that many codes fit.
    """
    codes, turns, left_out = key.to("draw").codes(rules, _DRAWS)[0], history.longest, 0
    while True:
        codes = np.unique(codes, axis=0)
        failed = _failed_turns(rules, codes, history)
        near = (failed > 0) & (failed <= max(left_out, 1))
        if near.sum() >= count or left_out >= turns:
            return codes
        left_out = max(left_out + 1, left_out * 3 // 2)
        keys = key.to(f"without {left_out}").each(np.arange(max(_SUBSETS, turns)))
        kept = ~np.eye(turns, dtype=np.bool_)
        if left_out > 1:
            kept = np.unique(_permutations(keys[:_SUBSETS], turns) >= left_out, axis=0)
        codes = np.vstack([codes, _solutions(rules, history, kept, keys)])


def _solutions(rules: Rules, history: Histories, kept: Flags, keys: RandomKeys) -> Bytes:
    """List some codes that fit each subset of the turns, given as (subset, turn).

    The solver lists codes in alphabet order, which would set them apart from the secret. So each
    subset is solved with its symbols renamed at random.
    """
    subsets, turns = np.nonzero(kept)
    free = np.flatnonzero(np.arange(rules.symbols) != rules.banned_first)
    names = np.tile(np.arange(rules.symbols, dtype=np.uint8), (len(kept), 1))
    names[:, free] = free[_permutations(keys[: len(kept)].to("names"), len(free))]
    guesses = names[subsets[:, None], history.guesses[turns]]
    renamed = Histories(starts_of(kept.sum(axis=1)), guesses, history.scores[turns])
    answers = _solve(rules, renamed, _EXAMPLES)
    owners = np.arange(len(kept)).repeat(np.diff(answers.example_starts))
    return np.asarray(names.argsort(axis=1)[owners[:, None], answers.examples], np.uint8)


def _permutations(keys: RandomKeys, size: int) -> Ints:
    """Draw a permutation of `range(size)` for each key: (key, size)."""
    return keys.each(np.arange(size)).keys.reshape(-1, size).argsort(axis=1)
