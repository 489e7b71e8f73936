"""Answer a batch of puzzles, and score every example again before it leaves."""

import numpy as np

from mmpipe.engine.batch import (
    ORDERED_UP_TO,
    Answers,
    Effort,
    Histories,
    starts_of,
)
from mmpipe.engine.search.arithmetic import TOO_MANY
from mmpipe.engine.search.audit import audit
from mmpipe.engine.search.marks import solve_marks
from mmpipe.engine.search.puzzle import restate
from mmpipe.engine.search.race import Race
from mmpipe.game.rules import Rules


def search(rules: Rules, histories: Histories, effort: Effort) -> Answers:
    """Answer each puzzle, under any rules without a word list."""
    puzzles = len(histories)
    counts, listed = np.empty(puzzles, np.int64), np.empty(puzzles, np.int64)
    exact, ran_out = np.ones(puzzles, np.bool_), np.zeros(puzzles, np.bool_)
    examples = [np.empty((0, rules.length), np.uint8)]
    puzzle = 0
    while puzzle < puzzles:
        if rules.feedback == "positional":
            counted, codes = solve_marks(rules, histories, puzzle, effort.examples)
            if len(counted):
                solved = slice(puzzle, puzzle + len(counted))
                counts[solved], listed[solved] = counted, np.minimum(counted, effort.examples)
                examples.append(codes)
                puzzle = solved.stop
                continue
        turns = slice(histories.starts[puzzle], histories.starts[puzzle + 1])
        restated = restate(rules, histories.guesses[turns], histories.scores[turns])
        race = Race(restated, effort, ordered=rules.size <= ORDERED_UP_TO)
        counts[puzzle], exact[puzzle], ran_out[puzzle], codes = race.settle()
        listed[puzzle] = len(codes)
        examples.append(codes)
        puzzle += 1

    ceiling = 2 if effort.count == "unique" else TOO_MANY
    answers = Answers(
        np.minimum(counts, ceiling),
        exact & (counts < ceiling),
        ran_out,
        starts_of(listed),
        np.concatenate(examples),
    )
    audit(rules, histories, answers)
    return answers
