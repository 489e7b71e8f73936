import threading
import time

from numba import njit

import mmpipe.engine.jit  # noqa: F401  (it times the compiler)
from mmpipe.engine.budget import Budget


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
    here, there = (njit(lambda n: sum([i * i for i in range(n)])) for _ in range(2))
    budget, began = Budget(1), time.thread_time()
    assert here(3) == 5
    compiling = time.thread_time() - began
    other = threading.Thread(target=there, args=[3])
    other.start()
    other.join()
    assert 1 - compiling / 2 < budget.left < 1
