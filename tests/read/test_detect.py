import gzip
import io
import json

import pyarrow as pa
import pytest

from mmpipe.config.input import InputConfig
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import detect_format
from tests.read.helpers import arrow, games, lines, parquet, results, workbook

LINES = lines(games(3))
TURNS_ON_LINES = (
    '{"history": [\n' + ",\n".join(['{"guess": "AABB", "feedback": "o"}'] * 3000) + "]}"
)


def detected(data, name):
    data = data.encode() if isinstance(data, str) else data
    return detect_format(io.BytesIO(data), name, InputConfig()).name


@pytest.mark.parametrize(
    ("data", "name", "expected"),
    [
        ("[2024-01-02 10:00] started\n" + LINES, "a.jsonl", "jsonl"),
        ("started\n" + LINES, "stdin", "jsonl"),
        ('{"history": [\n' + LINES, "a.jsonl", "jsonl"),
        ('{"history": [\n' + lines(games(1)), "a.jsonl", "jsonl"),
        (TURNS_ON_LINES, "a.jsonl", "json"),
        ("[\n" + lines(games(1)), "a.jsonl", "json"),
        ("Games\nid;history\n", "a.txt", "csv"),
        (parquet(pa.Table.from_pylist(games(1))), "stdin", "parquet"),
        (arrow(games(1), pa.ipc.new_file), "stdin", "arrow"),
        (workbook(S=[]), "stdin", "xlsx"),
        (LINES, "unpacked.jsonl.gz", "jsonl"),
    ],
    ids=range(11),
)
def test_content_decides(data, name, expected):
    assert detected(data, name) == expected


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.xlsx", "a.csv.zst", "a.json.xz"])
def test_a_binary_file_of_no_bytes_is_a_failed_write(name):
    with pytest.raises(Unreadable, match="no bytes"):
        detected(b"", name)


def test_compressed_emptiness_is_no_failure():
    assert results(gzip.compress(b""), "a.jsonl.gz") == []


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_cut_arrow_file_is_damaged(new):
    with pytest.raises(Unreadable, match="damaged or truncated arrow"):
        results(arrow(games(50), new)[:-100], "a.arrow")


def test_a_declared_format_is_taken_at_its_word():
    rows = results(json.dumps(games(2)), "a.json", format="jsonl")
    assert [row["error_code"] for row in rows] == ["malformed"]
