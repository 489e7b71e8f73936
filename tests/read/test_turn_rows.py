"""Turn rows give the same games in every format, on both paths, however batches fall."""

import csv
import io
import json
import random

import numpy as np
import pyarrow as pa
import pytest

import mmpipe
from mmpipe.errors import Misunderstood
from mmpipe.read import streams, turn_rows
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import detect_format, read_batches, reader, survey
from mmpipe.read.projection import Projection
from mmpipe.results.verify import verify_batch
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


def surveyed(data, name):
    file, projection = io.BytesIO(data), Projection(spec_of())
    stored = detect_format(file, name, projection.input)
    return survey(reader(file, projection), stored, projection)[0]


def side_by_side(seed, count=40):
    """A log of games with ids as people type them, and each game's guesses, by its first row."""
    rng, rows, games = random.Random(seed), [], {}
    for at in range(3 * count):
        number, guess = at // 3 + rng.randrange(1 + 4 * seed), "".join(rng.choices("ABCDEF", k=4))
        spellings = [f"é {number}", f"e\u0301\xa0{number} ", f"é{number}\u200b"]
        if number == next(reversed(rows), [None])[0]:
            spellings += [None, " "]
        games.setdefault(number, []).append(guess)
        rows.append((number, turn(rng.choice(spellings), guess)))
    return [row for _, row in rows], list(games.values())


def guesses(found):
    return [[each["guess"] for each in row["history"]] for row in found]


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
    as_columns = sum(batch.columns(tree)[1].sum() for batch, _ in found)
    assert as_columns >= sum(row["verdict"] != "invalid" for row in fast) > 30
    assert sum(batch.sizes.sum() for batch, _ in found) == len(rows)


@pytest.mark.parametrize("name", SAVERS)
def test_a_games_row_is_its_first_line_or_its_number_in_a_sheet(name):
    data = SAVERS[name]([turn("a"), turn("a"), turn("b")])
    assert column(results(data, name), "row") == [1, 2 if name in ("a.csv", "a.xlsx") else 3]


@pytest.mark.parametrize("name", SAVERS)
def test_a_puzzle_of_one_turn_a_row(name):
    data = SAVERS[name]([{"guess": "AABB", "exact": 1, "misplaced": 2}] * 2)
    assert column(results(data, name, turn_rows=False), "row", "count") == [(1, 36), (2, 36)]
    with pytest.raises(Unreadable, match=r"input\.turn_rows to false"):
        results(data, name)


@pytest.mark.parametrize(
    ("field", "values", "error"),
    [
        ("secret", ["accc", "A C C C"], None),
        ("secret", ["accc", "ADDD"], "bad_field"),
        ("expected", ["TRUE", "feasible"], None),
        ("expected", ["TRUE", "false"], "bad_field"),
    ],
)
def test_a_games_rows_must_agree_in_meaning(field, values, error):
    rows = [turn("a", **{field: value}) for value in values]
    assert column(results(as_csv(rows), "a.csv"), "error_code") == [error]


@pytest.mark.parametrize("field", ["id", "turn"])
def test_a_misspelt_mapping_stops_the_run(field):
    with pytest.raises(Misunderstood, match=rf"fields\.{field} \('nope'\) finds nothing"):
        results(lines([turn("a")] * 2), fields={field: "nope"})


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


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(("seed", "size"), [(0, 3), (1, 3), (20, 7)])
def test_the_rows_of_an_id_are_one_game_wherever_they_lie(name, seed, size, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 700)
    monkeypatch.setattr(turn_rows, "BATCH_ROWS", 17)
    rows, games = side_by_side(seed)
    data = SAVERS[name](rows)
    assert surveyed(data, name).interleaved == bool(seed)
    found = [row for _, some in batches(data, name, size, spec_of()) for row in some]
    assert guesses(found) == games
    assert column(found, "row") == sorted(column(found, "row"))
    assert found == results(data, name, verify={"validation": "every-row"})


def test_a_callers_games_may_be_interleaved():
    rows, games = side_by_side(2)
    table = pa.Table.from_pylist(rows)
    views = table.set_column(0, "id", table["id"].cast(pa.string_view()))
    for frame in (rows, table, views, table.to_reader()):
        assert guesses(mmpipe.verify_table(frame, rules="mastermind").to_pylist()) == games
    with pytest.raises(Misunderstood, match="no two have the same id"):
        mmpipe.verify_table([turn(1), turn(2)], rules="mastermind")


@pytest.mark.parametrize("limit", ["INTERLEAVED_ROWS", "WAITING_ROWS", "WAITING_BYTES"])
def test_past_a_limit_interleaved_games_must_be_sorted(limit, monkeypatch):
    monkeypatch.setattr(turn_rows, f"MOST_{limit}", 4)
    with pytest.raises(Unreadable, match="sort the file by id"):
        results(lines(map(turn, "abbbbbba")))
    assert column(results(lines(map(turn, "aabbbbbb"))), "id") == ["a", "b"]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["g1", "g1", "G1", "g2"], [("g1", "bad_field"), ("g2", None)]),
        (["g1", "g2", "g1", "g1.", "g2"], [("g1", "bad_field"), ("g2", None)]),
        (["g1", "g2", "G1", "g2"], [("g1", "bad_field"), ("g2", None)]),
        (["a", "b", "b", "A"], [("a", None), ("b", None), ("A", None)]),
        ([None, None, "a"], [(None, "missing_field"), ("a", None)]),
        (["a", ["b"], "c"], [("a", "bad_field"), ("c", None)]),
    ],
)
def test_an_id_in_doubt_spoils_its_game(ids, expected):
    assert column(results(lines(map(turn, ids))), "id", "error_code") == expected


def test_ids_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(turn_rows, "xxh3_64_intdigest", len)
    assert column(results(lines(map(turn, "aabb"))), "id") == ["a", "b"]


def test_documents_that_the_mapping_reads_have_ids_of_their_own():
    text = lines({"code": code, "turns": [turn(1), turn(1)]} for code in ("ACCC", "ADDD"))
    settings = {"records": "turns", "fields": {"secret": "_document.code"}}
    with pytest.raises(Misunderstood, match=r"document 1 and document 2.*id_scope"):
        results(text, **settings)
    assert column(results(text, id_scope="file", **settings), "secret") == ["ACCC", "ADDD"]


@pytest.mark.parametrize("name", SAVERS)
def test_an_id_that_numbers_the_turns_of_other_games_is_noticed(name):
    data = SAVERS[name]([turn(number, game_id=game) for game in "ab" for number in (1, 2)])
    assert ["input.fields.id" in error for error in column(results(data, name), "error")] == [1, 1]
    assert column(results(data, name, fields={"id": "game_id"}), "count") == [256, 256]
    data = SAVERS[name]([turn(1, game_id="a")] * 2)
    assert column(results(data, name), "count") == [256]
