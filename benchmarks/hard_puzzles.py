"""Seeded puzzles near the point where one code is left, which is where they are hardest."""

import random
from itertools import cycle, islice

from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.search import search
from mmpipe.game.rules import SCORE_FIELDS, Rules
from mmpipe.game.scoring import score

FAMILIES = {
    "12x12": Rules(12, tuple("0123456789AB")),
    "16x10 exact-only": Rules(16, tuple("0123456789"), feedback="exact"),
    "20x8": Rules(20, tuple("01234567")),
    "24x8": Rules(24, tuple("01234567")),
}
KINDS = ("unique", "a few codes", "a score changed")
A_FEW = 5
PLENTY_OF_TURNS = 60


def hard_histories(rules: Rules, count: int, seed: int) -> list:
    rng = random.Random(f"{seed} {rules.json}")
    return [_history(rules, kind, rng) for kind in islice(cycle(KINDS), count)]


def as_record(rules: Rules, history: list) -> dict:
    fields = SCORE_FIELDS[rules.feedback]
    return {
        "rules": {
            "length": rules.length,
            "alphabet": "".join(rules.alphabet),
            "repeats": rules.repeats,
            "feedback": rules.feedback,
        },
        "history": [
            {"guess": rules.spell(guess), **dict(zip(fields, logged, strict=True))}
            for guess, logged in history
        ],
    }


def _history(rules: Rules, kind: str, rng: random.Random) -> list:
    """Random guesses, up to the first that leaves one code, or a few."""
    secret, *guesses = (
        bytes(rng.choices(range(rules.symbols), k=rules.length)) for _ in range(PLENTY_OF_TURNS)
    )
    history = [(guess, score(rules, secret, guess)) for guess in guesses]
    most = 1 if kind == "unique" else A_FEW
    while _leaves_at_most(most, rules, history[:-1]):
        history.pop()
    if kind == "a score changed":
        turn = rng.randrange(len(history))
        guess, logged = history[turn]
        history[turn] = guess, _changed(rules, logged, rng)
    return history


def _leaves_at_most(most: int, rules: Rules, history: list) -> bool:
    answers = search(rules, Histories.of(rules, [history]), Effort(most + 1, "unique", 600.0))
    return len(answers.examples) <= most


def _changed(rules: Rules, logged: tuple, rng: random.Random) -> tuple:
    """One peg changes colour; or with exact scores alone, one is added or lost."""
    nearby = [(logged[0] + step, *[other - step for other in logged[1:]]) for step in (-1, 1)]
    return rng.choice([near for near in nearby if min(near) >= 0 and sum(near) <= rules.length])
