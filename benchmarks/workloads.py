"""The five filter workloads, and the C baseline run on them.

Guesses are random. One puzzle in five has one turn scored against another secret.
"""

import ctypes
import itertools
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

BLOCK = 256  # as in simd_baseline.c
DIGITS = "0123456789"


@dataclass(frozen=True)
class Workload:
    length: int
    alphabet: str
    repeats: bool
    feedback: str
    turns: int

    @property
    def rules(self) -> dict[str, object]:
        keys = "length", "alphabet", "repeats", "feedback"
        return {key: getattr(self, key) for key in keys}


WORKLOADS = {
    "mastermind": Workload(4, "ABCDEF", True, "pegs", 5),
    "bulls-and-cows": Workload(4, DIGITS, False, "pegs", 5),
    "super-mastermind": Workload(5, "ABCDEFGH", True, "pegs", 6),
    "six-digit": Workload(6, DIGITS, False, "exact", 8),
    "six-by-ten": Workload(6, DIGITS, True, "pegs", 7),
}


@dataclass(frozen=True)
class Puzzles:
    guesses: np.ndarray  # (puzzle, turn, position) of symbol numbers
    exact: np.ndarray  # (puzzle, turn)
    common: np.ndarray  # (puzzle, turn): exact + misplaced

    def first(self, count: int) -> "Puzzles":
        return Puzzles(self.guesses[:count], self.exact[:count], self.common[:count])


@cache
def all_codes(work: Workload) -> np.ndarray:
    symbols = range(len(work.alphabet))
    if work.repeats:
        return np.array(list(itertools.product(symbols, repeat=work.length)), np.uint8)
    return np.array(list(itertools.permutations(symbols, work.length)), np.uint8)


def draw_games(codes: int, rows: int, turns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw the number of each turn's guess, and of the secret that scores it: (puzzle, turn)."""
    rng = np.random.default_rng(seed)
    picks = rng.integers(codes, size=(rows, turns))
    secrets = np.repeat(rng.integers(codes, size=(rows, 1)), turns, axis=1)
    liars = np.flatnonzero(rng.random(rows) < 0.2)
    lies = rng.integers(turns, size=len(liars))
    secrets[liars, lies] = rng.integers(codes, size=len(liars))
    return picks, secrets


def make_puzzles(work: Workload, rows: int, seed: int = 0) -> Puzzles:
    codes = all_codes(work)
    picks, secrets = draw_games(len(codes), rows, work.turns, seed)
    exact = (codes[picks] == codes[secrets]).sum(2, dtype=np.uint8)
    common = np.zeros_like(exact)
    for symbol in range(len(work.alphabet)):
        tally = (codes == symbol).sum(1, dtype=np.uint8)
        common += np.minimum(tally[picks], tally[secrets])
    return Puzzles(codes[picks], exact, common)


def as_table(work: Workload, puzzles: Puzzles) -> pa.Table:
    fields = {
        "guess": text_column(puzzles.guesses, work.alphabet),
        "exact": pa.array(puzzles.exact.reshape(-1).astype(np.int64)),
    }
    if work.feedback == "pegs":
        misplaced = puzzles.common - puzzles.exact
        fields["misplaced"] = pa.array(misplaced.reshape(-1).astype(np.int64))
    return history_table(fields, work.turns)


def text_column(codes: np.ndarray, alphabet: str) -> pa.Array:
    """Spell out codes (..., position) of symbol numbers."""
    letters = np.frombuffer(alphabet.encode(), np.uint8)[codes]
    return pa.array(letters.reshape(-1).view(f"S{codes.shape[-1]}")).cast(pa.string())


def history_table(fields: dict[str, pa.Array], turns: int) -> pa.Table:
    """Make a table of ids and histories, each of this many turns, from the turns' fields."""
    columns = [c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in fields.values()]
    items = pa.StructArray.from_arrays(columns, list(fields))
    offsets = np.arange(0, len(items) + 1, turns, dtype=np.int32)
    ids = pa.array(np.arange(len(offsets) - 1)).cast(pa.string())
    return pa.table({"id": ids, "history": pa.ListArray.from_arrays(offsets, items)})


@cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("simd_baseline.c"), Path(folder, "baseline.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


def baseline(work: Workload, puzzles: Puzzles) -> tuple[np.ndarray, float]:
    """Each puzzle's count of consistent codes, and the CPU seconds the C loop took."""
    codes, library = all_codes(work), _library()
    padding = -len(codes) % BLOCK
    real = np.pad(np.ones(len(codes), np.uint8), (0, padding))
    blocks = np.pad(codes, ((0, padding), (0, 0))).reshape(-1, BLOCK, work.length)
    at = np.ascontiguousarray(blocks.transpose(0, 2, 1))
    symbols = range(len(work.alphabet))
    tally = np.stack([(at == s).sum(1, dtype=np.uint8) for s in symbols], axis=1)
    counts = np.zeros(len(puzzles.exact), np.int64)
    common = puzzles.common.ctypes if work.feedback == "pegs" else None
    start = time.process_time()
    library.count_consistent(
        at.ctypes, tally.ctypes, real.ctypes, len(at), work.length, len(symbols),
        len(counts), work.turns, puzzles.guesses.ctypes, puzzles.exact.ctypes, common,
        counts.ctypes,
    )  # fmt: skip
    return counts, time.process_time() - start
