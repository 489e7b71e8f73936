"""Seeded random rules and histories, and what the reference says about them."""

import random
from dataclasses import replace
from functools import cache

from mmpipe.engine import budget
from mmpipe.engine.reference import all_codes
from mmpipe.engine.solve import solve
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score

FEEDBACKS = ("pegs", "exact", "common", "positional")


def alphabet(symbols):
    """`0` comes second, so that banning it from the front is not just an offset."""
    return tuple(map(str, [1, 0, *range(2, symbols)][:symbols]))


def random_rules(seed, feedback, most_codes=1500, listed=False):
    rng = random.Random(seed)
    while True:
        rules = Rules(
            length=rng.choice([1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 9]),
            alphabet=alphabet(rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 7, 10, 36])),
            repeats=rng.random() < 0.6,
            leading_zero=rng.random() < 0.6,
            feedback=feedback,
            scoring=rng.choice(["standard", "standard", "anywhere"]),
        )
        if 0 < rules.size <= most_codes:
            break
    if not listed:
        return rules
    return with_words(rules, rng.sample(codes_of(rules), rng.randint(1, rules.size)))


def with_words(rules, words):
    return replace(rules, words=b"".join(sorted(set(words))))


@cache
def codes_of(rules):
    return list(all_codes(rules))


def random_string(rng, rules):
    return bytes(rng.choices(range(rules.symbols), k=rules.length))


def random_score(rng, rules):
    """In range, but perhaps one that no code gives."""
    if rules.feedback == "positional":
        return tuple(rng.choices(range(3), k=rules.length))
    first = rng.randint(0, rules.length)
    return (first, rng.randint(0, rules.length - first))[: rules.score_width]


def random_secret(rng, rules):
    if rules.words is not None:
        return rules.word(rng.randrange(rules.size))
    while True:
        draw = rng.choices if rules.repeats else rng.sample
        if (secret := bytes(draw(range(rules.symbols), k=rules.length)))[0] != rules.banned_first:
            return secret


def random_history(rng, rules, turns, faults=0):
    """Guesses are any strings, near the secret or far from it, and some come twice."""
    secret, history = random_secret(rng, rules), []
    for _ in range(turns):
        guess, kind = random_string(rng, rules), rng.random()
        if kind < 0.1 and history:
            guess = rng.choice(history)[0]
        elif kind < 0.25:
            guess = bytes(rng.choice([s, s, g]) for s, g in zip(secret, guess, strict=True))
        elif kind < 0.35:
            guess = bytes(rng.sample(secret, rules.length))
        history.append((guess, score(rules, secret, guess)))
    for turn in rng.sample(range(turns), min(turns, faults)):
        guess = history[turn][0]
        lies = random_score(rng, rules), score(rules, random_secret(rng, rules), guess)
        history[turn] = guess, rng.choice(lies)
    return history


def random_histories(seed, rules, turns=(0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 12)):
    rng = random.Random(seed)
    return [random_history(rng, rules, n, rng.choice([0, 0, 1, 1, 2])) for n in turns]


def charge_a_second_a_solve(module, monkeypatch):
    """Stop the clock, except that each solve by this module takes a second."""
    now = [0]

    def charged(rules, histories, effort):
        answers = solve(rules, histories, effort)
        now[0] += 1
        return answers

    monkeypatch.setattr(budget, "clock", lambda: now[0])
    monkeypatch.setattr(module, "solve", charged)
