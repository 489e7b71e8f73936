"""Make puzzles of a kind. Each is the first of its own numbered tries to succeed."""

import math
from functools import lru_cache

import numpy as np

from mmpipe.engine.generate_dice import Dice
from mmpipe.engine.generate_kinds import KINDS, Games, Turns, random
from mmpipe.engine.solve import estimate_seconds
from mmpipe.errors import ConfigError
from mmpipe.game.rules import MAX_TURNS, Rules

_SYMBOLS_AT_ONCE = 2**21
_PILOT_PUZZLES = 4
_PILOT_SECONDS = 1.0  # by estimate, never by the clock: timing must not decide anything
_PATIENCE = 50  # once the pilot has shown that a request can be met, allow this many times more


def generate(rules: Rules, kind: str, turns: Turns, dice: Dice) -> Games:
    """A puzzle for each die, of which there should be at most `batch_size`."""
    return _first_successes(rules, kind, turns, dice, _PATIENCE * _tries(rules, turns))


def batch_size(rules: Rules, turns: Turns) -> int:
    """How many puzzles to make at once, so that memory stays small."""
    return _SYMBOLS_AT_ONCE // (max(turns.most, 16) * rules.length)


@lru_cache(maxsize=16)
def plan_turns(rules: Rules, kind: str, asked: tuple[int, int] | None) -> Turns:
    """The turns asked for, or those that suit the game; a ConfigError if they cannot be had."""
    limit = rules.max_turns or MAX_TURNS
    least, aim, most = _usual_turns(rules, kind) if asked is None else (*asked, asked[1])
    if asked is not None and least > limit:
        raise ConfigError(f"the rules allow at most {limit} turns, not {least}")
    if rules.size == 1:
        if least or kind == "infeasible":
            raise ConfigError("the rules allow one code only, so every guess would win")
        aim = most = 0
    if kind == "infeasible":
        if min(most, limit) < 2:
            raise ConfigError("it takes at least 2 turns to contradict each other")
        least, aim = max(least, 2), max(aim, 2)
    turns = Turns(min(least, limit), min(aim, limit), min(most, limit))
    for puzzle in range(_PILOT_PUZZLES):
        dice = Dice.seeded(0, puzzle, puzzle + 1).to("pilot")
        _first_successes(rules, kind, turns, dice, _tries(rules, turns))
    return turns


def _usual_turns(rules: Rules, kind: str) -> Turns:
    enough = _turns_to_find(rules)
    plenty = math.ceil(1.5 * enough)
    if kind in ("unique", "minimal"):
        return Turns(0, 0, 4 * plenty + 8)
    if kind == "played":
        return Turns(min(1, enough), plenty, plenty)
    return Turns(enough, plenty, max(plenty, 2) if kind == "infeasible" else plenty)


def _turns_to_find(rules: Rules) -> int:
    """The bits in a secret, over the bits that a random guess reveals: 4 for mastermind."""
    if rules.size == 1:
        return 0
    games, _ = random(rules, Dice.seeded(0, 0, 4096), Turns(1, 1, 1))
    shares = np.unique(games.scores[:, 0], axis=0, return_counts=True)[1] / 4096
    bits = float(-(shares * np.log2(shares)).sum())
    return math.ceil(math.log2(rules.size) / bits) if bits else 1


def _tries(rules: Rules, turns: Turns) -> int:
    """How many failed tries at one puzzle show that a request is hopeless."""
    one_try = (estimate_seconds(rules) + 2e-8 * turns.most * rules.length) * (turns.most + 1)
    return min(max(int(_PILOT_SECONDS / one_try), 20), 20_000)


def _first_successes(rules: Rules, kind: str, turns: Turns, dice: Dice, limit: int) -> Games:
    games, made = KINDS[kind](rules, dice, turns)
    tried = 1
    while len(wanting := np.flatnonzero(~made)):
        if tried == limit:
            span = f"{turns.least} to " * (turns.least < turns.most) + f"{turns.most} turn"
            span += "s" * (turns.most != 1)
            raise ConfigError(
                f"{limit:,} tries found no {kind} puzzle of {span} under these "
                "rules; random guesses seldom or never make one, so ask for other turns"
            )
        each = min(tried, limit - tried, max(batch_size(rules, turns) // len(wanting), 1))
        more, good = KINDS[kind](rules, dice[wanting].each(np.arange(tried, tried + each)), turns)
        good = good.reshape(len(wanting), each)
        games[wanting] = more[np.arange(len(wanting)) * each + good.argmax(axis=1)]
        made[wanting] = good.any(axis=1)
        tried += each
    return games
