"""Results open in the tools that people read them with, as the reference says."""

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import mmpipe

ERRORS = [None] * 299 + ["bad_guess"]  # a reader that guesses types sees only nulls at first


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    turns = [[{"guess": guess, "exact": 0, "misplaced": 0}] for guess in ["AABB"] * 299 + ["?"]]
    games = pd.DataFrame({"player": ["ann"] * 299 + ["bob"], "history": turns})
    games.to_parquet(folder / "games.parquet", row_group_size=100)
    job = {
        "input": {"path": folder / "games.parquet"},
        "rules": "mastermind",
        "cluster": {"shard_rows": 100},
    }
    for format in ("parquet", "jsonl"):
        output = {"path": folder / format, "format": format}
        assert mmpipe.run(job | {"output": output}).shards.total == 3
    return folder


def errors(frame):
    return [code if isinstance(code, str) else None for code in frame["error_code"]]


def test_parquet(folder):
    parts = str(folder / "parquet/part-*")
    assert pq.read_table(folder / "parquet")["error_code"].to_pylist() == ERRORS
    assert errors(pd.read_parquet(folder / "parquet")) == ERRORS
    assert errors(pl.read_parquet(parts)) == ERRORS
    assert errors(dd.read_parquet(parts).compute()) == ERRORS
    assert errors(duckdb.read_parquet(parts).df()) == ERRORS


def test_json_lines_given_their_types(folder):
    parts, empty = str(folder / "jsonl/part-*"), mmpipe.verify_table([])
    table = ds.dataset(folder / "jsonl", format="json", schema=empty.schema).to_table()
    assert table == pq.read_table(folder / "parquet")
    assert errors(pl.read_ndjson(parts, schema=pl.from_arrow(empty).schema)) == ERRORS
    assert errors(duckdb.read_json(parts, columns={"error_code": "varchar"}).df()) == ERRORS


def test_source_and_row_join_a_result_to_its_record(folder):
    joined = duckdb.sql(f"""
        select game.player, result.verdict, count(*)
        from read_parquet('{folder}/*.parquet', filename = true, file_row_number = true) game
        join '{folder}/parquet/part-*.parquet' result
          on game.filename = '{folder}/' || result.source and game.file_row_number + 1 = result.row
        group by all order by all""")
    assert joined.fetchall() == [("ann", "feasible", 299), ("bob", "invalid", 1)]
