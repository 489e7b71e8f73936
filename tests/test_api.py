import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mmpipe
from mmpipe.api import VerifyKeys
from mmpipe.config.sections import VerifyConfig
from tests.read.helpers import TURN, column, games

RECORDS = [*games(2), {"id": "none", "history": None, "secret": None}]


def test_the_public_names():
    assert dir(mmpipe) == [
        *("BestGuess", "ConfigError", "Error", "Game", "Grade", "LockedError", "Result"),
        *("RunError", "Summary", "Turn", "__version__", "run", "score", "verify", "verify_table"),
    ]
    functions = (mmpipe.verify, mmpipe.verify_table, mmpipe.score, mmpipe.run)
    assert [list(inspect.signature(function).parameters) for function in functions] == [
        ["history", "rules", "secret", "keys"],
        ["table", "rules", "input", "keys"],
        ["secret", "guess", "rules"],
        ["config", "client", "fresh"],
    ]
    keys = ["examples", "count", "explain", "play", "duplicates", "budget_seconds", "validation"]
    assert list(VerifyKeys.__annotations__) == list(VerifyConfig.model_fields) == keys


@pytest.mark.parametrize("kind", [mmpipe.ConfigError, mmpipe.RunError, mmpipe.LockedError])
def test_one_family_of_exceptions_that_pickle(kind):
    error = pickle.loads(pickle.dumps(kind("why")))
    assert (type(error), str(error), isinstance(error, mmpipe.Error)) == (kind, "why", True)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mmpipe.verify([], rules="chess"),
        lambda: mmpipe.verify([], rules=None),
        lambda: mmpipe.verify([], rules="mastermind", example=1),
        lambda: mmpipe.verify([], rules="mastermind", budget_seconds=0),
        lambda: mmpipe.verify_table("games.parquet", rules="mastermind"),
        lambda: mmpipe.verify_table(pl.Series([1]), rules="mastermind"),
        lambda: mmpipe.score("ABC", "ABCD", rules="mastermind"),
        lambda: mmpipe.run("nowhere.yaml"),
    ],
)
def test_a_wrong_call_is_a_config_error(call):
    with pytest.raises(mmpipe.ConfigError):
        call()


def test_the_six_digit_puzzles():
    found = mmpipe.verify({175286: 2, 293416: 3, 654321: 0}, rules="six-digit")
    assert (found.verdict, found.count, found.examples[0]) == ("feasible", 330, "013486")
    none = mmpipe.verify({123456: 4, 345678: 4, 567890: 4}, rules="six-digit")
    assert (none.verdict, none.count, none.unique, none.examples) == ("infeasible", 0, False, [])


def test_counting_no_further_than_two():
    found = mmpipe.verify([TURN], rules="mastermind", count="unique")
    assert (found.count, found.count_exact, found.unique, len(found.examples)) == (
        2,
        False,
        False,
        3,
    )


def test_a_history_may_hold_turns_and_arrays():
    turn = mmpipe.score(np.array([0, 2, 1, 4]), 123, rules="bulls-and-cows")
    assert mmpipe.verify([turn], rules="bulls-and-cows").count == 216
    assert mmpipe.verify(np.array([[123, 1, 2]]), rules="bulls-and-cows").count == 216


@pytest.mark.parametrize(
    "frame",
    [
        pa.RecordBatch.from_pylist(RECORDS),
        pa.concat_tables([pa.Table.from_pylist(RECORDS).slice(at, 1) for at in range(3)]),
        pd.DataFrame(RECORDS),
        pd.DataFrame(RECORDS).set_index("id"),
        pa.Table.from_pylist(RECORDS).to_pandas(),
        pa.Table.from_pylist(RECORDS).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame(RECORDS),
        RECORDS,
    ],
    ids=range(8),
)
def test_any_frame_gives_the_same_table(frame):
    expected = mmpipe.verify_table(pa.Table.from_pylist(RECORDS), rules="mastermind")
    assert column(expected.to_pylist(), "row", "count") == [(1, 36), (2, 36), (3, None)]
    found = mmpipe.verify_table(frame, rules="mastermind")
    assert found.drop_columns("record") == expected.drop_columns("record")


def test_pandas_cells_that_arrow_would_refuse_or_reorder():
    histories = [[("AABB", 1, 2)], {"FFFF": "", "AABB": "o"}, {"AABB": "o", "FFFF": ""}, 7]
    rows = mmpipe.verify_table(pd.DataFrame({"history": histories}), rules="mastermind").to_pylist()
    assert [row["history"] and row["history"][0]["guess"] for row in rows] == [
        *("AABB", "FFFF", "AABB", None)
    ]


def test_an_empty_table_has_the_columns():
    table = pa.Table.from_pylist(RECORDS)
    assert mmpipe.verify_table(table[:0]).schema == mmpipe.verify_table(table).schema


def test_a_table_of_chats_is_graded_with_a_configs_mapping():
    def chat(*texts):
        return [{"content": text} for text in texts]

    rollouts = [
        {"n": 7, "messages": chat("Guess: ABCD", "4 exact, 0 misplaced"), "final": "ABCD"},
        {"n": 8, "messages": chat("Guess: AAAA", "0 exact, 0 misplaced"), "final": "ABBB"},
    ]
    mapping = {
        "fields": {"id": "n", "history": "join(' ', messages[].content)", "answer": "final"},
        "pattern": r"Guess: (?P<guess>\w+) (?P<exact>\d) exact, (?P<misplaced>\d) misplaced",
    }
    for table in (rollouts, pa.Table.from_pylist(rollouts)):
        first, second = mmpipe.verify_table(
            table, "mastermind", input=mapping, play="best"
        ).to_pylist()
        assert (first["id"], first["won"], first["answer_verdict"]) == ("7", True, "right")
        assert (second["count"], second["answer_verdict"]) == (625, "wrong")
        assert second["expected_bits"] < second["best_bits"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"path": "games.csv"}, "input.path is only for files"),
        ({"records": "games"}, "input.records is only for files"),
        ({"feilds": {}}, "did you mean 'fields'"),
        ({"fields": {"key": "k"}}, "input.fields.key needs input.fields.options"),
        ("fields", "must be a mapping"),
    ],
)
def test_a_table_refuses_a_mapping_that_it_cannot_apply(mapping, message):
    with pytest.raises(mmpipe.ConfigError, match=message):
        mmpipe.verify_table([{"history": []}], "mastermind", input=mapping)
