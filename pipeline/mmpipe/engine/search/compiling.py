"""Compile or load a method's kernels by running it once, so that no puzzle's budget pays."""

from collections import deque
from functools import cache

import numpy as np

from mmpipe.engine.search.counting import count_codes
from mmpipe.engine.search.puzzle import Puzzle, restate
from mmpipe.engine.search.searches import Order, Search
from mmpipe.game.rules import Rules


@cache
def compile_search(order: Order) -> None:
    deque(Search(_tiny_puzzle(), order, examples=1, ordered=False).run(1), maxlen=0)


@cache
def compile_counting() -> None:
    deque(count_codes(_tiny_puzzle()), maxlen=0)


def _tiny_puzzle() -> Puzzle:
    guesses, scores = np.array([[0]], np.uint8), np.array([[1, 0]], np.uint8)
    return restate(Rules(length=1, alphabet=("a", "b")), guesses, scores)
