"""Turn rows give the same games in every format, on both paths, however batches fall."""

import csv
import io
import json
import random

import numpy as np
import pyarrow as pa
import pytest

import mmpipe
from mmpipe.read.batch import Unreadable
from mmpipe.read.detect import detect_format
from mmpipe.read.files import read_batches
from mmpipe.read.projection import Projection
from mmpipe.results.batches import verify_batch
from mmpipe.validate.mapping import Mapper
from tests.read.helpers import arrow, column, lines, parquet, results, spec_of, workbook


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


SAVERS = {
    "a.jsonl": lambda rows: lines(rows).encode(),
    "a.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "a.csv": as_csv,
    "a.parquet": lambda rows: parquet(pa.Table.from_pylist(rows), row_group_size=7),
    "a.arrow": lambda rows: arrow(rows, pa.ipc.new_stream),
    "a.xlsx": lambda rows: workbook(S=[list(rows[0]), *(list(row.values()) for row in rows)]),
}
COMPARED = ("id", "verdict", "count", "history", "secret", "error_code", "extra")


def turn(id, guess="AABB", **more):
    return {"id": id, "guess": guess, "exact": 1, "misplaced": 0} | more


def random_rows(seed):
    """Games of which about one in four has a fault."""
    rng, rows = random.Random(seed), []
    for game in range(60):
        for step in rng.sample(range(8, 13), rng.randint(1, 5)):
            guess = "".join(rng.choices("ABCDEF", k=4))
            secret, tag = rng.choice([None, "ABAC"]), rng.choice([None, "x", "y"])
            row = turn(f"g{game}", guess, step=step, secret=secret, tag=tag)
            odd = [{"id": None}, {"id": "g0"}, {"secret": "FFFF"}, {"guess": "?"}, {"step": None}]
            rows.append(row | (rng.choice(odd) if rng.random() < 0.1 else {}))
    return rows


def batches(data, name, size, spec):
    file, mapper = io.BytesIO(data), Mapper(spec, name)
    file_format = detect_format(file, name, spec.input)
    for batch in read_batches(file, file_format, mapper.projection, None, size):
        assert len(batch) <= size
        yield batch, verify_batch(batch, mapper, spec, name).table.to_pylist()


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(("seed", "size"), [(0, 2), (1, 9), (2, 1000)])
def test_the_columns_agree_with_the_model(name, seed, size):
    rows, settings = random_rows(seed), {"fields": {"turn": "step"}, "keep": ["tag"]}
    data, spec = SAVERS[name](rows), spec_of(**settings)
    found = list(batches(data, name, size, spec))
    fast = [row for _, some in found for row in some]
    assert fast == results(data, name, verify={"validation": "every-row"}, **settings)
    assert column(fast, *COMPARED) == column(results(lines(rows), **settings), *COMPARED)
    tree = Projection(spec).tree
    as_columns = sum(len(at) for batch, _ in found for at, _ in batch.tables(tree))
    assert as_columns >= sum(row["verdict"] != "invalid" for row in fast) > 30
    assert sum(batch.sizes.sum() for batch, _ in found) == len(rows)


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_of_turn_rows_is_never_cut(name):
    data = SAVERS[name]([turn("a"), turn("a"), turn("b")])
    assert detect_format(io.BytesIO(data), name, spec_of().input).splits is None
    assert column(results(data, name), "row") == [1, 2 if name in ("a.csv", "a.xlsx") else 3]


@pytest.mark.parametrize("name", SAVERS)
def test_a_puzzle_of_one_turn_a_row(name):
    data = SAVERS[name]([{"guess": "AABB", "exact": 1, "misplaced": 2}] * 2)
    assert column(results(data, name, turn_rows=False), "row", "count") == [(1, 36), (2, 36)]
    with pytest.raises(Unreadable, match=r"input\.turn_rows to false"):
        results(data, name)


def test_a_cut_line_spoils_the_game_that_it_names():
    text = lines([turn("a")]) + '{"id": "b", "gue\n' + lines([turn("b"), turn("c")])
    rows = results(text)
    assert column(rows, "id", "error_code") == [("a", None), ("b", "malformed"), ("c", None)]
    assert rows[1]["error"].startswith("line 2: ")
    assert rows[1]["record"] == "\n".join(text.split("\n")[1:3])


def test_a_game_of_far_too_many_rows_is_refused_whole():
    data = lines([*[turn("a")] * 3000, turn("b")]).encode()
    found = list(batches(data, "a.jsonl", 200, spec_of()))
    assert [row["error_code"] for _, rows in found for row in rows] == ["too_large", None]
    assert np.concatenate([batch.sizes for batch, _ in found]).tolist() == [3000, 1]


def test_an_id_may_be_computed_or_be_the_file():
    rows = [turn(1, run="x"), turn(1, run="x"), turn(1, run="y")]
    joined = results(lines(rows), fields={"id": "join('-', [run, to_string(id)])"})
    assert [(row["id"], len(row["history"])) for row in joined] == [("x-1", 2), ("y-1", 1)]
    (whole,) = results(lines(rows), fields={"id": "_source"})
    assert (whole["id"], len(whole["history"])) == ("games.jsonl", 3)


def test_a_record_with_a_history_is_no_turn_row():
    data = lines([{"id": 1, "guess": "FFFF", "history": []}] * 2)
    assert column(results(data), "count") == [1296, 1296]


def test_a_callers_table_may_hold_turn_rows():
    rows = [turn("a"), turn("a", "CCDD"), turn("b")]
    for frame in (rows, pa.Table.from_pylist(rows)):
        found = mmpipe.verify_table(frame, rules="mastermind").to_pylist()
        assert column(found, "id", "count") == column(results(lines(rows)), "id", "count")
