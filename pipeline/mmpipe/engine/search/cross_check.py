"""Check the search's examples at run time, with a scorer that shares no code with it."""

import numpy as np

from mmpipe.engine.batch import Answers, Bytes, Histories, Ints
from mmpipe.engine.jit import bare_kernel
from mmpipe.engine.rescore import score_all
from mmpipe.errors import RunError
from mmpipe.game.rules import MAX_TURNS, Rules

TURNS_AT_ONCE = 64 * MAX_TURNS


def cross_check(rules: Rules, histories: Histories, answers: Answers) -> None:
    """Raise unless every example is a legal secret that gives every score of its puzzle."""
    examples, done = answers.examples, 0
    while done < len(examples):
        codes = examples[done : done + TURNS_AT_ONCE]
        room = min(len(codes) * len(histories.guesses), TURNS_AT_ONCE)
        starts = np.empty(len(codes) + 1, np.int64)
        guesses = np.empty((room, rules.length), np.uint8)
        logged = np.empty((room, rules.score_width), np.uint8)
        count, turns = _repeat_turns(
            histories.starts,
            histories.guesses,
            histories.scores,
            answers.example_starts,
            done,
            starts,
            guesses,
            logged,
        )
        codes = codes[:count]
        scores = score_all(rules, codes, starts[: count + 1], guesses[:turns])
        if scores.tobytes() != logged[:turns].tobytes() or not _legal(rules, codes):
            raise RunError(
                f"internal error: the search gave a code that does not fit, under {rules.json}"
            )
        done += count


def _legal(rules: Rules, codes: Bytes) -> bool:
    if rules.banned_first >= 0 and rules.banned_first in codes[:, 0]:
        return False
    return rules.repeats or bool(np.diff(np.sort(codes)).all())


@bare_kernel
def _repeat_turns(
    turn_starts: Ints,
    all_guesses: Bytes,
    all_scores: Bytes,
    example_starts: Ints,
    first: int,
    starts: Ints,
    guesses: Bytes,
    scores: Bytes,
) -> tuple[int, int]:
    """For each example from `first` on, copy out its puzzle's turns, until the buffers are full.

    Return how many examples and turns were filled in.
    """
    puzzle = examples = turns = starts[0] = 0
    while examples + 1 < len(starts):
        while example_starts[puzzle + 1] <= first + examples:
            puzzle += 1
        if turns + turn_starts[puzzle + 1] - turn_starts[puzzle] > len(guesses):
            break
        for turn in range(turn_starts[puzzle], turn_starts[puzzle + 1]):
            for p in range(guesses.shape[1]):
                guesses[turns, p] = all_guesses[turn, p]
            for field in range(scores.shape[1]):
                scores[turns, field] = all_scores[turn, field]
            turns += 1
        examples += 1
        starts[examples] = turns
    return examples, turns
