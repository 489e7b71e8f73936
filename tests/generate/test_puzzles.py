"""Every kind of puzzle, confirmed by the plain reference."""

from collections import Counter
from dataclasses import replace

import pytest

from mmpipe.engine.batch import Effort
from mmpipe.engine.random_keys import RandomKeys
from mmpipe.engine.reference import all_codes, consistent, fits
from mmpipe.errors import ConfigError
from mmpipe.game.rulebook import PRESETS, with_words
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import is_win
from mmpipe.generate import puzzles as kinds
from mmpipe.generate.puzzles import generate, plan_turns

SMALL = Rules(3, tuple("0123"))
TILES = replace(SMALL, feedback="positional")
GAMES = {
    "pegs": SMALL,
    "anywhere": replace(SMALL, scoring="anywhere"),
    "exact": Rules(3, tuple("01234"), repeats=False, leading_zero=False, feedback="exact"),
    "positional": TILES,
    "words": with_words(TILES, b"".join(list(all_codes(TILES))[::3])),
    "common": with_words(
        replace(SMALL, feedback="common"),
        b"".join(code for code in all_codes(SMALL) if list(code) == sorted(code)),
    ),
    "two places": Rules(2, tuple("AB")),
}
each_game = pytest.mark.parametrize("rules", GAMES.values(), ids=GAMES)


def puzzles(rules, kind, count=40, turns=None):
    """(secret, history) pairs, after the checks that hold for every kind."""
    games = generate(rules, kind, plan_turns(rules, kind, turns), RandomKeys.seeded(7, 0, count))
    histories = games.histories()
    made = [(games.secrets[p].tobytes(), histories.history(p)) for p in range(count)]
    for secret, history in made:
        assert rules.objection(secret) is None
        assert turns is None or turns[0] <= len(history) <= turns[1]
        assert fits(rules, secret, history) == (kind != "infeasible")
        for guess, score in history:
            assert rules.objection(guess) is None
            assert guess != secret
            assert not is_win(rules, score)
    return made


def without(history, turn):
    return history[:turn] + history[turn + 1 :]


@each_game
def test_random_secrets_are_spread_evenly(rules):
    seen = Counter(secret for secret, _ in puzzles(rules, "random", 50 * rules.size, (0, 1)))
    assert set(seen) == set(all_codes(rules))
    assert 20 < min(seen.values()) <= max(seen.values()) < 80


@each_game
def test_played(rules):
    made = puzzles(rules, "played")
    assert max(len(history) for _, history in made) > 1
    for _, history in made:
        assert all(fits(rules, guess, history[:turn]) for turn, (guess, _) in enumerate(history))


@each_game
def test_unique(rules):
    for secret, history in puzzles(rules, "unique"):
        assert consistent(rules, history) == [secret]


@each_game
def test_minimal(rules):
    for secret, history in puzzles(rules, "minimal"):
        assert consistent(rules, history) == [secret]
        assert all(len(consistent(rules, without(history, t))) > 1 for t in range(len(history)))


@each_game
def test_infeasible(rules):
    for _, history in puzzles(rules, "infeasible"):
        assert not consistent(rules, history)
        assert all(consistent(rules, [turn]) for turn in history)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_turns_are_as_asked(kind):
    assert {len(history) for _, history in puzzles(SMALL, kind, 200, (3, 4))} == {3, 4}


@pytest.mark.parametrize("kind", ["played", "unique", "minimal", "infeasible"])
def test_a_space_too_large_to_list(kind):
    """Past the reference's reach, but what one code can show is still checked."""
    rules = Rules(10, tuple("ABCDEFGH"))
    for _, history in puzzles(rules, kind, 3, (5, 30)):
        if kind == "played":
            assert all(fits(rules, guess, history[:t]) for t, (guess, _) in enumerate(history))


def test_the_largest_rules():
    rules = Rules(64, tuple(map(str, range(255))), repeats=False, leading_zero=False)
    assert len(puzzles(rules, "random", 2, (1000, 1000))) == 2


def test_usual_turns_suit_the_game():
    assert plan_turns(PRESETS["mastermind"], "random", None)[:2] == (4, 6)
    assert plan_turns(PRESETS["number-mind"], "random", None).least > 20
    assert plan_turns(replace(PRESETS["mastermind"], max_turns=3), "random", None)[:2] == (3, 3)


@pytest.mark.parametrize("kind", ["unique", "minimal"])
def test_a_long_history_is_trimmed_to_max_turns(kind):
    rules = Rules(5, tuple("ABC"), feedback="exact", max_turns=5)
    for secret, history in puzzles(rules, kind, 10):
        assert len(history) <= 5
        assert consistent(rules, history) == [secret]


def test_a_slow_pilot_gives_up_by_the_clock(monkeypatch):
    monkeypatch.setattr("mmpipe.generate.puzzles._PILOT_TIMEOUT_SECONDS", 0)
    with pytest.raises(ConfigError, match="no minimal puzzle of 20 turns by try 1;"):
        plan_turns(SMALL, "minimal", (20, 20))


def test_one_code_needs_no_turn():
    assert puzzles(Rules(2, ("A",)), "minimal", 1) == [(b"\0\0", [])]


@pytest.mark.parametrize(
    ("rules", "kind", "turns", "cause"),
    [
        (replace(SMALL, repeats=False), "unique", (1, 1), "no unique puzzle of 1 turn "),
        (SMALL, "minimal", (20, 30), "no minimal puzzle of 20 to 30 turns"),
        (SMALL, "played", (1000, 1000), "no played puzzle of 1,000 turns"),
        (replace(SMALL, feedback="common", repeats=False), "unique", None, "no unique puzzle"),
        (Rules(1, tuple("ABC")), "infeasible", None, "no infeasible puzzle"),
        (SMALL, "infeasible", (0, 1), "at least 2 turns"),
        (replace(SMALL, max_turns=4), "random", (5, 6), "at most 4 turns"),
        (Rules(2, ("A",)), "random", (1, 1), "one code only"),
        (Rules(2, ("A",)), "infeasible", None, "one code only"),
    ],
)
def test_a_request_that_cannot_be_met(rules, kind, turns, cause):
    with pytest.raises(ConfigError, match=cause):
        plan_turns(rules, kind, turns)


def test_running_out_of_time_is_an_error_and_never_another_puzzle(monkeypatch):
    monkeypatch.setattr(kinds, "_EFFORT", Effort(0, "unique", budget_seconds=0.01))
    with pytest.raises(ConfigError, match="took over"):
        plan_turns(Rules(64, tuple("0123456789")), "unique", (60, 60))
