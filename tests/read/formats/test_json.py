import io
import json
import re
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmpipe
from mmpipe.read.batch import Unreadable
from mmpipe.read.formats.json import Splitter
from mmpipe.results.verify import verify_file
from tests.read.helpers import column, games, results, spec_of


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


def test_a_long_list_in_a_document_comes_in_large_batches():
    document = json.dumps({"games": games(40_000), "model": "m"}).encode()
    batches = verify_file(io.BytesIO(document), "a.json", spec_of(records="games"))
    rows = [each.table["row"].to_pylist() for each in batches]
    assert (len(rows), [*chain(*rows)]) == (1, [*range(1, 40_001)])


@pytest.mark.parametrize(
    ("document", "records", "left_out"),
    [
        ({"train": games(1), "test": games(1), "seed": 1}, "train", ["the list 'test'"]),
        ({"a": {"games": games(1)}, "b": {"games": games(1)}}, "b.games", ["the list 'a.games'"]),
        ({"secret": "FFFF", "games": games(1)}, "games", ["the document's field 'secret'"]),
        ({"train": games(1), "test": games(1)}, "[train, test][]", []),
        ({"runs": [{"games": games(1)}], "model": "m"}, "runs[].games[]", []),
    ],
)
def test_what_stands_beside_the_records_is_stated(tmp_path, document, records, left_out):
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    config = {"input": {"path": path, "records": records}, "output": {"path": tmp_path / "out"}}
    summary = mmpipe.run(config | {"rules": "mastermind", "cluster": {"workers": 0}})
    stated = re.findall(r"the (?:list|document's field) '.*?'", summary.model_dump_json())
    assert stated == left_out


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


AWKWARD = st.text('[]{},:"\\ \né') | st.integers() | st.none()
VALUES = st.recursive(
    AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from('ab"['), inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(VALUES, max_size=4), VALUES, st.integers(1, 40), st.sampled_from([None, 1]))
def test_a_stream_cut_anywhere_gives_the_items_and_the_rest(items, other, size, indent):
    rest = {"x": other, "a": {"y": {"b": [other]}, "b": [], "z": other}, "b": [other]}
    data = json.dumps(rest | {"a": rest["a"] | {"b": items}}, indent=indent).encode()
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    *found, outline = Splitter(["a", "b"], 1 << 20).split(chunks)
    assert [json.loads(text) for each in found for text in each.texts] == items
    assert json.loads(outline.text) == rest


@pytest.mark.parametrize("records", ["d.games", "d.games[]", "d.games[?id]", "values(d)[0]"])
def test_each_document_of_a_file_gives_its_own_rest(records):
    text = "".join(json.dumps({"d": {"games": games(2)}, "model": name}) for name in "xy")
    rows = results(text, "a.json", records=records, keep=["_document.model"])
    assert [(row["row"], *row["extra"].values()) for row in rows] == list(enumerate("xxyy", 1))


@pytest.mark.parametrize("records", ["games", "games[]"])
def test_a_repeated_key_survives_selection(records):
    text = '{"games": [{"history": {"AABB": [1, 2], "AABB": [0, 0]}}, {"id": 1, "id": 2}]}'
    rows = results(text, "a.json", records=records)
    assert column(rows, "count", "error_code") == [(0, None), (None, "malformed")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"games": [{"history": []},\n {"é": tru}]}', "line 2, column 8"),
        ('{"games": [{"history": []}],\n "a" 1}', "line 2, column 6"),
        ('{"games": [{"history": []}]', "line 1, column 28"),
        ('{"games": [], "games": []}', "has that list twice"),
    ],
)
def test_a_fault_in_or_beside_the_records_is_placed(text, message):
    with pytest.raises(Unreadable, match=message):
        results(text, "a.json", records="games")
