import json

import pytest

from mmpipe.read.batch import Unreadable
from tests.read.helpers import column, games, results


def test_an_array_gives_one_result_an_item():
    rows = results(json.dumps([*games(60), 7, None, *games(1)]), "a.json")
    assert column(rows, "row", "count")[59:] == [(60, 36), (61, None), (62, None), (63, 36)]
    assert rows[60]["record"] == "7"


def test_records_inside_a_document():
    document = json.dumps(
        {"mean": float("nan"), "runs": [{"games": games(2)}, {"games": games(1)}]}
    )
    rows = results(document, "a.json", records="runs[].games[]")
    assert column(rows, "row", "id", "count") == [(1, "g0", 36), (2, "g1", 36), (3, "g0", 36)]


def test_a_document_without_the_setting_names_it():
    (row,) = results(json.dumps({"games": games(2)}, indent=2), "a.json")
    assert "the record has 'games'" in row["error"]
    assert "input.records" in row["error"]


@pytest.mark.parametrize(
    ("text", "records", "message"),
    [
        ('[{"history": []},\n{"history"', None, "line 2, column 11"),
        ('[{"history": []}', None, "Expecting ',' or ']'"),
        ('[{"history": []},]', None, "Expecting value"),
        ('{"games": []}', "gmes", "finds nothing, not a list; the document has 'games'"),
        ("[" * 200_000, None, "nested more than 64 deep"),
    ],
    ids=range(5),
)
def test_a_broken_document_is_unreadable(text, records, message):
    with pytest.raises(Unreadable, match=message):
        results(text, "a.json", records=records)


def test_nesting_is_limited_in_a_documents_records_too():
    deep = '{"history": [], "x": ' + "[" * 70 + "]" * 70 + "}"
    assert results(f"[{deep}]", "a.json")[0]["error_code"] == "too_large"
    assert results(f'{{"g": [{deep}]}}', "a.json", records="g")[0]["error_code"] == "too_large"
