"""What `explain` and `play` cost in `verify_table`, in CPU time."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import mmpipe
from benchmarks.filters import ROUNDS, TARGETS, WORDLE_ROWS, microseconds, timed
from benchmarks.hard_puzzles import FAMILIES, as_record, hard_histories, played_record
from benchmarks.table import Row, show
from benchmarks.word_lists import make_word_puzzles
from benchmarks.workloads import WORKLOADS, Puzzles, as_table, baseline, make_puzzles
from mmpipe.game.rules import Rules

CHECKED = 100  # puzzles whose `remaining` the C baseline counts again
#: Games of random guesses, and their numbers of turns.
SEARCHED = {
    "10x8, 4 turns": (Rules(10, tuple("ABCDEFGH")), 4),
    "10x8, 9 turns": (Rules(10, tuple("ABCDEFGH")), 9),
    "8x12, 8 turns": (Rules(8, tuple("0123456789AB")), 8),
    "8x10 exact-only, 10 turns": (Rules(8, tuple("0123456789"), feedback="exact"), 10),
    "10x10 common, 6 turns": (Rules(10, tuple("0123456789"), feedback="common"), 6),
}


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


def searched_cost(name, records, quick):
    table = pa.table({"history": [record["history"] for record in records]})
    rules, checked = records[0]["rules"], slice(CHECKED // 10)
    # Each prefix, solved as a puzzle of its own, must give the same count.
    turns = [record["history"] for record in records[checked]]
    prefixes = [{"history": each[:n]} for each in turns for n in range(1, len(each) + 1)]
    remaining = mmpipe.verify_table(table[checked], rules=rules, explain=True)["remaining"]
    if pc.list_flatten(remaining) != mmpipe.verify_table(prefixes, rules=rules)["count"]:
        raise AssertionError(f"{name}: `remaining` differs from the counts of the prefixes")
    explained, plain = best_seconds(table, rules, quick, {"explain": True}, {})
    headings = "space that needs the search", "with `explain`", "without", "ratio"
    times = microseconds(explained), microseconds(plain)
    return Row(name, *times, explained / plain, at_most=100, headings=headings)


def searched_costs(quick):
    rng, count = random.Random(1), 20 if quick else 200
    for name, (rules, turns) in SEARCHED.items():
        yield searched_cost(name, [played_record(rules, turns, rng) for _ in range(count)], quick)
    rules = FAMILIES["12x12"]
    records = [as_record(rules, history) for history in hard_histories(rules, count // 10, 1)]
    yield searched_cost("12x12, turns until a few codes are left", records, quick)


def play_cost(name, table, rules, quick):
    check_play(name, table, rules)
    played, explained = best_seconds(table, rules, quick, {"play": True}, {"explain": True})
    headings = "game", "with `play`", "with `explain`", "ratio"
    times = microseconds(played), microseconds(explained)
    return Row(name, *times, played / explained, at_most=3, headings=headings)


def measure(quick: bool = False) -> list[Row]:
    rows, shrink = [explain_cost(name, quick) for name in WORKLOADS], 8 if quick else 1
    rows += searched_costs(quick)
    for name in ("mastermind", "bulls-and-cows"):
        work = WORKLOADS[name]
        table = as_table(work, make_puzzles(work, TARGETS[name][1] // 2 // shrink))
        rows.append(play_cost(f"`{name}`", table, work.rules, quick))
    wordle = make_word_puzzles(2_315, WORDLE_ROWS // shrink)
    return [*rows, play_cost("`wordle`, 2,315 words", wordle.as_table(), wordle.rules, quick)]


if __name__ == "__main__":
    show(measure())
