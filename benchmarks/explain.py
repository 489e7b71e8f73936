"""What `explain` and `play` cost in `verify_table`, in CPU time."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

import mmpipe
from benchmarks.filters import ROUNDS, TARGETS, WORDLE_ROWS, microseconds, timed
from benchmarks.table import Row, show
from benchmarks.word_lists import make_word_puzzles
from benchmarks.workloads import WORKLOADS, Puzzles, as_table, baseline, make_puzzles

CHECKED = 100  # puzzles whose `remaining` the C baseline counts again


def check_remaining(name, puzzles, explained):
    work = WORKLOADS[name]
    remaining = pc.list_flatten(explained["remaining"]).to_numpy().reshape(-1, work.turns)
    for turns in range(1, work.turns + 1):
        columns = puzzles.guesses, puzzles.exact, puzzles.common
        opening = Puzzles(*(column[:CHECKED, :turns].copy() for column in columns))
        counts, _ = baseline(replace(work, turns=turns), opening)
        if not np.array_equal(counts, remaining[:CHECKED, turns - 1]):
            raise AssertionError(f"{name}: `remaining` differs from the baseline's at turn {turns}")


def check_play(name, table, rules):
    """The bits that a game gains add up to what `explain` says is left of its codes."""
    results = mmpipe.verify_table(table[:CHECKED], rules=rules, explain=True, play=True)
    for remaining, bits in zip(
        *results.select(["remaining", "bits"]).to_pydict().values(), strict=True
    ):
        if remaining[-1] and not np.isclose(2 ** sum(bits[1:]), remaining[0] / remaining[-1]):
            raise AssertionError(f"{name}: `bits` does not agree with `remaining`")


def best_seconds(table, rules, quick, *settings):
    """Return the time for a puzzle under each setting: the best of rounds taken in turn."""
    rounds = [
        [timed(mmpipe.verify_table, table, rules=rules, **keys)[1] for keys in settings]
        for _ in range(1 if quick else ROUNDS)
    ]
    return np.min(rounds, axis=0) / len(table)


def explain_cost(name, quick):
    work, (_, rows) = WORKLOADS[name], TARGETS[name]
    puzzles = make_puzzles(work, rows // (16 if quick else 2))
    table = as_table(work, puzzles)
    check_remaining(name, puzzles, mmpipe.verify_table(table, rules=work.rules, explain=True))
    explained, plain = best_seconds(table, work.rules, quick, {"explain": True}, {})
    headings = "game", "with `explain`", "without", "ratio"
    times = microseconds(explained), microseconds(plain)
    return Row(f"`{name}`", *times, explained / plain, at_most=10, headings=headings)


def play_cost(name, table, rules, quick):
    check_play(name, table, rules)
    played, explained = best_seconds(table, rules, quick, {"play": True}, {"explain": True})
    headings = "game", "with `play`", "with `explain`", "ratio"
    times = microseconds(played), microseconds(explained)
    return Row(name, *times, played / explained, at_most=3, headings=headings)


def measure(quick: bool = False) -> list[Row]:
    rows, shrink = [explain_cost(name, quick) for name in WORKLOADS], 8 if quick else 1
    for name in ("mastermind", "bulls-and-cows"):
        work = WORKLOADS[name]
        table = as_table(work, make_puzzles(work, TARGETS[name][1] // 2 // shrink))
        rows.append(play_cost(f"`{name}`", table, work.rules, quick))
    wordle = make_word_puzzles(2_315, WORDLE_ROWS // shrink)
    return [*rows, play_cost("`wordle`, 2,315 words", wordle.as_table(), wordle.rules, quick)]


if __name__ == "__main__":
    show(measure())
