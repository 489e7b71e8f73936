"""Uniqueness in spaces too large to list: `mmpipe.verify` against OR-Tools CP-SAT, on one core.

    python -m benchmarks.search [--quick] [--seed N]

The puzzles are new on each run, and any disagreement is an error. Each side solves each puzzle
once. CP-SAT stops at two codes; mmpipe also parses the record and finds three examples.
"""

import argparse
import secrets
import time
from statistics import geometric_mean

import mmpipe
from benchmarks import cpsat_peer
from benchmarks.hard_puzzles import FAMILIES, KINDS, as_record, hard_histories
from benchmarks.table import Row, show

#: For each family: puzzles in a full run, puzzles in a quick one, and the target.
PLAN = {
    "12x12": (150, 30, 20),
    "16x10 exact-only": (60, 15, 50),
    "20x8": (20, 3, 50),
    "24x8": (5, 3, 50),
}
#: When CP-SAT is cut off, its time counts as this, which can only understate the ratio.
PEER_SECONDS, QUICK_PEER_SECONDS = 15.0, 3.0


def measure(quick: bool = False, seed: int | None = None) -> list[Row]:
    seed = secrets.randbelow(10**9) if seed is None else seed
    return [row for family in FAMILIES for row in _compare(family, quick, seed)]


def _compare(family: str, quick: bool, seed: int) -> list[Row]:
    full, few, target = PLAN[family]
    rules, limit = FAMILIES[family], QUICK_PEER_SECONDS if quick else PEER_SECONDS
    puzzles = [as_record(rules, h) for h in hard_histories(rules, few if quick else full, seed)]

    def verify(puzzle: dict) -> mmpipe.Result:
        return mmpipe.verify(puzzle["history"], rules=puzzle["rules"], count="unique")

    def solve(puzzle: dict) -> tuple[list[str], bool]:
        return cpsat_peer.solve(puzzle, 2, limit)

    results, ours = _timed(verify, puzzles)
    answers, theirs = _timed(solve, puzzles)
    for puzzle, result, (codes, complete) in zip(puzzles, results, answers, strict=True):
        if not _agree(result, codes, complete):
            raise AssertionError(f"seed {seed}: {result!r} but CP-SAT gave {codes} for {puzzle}")
    cut_off = sum(len(codes) < 2 and not complete for codes, complete in answers)
    title = f"uniqueness, {family}, {len(puzzles)} puzzles of seed {seed}"
    rows = [_row(title + (f" ({cut_off} cut off)" if cut_off else ""), ours, theirs, target)]
    if rules.feedback == "exact" and not quick:  # a zero rules out a symbol in every place
        for zeros, words in (True, "may score"), (False, "never score"):
            chosen = [at for at in range(full) if KINDS[at % len(KINDS)][1] == zeros]
            times = ([seconds[at] for at in chosen] for seconds in (ours, theirs))
            rows.append(_row(f"the {len(chosen)} of them whose turns {words} 0", *times))
    return rows


def _row(title: str, our_seconds: list, their_seconds: list, target: int | None = None) -> Row:
    ours, theirs = geometric_mean(our_seconds), geometric_mean(their_seconds)
    return Row(
        title, f"{ours * 1e3:.2f} ms", f"CP-SAT, {theirs * 1e3:,.0f} ms", theirs / ours, target
    )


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
