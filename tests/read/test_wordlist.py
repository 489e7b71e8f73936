import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe import ConfigError
from mmpipe.config.input import GenerateConfig
from mmpipe.engine.reference import all_codes
from mmpipe.game.rulebook import record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.generate.records import Dataset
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
        "plank # day 4\ncrane#5\nblank // day 6\n",
        "plank, crane\nblank\n",
        json.dumps(dict.fromkeys(WORDS, 4)),
        json.dumps({word: ["noun"] for word in WORDS}),
        json.dumps({"title": "May", "words": WORDS}),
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
    with pytest.raises(ConfigError, match="for a table, write"):
        load(tmp_path, "w.csv")


@pytest.mark.parametrize("heading", ["Words", '"guess"', "WORD", "Answers of May:"])
def test_a_heading_and_strays_are_left_out_and_named(tmp_path, heading):
    (tmp_path / "w").write_text("\n".join(["# May", heading, *WORDS, "words", "planet", *"abcde"]))
    rules = load(tmp_path, "w")
    assert words(rules) == [*WORDS, "words"]
    assert rules.warnings[0].endswith(f"left out the heading {heading!r}")
    assert "left out 6 entries" in rules.warnings[1]
    assert rules.warnings[1].endswith("'planet', 'a', 'b', 'c', 'd', ...")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("crane\nplank (day 4)\n", "has a code among other text"),
        ('{"answers": ["crane"], "allowed": ["plank"]}', "several lists"),
        ("crane\ncaf\xe9s\n", "not UTF-8"),
    ],
)
def test_a_list_that_would_lose_a_word_is_refused(tmp_path, text, message):
    (tmp_path / "w").write_text(text, "cp1252")
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, "w")


def test_a_hash_may_be_a_symbol(tmp_path):
    (tmp_path / "w").write_text("# codes\n#a\na# # the second\n")
    assert words(load(tmp_path, "w", length=2, alphabet="#a")) == ["#a", "a#"]


def test_records_keep_the_runs_list_and_need_the_one_that_they_name(tmp_path):
    run = load(tmp_path, WORDS)
    for written in ("wordle", {"preset": "wordle", "max_turns": 6}, run.json):
        assert words(record_rules(written, run)) == WORDS
    assert record_rules("mastermind", run).size == 1296
    with pytest.raises(Invalid, match="list of codes"):
        record_rules({"preset": "wordle", "length": 6}, run)
    (generated,) = Dataset(run, GenerateConfig(count=1)).table(range(1))["rules"].to_pylist()
    assert record_rules(generated, run) == run
    for other in (None, load_rules("wordle"), load(tmp_path, WORDS[1:])):
        with pytest.raises(Invalid, match=r"set rules\.codes"):
            record_rules(generated, other)


def test_a_file_is_read_again_only_when_it_changes(tmp_path):
    for word in WORDS:
        (tmp_path / "w").write_text(word)
        assert words(load(tmp_path, "w")) == [word]
        assert load(tmp_path, "w") is load(tmp_path, "w")


@pytest.mark.parametrize("entry", ["blank*", "bla\u200bnk", "blank!"])
def test_a_code_with_a_stray_mark_is_not_dropped(tmp_path, entry):
    (tmp_path / "a.txt").write_text(f"crane\n{entry}\n")
    with pytest.raises(ConfigError, match="a code with a stray mark"):
        load_rules({"preset": "wordle", "codes": "a.txt"}, tmp_path)
