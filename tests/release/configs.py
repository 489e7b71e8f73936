"""Cases for `mmpipe.run`: every config key, and the columns and summary that it writes."""

import json
import os
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import yaml
from distributed import Client, LocalCluster

import mmpipe
from tests.release import observations as see


def write_config(text="{}", **sections):
    """Write `job.yaml`: the sample games, verified in this process, unless told otherwise."""
    defaults = {
        "input": {"path": "games.jsonl"},
        "rules": "mastermind",
        "output": {"path": "out"},
        "cluster": {"workers": 0},
        "fail_on": ["invalid"],
    }
    Path("job.yaml").write_text(json.dumps(defaults | yaml.safe_load(text) | sections))
    return "job.yaml"


def whole_run(config):
    summary = mmpipe.run(config=config)
    assert isinstance(summary, mmpipe.Summary)
    return see.results() | {
        "returned": [summary.rows, summary.complete, summary.passed],
        "summary": see.summary(),
        "files": see.markers(),
    }


def columns(format, explain=False, keep=None):
    output = {"path": "out", "format": format, "keep": keep}
    return whole_run(write_config(output=output, verify={"explain": explain}))


def every_key():
    with patch.dict(os.environ, RESULTS="out"):
        return whole_run(Path("every-key.yaml"))


def diagnosis():
    """A dataset that was scored by `anywhere`, and is verified by `standard`."""
    codes = ["".join(code) for code in product("ABCDEF", repeat=4)]
    rules = {"preset": "mastermind", "scoring": "anywhere"}
    with open("anywhere.jsonl", "w") as file:
        for secret, guess in zip(codes[::7], codes[::-5], strict=False):
            turn = mmpipe.score(secret, guess, rules).model_dump()
            print(json.dumps({"history": [turn], "secret": secret}), file=file)
    mmpipe.run(write_config("{input: {path: anywhere.jsonl}, verify: {explain: true}}"))
    return see.summary()


def gates():
    records = [
        {"history": [["ABCD", 3, 1]], "expected": True},
        {"history": [["ABCD", 4, 0]], "secret": "AAAA"},
        {"history": []},
        {"history": 7},
    ]
    Path("gates.jsonl").write_text("\n".join(map(json.dumps, records)))
    kinds = ("invalid", "infeasible", "unknown", "ambiguous", "wrong_secret", "wrong_label")
    settings = [None, [], *([kind] for kind in kinds), {"invalid": 0.25}, {"invalid": 0.2}]
    source = {"path": "gates.jsonl"}
    return {
        json.dumps(gate): mmpipe.run(write_config(input=source, fail_on=gate)).passed
        for gate in settings
    }


def resume():
    config = write_config("cluster: {workers: 0, shard_rows: 2}\ninput: {path: games.parquet}")
    shards = [mmpipe.run(config).model_dump()["shards"] for _ in range(2)]
    return {"reused all": [each["reused"] == each["total"] for each in shards]}


def existing_cluster():
    def verdicts(name, client=None, **cluster):
        mmpipe.run(write_config(output={"path": name}, cluster=cluster), client=client)
        return see.results(name)["values"]["verdict"]

    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False, **loopback}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as dask, Client(dask) as client:
        client.write_scheduler_file("scheduler.json")
        return {
            "client": verdicts("a", client),
            "address": verdicts("b", address=dask.scheduler_address),
            "scheduler_file": verdicts("c", scheduler_file="scheduler.json"),
        }


def exceptions():
    Path("cut.json").write_text('[{"history": []}, {"hist')
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("not a result")
    configs = [
        "inptu: {}",
        "version: 99",
        "input: {path: none.jsonl}",
        "input: {path: games.jsonl, pattern: '('}",
        "input: {path: games.jsonl, generate: {count: 1}}",
        "output: {path: mine}",
        "output: {path: '${MMPIPE_UNSET}'}",
        "fail_on: [typos]",
        "input: {path: cut.json}",
        "cluster: {scheduler_file: none.json, wait_seconds: 0.1}",
    ]
    return {text: see.raised(mmpipe.run, write_config(text)) for text in configs}


KEEP = ["secret", "history[0]"]
CASES = {
    "parquet": partial(columns, "parquet"),
    "parquet with explain and keep": partial(columns, "parquet", explain=True, keep=KEEP),
    "jsonl": partial(columns, "jsonl"),
    "jsonl with explain and keep": partial(columns, "jsonl", explain=True, keep=KEEP),
    "every key": every_key,
    "diagnosis": diagnosis,
    "gates": gates,
    "resume": resume,
    "existing cluster": existing_cluster,
    "exceptions": exceptions,
}
