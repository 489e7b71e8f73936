import datetime
import io
import json
import tracemalloc
import zipfile

import openpyxl
import pytest

from mmpipe.read.batch import Unreadable
from mmpipe.read.files import read_rows
from mmpipe.read.projection import Projection
from mmpipe.read.registry import FileFormat
from tests.read.helpers import column, results, spec_of, workbook

RULES = "bulls-and-cows"
HEADER = ["ID", "Guess", "Bulls", "Cows"]
GAME = ["a", 456, 1, 0]


def edited(data, edit):
    edit(book := openpyxl.load_workbook(io.BytesIO(data)))
    book.save(sink := io.BytesIO())
    return sink.getvalue()


def rewritten(data, old, new):
    """Replace some XML, to make what openpyxl does not write."""
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(sink := io.BytesIO(), "w") as copy,
    ):
        parts = {name: source.read(name).decode() for name in source.namelist()}
        assert any(old in text for text in parts.values())
        for name, text in parts.items():
            copy.writestr(name, text.replace(old, new))
    return sink.getvalue()


def left_out(data, **settings):
    projection = Projection(spec_of(RULES, **settings))
    list(read_rows(io.BytesIO(data), FileFormat("xlsx"), projection, None, 100))
    return projection.notes.left_out


def test_every_visible_sheet_with_a_header_is_read_and_the_others_are_named():
    data = workbook(
        About=[["Club night", 2024], ["id", "the game"], ["guess", "the code that was tried"]],
        May=[HEADER, GAME],
        Old=[HEADER, ["old", 456, 1, 0]],
        Blank=[],
        Totals=[["Player", "Games", "Won"], ["Ann", 12, 3], ["Bo", 4, 0]],
        June=[["June"], HEADER[::-1], [0, 4, 456, "b"]],
    )
    data = edited(data, lambda book: setattr(book["Old"], "sheet_state", "hidden"))
    rows = results(data, "a.xlsx", rules=RULES)
    assert column(rows, "row", "id", "count") == [(1, "a", 480), (2, "b", 1)]
    assert left_out(data) == [
        "the hidden sheet 'Old'",
        "the sheet 'About', which holds no games",
        "the sheet 'Totals', which holds no games",
        "row 1 of the sheet 'June', above the header",
    ]
    assert column(results(data, "a.xlsx", rules=RULES, records="Old"), "id") == ["old"]


@pytest.mark.parametrize(
    "rows",
    [[GAME], [["Game", "Try", "Hits", "Blows"], GAME], [["ID", "Gues", "Bulls", "Cows"], ["a"]]],
)
def test_games_under_no_header_are_not_taken_for_a_cover_sheet(rows):
    with pytest.raises(Unreadable, match=r"sheet 'June'.* seems to hold games"):
        results(workbook(May=[HEADER, GAME], June=rows), "a.xlsx", rules=RULES)


def test_a_record_above_the_header_is_no_title():
    with pytest.raises(Unreadable, match="row 1 of the sheet 'S' holds a turn"):
        results(workbook(S=[GAME, HEADER, GAME]), "a.xlsx", rules=RULES)
    with pytest.raises(Unreadable, match="holds a turn"):  # blank feedback is a score
        results(workbook(S=[["a", "AABB"], ["id", "guess", "feedback"]]), "a.xlsx")


@pytest.mark.parametrize(("cell", "cause"), [("#REF!", "error #REF!"), ("=1+1", "formula")])
@pytest.mark.parametrize("place", range(5))
def test_a_lost_value_spoils_its_record_if_it_is_read(cell, cause, place):
    row = ["b", "[]", None, None, "a note"]
    row[place] = cell
    data = workbook(S=[["id", "history", "secret", "rules", "note"], row, ["c", "[]"]])
    spoilt, other = results(data, "a.xlsx", keep=["note"])
    assert other["count"] == 1296
    if place == 4:
        assert (spoilt["count"], spoilt["extra"]) == (1296, {"note": cell})
    else:
        assert cause in spoilt["error"]
        assert f"cell {'ABCD'[place]}2 of the sheet 'S'" in spoilt["error"]


