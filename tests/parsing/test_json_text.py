import pytest

from mmpipe.parsing.json_text import RepeatedKey, TooLarge, as_text, load_cell, load_json


def test_nesting_is_limited_to_64():
    assert load_json("[" * 64 + "]" * 64)
    with pytest.raises(TooLarge):
        load_json("[" * 65 + "]" * 65)


def test_brackets_in_strings_and_side_by_side_are_no_nesting():
    assert len(load_json('["\\"' + "[" * 100 + '"' + ",[]" * 100 + "]")) == 101


def test_a_repeated_key_counts_only_when_asked_for_and_different():
    record = load_json('{"a": 1, "a": 1, "b": 1, "b": 2}')
    assert record.get("a") == 1
    with pytest.raises(RepeatedKey):
        record.get("b")


def test_a_python_literal_keeps_repeated_keys_and_runs_nothing():
    assert load_cell("{'A': 1, 'A': -2}").pairs == [("A", 1), ("A", -2)]
    with pytest.raises(ValueError, match="nor is it a Python literal"):
        load_cell("[len('abc')]")


def test_text_is_always_encodable():
    assert as_text("\ud800") == "\\ud800"
    assert as_text({"é": [1, None]}) == '{"é": [1, null]}'
