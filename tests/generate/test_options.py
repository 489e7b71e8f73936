"""Options against the plain reference."""

from collections import Counter
from dataclasses import replace

import pytest

from mmpipe.engine.random_keys import RandomKeys
from mmpipe.engine.reference import all_codes, fits
from mmpipe.errors import ConfigError
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.rules import Rules
from mmpipe.generate import puzzles as module
from mmpipe.generate.puzzles import generate, make_options, plan_turns
from tests.generate.test_puzzles import GAMES, SMALL


def questions(rules, kind, puzzles, options, turns=None):
    """(history, distractors, key) for each puzzle, after the checks that always hold."""
    keys = RandomKeys.seeded(3, 0, puzzles)
    games = generate(rules, kind, plan_turns(rules, kind, turns), keys)
    made, histories = make_options(rules, games, keys.to("options"), options), games.histories()
    for at, (array, key) in enumerate(zip(*made, strict=True)):
        codes, history = list(map(bytes, array)), histories.history(at)
        assert len(set(codes)) == options
        assert not any(map(rules.objection, codes))
        assert [fits(rules, code, history) for code in codes] == [n == key for n in range(options)]
        assert codes.pop(key) == bytes(games.secrets[at])
        yield history, codes, int(key)


def failures(rules, codes, history):
    counts = (sum(not fits(rules, code, [turn]) for turn in history) for code in codes)
    return sorted(filter(None, counts))


@pytest.mark.parametrize("kind", ["played", "minimal"])
@pytest.mark.parametrize("name", sorted(GAMES.keys() - {"two places"}))
def test_distractors_fail_the_fewest_turns_of_all_wrong_codes(name, kind):
    rules = GAMES[name]
    for history, wrong, _ in questions(rules, kind, 15, 5):
        assert failures(rules, wrong, history) == failures(rules, all_codes(rules), history)[:4]


@pytest.mark.parametrize("rules", [SMALL, replace(SMALL, leading_zero=False, feedback="exact")])
def test_the_search_of_a_large_game_finds_codes_as_near(rules, monkeypatch):
    monkeypatch.setattr(module, "MOST_CODES", 0)
    monkeypatch.setattr(module, "_DRAWS", 1)
    nearest = set()
    for history, wrong, _ in questions(rules, "unique", 25, 8):
        assert failures(rules, wrong, history) == failures(rules, all_codes(rules), history)[:7]
        nearest.update(failures(rules, wrong, history))
    assert {1, 2} <= nearest


def test_in_a_large_game_the_alphabet_does_not_give_the_secret_away():
    rules, firsts = PRESETS["wordle"], []
    for history, wrong, _ in questions(rules, "random", 100, 4, turns=(4, 4)):
        assert failures(rules, wrong, history) == [1, 1, 1]
        firsts += [code[0] for code in wrong]
    assert 10.5 < sum(firsts) / len(firsts) < 14.5


def test_the_option_most_like_the_others_is_seldom_the_key():
    rules, keys = PRESETS["mastermind"], RandomKeys.seeded(1, 0, 400)
    games = generate(rules, "minimal", plan_turns(rules, "minimal", None), keys)
    options, key = make_options(rules, games, keys.to("options"), 4)
    likeness = (options[:, :, None] == options[:, None]).sum(axis=(2, 3))
    assert 0.18 < (likeness.argmax(axis=1) == key).mean() < 0.32


def test_the_key_is_anywhere():
    keys = Counter(key for *_, key in questions(SMALL, "random", 600, 4))
    assert set(keys) == {0, 1, 2, 3}
    assert 115 < min(keys.values()) <= max(keys.values()) < 185


@pytest.mark.parametrize(
    ("rules", "turns"),
    [(Rules(2, tuple("AB")), None), (SMALL, (0, 0)), (PRESETS["wordle"], (0, 0))],
)
def test_too_few_wrong_codes_are_refused(rules, turns):
    with pytest.raises(ConfigError, match=r"has only \d wrong codes"):
        list(questions(rules, "random", 3, 5, turns))
