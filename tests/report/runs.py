"""Real runs, in this process, for the tests of what they show."""

import json

from mmpipe.audit.summary import Unfinished
from mmpipe.config.run import config_from
from mmpipe.job.run import run_job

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
