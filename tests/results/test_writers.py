import io
import json
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmpipe import Result
from mmpipe.columnar import to_json
from mmpipe.columnar.to_json import json_text
from mmpipe.results.result import result_schema
from mmpipe.results.verify import verify_file
from mmpipe.results.writers import print_results, table_writer
from tests.read.helpers import column, games, lines, results, spec_of

COLOURS = {"length": 2, "alphabet": ["red", 'a"b', "é"], "feedback": "common"}
ODD = [
    {"id": '"\\\x1b\x85\u2028é', "history": [["AABB", 9, 0]]},
    {"history": [["red é", 1]], "secret": "é é", "rules": COLOURS},
    {"history": [["crane", "GGGG-"]], "rules": "wordle"},
    {"history": [["ABCD", 3, 1]]},
    7,
]
DATA = lines([*games(70), *ODD]).encode()
RECIPE = spec_of(keep=["secret"], verify={"explain": True})


def written(format, data=DATA):
    sink = io.BytesIO()
    with table_writer(format, sink, result_schema(RECIPE)) as write:
        for verified in verify_file(io.BytesIO(data), "a.jsonl", RECIPE):
            write(verified.table)
    return sink.getvalue()


def test_both_formats_hold_every_column_and_the_same_values():
    table = pq.read_table(io.BytesIO(written("parquet")))
    assert table.schema == result_schema(RECIPE)
    assert table.column_names == list(Result.model_fields)[: table.num_columns]
    assert table.column_names[-1] == "explanation"
    assert list(map(json.loads, written("jsonl").decode().splitlines())) == table.to_pylist()


def test_no_rows_make_a_valid_part():
    assert written("jsonl", b"") == b""
    assert pq.read_table(io.BytesIO(written("parquet", b""))).schema == result_schema(RECIPE)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_results_are_valid_input(format):
    names = ("id", "verdict", "count", "examples", "history", "secret", "secret_ok", "rules")
    again = results(written(format), f"part.{format}", rules=None)
    assert column(again, *names) == column(results(DATA), *names)


@pytest.mark.parametrize(("is_terminal", "rows", "size"), [(True, 1, 400), (False, 50, 1012)])
def test_a_terminal_gets_one_of_many_like_faults(capsys, monkeypatch, is_terminal, rows, size):
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    data = io.BytesIO(lines([{"text": "x" * 1000}] * 50).encode())
    print_results(next(verify_file(data, "a.jsonl", RECIPE)).table)
    out, err = capsys.readouterr()
    assert [len(json.loads(line)["record"]) for line in out.splitlines()] == [size] * rows
    assert ("and 49 more like it" in err) == is_terminal


def nullable(values):
    return st.none() | values


TEXTS = nullable(st.text())
ITEM = st.fixed_dictionaries(
    {"a": TEXTS, 'b"': nullable(st.integers(-5, 12)), "c": nullable(st.booleans())}
)


@given(st.lists(nullable(st.lists(nullable(ITEM), max_size=3)), max_size=6), st.integers(0, 2))
def test_json_text_reads_back(values, skipped):
    kind = pa.list_(pa.struct({"a": pa.string(), 'b"': pa.int16(), "c": pa.bool_()}))
    texts = json_text(pa.array(values, kind)[skipped:]).to_pylist()
    assert list(map(json.loads, texts)) == values[skipped:]


@given(st.integers(0, 3), st.integers(0, 2), st.data())
def test_json_text_of_rows_with_one_layout(width, skipped, data):
    row = {"a": st.text("xy", min_size=width, max_size=width), "é": st.integers(0, 9)}
    values = data.draw(st.lists(st.fixed_dictionaries(row), max_size=6))
    rows = pa.array(values, pa.struct({"a": pa.string(), "é": pa.int16()}))[skipped:]
    with patch.object(to_json, "_join_fixed_width", wraps=to_json._join_fixed_width) as fast:
        assert list(map(json.loads, json_text(rows).to_pylist())) == values[skipped:]
    assert fast.called == bool(width and len(rows))
