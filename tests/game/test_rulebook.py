import json

import pytest

from mmpipe import ConfigError
from mmpipe.engine.reference import all_codes
from mmpipe.game.rulebook import PRESETS, record_rules
from mmpipe.game.verdicts import Invalid
from mmpipe.read.wordlist import load_rules


def test_preset_sizes():
    assert {name: rules.size for name, rules in PRESETS.items()} == {
        "mastermind": 1296,
        "super-mastermind": 32768,
        "six-digit": 151200,
        "bulls-and-cows": 5040,
        "number-mind": 10**16,
        "wordle": 26**5,
    }


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("leading_zero", [True, False])
def test_size_counts_the_legal_codes(repeats, leading_zero):
    keys = {"length": 3, "alphabet": "1023", "repeats": repeats, "leading_zero": leading_zero}
    rules = load_rules(keys)
    assert rules.size == len(list(all_codes(rules)))


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("mastermnd", "did you mean 'mastermind'"),
        ("{lenght: 4, alphabet: AB}", "did you mean 'length'"),
        ("{length: 4}", "alphabet must be given"),
        ("{preset: mastermind, hard_mode: true}", "needs feedback: positional"),
        ("{preset: mastermind, aliases: {r: red}}", "is not in the alphabet"),
        ("{preset: mastermind, aliases: {A: B}}", "is a symbol itself"),
        ("{length: 65, alphabet: AB}", "rules.length: must be less than or equal to 64"),
        ({"length": True, "alphabet": "AB"}, "must be a whole number"),
        ({"length": 2, "alphabet": list(range(256))}, "the limit is 1 to 255"),
        ({"length": 2, "alphabet": 6}, "a string of symbols or a list"),
        ("{length: 2, alphabet: ABA}", "holds 'A' twice"),
        ("{length: 2, alphabet: 'A,B'}", "cannot be a symbol"),
        ("{length: 2, alphabet: [sea, sea green, green]}", "ambiguous"),
        ("{length: 3, alphabet: AB, repeats: false}", "no code is allowed"),
        ("{length: 1, alphabet: 0, leading_zero: false}", "no code is allowed"),
        ("{preset: mastermind, repeats: no}", "must be true or false"),
        ("{preset: mastermind, notation: {exact: b, misplaced: B}}", "would mean two things"),
    ],
)
def test_wrong_rules_say_why(written, message):
    with pytest.raises(ConfigError, match=message):
        load_rules(written)


def test_a_records_mapping_overrides_the_runs_rules_and_a_preset_does_not():
    run = load_rules("{preset: bulls-and-cows, leading_zero: false}")
    longer = record_rules({"length": 5, "alphabet": None}, run)
    assert (longer.length, longer.repeats, longer.leading_zero) == (5, False, False)
    assert record_rules('{"preset": "mastermind"}', run) == PRESETS["mastermind"]
    assert record_rules("six-digit", run) == PRESETS["six-digit"]


@pytest.mark.parametrize(
    "written", [{"codes": "words.txt"}, 7, "{", '{"length": 3, "length": 4}', "chess"]
)
def test_a_records_wrong_rules_are_its_own_fault(written):
    with pytest.raises(Invalid) as raised:
        record_rules(written, PRESETS["mastermind"])
    assert raised.value.code == "bad_rules"


def test_the_rules_column_reads_back_as_the_same_game():
    rules = load_rules("{length: 2, alphabet: [red, 10], feedback: common, max_turns: 3}")
    assert record_rules(rules.json, None) == rules
    assert json.loads(rules.json)["alphabet"] == ["red", "10"]


def test_a_word_list_is_sorted_and_narrowed_by_the_other_rules(tmp_path):
    (tmp_path / "words.txt").write_text("SPEED\r\n\r\ncrane\r\nabide\r\ncrane", "utf-16")
    rules = load_rules({"preset": "wordle", "codes": "words.txt", "repeats": False}, tmp_path)
    assert list(map(rules.format_code, all_codes(rules))) == ["abide", "crane"]
    assert record_rules({"repeats": True}, rules).size == 3
    with pytest.raises(Invalid, match="list of codes"):
        record_rules({"length": 4}, rules)


@pytest.mark.parametrize(("text", "message"), [("cat\ndog", "'cat' has 3"), ("", "no code")])
def test_a_wrong_word_list(tmp_path, text, message):
    (tmp_path / "words.txt").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_rules({"preset": "wordle", "codes": "words.txt"}, tmp_path)
