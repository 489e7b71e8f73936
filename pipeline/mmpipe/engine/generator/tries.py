"""Generate puzzles by rejection sampling: each is the first of its own seeded tries to succeed."""

import math
import time
from functools import lru_cache

import numpy as np

from mmpipe.engine.generator.kinds import KINDS, Games, TurnRange, random
from mmpipe.engine.generator.random_keys import RandomKeys
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import ConfigError
from mmpipe.game.rules import MAX_TURNS, Rules

_SYMBOLS_AT_ONCE = 2**21
#: A pilot run makes this many puzzles first, so that an impossible request fails quickly.
_PILOT_PUZZLES = 4
_PILOT_SECONDS = 1.0  # by estimate
_PILOT_TIMEOUT_SECONDS = 20.0  # by the clock, which may end a request but never changes a puzzle
_RETRY_FACTOR = 50  # once the pilot shows that a request can be met, allow this many times more


def generate(rules: Rules, kind: str, turns: TurnRange, keys: RandomKeys) -> Games:
    """Generate one puzzle for each key. Pass at most `batch_size` keys."""
    return _first_successes(rules, kind, turns, keys, _RETRY_FACTOR * _tries(rules, turns))


def batch_size(rules: Rules, turns: TurnRange) -> int:
    """Return how many puzzles to generate at once, so that memory stays small."""
    return _SYMBOLS_AT_ONCE // (max(turns.room, 16) * rules.length)


@lru_cache(maxsize=16)
def plan_turns(rules: Rules, kind: str, asked: tuple[int, int] | None) -> TurnRange:
    """Return the range of turns asked for, or one that suits the game.

    Raises ConfigError if the rules forbid it, or if a pilot run finds no such puzzle.
    """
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
    usual = (0, ample) if grows else ((enough + 1) // 2 if kind == "played" else enough, plenty)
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
            raise _give_up_error(kind, turns, tried)
        each = min(tried, limit - tried, max(batch_size(rules, turns) // len(pending), 1))
        more, good = KINDS[kind](rules, keys[pending].each(np.arange(tried, tried + each)), turns)
        good = good.reshape(len(pending), each)
        games[pending] = more[np.arange(len(pending)) * each + good.argmax(axis=1)]
        made[pending] = good.any(axis=1)
        tried += each
    return games


def _give_up_error(kind: str, turns: TurnRange, tried: int) -> ConfigError:
    span = f"{turns.least} to {turns.most}" if turns.least < turns.most else str(turns.most)
    noun = "turn" if turns.most == 1 else "turns"
    return ConfigError(
        f"found no {kind} puzzle of {span} {noun} by try {tried:,}; under these "
        "rules, random guesses seldom or never make one, so ask for other turns"
    )
