"""Buggy scorers as programmers write them, a loop at a time, and games that they have scored."""

import random

from mmpipe.game.history import plain_turn
from mmpipe.game.rules import ABSENT, EXACT, MISPLACED
from mmpipe.game.scoring import score


def exact_blocks(rules, secret, guess):
    pairs = list(zip(secret, guess, strict=True))
    matched = {g for s, g in pairs if s == g}
    return tuple(
        EXACT if s == g else MISPLACED if g in secret and g not in matched else ABSENT
        for s, g in pairs
    )


def first_copy_used(rules, secret, guess):
    left, marks = list(secret), []
    for place, symbol in enumerate(guess):
        marks.append(EXACT if left[place] == symbol else MISPLACED if symbol in left else ABSENT)
        if symbol in left:
            left[left.index(symbol)] = None
    return tuple(marks)


def first_copy_exact(rules, secret, guess, exact_uses_its_copy=False):
    left, marks = list(secret), []
    for place, symbol in enumerate(guess):
        if secret[place] == symbol:
            marks.append(EXACT)
            if exact_uses_its_copy:
                left[place] = None
        elif symbol in left and guess[left.index(symbol)] != symbol:
            marks.append(MISPLACED)
            left[left.index(symbol)] = None
        else:
            marks.append(ABSENT)
    return tuple(marks)


def first_copy_exact_ahead(rules, secret, guess):
    return first_copy_exact(rules, secret, guess, exact_uses_its_copy=True)


def single_copy_only(rules, secret, guess):
    pairs = zip(secret, guess, strict=True)
    return tuple(
        EXACT if s == g else MISPLACED if secret.count(g) == 1 else ABSENT for s, g in pairs
    )


def earlier_exact_consumes(rules, secret, guess):
    left, marks = list(secret), []
    for place, symbol in enumerate(guess):
        marks.append(EXACT if left[place] == symbol else MISPLACED if symbol in left else ABSENT)
        if marks[-1] == EXACT:
            left[place] = None
    return tuple(marks)


def exact_overwritten(rules, secret, guess, uses_up=True):
    marks = [EXACT if s == g else ABSENT for s, g in zip(secret, guess, strict=True)]
    spare = [s for s, g in zip(secret, guess, strict=True) if s != g]
    for place, symbol in enumerate(guess):
        if symbol in spare:
            marks[place] = MISPLACED
            if uses_up:
                spare.remove(symbol)
    return tuple(marks)


def exact_overwritten_unconsumed(rules, secret, guess):
    return exact_overwritten(rules, secret, guess, uses_up=False)


def never_absent(rules, secret, guess):
    return tuple(EXACT if s == g else MISPLACED for s, g in zip(secret, guess, strict=True))


def first_copy_only(rules, secret, guess):
    marks = [ABSENT] * len(guess)
    for symbol in set(guess) & set(secret):
        place = guess.index(symbol)
        marks[place] = EXACT if secret[place] == symbol else MISPLACED
    return tuple(marks)


def swapped_marks(rules, secret, guess):
    other = {EXACT: EXACT, MISPLACED: ABSENT, ABSENT: MISPLACED}
    return tuple(other[mark] for mark in score(rules, secret, guess))


def guess_reused(rules, secret, guess):
    left, exact, misplaced = list(guess), 0, 0
    for s, g in zip(secret, guess, strict=True):
        if s == g:
            exact += 1
        elif s in left:
            left.remove(s)
            misplaced += 1
    return exact, misplaced


def constant(rules, secret, guess):
    return (0,) * rules.score_width


def one_place_short(rules, secret, guess):
    return score(rules, [*secret[:-1], -1], [*guess[:-1], -2])


def last_mark_unset(rules, secret, guess):
    return (*score(rules, secret, guess)[:-1], ABSENT)


def two_symbols_as_one(rules, secret, guess):
    return score(rules, *([1 if symbol == 2 else symbol for symbol in c] for c in (secret, guess)))


def one_symbol_ignored(rules, secret, guess):
    return score(rules, secret, [-1 if symbol == 3 else symbol for symbol in guess])


def repeats_in_the_secret_dropped(rules, secret, guess):
    return score(rules, [-1 if s in secret[:at] else s for at, s in enumerate(secret)], guess)


def guess_reversed(rules, secret, guess):
    return score(rules, secret, guess[::-1])


def two_misplaced_at_most(rules, secret, guess):
    exact, misplaced = score(rules, secret, guess)
    return exact, min(misplaced, 2)


def play(rules, scorer, count, seed=0, turns=6, only_turn=None):
    """Records of random games with their secrets. The scorer scores every turn, or `only_turn`."""
    rng = random.Random(seed)

    def code():
        symbols = range(rules.symbols)
        return bytes((rng.choices if rules.repeats else rng.sample)(symbols, k=rules.length))

    def record(secret):
        history = []
        for number in range(1, turns + 1):
            guess, used = code(), scorer if only_turn in (None, number) else score
            history.append(plain_turn(rules, guess, used(rules, secret, guess)))
        return {"history": history, "secret": rules.format_code(secret), "rules": rules.json}

    return [record(code()) for _ in range(count)]
