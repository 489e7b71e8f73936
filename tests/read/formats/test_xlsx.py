import datetime
import io
import json

import openpyxl
import pytest

from mmpipe.read.batch import Unreadable
from tests.read.helpers import column, results, workbook

RULES = "bulls-and-cows"
HEADER = ["ID", "Guess", "Bulls", "Cows"]


def test_a_sheet_is_chosen_by_name():
    data = workbook(**{"Notes": [["Read me"]], "May games": [HEADER, [7, 456, 1, 0]]})
    rows = results(data, "a.xlsx", rules=RULES, records="May games")
    assert column(rows, "id", "count") == [("7", 480)]
    with pytest.raises(Unreadable, match=r"sheet 'Notes'; for another sheet, set input\.records"):
        results(data, "a.xlsx")
    with pytest.raises(Unreadable, match="the workbook has 'Notes', 'May games'"):
        results(data, "a.xlsx", records="June")


def test_short_text_and_dates_are_no_codes_or_scores():
    date = datetime.date(2024, 1, 2)
    rows = [HEADER, ["a", "456", 1, 0], ["b", 456, date, 0], ["c", 456, True, 0]]
    found = results(workbook(S=rows), "a.xlsx", rules=RULES)
    assert column(found, "error_code") == ["bad_guess", "bad_feedback", "bad_feedback"]
    assert json.loads(found[1]["record"])["bulls"] == "2024-01-02"


def test_a_number_of_more_digits_than_excel_keeps_is_refused():
    data = workbook(S=[["history", "secret"], ["[]", 1234567890123456]])
    assert column(results(data, "a.xlsx", rules="number-mind"), "error_code") == ["bad_secret"]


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
