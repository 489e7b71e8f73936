import datetime
import io
import json
from decimal import Decimal
from itertools import pairwise

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmpipe
from mmpipe.read.batch import BATCH_BYTES, BATCH_ROWS, Span, Unreadable
from mmpipe.read.files import detect_format, read_batches
from mmpipe.read.projection import Projection
from mmpipe.results.verify import verify_file
from tests.read.helpers import TURN, column, games, parquet, results, spec_of

WRITES_VIEWS = pytest.mark.skipif(pa.cpp_version_info.major < 27, reason="cannot write list views")


@pytest.mark.parametrize(
    ("text", "number", "list_of"),
    [
        (pa.large_string(), pa.uint8(), pa.large_list),
        pytest.param(pa.string_view(), pa.float32(), pa.list_view, marks=WRITES_VIEWS),
        pytest.param(
            pa.dictionary(pa.int8(), pa.string()),
            pa.uint64(),
            pa.large_list_view,
            marks=WRITES_VIEWS,
        ),
        (pa.binary(), pa.decimal128(5, 2), pa.list_),
        (pa.string(), pa.float16(), lambda item: pa.list_(item, 1)),
        (pa.string(), pa.int8(), pa.list_),
    ],
)
def test_any_types(text, number, list_of):
    def numbers(value):
        return pa.array([float(value)] * 3).cast(number)

    def texts(values):
        return pa.array(values).cast(text)

    # Arrow cannot write views inside a list.
    guesses = pa.array(["AABB"] * 3) if text == pa.string_view() else texts(["AABB"] * 3)
    turns = pa.StructArray.from_arrays([guesses, numbers(1), numbers(2)], list(TURN))
    kind = list_of(turns.type)
    if "view" in str(kind)[:15]:
        maker = pa.LargeListViewArray if "large" in str(kind)[:5] else pa.ListViewArray
        history = maker.from_arrays([0, 1, 2], [1, 1, 1], turns)
    else:
        history = pa.FixedSizeListArray.from_arrays(turns, 1).cast(kind)
    secrets = texts(["ABAC", None, "AB"])
    table = pa.table({"id": texts(["a", "b", "c"]), "history": history, "secret": secrets})
    expected = [("a", 36, True), ("b", 36, None), ("c", None, None)]
    for rows in (
        results(parquet(table), "a.parquet"),
        mmpipe.verify_table(table, rules="mastermind").to_pylist(),
    ):
        assert column(rows, "id", "count", "secret_ok") == expected
        assert rows[2]["error_code"] == "bad_secret"


def test_integer_codes_get_their_zeros_back_and_a_map_is_a_history():
    history = pa.array([[(13486, 6)]], pa.map_(pa.int64(), pa.int64()))
    table = pa.table({"history": history, "secret": [13486], "id": [Decimal(7)]})
    rows = results(parquet(table), "a.parquet", rules="six-digit")
    assert column(rows, "id", "examples", "secret") == [("7", ["013486"], "013486")]


def test_a_float32_too_coarse_for_its_code_is_refused():
    table = pa.table({"history": [[]] * 2, "secret": pa.array([123456789.0, 7.0], pa.float32())})
    rows = results(parquet(table), "a.parquet", rules="{preset: number-mind, length: 9}")
    assert column(rows, "error_code", "secret") == [("bad_secret", None), (None, "000000007")]


@pytest.mark.parametrize("index", [pd.RangeIndex(10, 16, 2), pd.Index([10, 12, 14])])
def test_an_index_is_a_field(index):
    frame = pd.DataFrame({"history": [[TURN]] * 3}, index=index.rename("id"))
    assert column(results(frame.to_parquet(), "a.parquet", span=Span(1, 3)), "id") == ["12", "14"]


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_any_spans_give_each_row_once(group_rows):
    data = parquet(pa.Table.from_pylist(games(50)), row_group_size=group_rows)
    spans = [Span(*ends) for ends in pairwise([0, 1, 7, 20, 21, 50])]
    rows = [row for span in spans for row in results(data, "a.parquet", span=span)]
    assert column(rows, "row", "id") == [(n + 1, f"g{n}") for n in range(50)]


def test_hive_folders_are_fields():
    data = parquet(pa.table({"history": [[TURN], None]}))
    name = "rules=mastermind/level=very%20hard/0.parquet"
    rows = results(data, name, rules=None, keep=["level"])
    assert column(rows, "count", "extra") == [(n, {"level": "very hard"}) for n in (36, None)]