def test_a_formula_has_its_stored_value_unless_that_is_a_placeholder():
    data = workbook(S=[["id", "guess", "feedback"], ["a", "AABB", "=D1"]])
    cell = '<c r="C2"><f>D1</f><v /></c>'
    for value, count in (("oxx", 36), ("", 256)):
        stored = rewritten(data, cell, f'<c r="C2" t="str"><f>D1</f><v>{value}</v></c>')
        assert column(results(stored, "a.xlsx"), "count") == [count]
    data = rewritten(workbook(S=[HEADER, ["a", 456, 1, "=E1"]]), "<v />", "<v>0</v>")
    assert "formula" in results(data, "a.xlsx", rules=RULES)[0]["error"]
    calculated = rewritten(data, 'fullCalcOnLoad="1"', "")
    assert column(results(calculated, "a.xlsx", rules=RULES), "count") == [480]


def test_a_stray_cell_far_away_is_named_and_costs_no_memory():
    data = edited(workbook(S=[HEADER, GAME]), lambda book: book["S"].cell(1 << 20, 1 << 14, "x"))
    assert column(results(data, "a.xlsx", rules=RULES), "count") == [480]
    tracemalloc.start()
    notes, peak = left_out(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert notes == ["the cell XFD1048576 of the sheet 'S', which is under no heading"]
    assert peak < 5 << 20


def test_a_sheet_is_chosen_by_name():
    data = workbook(**{"Notes": [["Read me"]], "May games": [HEADER, [7, 456, 1, 0]]})
    rows = results(data, "a.xlsx", rules=RULES, records="May games")
    assert column(rows, "id", "count") == [("7", 480)]
    with pytest.raises(Unreadable, match="no history or guess column in the sheet 'Notes'"):
        results(data, "a.xlsx", records="Notes")
    with pytest.raises(Unreadable, match="the workbook has 'Notes', 'May games'"):
        results(data, "a.xlsx", records="June")


def test_short_text_and_dates_are_no_codes_or_scores():
    date = datetime.date(2024, 1, 2)
    rows = [HEADER, ["a", "456", 1, 0], ["b", 456, date, 0], ["c", 456, True, 0]]
    found = results(workbook(S=rows), "a.xlsx", rules=RULES)
    assert column(found, "error_code") == ["bad_guess", "bad_feedback", "bad_feedback"]
    assert json.loads(found[1]["record"])["bulls"] == "2024-01-02"


@pytest.mark.parametrize(
    ("stored", "secret"),
    [
        ("1234567890123456", "1234567890123456"),
        ("123456789012340", "0123456789012340"),
        ("9876543210987653", "9876543210987653"),  # no float has this value
        ("9876543210987652", None),
        ("1234567890123450", None),
        ("1.23456789012345E+15", None),
    ],
)
def test_a_long_number_is_a_code_unless_it_may_be_rounded(stored, secret):
    data = workbook(S=[["id", "history", "secret"], [1767000001000000, "[]", 77]])
    data = rewritten(data, "<v>77</v>", f"<v>{stored}</v>")
    (row,) = results(data, "a.xlsx", rules="number-mind")
    assert (row["id"], row["secret"]) == ("1767000001000000", secret)
    assert secret or "enter it as text" in row["error"]


def test_an_id_merged_down_its_game_holds_for_each_row():
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(S=[[], HEADER, ["a", 456, 1, 0], [None, 132, 2, 2]]))
    )
    book.active.merge_cells("A3:A4")
    book.save(sink := io.BytesIO())
    assert column(results(sink.getvalue(), "a.xlsx", rules=RULES), "id", "count") == [("a", 3)]


def test_an_empty_sheet_has_no_records_and_a_cut_workbook_is_damaged():
    assert results(workbook(S=[]), "a.xlsx") == []
    with pytest.raises(Unreadable, match="damaged or truncated xlsx"):
        results(workbook(S=[HEADER])[:-40], "a.xlsx")
