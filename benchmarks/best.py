"""`Game.best` against NumPy with a table of marks, and what `play: best` adds to a whole run.

Both figures are CPU time. No position is asked for twice, so mmpipe remembers none of them.
"""

import os
import resource
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mmpipe
from benchmarks.table import Row, show
from benchmarks.word_lists import LENGTH, MARKS, PLACE_VALUES, make_words, marks_of
from benchmarks.workloads import text_column

ANSWERS, GUESSES, POSITIONS = 2_315, 13_000, 200
SCORES = 3**LENGTH
GUESSES_AT_ONCE = 250  # so that their counts stay in the processor's cache
N_LOG_N = np.arange(ANSWERS + 1) * np.log2(np.arange(ANSWERS + 1).clip(1))

ROOT = Path(__file__).parents[1]
RECIPE, DATASETS = ROOT / "configs/recipes/bulls-and-cows-llm.yaml", ROOT.parent / "shared/data"


def numpy_best_bits(table, left):
    """The most entropy of any guess over the answers left. `table` is (answer, guess)."""
    marks, offsets = table[left], np.arange(GUESSES_AT_ONCE) * SCORES
    least = np.inf
    for start in range(0, GUESSES, GUESSES_AT_ONCE):
        cells = marks[:, start : start + GUESSES_AT_ONCE] + offsets
        counts = np.bincount(cells.reshape(-1), minlength=GUESSES_AT_ONCE * SCORES)
        least = min(least, N_LOG_N.take(counts).reshape(-1, SCORES).sum(axis=1).min())
    return (N_LOG_N[len(left)] - least) / len(left)


def compare_wordle(positions):
    words = make_words(GUESSES)
    letters = np.ascontiguousarray(words[:ANSWERS].T)
    table = np.stack([marks_of(guess, letters) for guess in words], axis=1)
    texts = text_column(words, string.ascii_lowercase).to_pylist()
    game = mmpipe.Game({"preset": "wordle", "codes": texts[:ANSWERS], "guesses": texts[ANSWERS:]})
    game.best([])  # which loads the kernels

    rng, ours, theirs = np.random.default_rng(0), 0.0, 0.0
    for guess in rng.choice(GUESSES, positions, replace=False):
        marks = table[rng.integers(ANSWERS), guess]
        history = [[texts[guess], "".join(MARKS[mark] for mark in marks // PLACE_VALUES % 3)]]
        start = time.process_time()
        found = game.best(history).expected_bits
        middle = time.process_time()
        wanted = numpy_best_bits(table, np.flatnonzero(table[:, guess] == marks))
        ours, theirs = ours + middle - start, theirs + time.process_time() - middle
        if abs(found - wanted) > 1e-9:
            raise AssertionError(f"after {history}, NumPy finds {wanted} bits and not {found}")
    times = (f"{1e3 * seconds / positions:.3g} ms" for seconds in (ours, theirs))
    title = f"`Game.best` after one turn of Wordle, {ANSWERS:,} answers and {GUESSES:,} guesses"
    return Row(title, *times, theirs / ours, 3, headings=("position", "mmpipe", "NumPy", "speedup"))


def run_seconds(play):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        settings = f"--set=verify.play={play}", f"--set=output.path={folder}"
        command, start = [sys.executable, "-m", "mmpipe", "run", RECIPE, *settings], used()
        environment = os.environ | {"DATASETS": str(DATASETS)}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return used() - start


def compare_runs(rounds):
    best, plain = (min(run_seconds(play) for _ in range(rounds)) for play in ("best", "true"))
    headings = "run", "`play: best`", "`play: true`", "ratio"
    times = f"{best:.2f} s", f"{plain:.2f} s"
    return Row("550 logged games of Bulls and Cows", *times, best / plain, None, 10, headings)


def measure(quick: bool = False) -> list[Row]:
    rows = [compare_wordle(POSITIONS // 8 if quick else POSITIONS)]
    if (DATASETS / "bulls-and-cows-llm").is_dir():
        rows.append(compare_runs(2 if quick else 3))
    return rows


if __name__ == "__main__":
    show(measure(quick="--quick" in sys.argv))
