"""Seeded rules and histories, for holding each method equal to the reference."""

import random

from mmpipe.engine.batch import Histories
from mmpipe.engine.search.puzzle import restate
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score

COUNTED = ("pegs", "exact", "common")
FEEDBACKS = (*COUNTED, "positional")


def make_rules(length, symbols, **others):
    return Rules(length, tuple(map(str, range(symbols))), **others)


def small_rules(rng, feedback, most_codes=1500):
    """Any rules with few enough codes for the reference: short and wide, or long and narrow."""
    while True:
        length, symbols = rng.randint(1, 10), rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 7, 11, 30])
        repeats = rng.random() < 0.6
        if not repeats and length > symbols:
            continue
        alphabet = [str(symbol) for symbol in range(symbols)]
        rng.shuffle(alphabet)  # so that the banned first symbol may be any
        rules = Rules(
            length,
            tuple(alphabet),
            repeats=repeats,
            leading_zero=rng.random() < 0.6,
            feedback=feedback,
            scoring=rng.choice(["standard", "standard", "anywhere"]),
        )
        if 0 < rules.size <= most_codes and (rules.size > 100 or rng.random() < 0.1):
            return rules


def any_string(rng, rules):
    return bytes(rng.choices(range(rules.symbols), k=rules.length))


def any_secret(rng, rules):
    while True:
        symbols = range(rules.symbols)
        code = any_string(rng, rules) if rules.repeats else bytes(rng.sample(symbols, rules.length))
        if code[0] != rules.banned_first:
            return code


def any_score(rng, rules):
    """A score in range, which may be one that no code can give."""
    if rules.feedback == "positional":
        return tuple(rng.choices(range(3), k=rules.length))
    exact = rng.randint(0, rules.length)
    return (exact, rng.randint(0, rules.length - exact))[: rules.score_width]


def planted(rng, rules, turns):
    """A secret, and a true history of random guesses."""
    secret = any_secret(rng, rules)
    guesses = [any_string(rng, rules) for _ in range(turns)]
    return secret, [(guess, score(rules, secret, guess)) for guess in guesses]


def any_history(rng, rules):
    """A true history, or one with a turn that is scored against another secret, or at random."""
    _, history = planted(rng, rules, rng.choice([0, 1, 1, 2, 2, 3, 4, 6, 9]))
    if history and rng.random() < 0.4:
        turn = rng.randrange(len(history))
        guess = history[turn][0]
        other = score(rules, any_string(rng, rules), guess)
        history[turn] = guess, rng.choice([other, other, any_score(rng, rules)])
    return history


def small_puzzles(feedback, count):
    rng = random.Random(feedback)
    for _ in range(count):
        rules = small_rules(rng, feedback)
        yield rules, any_history(rng, rules)


def restated(rules, history):
    histories = Histories.of(rules, [history])
    return restate(rules, histories.guesses, histories.scores)


def finish(slices):
    """Run a method to its end, and return what it returns."""
    while True:
        try:
            next(slices)
        except StopIteration as end:
            return end.value
