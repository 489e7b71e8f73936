"""`verify_table` against a vectorised C filter and NumPy filters.

mmpipe validates the records, counts exactly, lists three examples and builds the result table.
The others only count. All figures are CPU time, the best of several rounds taken in turn.
"""

import time

import numpy as np

import mmpipe
from benchmarks.table import Row, show
from benchmarks.word_lists import filter_by_table, make_word_puzzles
from benchmarks.workloads import WORKLOADS, all_codes, as_table, baseline, make_puzzles

#: For each workload: the least ratio to the C filter, which only catches a regression, and the
#: puzzles in one table.
FLOORS = {
    "mastermind": (1.5, 256_000),
    "bulls-and-cows": (4, 256_000),
    "super-mastermind": (15, 128_000),
    "six-digit": (6, 32_000),
    "six-by-ten": (200, 64_000),
}

#: The slower the filter, the fewer puzzles it gets: as many as make up this many codes.
CODES_FOR_C, CODES_FOR_NUMPY = 500_000_000, 50_000_000

ROUNDS = 9
WORD_LISTS = (2_315, 13_000)
WORDLE_ROWS, WORDLE_ROWS_FOR_NUMPY = 128_000, 16_000


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def numpy_filter(work, puzzles):
    """Each turn scores only the codes that are left. Their tallies are worked out beforehand."""
    codes, symbols = all_codes(work), len(work.alphabet)
    tallies = np.stack([(codes == s).sum(1, dtype=np.uint8) for s in range(symbols)], axis=1)

    def count(*columns):
        left, held = codes, tallies
        for guess, exact, common in zip(*columns, strict=True):
            fitting = (left == guess).sum(1) == exact
            if work.feedback == "pegs":
                tally = np.bincount(guess, minlength=symbols).astype(np.uint8)
                fitting &= np.minimum(held, tally).sum(1) == common
                held = held[fitting]
            left = left[fitting]
        return len(left)

    return timed(lambda: list(map(count, puzzles.guesses, puzzles.exact, puzzles.common)))


def microseconds(seconds):
    value = seconds * 1e6
    return f"{value:,.0f} µs" if value >= 100 else f"{value:.3g} µs"


def compare(name, quick):
    work, (target, rows), shrink = WORKLOADS[name], FLOORS[name], 8 if quick else 1
    puzzles = make_puzzles(work, rows // shrink)
    table = as_table(work, puzzles)
    counts = mmpipe.verify_table(table, rules=work.rules)["count"].to_numpy()

    def seconds_for(other, codes):
        some = puzzles.first(max(codes // shrink // len(all_codes(work)), 1))
        theirs, seconds = other(work, some)
        if not np.array_equal(theirs, counts[: len(theirs)]):
            raise AssertionError(f"{name}: the counts differ from those of {other.__name__}")
        return seconds / len(theirs)

    ours, in_c = [], []
    for _ in range(1 if quick else ROUNDS):
        ours.append(timed(mmpipe.verify_table, table, rules=work.rules)[1] / len(table))
        in_c.append(seconds_for(baseline, CODES_FOR_C))
    rows = [speedup(f"`{name}`", min(ours), "vectorised C", min(in_c), target)]
    rows.append(
        speedup(f"`{name}`", min(ours), "NumPy", seconds_for(numpy_filter, CODES_FOR_NUMPY))
    )
    return rows


def compare_wordle(words, quick):
    shrink = 8 if quick else 1
    puzzles = make_word_puzzles(words, WORDLE_ROWS // shrink)
    table, rules, ours, in_numpy = puzzles.as_table(), puzzles.rules, [], []
    counts = mmpipe.verify_table(table, rules=rules)["count"].to_numpy()
    for _ in range(1 if quick else ROUNDS):
        ours.append(timed(mmpipe.verify_table, table, rules=rules)[1] / len(table))
        theirs, seconds = filter_by_table(puzzles, WORDLE_ROWS_FOR_NUMPY // shrink)
        if not np.array_equal(theirs, counts[: len(theirs)]):
            raise AssertionError(f"{words} words: the counts differ from those of NumPy")
        in_numpy.append(seconds / len(theirs))
    other = "NumPy, with a table of marks"
    return speedup(f"`wordle`, {words:,} words", min(ours), other, min(in_numpy), at_least=5)


def speedup(game, ours, other, theirs, at_least=None):
    headings = "game", "`verify_table`", other, "times as fast"
    times = microseconds(ours), microseconds(theirs)
    return Row(game, *times, theirs / ours, at_least=at_least, headings=headings)


def measure(quick: bool = False) -> list[Row]:
    by_other = zip(*(compare(name, quick) for name in WORKLOADS), strict=True)
    rows = [row for some in by_other for row in some]
    return rows + [compare_wordle(words, quick) for words in WORD_LISTS]


if __name__ == "__main__":
    show(measure())
