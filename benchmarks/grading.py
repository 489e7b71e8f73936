"""What one call costs in a training loop, in CPU time."""

import random
import string
import tempfile
import time
from itertools import product
from pathlib import Path

import mmpipe
from benchmarks.table import Row, show

HEADINGS = ("one call", "mmpipe", "compared with", "ratio")
CODES = ["".join(code) for code in product("ABCDEF", repeat=4)]


def pegs(secret, guess):
    """The scorer that a reward function would have of its own."""
    exact = sum(s == g for s, g in zip(secret, guess, strict=True))
    return exact, sum(min(secret.count(s), guess.count(s)) for s in set(guess)) - exact


def codes_left(history):
    left = CODES
    for guess, exact, misplaced in history:
        left = [code for code in left if pegs(code, guess) == (exact, misplaced)]
    return len(left)


def microseconds(call, cases):
    """The mean over the cases in the best of three rounds, and the calls' values."""
    best = float("inf")
    for _ in range(3):
        start = time.process_time()
        values = [call(*case) for case in cases]
        best = min(best, time.process_time() - start)
    return best / len(cases) * 1e6, values


def grade(count, rng):
    game, cases = mmpipe.Game("mastermind"), []
    for _ in range(count):
        secret, guess, *earlier = rng.choices(CODES, k=2 + rng.randint(1, 5))
        cases.append(([(each, *pegs(secret, each)) for each in earlier], guess))
    ours, grades = microseconds(game.grade, cases)
    loop, counts = microseconds(lambda history, _: codes_left(history), cases)
    assert [each.remaining for each in grades] == counts, "a grade disagrees with the Python loop"
    measure = (
        "`Game.grade` on `mastermind`: times as fast as a Python loop that finds the codes left"
    )
    return Row(measure, f"{ours:.0f} µs", f"{loop:,.0f} µs", loop / ours, 50, None, HEADINGS)


def verify(count, rng, folder):
    words = set()
    while len(words) < 13_000:
        words.add("".join(rng.choices(string.ascii_lowercase, k=5)))
    (path := folder / "words.txt").write_text("\n".join(words := sorted(words)))
    cases = []
    for _ in range(count):
        secret, *guesses = rng.sample(words, 4)
        cases.append(([(guess, mmpipe.score(secret, guess, "wordle").marks) for guess in guesses],))
    listed = {"preset": "wordle", "codes": str(path)}
    ours, results = microseconds(lambda history: mmpipe.verify(history, listed), cases)
    plain, _ = microseconds(lambda history: mmpipe.verify(history, "wordle"), cases)
    assert all(result.count for result in results), "a secret of the list does not fit its game"
    measure = "`mmpipe.verify` on Wordle with 13,000 words, to the same without a list"
    return Row(measure, f"{ours:.0f} µs", f"{plain:.0f} µs", ours / plain, None, 2, HEADINGS)


def measure(quick: bool = False) -> list[Row]:
    count, rng = 200 if quick else 2000, random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        return [grade(count, rng), verify(count, rng, Path(folder))]


if __name__ == "__main__":
    show(measure())
