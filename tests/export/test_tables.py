"""A table's copy has the values, types and compression of its input, or the run is refused."""

import datetime
import decimal
import random
import struct
from base64 import b64encode
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from mmpipe import export as export_stage
from mmpipe.errors import ConfigError
from mmpipe.read.formats import arrow
from tests.job.runs import rows, run

EXPORT = "export={path: clean, rejects: rejects}"
GOOD, BAD = '[["AABB", 0, 0]]', "?"
SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}
LAST_DAY, FIRST_DAY = datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 0, 0, 0, 7)
CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
TEXTS, NUMBERS = ["", "é", "a text too long to lie in its view"], [0, 1, 86_000]
#: Types, each with some of its values.
LEAVES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 127]),
    (pa.uint32(), [0, 2**32 - 1]),
    (pa.uint64(), [0, 2**64 - 1]),
    (pa.int64(), [-(2**63), 2**53 + 1]),
    *((kind, [0.5, float("inf")]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, [b"\xff\0", b"ab"]) for kind in (pa.binary(), pa.binary_view(), pa.binary(2))),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    (pa.decimal128(4, 1), [decimal.Decimal("-999.9")]),
    (pa.decimal128(38, 2), [decimal.Decimal("1" * 20 + ".25")]),
    *((kind, NUMBERS) for kind in (pa.date32(), pa.time32("s"), pa.time64("ns"))),
    *((kind, NUMBERS) for kind in (pa.duration("ms"), pa.timestamp("s"))),
    (pa.timestamp("ns", "Asia/Tokyo"), [-1, 2**60 + 1]),
    (pa.timestamp("us"), [LAST_DAY, FIRST_DAY]),
]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path)


def random_type(rng, depth=2):
    """Return a type, and a function that draws one of its values."""
    if not depth or rng.random() < 0.5:
        kind, values = rng.choice(LEAVES)
        return kind, lambda: rng.choice([None, *values])
    (kind, draw), (other, draw_other) = random_type(rng, depth - 1), random_type(rng, depth - 1)
    nested, make = rng.choice(
        [
            (pa.list_(kind), lambda: [draw() for _ in range(rng.randrange(3))]),
            (pa.large_list(kind), lambda: [draw()]),
            (pa.struct({"a": kind, "b.c": other}), lambda: {"a": draw(), "b.c": draw_other()}),
            (pa.map_(pa.string(), kind), lambda: [("k", draw())]),
        ]
    )
    return nested, lambda: make() if rng.random() < 0.8 else None


def random_table(rng):
    histories = [GOOD, BAD, *rng.choices([GOOD, BAD], k=rng.randrange(30))]
    columns = {"history": histories, "key": pa.array([bytes(16)] * len(histories), pa.uuid())}
    for number in range(8):
        kind, draw = random_type(rng)
        columns[f"c {number}"] = pa.array([draw() for _ in histories], kind)
    return pa.table(columns, metadata={"note": "kept"})


def write_parquet(table, path, store_schema=True, **options):
    """Write groups of seven rows. The writer cannot slice nested views, so it is given none."""
    plain = pa.schema(map(arrow.without_views, table.schema))
    with pq.ParquetWriter(path, plain, store_schema=False, **options) as writer:
        for batch in table.to_batches(7):
            arrays = map(arrow._cast_leaves, batch.columns, plain.types)
            writer.write(pa.record_batch(list(arrays), schema=plain))
        if store_schema:
            writer.add_key_value_metadata({"ARROW:schema": b64encode(table.schema.serialize())})


def duckdb_view(path):
    types = [row[:2] for row in duckdb.sql(f"describe from '{path}'").fetchall()]
    return types, duckdb.sql(f"select columns(*)::varchar from '{path}'").fetchall()


def pyarrow_view(path):
    if path.suffix == ".feather":
        table = pyarrow.feather.read_table(path)
        return (table.schema, table.schema.metadata), table.to_pylist()
    file = pq.ParquetFile(path, coerce_int96_timestamp_unit="us")
    group, schema = file.metadata.row_group(0), file.schema_arrow
    codecs = [group.column(at).compression for at in range(group.num_columns)]
    groups = map(file.read_row_group, range(file.num_row_groups))
    return (str(schema), schema.metadata, codecs), [row for g in groups for row in g.to_pylist()]


