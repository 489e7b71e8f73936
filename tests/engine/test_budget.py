import threading
import time
from dataclasses import astuple

import numpy as np
import pytest

from mmpipe.engine import batch
from mmpipe.engine.batch import Effort, Histories, concatenate
from mmpipe.engine.budget import Budget
from mmpipe.engine.explain import explain
from mmpipe.engine.jit import helper
from mmpipe.engine.play import grade_turns
from mmpipe.engine.search import easy
from mmpipe.engine.solve import scan, solve
from mmpipe.game.rules import Rules
from tests.engine.games import alphabet, random_histories, random_rules


def work(seconds):
    began = time.thread_time()
    while time.thread_time() - began < seconds:
        pass


def test_work_is_charged():
    budget = Budget(0.01)
    work(0.02)
    assert budget.left < 0


def test_waiting_for_another_thread_is_not_charged():
    budget, other = Budget(0.05), threading.Thread(target=work, args=[0.1])
    other.start()
    other.join()
    assert 0 < budget.left < 0.05


def test_compiling_is_neither_charged_nor_credited_to_another_thread():
    here, there = (helper(lambda n: sum([i * i for i in range(n)])) for _ in range(2))
    budget, began = Budget(1), time.thread_time()
    assert here(3) == 5
    compiling = time.thread_time() - began
    other = threading.Thread(target=there, args=[3])
    other.start()
    other.join()
    assert 1 - compiling / 2 < budget.left < 1


SEARCHED = Rules(9, alphabet(8), feedback="exact")


@pytest.mark.parametrize("begun", [0, 1, 3])
@pytest.mark.parametrize(
    ("method", "rules"),
    [
        (solve, SEARCHED),
        (scan, random_rules(0, "pegs", listed=True)),
        (lambda *arguments: explain(*arguments)[0], SEARCHED),
        (lambda *arguments: explain(*arguments)[1], SEARCHED),
        (grade_turns, SEARCHED),
    ],
    ids=["solve", "scan", "explain's answers", "explain's reasons", "play"],
)
def test_a_paused_batch_goes_on_where_it_stopped(method, rules, begun, monkeypatch):
    """The clock that pauses moves a second for each puzzle."""
    monkeypatch.setattr(easy, "QUOTA_FOR_A_CALL", 1)
    monkeypatch.setattr(batch, "clock", iter(range(1, 9)).__next__)
    histories = Histories.of(rules, random_histories(0, rules, turns=(2, 0, 3, 1, 2)))
    first = method(rules, histories, Effort(pause_at=begun))
    assert len(first.ran_out) == begun
    joined = concatenate([first, method(rules, histories.slice(begun, 5), Effort())])
    np.testing.assert_equal(astuple(joined), astuple(method(rules, histories, Effort())))
