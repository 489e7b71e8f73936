"""Real runs, in this process, for the tests of what they show."""

import json

from mmpipe.config.run import config_from
from mmpipe.job.run import run_job
from mmpipe.summary.summary import Summary, Unfinished

MANY_FIT = {"history": [["AABB", 1, 0]]}
ONE_FITS = {"history": [["ABCD", 4, 0]], "secret": "ABCD"}
CONTRADICTORY = {"history": [["ABCD", 1, 1], ["AAAA", 3, 0], ["EEFF", 0, 0], ["BBBB", 3, 0]]}
WRONG_SECRET = {"history": [["AABB", 0, 0], ["EDDD", 2, 1]], "secret": "EDEC"}
MALFORMED = {"history": [["AAB", 1, 0]]}
OUT_OF_RANGE = {"history": [["ABCD", 1, 1], ["AABB", 3, 4]]}


def run(folder, files, *settings, progress=None):
    """The summary of a run over {name: records or bytes}, or over one file of records."""
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for name, content in (files if isinstance(files, dict) else {"games.jsonl": files}).items():
        if not isinstance(content, bytes):
            content = "".join(json.dumps(record) + "\n" for record in content).encode()
        (folder / "in" / name).write_bytes(content)
    given = {"input": {"path": "in"}, "output": {"path": "out"}, "cluster": {"workers": 0}}
    config = config_from(given | {"rules": "mastermind"}, folder, settings)
    try:
        return run_job(config, progress=progress)
    except Unfinished as error:
        if any(failure.source == "_report.html" for failure in error.summary.failures):
            raise
        return error.summary


def page_of(folder):
    return (folder / "out" / "_report.html").read_text(encoding="utf-8")


def leaky(**changes):
    """The summary of a dataset with no fault, whose test split is all in its training split."""
    counts = {
        "rows": 100,
        "verdicts": {"feasible": 100, "infeasible": 0, "invalid": 0, "unknown": 0},
        "splits": {"train": 80, "test": 12, "val": 8},
        "leaks": {"train": {"test": 15, "val": 0}, "test": {"train": 12, "val": 0}},
        "leak": 15,
        "duplicate": 3,
        "duplicate_id": 0,
    }
    return Summary(**counts | changes)


def graded_games():
    """Two models' games of one secret: `ace` wins 3 of 4, and `novice` repeats itself."""
    won = {"model": "ace", "history": [["AABB", 1, 1], ["ABCD", 4, 0]], "answer": "ABCD"}
    lost = {"model": "ace", "history": [["AABB", 1, 1]], "answer": "EEEE"}
    stuck = {"model": "novice", "history": [["EEEE", 0, 0], ["EEEE", 0, 0], ["?", 0, 0]]}
    return [record | {"secret": "ABCD"} for record in (won, won, won, lost, stuck)]


GRADING = (
    "verify.play=true",
    "input.fields.answer=answer",
    "input.bad_turns=skip",
    "output.group_by=[model]",
)
