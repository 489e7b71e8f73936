import pyarrow as pa
import pytest

from mmpipe.game.rulebook import PRESETS
from mmpipe.validate import vectorised as vectorised_values


@pytest.mark.parametrize("unused", ["FFFF", "123"])
def test_a_dictionary_costs_nothing_for_other_games_codes(unused, monkeypatch):
    monkeypatch.delattr(vectorised_values, "read_code")
    column = pa.DictionaryArray.from_arrays([2, 0] * 5, ["AABC", unused, "FEDA"])
    found, ok = vectorised_values.parse_codes(column, PRESETS["mastermind"], False)
    assert (found.tolist(), ok.all()) == ([[5, 4, 3, 0], [0, 0, 1, 2]] * 5, True)
