"""Kill the client or a worker at seeded moments, and look for a row lost, doubled or stale.

Each round changes a setting, so that parts left from the round before are wrong for this one.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.table import Row, show

CONFIG = """
input: {path: in, generate: {count: 200000, seed: 1, faults: 0.05}}
rules: mastermind
output: {path: out}
cluster: {workers: 2, shard_rows: 2500}
fail_on: []
"""
EXAMPLES = (1, 2)


def start(folder, examples, *sets):
    sets = [f"--set={each}" for each in (f"verify.examples={examples}", *sets)]
    command = [sys.executable, "-m", "mmpipe", "run", "soak.yaml", "--quiet", *sets]
    return psutil.Popen(command, cwd=folder, stdin=subprocess.DEVNULL)


def parts(out):
    return {path.name: path.read_bytes() for path in out.glob("part-*")}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def workers_of(client):
    """The children of the local cluster's fork server."""
    with suppress(psutil.NoSuchProcess):
        for cluster in client.children():
            return [worker for child in cluster.children() for worker in child.children()]
    return []


def kill_during(client, victim, moment, dice):
    """False if the run ended first."""
    time.sleep(moment)
    while victim == "worker" and is_alive(client) and not workers_of(client):
        time.sleep(0.01)
    with suppress(psutil.NoSuchProcess, IndexError):
        family = client.children(recursive=True)
        if is_alive(client):
            (client if victim == "client" else dice.choice(workers_of(client))).kill()
            client.wait()
            give_up = time.monotonic() + 30
            while any(map(is_alive, family)):
                assert time.monotonic() < give_up, "a process outlived its run"
                time.sleep(0.02)
            return True
    client.wait()
    return False


def measure(quick: bool = False) -> list[Row]:
    dice, kills, wanted = random.Random(1), Counter(), 4 if quick else 50
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        out = folder / "out"
        (folder / "soak.yaml").write_text(CONFIG)
        expected = {}
        for examples in EXAMPLES:
            began = time.monotonic()
            assert start(folder, examples).wait() == 0
            seconds, expected[examples] = time.monotonic() - began, parts(out)
            ids = pq.read_table(out, columns=["id"])["id"].to_pylist()
            assert ids == [str(number + 1) for number in range(200_000)]
        examples, mixed = EXAMPLES[-1], 0
        while kills.total() < wanted:
            before, examples = examples, sum(EXAMPLES) - examples
            victim, client = dice.choice(["client", "worker"]), start(folder, examples)
            kills[victim] += kill_during(client, victim, dice.uniform(0.1, 1) * seconds, dice)
            left = parts(out)
            is_old_or_new = (
                data in (e[name] for e in expected.values()) for name, data in left.items()
            )
            assert all(is_old_or_new), "a part is neither the old one nor the new one"
            if (out / "_SUCCESS").exists():
                assert left in (expected[before], expected[examples]), "_SUCCESS marks a mixture"
            mixed += left not in expected.values()
            if victim == "client":
                client = start(folder, examples)
            assert client.wait() == 0, f"the run failed after the {victim} was killed"
            assert (out / "_SUCCESS").exists()
            assert parts(out) == expected[examples], "results differ from an undisturbed run's"
    ours = (
        f"{kills['client']} of the client ({mixed} among its writes), {kills['worker']} of a worker"
    )
    return [
        Row("SIGKILLs after which every part was exactly right", ours, "an undisturbed run", wanted)
    ]


if __name__ == "__main__":
    show(measure(quick="--quick" in sys.argv))
