"""Make puzzles of a kind. Each is the first of its own numbered tries to succeed."""

import math
import time
from functools import lru_cache

import numpy as np

from mmpipe.engine.generator.kinds import KINDS, Games, Turns, random
from mmpipe.engine.generator.random_keys import RandomKeys
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import ConfigError
from mmpipe.game.rules import MAX_TURNS, Rules

_SYMBOLS_AT_ONCE = 2**21
_PILOT_PUZZLES = 4
_PILOT_SECONDS = 1.0  # by estimate
_PILOT_PATIENCE_SECONDS = 20.0  # by the clock, which may end a request but never changes a puzzle
_PATIENCE = 50  # once the pilot has shown that a request can be met, allow this many times more


def generate(rules: Rules, kind: str, turns: Turns, keys: RandomKeys) -> Games:
    """A puzzle for each die, of which there should be at most `batch_size`."""
    return _first_successes(rules, kind, turns, keys, _PATIENCE * _tries(rules, turns))


def batch_size(rules: Rules, turns: Turns) -> int:
    """How many puzzles to make at once, so that memory stays small."""
    return _SYMBOLS_AT_ONCE // (max(turns.room, 16) * rules.length)


@lru_cache(maxsize=16)
def plan_turns(rules: Rules, kind: str, asked: tuple[int, int] | None) -> Turns:
    """The turns asked for, or those that suit the game; a ConfigError if they cannot be had."""
    limit = MAX_TURNS if rules.max_turns is None else min(rules.max_turns, MAX_TURNS)
    if asked is not None and asked[0] > limit:
        raise ConfigError(f"the rules allow at most {limit} turns, not {asked[0]}")
    if rules.size == 1:
        if kind == "infeasible" or (asked is not None and asked[0]):
            raise ConfigError("the rules allow one code only, so every guess would win")
        return Turns(0, 0, 0, 0)
    turns = _turns(rules, kind, asked, limit)
    for puzzle in range(_PILOT_PUZZLES):
        keys = RandomKeys.seeded(0, puzzle, puzzle + 1).to("pilot")
        _first_successes(rules, kind, turns, keys, _tries(rules, turns), _PILOT_PATIENCE_SECONDS)
    return turns


def _turns(rules: Rules, kind: str, asked: tuple[int, int] | None, limit: int) -> Turns:
    enough = _turns_to_find(rules)
    plenty = math.ceil(1.5 * enough)
    ample = min(4 * plenty + 8, MAX_TURNS)
    grows = kind in ("unique", "minimal")
    usual = (0, ample) if grows else ((enough + 1) // 2 if kind == "played" else enough, plenty)
    least, most = (min(turns, limit) for turns in asked or usual)
    if grows:
        return Turns(least, most, aim=most if asked else 0, room=max(most, ample))
    if kind == "infeasible":
        if most < 2:
            raise ConfigError("it takes at least 2 turns to contradict each other")
        least = max(least, 2)
    return Turns(least, most, aim=most, room=most)


def _turns_to_find(rules: Rules) -> int:
    """The bits in a secret, over the bits that a random guess reveals: 4 for mastermind."""
    games, _ = random(rules, RandomKeys.seeded(0, 0, 4096), Turns(1, 1, 1, 1))
    shares = np.unique(games.scores[:, 0], axis=0, return_counts=True)[1] / 4096
    bits = float(-(shares * np.log2(shares)).sum())
    return math.ceil(math.log2(rules.size) / bits) if bits else 1


def _tries(rules: Rules, turns: Turns) -> int:
    """How many failed tries at one puzzle show that a request is hopeless."""
    one_try = (estimate_seconds(rules) + 2e-8 * turns.room * rules.length) * (turns.room + 1)
    return min(max(int(_PILOT_SECONDS / one_try), 200), 20_000)


def _first_successes(
    rules: Rules, kind: str, turns: Turns, keys: RandomKeys, limit: int, seconds: float = math.inf
) -> Games:
    games, made = KINDS[kind](rules, keys, turns)
    tried, deadline = 1, time.thread_time() + seconds  # from here, so that compiling is free
    while len(wanting := np.flatnonzero(~made)):
        if tried == limit or time.thread_time() >= deadline:
            raise _hopeless(kind, turns, tried)
        each = min(tried, limit - tried, max(batch_size(rules, turns) // len(wanting), 1))
        more, good = KINDS[kind](rules, keys[wanting].each(np.arange(tried, tried + each)), turns)
        good = good.reshape(len(wanting), each)
        games[wanting] = more[np.arange(len(wanting)) * each + good.argmax(axis=1)]
        made[wanting] = good.any(axis=1)
        tried += each
    return games


def _hopeless(kind: str, turns: Turns, tried: int) -> ConfigError:
    span = f"{turns.least} to " * (turns.least < turns.most) + f"{turns.most} turn"
    return ConfigError(
        f"found no {kind} puzzle of {span}{'s' * (turns.most != 1)} by try {tried:,}; under these "
        "rules, random guesses seldom or never make one, so ask for other turns"
    )
