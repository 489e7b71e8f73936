"""The cases by group. Each is a function that returns what it saw, as JSON.

A group's expectations are `expected/<group>.json`. Run as a module, with the release on the path,
this file records the cases that have none yet. It never rewrites one:

    PYTHONPATH=<release>/pipeline python -m tests.release.cases
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.release import command_line, configs, input_files, python_calls, seeded_puzzles

HERE = Path(__file__).parent
GROUPS = {
    module.__name__.rpartition(".")[2]: module.CASES
    for module in (python_calls, configs, input_files, seeded_puzzles, command_line)
}


def observe(group, name, folder):
    """Run a case in `folder`, among copies of the inputs."""
    with chdir(shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)):
        return json.loads(json.dumps(GROUPS[group][name]()))


def expectations(group):
    path = HERE / "expected" / f"{group}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def compact_json(value, indent=""):
    """JSON in which only long objects are spread over lines."""
    line = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict) or len(line) <= 200:
        return line
    inner = indent + " "
    items = (f"{inner}{json.dumps(key)}: {compact_json(value[key], inner)}" for key in value)
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def record(group):
    stored = expectations(group)
    for name in GROUPS[group]:
        if name not in stored:
            with tempfile.TemporaryDirectory() as folder:
                stored[name] = observe(group, name, folder)
    (HERE / "expected" / f"{group}.json").write_text(compact_json(stored) + "\n", "utf-8")


if __name__ == "__main__":
    for each in GROUPS:
        record(each)
