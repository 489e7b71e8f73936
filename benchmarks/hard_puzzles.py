"""Seeded puzzles near the point where one code is left, which is where they are hardest."""

import json
import random
from itertools import cycle, islice
from pathlib import Path

from mmpipe.engine.batch import Effort, Histories
from mmpipe.engine.search.answers import search
from mmpipe.game.rules import SCORE_FIELDS, Rules
from mmpipe.game.scoring import score

FAMILIES = {
    "12x12": Rules(12, tuple("0123456789AB")),
    "16x10 exact-only": Rules(16, tuple("0123456789"), feedback="exact"),
    "20x8": Rules(20, tuple("01234567")),
    "24x8": Rules(24, tuple("01234567")),
}
#: How many codes are left; whether a turn may have no exact match, which makes a puzzle easier;
#: and whether one score is then changed. These are the kinds in tests/cases/large.jsonl.
KINDS = [(1, True, False), (5, True, False), (1, True, True), (5, False, False), (5, False, True)]
PLENTY_OF_TURNS = 60

EASY = Rules(4, tuple("ABCDEF"))
TOO_HARD = Rules(48, tuple("0123456789ABCDEF")), 40  # turns. No budget here is enough


def hard_histories(rules: Rules, count: int, seed: int) -> list:
    rng = random.Random(f"{seed} {rules.json}")
    return [_history(rules, rng, *kind) for kind in islice(cycle(KINDS), count)]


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
            {"guess": rules.format_code(guess), **dict(zip(fields, logged, strict=True))}
            for guess, logged in history
        ],
    }


def _history(rules: Rules, rng: random.Random, most: int, zeros: bool, changed: bool) -> list:
    """Random guesses, up to the first that leaves at most `most` codes."""

    def any_code() -> bytes:
        return bytes(rng.choices(range(rules.symbols), k=rules.length))

    secret = any_code()
    turns = ((guess, score(rules, secret, guess)) for guess in iter(any_code, None))
    history = list(islice((turn for turn in turns if zeros or turn[1][0]), PLENTY_OF_TURNS))
    while _leaves_at_most(most, rules, history[:-1]):
        history.pop()
    if changed:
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


def played_record(rules: Rules, turns: int, rng: random.Random) -> dict:
    """A game of random guesses."""
    secret, *guesses = (
        bytes(rng.choices(range(rules.symbols), k=rules.length)) for _ in range(turns + 1)
    )
    return as_record(rules, [(guess, score(rules, secret, guess)) for guess in guesses])


def save_mixed(path: Path, count: int, hard: tuple[Rules, int], seed: int = 1) -> None:
    """Write easy games as JSON lines. Every hundredth has the `hard` rules and number of turns."""
    rng = random.Random(seed)
    kinds = ((EASY, 5) if row % 100 else hard for row in range(1, count + 1))
    path.write_text("".join(json.dumps(played_record(*kind, rng)) + "\n" for kind in kinds))
