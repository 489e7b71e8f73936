import json
import signal
import sys
from functools import partial

import pexpect
import pyarrow.parquet as pq
import pytest

import mmpipe
from mmpipe.cli import puzzle
from mmpipe.cli.puzzle import Round
from mmpipe.config.sections import VerifyConfig
from mmpipe.read.wordlist import load_rules


def test_feasible(call):
    assert call("check", "--rules", "six-digit", "175286=2", "293416=3", "654321=0").stdout == (
        "feasible: 330 codes fit\n"
        "examples: 013486, 023486, 025416, ...\n"
        "\n"
        "turn  guess   feedback  codes left\n"
        "   1  175286  2 exact       15,015\n"
        "   2  293416  3 exact          400\n"
        "   3  654321  0 exact          330\n"
    )


def test_infeasible_names_the_turns_in_conflict(call):
    printed = call("check", "--rules", "mastermind", "AABB=oo", "CDEF=", "aabb=0,1", code=1).stdout
    assert printed.startswith("infeasible: no code fits\nturns in conflict: 1, 3\n")
    assert "which contradicts turn 1" in printed


def test_invalid(call):
    assert "turn 1: guess 'ABCG'" in call("check", "--rules", "mastermind", "ABCG=o", code=2).stderr
    assert "GUESS=FEEDBACK" in call("check", "--rules", "mastermind", "ABCD", code=2).stderr
    printed = call("check", "--rules", "mastermind", "ABCD=5,0", "--json", code=2).stdout
    assert json.loads(printed)["error_code"] == "score_range"


def test_unknown(call, monkeypatch, pytestconfig):
    hard = pq.read_table(pytestconfig.rootpath / "data/samples/games.parquet").to_pylist()[-1]
    turns = ["{guess}={exact},{misplaced}".format(**turn) for turn in hard["history"]]
    monkeypatch.setattr(puzzle, "VerifyConfig", partial(VerifyConfig, budget_seconds=0.05))
    assert call("check", "--rules", hard["rules"], *turns, code=3).stdout.startswith("unknown: ")


def test_json_with_an_equals_sign_in_the_alphabet(call):
    rules = "{preset: wordle, length: 3, alphabet: '12='}"
    result = json.loads(call("check", "--rules", rules, "1=2=GG-", "--json").stdout)
    assert (result["examples"], result["remaining"]) == (["1=1", "1=="], [2])


def test_a_wrong_secret_marks_its_turns_and_exits_1(call):
    puzzle = "check", "--rules", "mastermind", "AAAA=0,0", "EDDD=2,1", "--secret"
    lines = call(*puzzle, "EDEC", code=1).stdout.splitlines()
    assert lines[0] == "feasible: 18 codes fit"
    assert lines[2] == "wrong secret: EDEC contradicts turn 2"
    assert lines[5].endswith("625")
    assert lines[6].endswith("18  the secret gives 2 exact, 0 misplaced")
    assert json.loads(call(*puzzle, "EDEC", "--json", code=1).stdout)["wrong_turns"] == [2]
    assert "secret: BDDE fits every turn" in call(*puzzle, "bdde").stdout
    assert "bad_secret" in call(*puzzle, "EDEZ", code=2).stderr


def secret_of(rules, seed):
    game = load_rules(rules)
    return game.format_code(Round(game, seed).secret)


def terminal(*arguments):
    command = ["-m", "mmpipe", "play", *map(str, arguments)]
    return pexpect.spawn(
        sys.executable,
        command,
        encoding="utf-8",
        timeout=200,
        # Tests that a shell starts in the background inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def say(player, prompt, line, reply):
    player.expect_exact(prompt)
    player.sendline(line)
    player.expect_exact(f"\n{reply}")


def test_a_won_game_in_a_terminal(tmp_path):
    secret, log = secret_of("mastermind", 1), tmp_path / "games.jsonl"
    log.write_text('{"history": [], "rules": "wordle"}')
    told = mmpipe.score(secret, "AABB", rules="mastermind")
    left = mmpipe.verify([told], rules="mastermind")
    with terminal("--seed", 1, "--save", log) as player:
        say(player, "Try 1 of 10: ", "aabb", "o" * told.exact + "x" * told.misplaced + "\r")
        say(player, "Try 2 of 10: ", "ABCG", "The guess 'ABCG' holds 'G'")
        say(player, "Try 2 of 10: ", "hint", f"{left.count} codes fit, such as {left.examples[0]}.")
        say(player, "Try 2 of 10: ", secret, "oooo")
        player.expect_exact(f"You won on try 2! The secret was {secret}.")
        player.expect(pexpect.EOF)
    assert player.exitstatus == 0
    records = list(map(json.loads, log.read_text().splitlines()))
    saved = mmpipe.verify_table(records).to_pylist()[1]
    assert (saved["examples"], saved["secret_ok"], len(saved["history"])) == ([secret], True, 2)


def test_a_lost_game_in_a_terminal():
    secret = secret_of("mastermind", 1)
    absent = next(letter for letter in "ABCDEF" if letter not in secret)
    with terminal("--seed", 1) as player:
        for number in range(1, 11):
            say(player, f"Try {number} of 10: ", absent * 4, "(no match)")
        player.expect_exact(f"Game over. The secret was {secret}.")
        player.expect(pexpect.EOF)
    assert player.exitstatus == 0


def test_ctrl_c_reveals_the_secret():
    with terminal("--seed", 1) as player:
        player.expect_exact("Try 1 of 10: ")
        player.sendintr()
        player.expect_exact(f"The secret was {secret_of('mastermind', 1)}.")
        player.expect(pexpect.EOF)
    assert player.exitstatus == 130


@pytest.mark.parametrize(
    "rules", ["wordle", "six-digit", "{length: 2, alphabet: [red, blue], feedback: common}"]
)
def test_other_games(call, rules):
    printed = call("play", "--rules", rules, "--seed", 5, input=secret_of(rules, 5) + "\n").stdout
    assert "You won on try 1!" in printed


def test_secrets_are_legal():
    rules = "{length: 2, alphabet: 012, repeats: false, leading_zero: false}"
    assert {secret_of(rules, seed) for seed in range(60)} == {"10", "12", "20", "21"}


def test_a_game_that_cannot_be_saved_does_not_start(call):
    assert not call("play", "--save", "games.parquet", code=2).stdout
    assert not call("play", "--save", "nowhere/games.jsonl", code=2).stdout


def test_hard_mode_refuses_a_guess_that_ignores_a_hint(call):
    rules = "{preset: wordle, hard_mode: true, codes: [level]}"
    said = call("play", "--rules", rules, input="speed\nslate\nlevel\n").stdout
    assert "Try again." in said
    assert "You won on try 2!" in said
