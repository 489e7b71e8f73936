"""Seeded games of every kind of feedback, and runs over them."""

import json
import random

import pyarrow.parquet as pq

import mmpipe
from mmpipe.engine.reference import all_codes
from mmpipe.game.history import plain_turn
from mmpipe.game.scoring import score
from mmpipe.read.wordlist import load_rules

SMALL = {"length": 3, "alphabet": "0123"}
RULES = [
    SMALL,
    SMALL | {"repeats": False, "leading_zero": False},
    SMALL | {"feedback": "exact"},
    SMALL | {"feedback": "common"},
    SMALL | {"feedback": "positional"},
    SMALL | {"feedback": "positional", "scoring": "anywhere"},
    SMALL | {"feedback": "positional", "codes": ["012", "013", "110", "230", "321", "333"]},
]


def games(written, count=40):
    """Yields (secret, history). Some repeat a guess, some are won, and some are misscored."""
    rules, rng = load_rules(written), random.Random(json.dumps(written))
    codes = list(all_codes(rules))
    for _ in range(count):
        secret, guesses = rng.choice(codes), []
        for _ in range(rng.randrange(5)):
            guesses.append(rng.choice([any_code(rng), rng.choice(codes), *guesses[:1], secret]))
        scorers = [secret if rng.random() < 0.9 else rng.choice(codes) for _ in guesses]
        pairs = zip(scorers, guesses, strict=True)
        yield secret, [(guess, score(rules, scorer, guess)) for scorer, guess in pairs]


def any_code(rng):
    return bytes(rng.choices(range(4), k=3))


def turns(rules, history):
    return [plain_turn(rules, *turn) for turn in history]


def run(folder, files, rules="mastermind", fresh=False, **sections):
    """The summary and results of a run over records, or over {name: records}."""
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for name, records in (files if isinstance(files, dict) else {"a.jsonl": files}).items():
        (folder / "in" / name).write_text("".join(json.dumps(each) + "\n" for each in records))
    config = {"rules": rules, **sections, "cluster": {"workers": 0} | sections.get("cluster", {})}
    for key, name in (("input", "in"), ("output", "out")):
        config[key] = {"path": folder / name} | sections.get(key, {})
    return mmpipe.run(config, fresh=fresh), pq.read_table(folder / "out").to_pylist()
