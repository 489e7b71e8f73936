import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe import ConfigError
from mmpipe.engine.reference import all_codes
from mmpipe.read.wordlist import load_rules

WORDS = ["blank", "crane", "plank"]


def load(folder, codes, **keys):
    return load_rules({"preset": "wordle", "codes": codes, **keys}, folder)


def words(rules):
    return list(map(rules.format_code, all_codes(rules)))


@pytest.mark.parametrize(
    "text",
    [
        "# answers\nplank\n\n  # more\nCRANE\nblank",
        json.dumps(WORDS, indent=1),
        repr(WORDS),
        '"plank",\n"crane",\n"blank"\n',
        "[p l a n k]\n[c r a n e]\n[b l a n k]\n",
    ],
)
def test_files_as_people_keep_them(tmp_path, text):
    (tmp_path / "words").write_text(text)
    rules = load(tmp_path, "words")
    assert (words(rules), rules.warnings) == (WORDS, ())


def test_a_column_or_the_list_itself(tmp_path):
    (tmp_path / "w.csv").write_text("Day,Answer\n1,plank\n2,\n3,crane\n4,blank\n")
    pq.write_table(pa.table({"guess": WORDS}), tmp_path / "w.parquet")
    assert words(load(tmp_path, {"path": "w.csv", "column": "answer"})) == WORDS
    assert words(load(tmp_path, {"path": "w.parquet", "column": "guess"})) == WORDS
    assert words(load(tmp_path, ["plank", "cráne", "blank"], aliases={"á": "a"})) == WORDS
    with pytest.raises(ConfigError, match="no column 'word'; it has 'guess'"):
        load(tmp_path, {"path": "w.parquet", "column": "word"})
    with pytest.raises(ConfigError, match="for a table, write codes"):
        load(tmp_path, "w.csv")


def test_strays_make_one_warning(tmp_path):
    (tmp_path / "w").write_text("\n".join(["Word", *WORDS, "planet", *"abcde"]))
    rules = load(tmp_path, "w")
    (warning,) = rules.warnings
    assert words(rules) == WORDS
    assert "left out 7 entries" in warning
    assert warning.endswith("'Word', 'planet', 'a', 'b', 'c', ...")


def test_a_file_is_read_again_only_when_it_changes(tmp_path):
    for word in WORDS:
        (tmp_path / "w").write_text(word)
        assert words(load(tmp_path, "w")) == [word]
        assert load(tmp_path, "w") is load(tmp_path, "w")
