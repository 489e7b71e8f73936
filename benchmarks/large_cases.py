"""Every known large or published puzzle gets its exact count within the default budget.

python -m benchmarks.large_cases
"""

import json
import time
from pathlib import Path
from statistics import median

import mmpipe
from benchmarks.table import Row, show
from mmpipe.engine.batch import Effort

CASES = Path(__file__).parents[1] / "tests" / "cases"


def measure(quick: bool = False) -> list[Row]:
    """A full run takes seconds, so a quick one is the same."""
    return [_count_all(name) for name in ("published", "large")]


def _count_all(name: str) -> Row:
    lines = (CASES / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    seconds = {case["id"]: _count(case) for case in map(json.loads, lines)}
    slowest = max(seconds, key=seconds.get)
    return Row(
        f"{len(seconds)} {name}",
        f"{median(seconds.values()) * 1e3:.2f} ms",
        slowest,
        seconds[slowest],
        at_most=Effort().budget_seconds,
        headings=("puzzles", "median", "slowest", "its seconds"),
    )


def _count(case: dict) -> float:
    """CPU seconds for the second of two runs, since the first may compile."""
    for _ in range(2):
        began = time.process_time()
        result = mmpipe.verify(case["history"], rules=case["rules"])
        seconds = time.process_time() - began
        if (result.count, result.count_exact) != (case["expect"]["count"], True):
            raise AssertionError(f"{case['id']}: expected {case['expect']}, got {result!r}")
    return seconds


if __name__ == "__main__":
    show(measure())
