"""Solve over a word list that is too large for a table, by scoring the words turn by turn."""

import numpy as np

from mmpipe.engine.batch import Answers, Bytes, Effort, Histories, starts_of
from mmpipe.engine.budget import Budget
from mmpipe.engine.rescore import score_against
from mmpipe.game.rules import Rules

#: The clock is read after this many symbols have been scored, at most.
SYMBOLS_AT_ONCE = 50_000_000
MOST_WORDS_AT_ONCE = 2**16


def scan(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Count and list the words that fit each history. Past the budget, a count is a lower bound."""
    words = np.frombuffer(rules.words or b"", np.uint8).reshape(-1, rules.length)
    counts, ran_out = np.zeros(len(histories), np.int64), np.zeros(len(histories), np.bool_)
    examples = [words[:0]]
    for puzzle in range(len(histories)):
        if effort.paused:
            counts, ran_out = counts[:puzzle], ran_out[:puzzle]
            break
        turns = slice(*histories.starts[puzzle : puzzle + 2])
        guesses, scores = histories.guesses[turns], histories.scores[turns]
        step = min(MOST_WORDS_AT_ONCE, SYMBOLS_AT_ONCE // (guesses.size + 1) + 1)
        budget = Budget(effort.budget_seconds)
        for start in range(0, len(words), step):
            if start and budget.left < 0:
                ran_out[puzzle] = True
                break
            left = _fitting(rules, words[start : start + step].copy(), guesses, scores)
            examples.append(left[: max(0, effort.examples - counts[puzzle])].copy())
            counts[puzzle] += len(left)
    starts = starts_of(np.minimum(counts, effort.examples))
    return Answers(counts, ~ran_out, ran_out, starts, np.concatenate(examples))


def _fitting(rules: Rules, words: Bytes, guesses: Bytes, scores: Bytes) -> Bytes:
    for guess, score in zip(guesses, scores, strict=True):
        if len(words):
            words = words[(score_against(rules, words, guess) == score).all(axis=1)]
    return words
