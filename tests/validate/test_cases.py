"""Our catalogues of records as people write them, and of published puzzles."""

import json
from pathlib import Path

import pytest

from tests.read.helpers import results

CASES = Path(__file__).parents[1] / "cases"


def catalogue(name):
    return [json.loads(line) for line in (CASES / name).read_bytes().splitlines()]


@pytest.mark.parametrize("copies", [1, 200], ids=["model", "vectorised"])
@pytest.mark.parametrize("case", catalogue("records.jsonl"), ids=lambda case: case["why"])
def test_records_as_people_write_them(case, copies):
    keys = {key.removeprefix("input."): value for key, value in case.get("set", {}).items()}
    rows = results((case["line"] + "\n") * copies, rules=case["rules"], **keys)
    assert [{name: row[name] for name in case["expect"]} for row in rows] == [
        case["expect"]
    ] * copies


def test_published_puzzles_in_one_file_of_mixed_rules():
    rows = results((CASES / "published.jsonl").read_bytes(), rules=None)
    found = [
        {
            "verdict": row["verdict"],
            "count": row["count"],
            "first": next(iter(row["examples"]), None),
        }
        for row in rows
    ]
    assert found == [case["expect"] for case in catalogue("published.jsonl")]
