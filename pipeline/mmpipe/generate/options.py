"""Make multiple-choice options: the secret, among wrong codes that fail as few turns as possible.

A code that fits every turn is never a distractor, so exactly one option fits, even in a puzzle
that is not unique.
"""

from functools import lru_cache

import numpy as np

from mmpipe.engine.batch import Bytes, Flags, Histories, Ints, code_array, starts_of
from mmpipe.engine.random_keys import RandomKeys
from mmpipe.engine.reference import all_codes
from mmpipe.engine.rescore import fits
from mmpipe.errors import ConfigError
from mmpipe.game.rules import Rules
from mmpipe.generate.puzzles import Games, solve_in_time
from mmpipe.parsing.values import counted

#: In a game of up to this many codes, and in any word list, every code is tried.
MOST_CODES = 2**15
_DRAWS = 1024
_CHOICES = 16
_SUBSETS = 64  # the ways to leave out turns that are tried, for each number of turns above 1
_EXAMPLES = 32  # more than there can be options


def make_options(rules: Rules, games: Games, keys: RandomKeys, count: int) -> tuple[Bytes, Ints]:
    """Return `count` options for each puzzle (puzzle, option, position), and the secret's index.

    They are shuffled. Raises ConfigError if a puzzle has too few wrong codes.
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
    answers = solve_in_time(rules, renamed, _EXAMPLES)
    owners = np.arange(len(kept)).repeat(np.diff(answers.example_starts))
    return np.asarray(names.argsort(axis=1)[owners[:, None], answers.examples], np.uint8)


def _permutations(keys: RandomKeys, size: int) -> Ints:
    """Draw a permutation of `range(size)` for each key: (key, size)."""
    return keys.each(np.arange(size)).keys.reshape(-1, size).argsort(axis=1)