def test_odd_values_cost_only_their_row():
    ids = pa.array([b"a", b"\xff"]).view(pa.string())
    table = pa.table({"id": ids, "history": [[TURN]] * 2, "at": [datetime.date(2024, 1, 2)] * 2})
    rows = results(parquet(table), "a.parquet", keep=["at"])
    assert column(rows, "count", "error_code") == [(36, None), (None, "malformed")]
    assert rows[0]["extra"] == {"at": "2024-01-02"}
    assert "AABB" in rows[1]["record"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-20], "damaged or truncated parquet"),
        (lambda data: data[:4] + bytes(60) + data[64:], "damaged or truncated parquet"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"PK\x03\x04" + data, "zip archive"),
    ],
)
def test_a_damaged_file_is_unreadable(damage, message):
    with pytest.raises(Unreadable, match=message):
        results(damage(parquet(pa.Table.from_pylist(games(50)))), "a.parquet")


def batches(data, **settings):
    spec, file = spec_of(**settings), io.BytesIO(data)
    found = detect_format(file, "a.parquet", spec.input)
    return list(read_batches(file, found, Projection(spec), None, BATCH_ROWS))


def test_only_wanted_columns_are_read_yet_an_invalid_record_is_whole():
    turns = [[TURN | {"thought": f"t{n}", "guess": "AABB" if n % 9 else "?"}] for n in range(50)]
    table = pa.table({"a.b": range(50), "history": turns, "meta": [{"x": 1, "y": 2}] * 50})
    data = parquet(table, row_group_size=7)
    (batch,) = batches(data, keep=["meta.y"])
    read = pa.table(batch.columns(None)[0])
    assert read.to_pylist()[1] == {"history": [TURN], "meta": {"y": 2}}
    records = [json.loads(row["record"]) for row in results(data, "a.parquet") if row["record"]]
    assert records == table.to_pylist()[::9]


@pytest.mark.parametrize("first", [0, 100], ids=["throughout", "after short ones"])
def test_a_repeated_prompt_counts_at_its_decoded_size(first):
    choices = pa.array([0] * first + [1] * (3000 - first), pa.int32())
    prompt = pa.DictionaryArray.from_arrays(choices, ["", "x" * 20_000])
    table = pa.table({"history": [[TURN]] * 3000, "prompt": prompt})
    found = batches(parquet(table, store_schema=False), keep=["prompt"])
    assert sum(map(len, found)) == 3000
    assert max(map(len, found)) * 20_000 <= BATCH_BYTES


def test_a_map_is_an_object_on_both_paths():
    kind = pa.map_(pa.string(), pa.string())
    meta = pa.array([[("answer", "ABAC"), ("x", "y")], [], None], kind)
    data = parquet(pa.table({"history": [[TURN]] * 3, "meta": meta}))
    rows = results(data, "a.parquet", fields={"secret": "meta.answer"})
    assert column(rows, "secret") == ["ABAC", None, None]
    assert results(data, "a.parquet", keep=["meta"])[0]["extra"] == {
        "meta": '{"answer": "ABAC", "x": "y"}'
    }
    twice = pa.array([[("answer", "ABAC"), ("answer", "FFFF")]], kind)
    data = parquet(pa.table({"history": [[TURN]], "meta": twice}))
    assert "twice" in results(data, "a.parquet", fields={"secret": "meta.answer"})[0]["error"]


def test_rows_are_counted_by_their_groups_and_not_by_the_footer():
    data = parquet(pa.Table.from_pylist(games(5)), row_group_size=2)
    total = b"\x16\x0a\x19\x3c"  # in Thrift: num_rows is 5, and a list of 3 groups follows
    assert data.count(total) == 1
    for short in (b"\x00", b"\x06"):
        rows = results(data.replace(total, total[:1] + short + total[2:]), "a.parquet")
        assert column(rows, "id") == [f"g{number}" for number in range(5)]


def test_long_unread_columns_keep_batches_small_as_invalid_records_hold_them():
    prompt = pa.array(["Think. " * 3000]).dictionary_encode().take([0] * 10_000)
    table = pa.table({"history": [[TURN]] * 10_000, "prompt": prompt})
    pq.write_table(table, file := io.BytesIO(), store_schema=False)
    sizes = [len(batch.table) for batch in verify_file(file, "a.parquet", spec_of())]
    assert sum(sizes) == 10_000
    assert max(sizes) * 21_000 <= 3 * BATCH_BYTES
