import json
import signal
import sys

import pexpect
import pytest

import mmpipe
from mmpipe.cli.puzzle import Round
from mmpipe.read.wordlist import load_rules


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
