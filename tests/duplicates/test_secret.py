"""`verify.duplicates: secret`."""

import json

import pyarrow as pa
import pytest

import mmpipe
from mmpipe.errors import ConfigError
from tests.cli.commands import mmpipe as command
from tests.report.runs import page_of, run

SECRET = "verify.duplicates=secret"
MISS, WIN = (
    {"guess": g, "exact": e, "misplaced": m} for g, e, m in [("AABB", 1, 1), ("ABCD", 4, 0)]
)
GIVEN, WON, LOST = (
    {"history": [MISS], "secret": "ABCD"},
    {"history": [MISS, WIN]},
    {"history": [MISS]},
)
OTHER = {"history": [MISS], "secret": "ABCE"}


@pytest.mark.parametrize("validation", ["fast", "every-row"])
@pytest.mark.parametrize("drop", [False, True])
def test_a_given_secret_and_a_winning_guess_have_one_key(tmp_path, validation, drop):
    same = [GIVEN, WON, {"history": [WIN]}, {"history": [WIN, MISS]}, GIVEN | {"history": []}]
    different = [OTHER, GIVEN | {"rules": {"alphabet": "ABCDEFG"}}, WON | {"secret": "FFFF"}]
    settings = f"verify.validation={validation}", f"input.drop_winning_turn={drop}"
    records = [LOST, *same, *different]
    summary = run(tmp_path, records, SECRET, "output.format=jsonl", *settings)
    (part,) = (tmp_path / "out").glob("part-*")
    lost, *keys = (json.loads(line)["puzzle_key"] for line in part.read_text().splitlines())
    assert lost is None
    assert set(keys[:5]) == {keys[0]}
    assert len(set(keys) - {None}) == 4
    assert (summary.duplicate, summary.keyless) == (4, 1)
    assert "1 of 9 valid records could not be checked" in summary.warnings[-1]


def test_a_stored_key_is_that_of_a_puzzle_with_no_turns():
    def key(record, level):
        table = pa.Table.from_pylist([record])
        return mmpipe.verify_table(table, "mastermind", duplicates=level)["puzzle_key"][0].as_py()

    assert key(WON, "secret") == key(GIVEN | {"history": []}, "exact") != key(WON, "exact")


def test_a_leak_trips_the_gate_is_worded_and_is_left_out_of_the_export(tmp_path):
    files = {"train.jsonl": [GIVEN, OTHER, OTHER], "test.jsonl": [WON]}
    assert run(tmp_path, files).leak == 0
    export = f"export.path={tmp_path}/clean", "export.drop=[duplicate, leak]"
    summary = run(tmp_path, files, SECRET, *export)
    assert summary.leaks == {"train": {"test": 1}, "test": {"train": 1}}
    assert [tripped.gate for tripped in summary.tripped] == ["leak"]
    assert json.loads((tmp_path / "clean/train.jsonl").read_text()) == OTHER
    shown = command("show", tmp_path / "out", "--where", "leak").stdout
    for text in (shown, page_of(tmp_path)):
        assert "the same secret as a record of a smaller split" in text


def test_a_dataset_with_no_secret_cannot_pass_unchecked(tmp_path):
    with pytest.raises(ConfigError, match=r"nothing to compare.*input\.fields\.secret"):
        run(tmp_path, [LOST, LOST], SECRET)
    assert not (tmp_path / "out/_SUCCESS").exists()
