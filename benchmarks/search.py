"""Uniqueness in spaces too large to list: mmpipe against OR-Tools CP-SAT, on one core.

    python -m benchmarks.search [--quick] [--seed N]

The puzzles are new on each run, and any disagreement is an error. CP-SAT stops at two codes; mmpipe
also validates the record and finds three examples.
"""

import argparse
import secrets
import time

import pyarrow as pa

import mmpipe
from benchmarks import cpsat_peer
from benchmarks.hard_puzzles import FAMILIES, as_record, hard_histories
from benchmarks.table import Row, show

#: For each family: puzzles in a full run, and in a quick one.
PLAN = {"12x12": (150, 30), "16x10 exact-only": (60, 15), "20x8": (20, 3), "24x8": (5, 3)}
#: When CP-SAT is cut off, its time counts as this, which can only understate the ratio.
PEER_SECONDS, QUICK_PEER_SECONDS = 60.0, 3.0
FLOOR = 50  # it only catches a regression


def measure(quick: bool = False, seed: int | None = None) -> list[Row]:
    seed = secrets.randbelow(10**9) if seed is None else seed
    print(f"The seed is {seed}.\n")
    return [_compare(family, quick, seed) for family in FAMILIES]


def _compare(family: str, quick: bool, seed: int) -> Row:
    rules, limit = FAMILIES[family], QUICK_PEER_SECONDS if quick else PEER_SECONDS
    puzzles = [as_record(rules, h) for h in hard_histories(rules, PLAN[family][quick], seed)]

    def verify(puzzle: dict) -> mmpipe.Result:
        return mmpipe.verify(puzzle["history"], rules=puzzle["rules"], count="unique")

    def solve(puzzle: dict) -> tuple[list[str], bool]:
        return cpsat_peer.solve(puzzle, 2, limit)

    results = list(map(verify, puzzles))
    together = _batch_seconds(puzzles, results)
    answers, theirs = _timed(solve, puzzles)
    for puzzle, result, (codes, complete) in zip(puzzles, results, answers, strict=True):
        if not _agree(result, codes, complete):
            raise AssertionError(f"seed {seed}: {result!r} but CP-SAT gave {codes} for {puzzle}")
    cut_off = sum(len(codes) < 2 and not complete for codes, complete in answers)
    title = f"{family}, {len(puzzles)} puzzles" + (f" ({cut_off} cut off)" if cut_off else "")
    times = (f"{each * 1e3:,.0f} ms" for each in (together, sum(theirs)))
    headings = "batch", "`verify_table`", "CP-SAT", "times as fast"
    return Row(title, *times, sum(theirs) / together, at_least=FLOOR, headings=headings)


def _batch_seconds(puzzles: list[dict], results: list[mmpipe.Result]) -> float:
    """CPU seconds for one `verify_table` call, after one that loads the code."""
    table, rules = pa.table({"history": [each["history"] for each in puzzles]}), puzzles[0]["rules"]
    mmpipe.verify_table(table[:1], rules=rules, count="unique")
    began = time.process_time()
    batch = mmpipe.verify_table(table, rules=rules, count="unique")
    seconds = time.process_time() - began
    if batch["examples"].to_pylist() != [result.examples for result in results]:
        raise AssertionError("a batch and single calls give different examples")
    return seconds


def _timed(solve, puzzles: list[dict]) -> tuple[list, list[float]]:
    """Each answer, and its CPU seconds, after a call that loads the code."""
    solve({**puzzles[0], "history": puzzles[0]["history"][:1]})
    answers, seconds = [], []
    for puzzle in puzzles:
        began = time.process_time()
        answers.append(solve(puzzle))
        seconds.append(time.process_time() - began)
    return answers, seconds


def _agree(result: mmpipe.Result, codes: list[str], complete: bool) -> bool:
    if complete:
        return (result.count, result.count_exact, result.examples) == (len(codes), True, codes)
    if result.unique is None:
        return False
    listed_all = len(result.examples) < 3
    return result.count >= len(codes) and (set(codes) <= set(result.examples) or not listed_all)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int)
    show(measure(**vars(parser.parse_args())))
