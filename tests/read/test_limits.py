"""Input past a limit is refused without being held in memory."""

import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pytest

import mmpipe
from mmpipe.config.input import MAX_RECORD_BYTES
from tests.read.helpers import TURN, column, games, lines, results

MIB = gzip.compress(b"a" * (1 << 20))
MEASURE = """
import json, re, sys
from tests.read.helpers import column, results

def peak():  # unlike ru_maxrss, it is not inherited from the parent
    return int(re.search(r"VmHWM:\\s+(\\d+) kB", open("/proc/self/status").read())[1]) >> 10

before = peak()
found = [column(results(open(path, "rb").read(), path), "error_code") for path in sys.argv[1:]]
print(json.dumps([found, peak() - before]))
"""
#: What comes before and after a gigabyte, and the errors of the records.
GIANTS = {
    "a.jsonl.gz": (b'{"id": "', b'"}\n{}\n', ["too_large", "missing_field"]),
    "a.csv.gz": (b"id,history\n1,", b"\n2,\n", ["too_large", "missing_field"]),
    "a.json.gz": (b'["', b'"]', ["too_large"]),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory in /proc")
def test_a_gigabyte_in_one_record(tmp_path, pytestconfig):
    for name, (before, after, _) in GIANTS.items():
        (tmp_path / name).write_bytes(gzip.compress(before) + MIB * 1025 + gzip.compress(after))
    command = [sys.executable, "-c", MEASURE, *(tmp_path / name for name in GIANTS)]
    found, mebibytes = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))
    assert found == [errors for *_, errors in GIANTS.values()]
    assert MAX_RECORD_BYTES >> 20 < mebibytes < 400


@pytest.mark.parametrize("over", [0, 1])
def test_the_size_limit_is_exact_and_the_record_is_cut_at_it(over):
    line = json.dumps({"history": [TURN], "note": ""})
    line = line.replace('""', f'"{"a" * (MAX_RECORD_BYTES - len(line) + over)}"')
    for data, name in (
        (f"{lines(games(1))}{line}\r\n{lines(games(1))}", "a.jsonl"),
        (f"[{lines(games(1))},{line},{lines(games(1))}]", "a.json"),
    ):
        rows = results(data, name)
        assert column(rows, "row", "count") == [(1, 36), (2, None if over else 36), (3, 36)]
        assert not over or rows[1]["record"] == line[:MAX_RECORD_BYTES]


def test_a_row_of_a_table_has_the_same_limit():
    table = pa.table({"history": [[TURN]] * 3, "note": ["", "a" * MAX_RECORD_BYTES, ""]})
    found = mmpipe.verify_table(table, rules="mastermind")
    assert found["error_code"].to_pylist() == [None, "too_large", None]


def test_the_most_examples():
    table = pa.table({"history": [[]] * 60})
    found = mmpipe.verify_table(table, rules="super-mastermind", examples=10_000)
    assert [len(examples) for examples in found["examples"]] == [10_000] * 60
    with pytest.raises(mmpipe.ConfigError, match="examples"):
        mmpipe.verify_table(table, rules="mastermind", examples=10_001)
