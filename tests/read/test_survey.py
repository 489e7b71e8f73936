"""A record's fields are found in any case, and the secret and turn number under other names."""

import io

import pytest

import mmpipe
from mmpipe.read.files import SAMPLED_ROWS
from mmpipe.read.projection import Notes
from mmpipe.results.verify import verify_file
from tests.read.formats.test_csv import saved
from tests.read.helpers import column, results, spec_of, workbook
from tests.read.test_turn_rows import SAVERS, guesses, turn

HISTORY = '[["AABB", 1, 0]]'  # ACCC fits, and FFFF does not


def both_ways(rows, name="a.jsonl", **settings):
    """Return the results, which both paths agree on, the notes, and the slow path's share."""
    data, notes = SAVERS[name](rows), Notes()
    found = list(verify_file(io.BytesIO(data), name, spec_of(**settings), notes=notes))
    fast = [row for each in found for row in each.table.to_pylist()]
    assert fast == results(data, name, verify={"validation": "every-row"}, **settings)
    return fast, notes, sum(each.observations.slow_path for each in found)


def puzzle(**fields):
    return {"history": HISTORY} | fields


@pytest.mark.parametrize("name", SAVERS)
def test_a_records_own_fields_match_in_any_case(name):
    row = {
        "ID": "a",
        "History": HISTORY,
        "SECRET": "FFFF",
        "Expected": "true",
        "Rules": "mastermind",
    }
    found, _, slow = both_ways([row], name, rules=None)
    plain = {key.lower(): value for key, value in row.items()}
    assert found == both_ways([plain], name, rules=None)[0]
    assert (column(found, "id", "secret_ok", "expected_ok"), slow) == ([("a", False, True)], 0)


@pytest.mark.parametrize("name", SAVERS)
def test_so_do_those_of_turn_rows(name):
    rows = [{"Id": id, "Guess": "AABB", "exact": 1, "misplaced": 0} for id in "abab"]
    rows = [row | {"Secret": {1: "ACCC", 2: "FFFF"}.get(at)} for at, row in enumerate(rows)]
    found, _, slow = both_ways(rows, name)
    assert (column(found, "id", "secret_ok"), slow) == ([("a", False), ("b", True)], 0)


@pytest.mark.parametrize("name", SAVERS)
def test_two_spellings_must_agree(name):
    pairs = [("ACCC", "ACCC"), ("ACCC", "FFFF"), (None, "FFFF"), ("ACCC", None)]
    rows = [puzzle(secret=one, Secret=other) for one, other in pairs]
    found = both_ways(rows, name)[0]
    assert column(found, "secret") == ["ACCC", None, "FFFF", "ACCC"]
    assert "given twice" in found[1]["error"]
    assert both_ways(rows, name, fields={"secret": "Secret"})[0][1]["secret"] == "FFFF"


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("row", [puzzle(), turn("a")])
def test_the_secret_is_the_first_field_of_its_meaning_that_holds_codes(name, row):
    rows = [row | {"pin": "AAAA", "solution": "Think.", "targetWord": "FFFF", "answer": "ACCC"}]
    found, notes, slow = both_ways(rows, name)
    assert (column(found, "secret"), slow) == (["FFFF"], 0)
    assert "targetWord" in notes.inferred[0]
    assert column(both_ways(rows, name, fields={"key": "targetWord"})[0], "secret") == ["ACCC"]
    found, notes, _ = both_ways(rows, name, fields={"secret": "none"})
    assert (column(found, "secret"), notes) == ([None], Notes())


@pytest.mark.parametrize(
    ("field", "is_read"),
    [
        (name, True)
        for name in (
            "Secret Code",
            "secret_word",
            "master-code",
            "hidden-code",
            "ground_truth",
            "code",
        )
    ]
    + [(name, False) for name in ("model_answer", "secret_hash", "first_guess", "target_id")],
)
def test_names_that_mean_the_secret(field, is_read):
    found = mmpipe.verify_table([puzzle(**{field: "FFFF"})], rules="mastermind").to_pylist()
    assert column(found, "secret") == ["FFFF" if is_read else None]


def test_a_secret_is_legal_under_its_records_rules_and_is_no_small_number():
    rules = {"length": 4, "alphabet": "0123456789"}
    rows = [{"history": [], "rules": rules, "answer": 2, "target": code} for code in (123, 4567)]
    assert column(both_ways(rows, rules=None)[0], "secret") == ["0123", "4567"]


def test_a_late_secret_is_read_and_a_field_that_may_be_one_is_named():
    late = [puzzle(secret="FFFF", answer="ACCC"), puzzle(target="FFFF")]
    found, notes, _ = both_ways([puzzle(answer="ADDD")] * SAMPLED_ROWS + late)
    assert column(found[-3:], "secret") == ["ADDD", "FFFF", None]
    assert ["target" in phrase for phrase in notes.left_out] == [True]