def assert_divided(path, view):
    """Kept plus rejected is the input, and each has its types."""
    types, records = view(path)
    is_good = [GOOD in (each.values() if isinstance(each, dict) else each) for each in records]
    for side, wanted in (("clean", True), ("rejects", False)):
        views = list(map(view, sorted(Path(side).glob(f"{path.stem}.*"))))
        assert [each for each, _ in views] == [types] * len(views)
        expected = [each for each, good in zip(records, is_good, strict=True) if good == wanted]
        assert [each for _, found in views for each in found] == expected


def from_duckdb(value, histories=(GOOD, BAD)):
    rows = f"select unnest({list(histories)}) as history, {value} as odd"
    duckdb.sql(f"copy ({rows}) to 'in/a.parquet'")
    return Path("in/a.parquet")


@pytest.mark.parametrize("seed", range(2))
def test_kept_plus_rejected_is_the_input_whatever_its_schema(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(export_stage, "PIECE_BYTES", [1 << 30, 3000][seed])
    monkeypatch.setattr("mmpipe.read.formats.parquet._MOST_COPIED_ROWS", 3)
    for number in range(8):
        path, table = f"in/{number}.parquet", random_table(rng)
        options = {"use_compliant_nested_type": rng.random() < 0.5}
        options |= {"store_schema": rng.random() < 0.7, "store_decimal_as_integer": number > 5}
        write_parquet(table, path, **options)
        codecs = {leaf.path: rng.choice(CODECS) for leaf in pq.read_metadata(path).schema}
        write_parquet(table, path, compression=codecs, **options)
        pyarrow.feather.write_feather(table, f"in/f{number}.feather", chunksize=5)
    run(tmp_path, EXPORT, "cluster.shard_rows=7")
    for path in tmp_path.glob("in/*"):
        assert_divided(path, pyarrow_view)
        if path.suffix == ".parquet":
            assert_divided(path, duckdb_view)


def test_duckdbs_types_stay(tmp_path):
    values = (
        "'10:00:00+00'::timetz, uuid(), '{}'::json, 'a'::enum('a', 'b'), 1.5::decimal(4, 1), "
        "1.5::decimal(25, 1), 'POINT(1 2)'::geometry, 1::int, [1::bigint], map {1: 2}, now(), 1"
    )
    path = from_duckdb(values)
    run(tmp_path, EXPORT)
    assert_divided(path, duckdb_view)
    assert_divided(path, pyarrow_view)


@pytest.mark.parametrize(
    "value",
    [
        "interval 3 day",
        "[{'took': interval 3 day}]",
        "1::variant",
        "{'a': '10:00:00+00'::timetz, 'b': '10:00'::time}",
    ],
)
def test_a_type_that_arrow_lacks_is_refused_unless_the_file_stays_whole(tmp_path, value):
    from_duckdb(value)
    with pytest.raises(ConfigError, match=r"a\.parquet without changing column .odd"):
        run(tmp_path, EXPORT)
    assert not [*tmp_path.glob("*/_SUCCESS"), *tmp_path.glob("[cr]*/*.parquet")]
    path = from_duckdb(value, [GOOD, GOOD])
    run(tmp_path, EXPORT)
    assert Path("clean/a.parquet").read_bytes() == path.read_bytes()


def test_a_timestamp_with_only_its_old_annotation_is_refused(tmp_path):
    table = pa.table({"history": [GOOD, BAD], "at": pa.array([1, 2], pa.timestamp("us", "UTC"))})
    pq.write_table(table, path := tmp_path / "in" / "a.parquet", store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"\x4c\x8c", b"\x9c\x8c"))  # hides the logical type
    with pytest.raises(ConfigError, match=r"column .at., whose type TIMESTAMP_MICROS"):
        run(tmp_path, EXPORT)


def test_a_column_that_arrow_cannot_filter_is_named(tmp_path):
    table = pa.table({"history": [GOOD, BAD], "runs": pc.run_end_encode(pa.array([1, 1]))})
    pyarrow.feather.write_feather(table, "in/a.feather")
    with pytest.raises(ConfigError, match=r"column .runs"):
        run(tmp_path, EXPORT)


