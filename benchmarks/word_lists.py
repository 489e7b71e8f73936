"""Wordle over made-up word lists, and the NumPy filter that good Wordle solvers use.

Words are random letters, and guesses are random words of the list. One puzzle in five has one turn
marked against another secret.
"""

import string
import time
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from benchmarks.workloads import draw_games, history_table, text_column

LENGTH, TURNS = 5, 5
MARKS = "-YG"
PLACE_VALUES = 3 ** np.arange(LENGTH, dtype=np.uint8)  # a turn's marks are a number in base 3


@dataclass(frozen=True)
class WordPuzzles:
    words: np.ndarray  # (word, position) of letter numbers
    marks_table: np.ndarray  # (guess, secret)
    guesses: np.ndarray  # (puzzle, turn) of word numbers
    marks: np.ndarray  # (puzzle, turn)

    @property
    def rules(self) -> dict[str, object]:
        codes = text_column(self.words, string.ascii_lowercase).to_pylist()
        return {"preset": "wordle", "codes": codes}

    def as_table(self) -> pa.Table:
        guesses = text_column(self.words[self.guesses.reshape(-1)], string.ascii_lowercase)
        marks = text_column(self.marks.reshape(-1, 1) // PLACE_VALUES % 3, MARKS)
        return history_table({"guess": guesses, "marks": marks}, TURNS)


def make_word_puzzles(size: int, rows: int, seed: int = 0) -> WordPuzzles:
    words, marks_table = _word_list(size)
    guesses, secrets = draw_games(size, rows, TURNS, seed)
    return WordPuzzles(words, marks_table, guesses, marks_table[guesses, secrets])


def make_words(size: int) -> np.ndarray:
    """Draw distinct words, as (word, position) of letter numbers."""
    numbers = np.random.default_rng(size).choice(26**LENGTH, size, replace=False)
    return np.stack(np.unravel_index(numbers, [26] * LENGTH), axis=1).astype(np.uint8)


@cache
def _word_list(size: int) -> tuple[np.ndarray, np.ndarray]:
    words = make_words(size)
    letters = np.ascontiguousarray(words.T)
    return words, np.stack([marks_of(guess, letters) for guess in words])


def marks_of(guess: np.ndarray, letters: np.ndarray) -> np.ndarray:
    """Mark a guess against every secret, given as (position, secret)."""
    missed, marks = letters != guess[:, None], np.zeros(letters.shape[1], np.uint8)
    for p, letter in enumerate(guess):
        spare = (missed & (letters == letter)).sum(0, dtype=np.uint8)
        earlier = missed[:p][guess[:p] == letter].sum(0, dtype=np.uint8)
        marks += np.where(missed[p], spare > earlier, np.uint8(2)) * PLACE_VALUES[p]
    return marks


def filter_by_table(puzzles: WordPuzzles, rows: int) -> tuple[list[int], float]:
    """Count the words that fit the first puzzles. Also return the CPU seconds that it took."""
    games = zip(puzzles.guesses[:rows].tolist(), puzzles.marks[:rows].tolist(), strict=True)
    table, counts, start = puzzles.marks_table, [], time.process_time()
    for guesses, marks in games:
        (left,) = (table[guesses[0]] == marks[0]).nonzero()
        for turn in range(1, TURNS):
            left = left[table[guesses[turn]][left] == marks[turn]]
        counts.append(len(left))
    return counts, time.process_time() - start