def test_a_field_of_illegal_secrets_is_named_unless_the_secret_is_known():
    found, notes, _ = both_ways([puzzle(target="XYZW")])
    assert (column(found, "secret"), notes.inferred) == ([None], [])
    assert "target" in notes.left_out[0]
    assert both_ways([puzzle(secret="ACCC", answer="FFFF")])[1] == Notes()


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    ("row", "fields", "secret"),
    [
        (puzzle(meta={"secret": "FFFF"}), {}, "FFFF"),
        (puzzle(meta='{"game": {"Target Word": "FFFF"}}'), {}, "FFFF"),
        (puzzle(reward_model={"ground_truth": "FFFF"}, answer="Think."), {}, "FFFF"),
        ({"g": {"moves": HISTORY, "secret": "FFFF"}}, {"history": "g.moves"}, "FFFF"),
        ({"history": [turn("a", secret="FFFF")]}, {}, "FFFF"),
        (puzzle(secret="ACCC", meta={"target": "FFFF"}), {}, "ACCC"),
        (puzzle(response={"answer": "FFFF"}), {}, None),
        (puzzle(meta={"target": "FFFF"}), {"key": "meta.target"}, None),
    ],
)
def test_the_secret_may_lie_within_a_field(name, row, fields, secret):
    assert column(both_ways([row], name, fields=fields)[0], "secret") == [secret]


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("first", ["secret", "solution"])
def test_the_secret_may_change_its_name_if_the_two_never_differ(name, first):
    def secrets(*pairs):
        rows = [puzzle(**{first: one}, target=other) for one, other in pairs]
        return column(both_ways(rows, name)[0], "secret")

    assert secrets(("ACCC", None), (None, "FFFF")) == ["ACCC", "FFFF"]
    assert secrets(("ACCC", "ADDD"), (None, "FFFF")) == ["ACCC", None]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_secret_that_is_blank_at_first_is_read(name):
    rows = [puzzle(target=None)] * SAMPLED_ROWS + [puzzle(target="FFFF")]
    assert both_ways(rows, name)[0][-1]["secret_ok"] is False


def test_nan_is_no_secret():
    found = both_ways([puzzle(secret=float("nan"), target="FFFF")], "a.parquet")[0]
    assert column(found, "secret") == ["FFFF"]


@pytest.mark.parametrize("cell", ["#N/A", '="FF"&"FF"'])
def test_a_secret_that_a_workbook_has_lost_spoils_its_record(cell):
    assert column(both_ways([puzzle(target=cell)], "a.xlsx")[0], "error_code") == ["malformed"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_cells_under_no_heading_are_named_and_may_hold_no_turn(name):
    rows = [["id", "history", "", "", ""], ["a", HISTORY, "AAAA", 1, 0], ["b", HISTORY, "x", 1, 0]]
    data, notes = workbook(S=rows) if name == "a.xlsx" else saved(rows).encode(), Notes()
    (found,) = verify_file(io.BytesIO(data), name, spec_of(), notes=notes)
    assert found.table["error_code"].to_pylist() == ["malformed", None]
    assert ["has no heading" in phrase for phrase in notes.left_out] == [True] * 3


def test_a_split_that_is_not_read_is_named():
    assert "input.fields.split" in both_ways([puzzle(split="test")])[1].left_out[0]
    assert both_ways([puzzle(split="test")], fields={"split": "split"})[1] == Notes()


def test_a_file_without_records_is_named():
    assert not list(verify_file(io.BytesIO(), "a.jsonl", spec_of(), notes=(notes := Notes())))
    assert notes.left_out == ["the whole file, which holds no records"]


def numbered(**columns):
    return [
        turn("a", guess, **{name: values[at] for name, values in columns.items()})
        for at, guess in enumerate(["AAAA", "BBBB", "CCCC"])
    ]


@pytest.mark.parametrize("name", SAVERS)
def test_turns_are_put_in_the_order_of_their_numbers(name):
    rows = numbered(round=[7, 7, 7], Step=[10, 2, 9])
    found, notes, slow = both_ways(rows, name)
    assert (guesses(found), slow) == ([["BBBB", "CCCC", "AAAA"]], 0)
    assert "Step" in notes.inferred[0]
    for unordered in (
        both_ways(rows, name, fields={"turn": "none"}),
        both_ways(numbered(turn="xyz")),
        both_ways(numbered(attempt=[2, 1, 1])),
    ):
        assert guesses(unordered[0]) == [["AAAA", "BBBB", "CCCC"]]


@pytest.mark.parametrize("field", ["attempt", "guess_number", "Turn No"])
def test_other_names_of_the_turns_number(field):
    assert guesses(both_ways(numbered(**{field: [3, 2, 1]}))[0]) == [["CCCC", "BBBB", "AAAA"]]


@pytest.mark.parametrize("numbers", [[1, 2, 1], [1, 1, 1], [2, None, 1], [2, "last", 1]])
def test_a_turn_number_that_repeats_or_is_missing_spoils_its_game(numbers):
    (found,), _, _ = both_ways(numbered(turn=numbers))
    assert "input.fields.turn to none" in found["error"]
