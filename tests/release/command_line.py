"""Cases for the command line: every command and flag, its exit code and its data."""

import json
import random
import re
import subprocess
import time
from functools import partial
from pathlib import Path

import mmpipe
from tests.cli import commands
from tests.release import observations as see
from tests.release.configs import write_config


def command(line, *more, input=""):
    return commands.mmpipe(*line.split(), *more, code=None, input=input)


def exit_code(line):
    return {"exit": command(line).exit_code}


def printed(line, input=""):
    done = command(line, input=input)
    return {"exit": done.exit_code, "stdout": done.stdout}


def records(line, input=""):
    done = command(line, input=input)
    return {"exit": done.exit_code} | see.json_lines(done.stdout)


def version():
    done = command("--version")
    return {"exit": done.exit_code, "names it": done.stdout == f"mmpipe {mmpipe.__version__}\n"}


def help_text():
    done = command("-h")
    listed = re.findall(r"^  (--[a-z-]+|[a-z]+)  ", done.stdout, re.MULTILINE)
    return {"exit": done.exit_code, "listed": dict.fromkeys(listed, True)}


def run_afresh():
    mmpipe.run(write_config(fail_on=[]))
    done = command("run job.yaml --fresh --quiet")
    shards = json.loads(Path("out/_summary.json").read_text())["shards"]
    return {"exit": done.exit_code, "stdout": done.stdout, "reused": shards["reused"]}


def run_on_a_worker():
    sets = ["cluster.workers=1", "cluster.memory_limit=2GiB", "output.keep=[id, secret]"]
    done = command("run", write_config(), *(f"--set={setting}" for setting in sets))
    return {"exit": done.exit_code, "stdout": done.stdout} | see.results()


def dry_run():
    done = command("run --dry-run", write_config())
    listed = "games.jsonl" in done.stdout
    return {"exit": done.exit_code, "lists the file": listed, "writes": Path("out").exists()}


def run_unfinished():
    Path("cut.json").write_text('[{"history": []}, {"hist')
    done = command("run", write_config(input={"path": "cut.json"}))
    return {"exit": done.exit_code, "succeeded": "_SUCCESS" in see.markers()}


def write_endless_games():
    """Write puzzles that are far too hard to count, and return a config for them."""
    draw = random.Random(0).choices
    history = [["".join(draw("0123456789", k=64)), 6] for _ in range(40)]
    Path("hard.jsonl").write_text(f"{json.dumps({'history': history})}\n" * 300)
    rules = {"preset": "number-mind", "length": 64}
    return write_config(input={"path": "hard.jsonl"}, rules=rules, verify={"budget_seconds": 0.2})


def run_locked_and_stopped():
    mmpipe.run(write_config())
    config = write_endless_games()
    with subprocess.Popen([*commands.COMMAND, "run", config], stderr=subprocess.DEVNULL) as holder:
        try:
            while "_SUCCESS" in see.markers() and holder.poll() is None:  # it goes under the lock
                time.sleep(0.02)
            seen = exit_code(f"run {config}") | {"raises": see.raised(mmpipe.run, config)}
        finally:
            holder.terminate()
    return seen | {"exit when stopped": holder.returncode}


def verify_to_folder():
    done = command(
        "verify games.jsonl games.parquet --rules mastermind --output out",
        *("--set", "cluster.workers=0", "--set", "fail_on=[]"),
    )
    return {"exit": done.exit_code, "files": see.markers()} | see.results()


def generate_file():
    done = command(
        "generate --rules mastermind --count 4 --seed 7 --kind played --turns 2-3 --faults 0.5",
        *("--output", "made.parquet"),
    )
    return {"exit": done.exit_code} | see.files(["made.parquet"])


def play():
    done = command("play --rules bulls-and-cows --seed 1 --save a.jsonl", input="0123\nquit\n")
    seen = see.files(["a.jsonl"])
    del seen["values"]["id"]  # a random one
    return {"exit": done.exit_code} | seen


def report():
    mmpipe.run(write_config())
    (page := Path("out/_report.html")).unlink()
    done = command("report out")
    return {"exit": done.exit_code, "prints its path": page.samefile(done.stdout.strip())}


CASES = {
    "version": version,
    "help": help_text,
    "unknown flag": partial(exit_code, "run job.yaml --frseh"),
    "run afresh": run_afresh,
    "run on a worker": run_on_a_worker,
    "run dry": dry_run,
    "run unfinished": run_unfinished,
    "run locked and stopped": run_locked_and_stopped,
    "run with no config": partial(exit_code, "run none.yaml"),
    "verify": partial(records, "verify games.jsonl --rules mastermind --explain"),
    "verify standard input": partial(
        records,
        "verify - --set verify.examples=1",
        '{"history": [["ADFE", "ooxx"]], "rules": "mastermind"}',
    ),
    "verify to a folder": verify_to_folder,
    "verify with no match": partial(exit_code, "verify none.jsonl --rules mastermind -o out"),
    "check feasible": partial(records, "check --rules six-digit 175286=2 293416=3 654321=0 --json"),
    "check infeasible": partial(exit_code, "check --rules mastermind AABB=oo CDEF= ABAB=0,1"),
    "check invalid": partial(exit_code, "check --rules mastermind ABCG=o"),
    "score": partial(printed, "score --rules bulls-and-cows 0123 0219"),
    "score marks": partial(printed, "score --rules wordle crane eerie"),
    "score a bad code": partial(printed, "score --rules mastermind ABCG AAAA"),
    "generate": partial(records, "generate --rules mastermind --count 3 --seed 1 -o -"),
    "generate a file": generate_file,
    "play": play,
    "report": report,
}
