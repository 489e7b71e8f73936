"""With `rules.guesses`, a guess that is in neither list is illegal wherever it is made."""

import pytest

import mmpipe
from mmpipe.read.wordlist import load_rules
from tests.cli.commands import mmpipe as command
from tests.results.games import run

RULES = {"preset": "wordle", "codes": ["blank", "plank", "plant"], "guesses": ["crane", "abbot"]}


def game(guess):
    return {"history": [[guess, mmpipe.score("plank", guess, rules="wordle").marks]]}


@pytest.mark.parametrize("validation", ["fast", "every-row"])
def test_in_records(tmp_path, validation):
    records = [game(guess) for guess in ("crane", "plant", "aeiou")]
    records += [game("aeiou") | {"rules": "wordle"}, game("crane") | {"secret": "crane"}]
    records.append(game("aeiou") | {"rules": '{"guesses": ["aeiou"]}'})
    _, rows = run(tmp_path, records, RULES, verify={"validation": validation, "play": True})
    errors = [row["error_code"] for row in rows]
    assert errors == [None, None, "bad_guess", "bad_guess", "bad_secret", "bad_rules"]
    assert [row["consistent"] for row in rows[:2]] == [[False], [True]]


def test_in_a_game():
    wordle = mmpipe.Game(RULES)
    legal = [wordle.grade([], guess).legal for guess in ("crane", "plank", "aeiou")]
    assert legal == [True, True, False]
    words = {"codes": ["batch", "catch", "hatch", "match"], "guesses": ["climb"]}
    assert mmpipe.Game(RULES | words).best([]).guess == "climb"


def test_at_the_terminal():
    printed = command(
        "play", "--rules", RULES, "--seed", 1, input="aeiou\ncrane\nquit\n", code=None
    )
    assert "'aeiou' is not in rules.codes or rules.guesses" in printed.stdout
    assert "Try 2 of" in printed.stdout


def test_a_changed_list_is_not_resumed(tmp_path):
    listed = tmp_path / "guesses.txt"
    for words, verdict in (("crane", "feasible"), ("slate", "invalid")):
        listed.write_text(words)
        _, (row,) = run(tmp_path, [game("crane")], RULES | {"guesses": str(listed)})
        assert row["verdict"] == verdict


@pytest.mark.parametrize("kind", ["random", "played", "unique"])
def test_generated_guesses_are_legal(tmp_path, kind):
    options = "--count", 20, "--seed", 1, "--kind", kind, "-o", tmp_path / "a.jsonl"
    command("generate", "--rules", RULES, *options)
    command("verify", "--rules", RULES, tmp_path / "a.jsonl")


def test_a_results_rules_with_their_list():
    digest = {"word_list": load_rules(RULES).word_list}
    assert load_rules(RULES | digest) == load_rules(RULES)
    with pytest.raises(mmpipe.ConfigError, match="the run has another"):
        load_rules(RULES | digest | {"codes": ["plank"]})