def test_sparks_timestamps_stay_in_the_copy_and_in_kept_fields(tmp_path):
    days = [LAST_DAY, FIRST_DAY, None]
    nested = {"meta": [{"n": 1, "at": [day]} for day in days]}
    nested["map"] = pa.array([[("k", day)] for day in days], pa.map_("string", pa.timestamp("us")))
    table = pa.table({"history": [GOOD, GOOD, BAD], "until": days, **nested})
    pq.write_table(table, "in/a.parquet", **SPARK)
    table = pa.table({"history": [GOOD, BAD], "until": pa.array([1, -1], pa.timestamp("ns"))})
    pq.write_table(table, "in/b.parquet", **SPARK)
    run(tmp_path, EXPORT, "output.keep=[until, 'meta.at[0]']")
    assert_divided(Path("in/a.parquet"), duckdb_view)
    assert_divided(Path("in/a.parquet"), pyarrow_view)
    assert pq.read_table("clean/b.parquet").equals(table[:1])
    kept = [list(row["extra"].values()) for row in rows(tmp_path / "out")]
    assert kept == [
        ["9999-12-31 00:00:00.000000000"] * 2,
        ["0001-01-01 00:00:00.000007000"] * 2,
        [None, None],
        ["1970-01-01 00:00:00.000000001", None],
        ["1969-12-31 23:59:59.999999999", None],
    ]


def test_timestamps_that_no_unit_holds_are_refused(tmp_path):
    table = pa.table({"history": [GOOD, BAD], "until": [LAST_DAY, FIRST_DAY]})
    plain = {"compression": "none", "write_statistics": False}
    pq.write_table(table, path := tmp_path / "in" / "a.parquet", **SPARK, **plain)
    path.write_bytes(path.read_bytes().replace(struct.pack("<q", 7000), struct.pack("<q", 7001)))
    run(tmp_path, "output.keep=[until]")
    assert rows(tmp_path / "out")[1]["extra"] == {"until": "0001-01-01 00:00:00.000007001"}
    with pytest.raises(ConfigError, match=r"column .until., as INT96"):
        run(tmp_path, EXPORT)


def test_categories_that_differ_between_row_groups_can_be_read(tmp_path):
    users = (pd.Categorical([f"{group}-{n}" for n in range(90)]) for group in range(3))
    frames = (pd.DataFrame({"history": [GOOD] * 89 + [BAD], "user": each}) for each in users)
    groups = list(map(pa.table, frames))
    with pq.ParquetWriter("in/a.parquet", groups[0].schema) as writer:
        for group in groups:
            writer.write_table(group)
    run(tmp_path, EXPORT)
    assert len(pd.read_parquet("clean/a.parquet")) == 267
    assert_divided(Path("in/a.parquet"), pyarrow_view)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_an_arrow_file_keeps_its_codec(tmp_path, new):
    table = pa.table({"history": [GOOD] * 99 + [BAD], "prompt": ["Play. " * 99] * 100})

    def stored(table, codec):
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=codec)
        with new(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        return sink.getvalue().to_pybytes()

    for codec in (None, "lz4", "zstd"):
        Path(f"in/{codec}.arrow").write_bytes(stored(table, codec))
    run(tmp_path, EXPORT)
    for codec in (None, "lz4", "zstd"):
        kept = table.filter(pc.field("history") == GOOD)
        assert Path(f"clean/{codec}.arrow").read_bytes() == stored(kept, codec)


def test_nested_views_and_lists_of_nulls_stay(tmp_path):
    kind = pa.list_(pa.struct({"text": pa.string_view(), "nulls": pa.list_(pa.null())}))
    cell = [{"text": TEXTS[-1], "nulls": [None] * 3}]
    table = pa.table({"history": [GOOD] * 3 + [BAD], "odd": pa.array([cell] * 4, kind)})
    write_parquet(table, "in/a.parquet")
    pyarrow.feather.write_feather(table, "in/b.feather")
    run(tmp_path, EXPORT)
    for path in tmp_path.glob("in/*"):
        assert_divided(path, pyarrow_view)
