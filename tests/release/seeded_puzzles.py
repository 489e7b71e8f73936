"""Cases for `input.generate`: a seed's puzzles, and inputs that the release generated."""

import os
import shutil
from functools import partial
from pathlib import Path

import mmpipe
from tests.release import observations as see
from tests.release.configs import write_config

GENERATED = Path(__file__).with_name("generated")
KINDS = ("random", "played", "unique", "minimal", "infeasible")
GAMES = {
    "mastermind": "mastermind",
    "bulls-and-cows": {"preset": "bulls-and-cows", "leading_zero": False},
    "positional": {"preset": "wordle", "length": 3, "alphabet": "abcdef"},
}


def generate(rules, path="made.jsonl", **keys):
    source = {"path": path, "generate": {"count": 3} | keys}
    mmpipe.run(write_config(input=source, rules=rules, verify={"count": "unique"}))
    return see.files([path] if Path(path).is_file() else Path(path).glob("generated-*"))


def listed_words():
    Path("words.txt").write_text("crane\nslate\nplank\nblank\nplant\nlevel\nlever\n")
    return generate({"preset": "wordle", "codes": "words.txt"}, seed=4, turns=2)


def faults():
    """Enough records for a few to be invalid, which one fault in fifty is."""
    generate("mastermind", count=1000, seed=6, faults=0.5)
    seen = see.summary()
    return {key: seen[key] for key in ("verdicts", "errors", "wrong_secret", "solution_counts")}


def stored_input(form):
    os.chdir(shutil.copytree(GENERATED / form, form))
    return {"complete": mmpipe.run("job.yaml").complete} | see.results()["values"]


CASES = {
    **{
        f"{kind} {name}": partial(generate, rules, kind=kind, seed=seed)
        for name, rules in GAMES.items()
        for seed, kind in enumerate(KINDS, 1)
    },
    "defaults, in a folder": partial(generate, "six-digit", "made"),
    "a range of turns, in Parquet": partial(generate, "wordle", "made.parquet", turns="2-4"),
    "super-mastermind": partial(generate, "super-mastermind", seed=2**40),
    "word list": listed_words,
    "wrong scores": partial(generate, "mastermind", count=6, seed=5, turns=2, faults=0.5),
    "faults": faults,
    "stored folder": partial(stored_input, "folder"),
    "stored file": partial(stored_input, "file"),
}
