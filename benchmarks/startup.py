"""Small jobs by the clock, in times the imports that no run can do without."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.shapes import write_shape
from benchmarks.table import Row, show

IMPORTS = "import numba, pyarrow.compute, pyarrow.parquet, pydantic.main"
CONFIG = "{input: {path: objects.jsonl}, rules: mastermind, output: {path: out}}"
PUBLISHED = Path(__file__).parents[1] / "tests/cases/published.jsonl"
REPEATS = "--rules={repeats: true}"  # these puzzles have no secrets to show it
NOT_SOUND = 1  # one puzzle in five has a wrongly scored turn


def seconds(folder, *arguments, code=0, cached=True):
    """Time one Python process. Unless `cached`, it finds no compiled kernels."""
    cache = {} if cached else {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    env = os.environ | cache
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has bytecode, and a checkout needs it too
    start = time.monotonic()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True)
    assert done.returncode == code, done.stderr
    return time.monotonic() - start


def number_mind():
    """The turns of Project Euler's problem 185, as `mmpipe check` takes them."""
    puzzles = map(json.loads, PUBLISHED.read_text().splitlines())
    history = next(each["history"] for each in puzzles if each["id"] == "euler185-16")
    return [f"{turn['guess']}={turn['exact']}" for turn in history]


def measure(quick: bool = False) -> list[Row]:
    run = "-m", "mmpipe", "run", "job.yaml", "--fresh"
    audit = *run, "--set=verify={explain: true, duplicates: renamed}"
    check = "-m", "mmpipe", "check", "--rules", "number-mind", *number_mind()
    with tempfile.TemporaryDirectory() as folder:
        write_shape(Path(folder, "objects.jsonl"), 1000)
        Path(folder, "job.yaml").write_text(CONFIG)

        def best(rounds, *arguments, **options):
            return min(seconds(folder, *arguments, **options) for _ in range(rounds))

        imports, cold_rounds = best(9, "-c", IMPORTS), 1 if quick else 3
        plain = best(9, *run, code=NOT_SOUND)
        audited = best(cold_rounds, *audit, code=NOT_SOUND, cached=False)
        checked = best(cold_rounds, *check, cached=False)
        write_shape(Path(folder, "chat.jsonl"), 10_000 if quick else 200_000)
        drafted = best(3, "-m", "mmpipe", "init", "chat.jsonl", REPEATS)

    def row(title, ours, target):
        headings = "command", "time", "the imports", "ratio"
        return Row(
            title, f"{ours:.2f} s", f"{imports:.2f} s", ours / imports, None, target, headings
        )

    return [
        row("`mmpipe run` on 1,000 records", plain, 2.5),
        row("the same with `explain` and `duplicates: renamed`, and no kernel cache", audited, 12),
        row("`mmpipe check` of a `number-mind` puzzle, and no kernel cache", checked, 20),
        Row(
            "`mmpipe init` on a large file of chats",
            f"{drafted:.2f} s",
            f"{plain:.2f} s",
            drafted / plain,
            at_most=3,
            headings=("command", "time", "`mmpipe run` on 1,000 records", "ratio"),
        ),
    ]


if __name__ == "__main__":
    show(measure(quick="--quick" in sys.argv))
