import numpy as np
import pytest

from mmpipe.diagnosis import naming
from mmpipe.diagnosis.evidence import Case, Sample
from mmpipe.diagnosis.naming import Trial, name_scorers
from mmpipe.diagnosis.scorers import SCORERS, standard
from mmpipe.engine.batch import code_array
from mmpipe.engine.reference import all_codes
from mmpipe.game.rulebook import PRESETS, with_words
from mmpipe.game.rules import Rules
from tests.diagnosis.test_scorers import BY_NAME, game, scored

DIGITS = tuple("0123456789")


def play(rules, mark, count, turns=6, secrets=True, seed=0):
    """Games scored by `mark`. One is faulty if any score differs from the right one."""
    random = np.random.default_rng(seed)
    cases = []
    for _ in range(count):
        secret = random.choice(rules.symbols, rules.length, replace=rules.repeats).astype(np.uint8)
        guesses = random.integers(rules.symbols, size=(turns, rules.length), dtype=np.uint8)
        logged, right = (scored(rules, m, [secret] * turns, guesses) for m in (mark, standard))
        faulty = bool((logged != right).any())
        cases.append(Case(rules, guesses, logged, secret.tobytes() if secrets else None, faulty))
    return cases


def sample(cases, all_faulty=None, all_sound=None):
    faulty, sound = ([case for case in cases if case.faulty == flag] for flag in (True, False))
    return Sample(faulty, sound, all_faulty or len(faulty), all_sound or len(sound))


def faulty_games(rules, name, count, **options):
    cases = play(rules, BY_NAME[name].mark, 3 * count, **options)
    return [case for case in cases if case.faulty][:count]


def names(*samples):
    return [finding.scorer for finding in name_scorers(samples)[0]]


def best(samples):
    entry = name_scorers(samples)[0][0]
    return entry.scorer, entry.explains, entry.of


def small_games():
    for feedback in ("pegs", "exact", "common", "positional"):
        yield game(feedback, length=3, alphabet=tuple("1023456"))
        yield game(feedback, length=4, alphabet=tuple("012"), scoring="anywhere")
        yield game(feedback, length=3, alphabet=DIGITS, repeats=False)
        yield game(feedback, length=2, alphabet=DIGITS, leading_zero=False)
        yield game(feedback, length=1, alphabet=tuple("012"))
        yield with_words(game(feedback), b"".join(list(all_codes(game(feedback)))[::7]))


@pytest.mark.parametrize("rules", list(small_games()), ids=lambda rules: f"{rules.feedback}")
def test_a_trial_agrees_with_trying_every_secret(rules):
    scorers = [scorer for scorer in SCORERS if scorer.applies(rules) and not scorer.needs_secret]
    cases = [
        case
        for seed, scorer in enumerate(scorers * (1 if len(scorers) > 3 else 3))
        for case in play(rules, scorer.mark, 2, (1, 2, 5)[seed % 3], secrets=False, seed=seed)
    ]
    codes = code_array(list(all_codes(rules)), rules.length)

    def some_secret_fits(scorer, case):
        guesses = np.tile(case.guesses, (len(codes), 1))
        given = scored(rules, scorer.mark, codes.repeat(len(case.guesses), axis=0), guesses)
        return bool((given.reshape(len(codes), -1) == case.scores.ravel()).all(axis=1).any())

    trial = Trial(cases, most_work=1e18)
    for scorer in scorers:
        fits, known = trial.explains(scorer)
        assert known.all()
        assert fits.tolist() == [some_secret_fits(scorer, case) for case in cases], scorer.name


def test_it_takes_three_records():
    cases = faulty_games(game("pegs"), "swapped", 3)
    assert names(sample(cases)) == ["swapped"]
    assert names(sample(cases[:2])) == []


def test_it_takes_half_of_the_faulty_records():
    swapped, others = (faulty_games(game("pegs"), name, 11) for name in ("swapped", "all-pairs"))
    assert best([sample(swapped + others[:10])]) == ("swapped", 11, 21)
    assert names(sample(swapped + others)) == ["swapped", "all-pairs"]
    assert names(sample(swapped[:10] + others)) == ["all-pairs"]


def test_a_scorer_that_would_break_sound_records_is_not_the_cause():
    faulty, sound = faulty_games(game("pegs"), "swapped", 20), play(game("pegs"), standard, 3)
    assert names(sample(faulty + sound[:2])) == ["swapped"]
    assert names(sample(faulty + sound)) == []


def test_samples_are_weighed_by_what_they_stand_for():
    cases = faulty_games(game("pegs"), "swapped", 20) + play(game("pegs"), standard, 20)
    assert names(sample(cases, all_faulty=10**6, all_sound=10**3)) == ["swapped"]
    assert names(sample(cases, all_faulty=10**3, all_sound=10**6)) == []


def test_mixed_rules_make_one_finding_for_each_scorer():
    short, long, tiles = game("pegs", length=3), game("pegs", length=7), game("positional")
    pegs = faulty_games(short, "anywhere", 10) + faulty_games(long, "anywhere", 10)
    both = [sample(pegs), sample(faulty_games(tiles, "anywhere", 5))]
    assert best(both) == ("anywhere", 25, 25)
    two_bugs = sample(pegs), sample(faulty_games(tiles, "exact-starved", 30))
    assert [names(*two_bugs)[at] for at in (0, -1)] == ["exact-starved", "anywhere"]


@pytest.mark.parametrize(
    ("rules", "name", "turns"),
    [
        (PRESETS["six-digit"], "zeros-stripped", 10),
        (PRESETS["wordle"], "anywhere", 6),
        (game("common"), "anywhere", 8),
        (Rules(12, tuple("abcdefghijkl")), "swapped", 12),  # too large to list: the engine solves
    ],
)
def test_other_games_without_secrets(rules, name, turns):
    cases = play(rules, BY_NAME[name].mark, 15, turns, secrets=False)
    assert names(sample(cases))[0] == name


def test_a_space_too_large_to_try_is_said_to_be():
    rules = PRESETS["number-mind"]
    assert name_scorers([sample(faulty_games(rules, "zeros-stripped", 12, secrets=False))]) == (
        [],
        ["zeros-stripped"],
    )
    assert names(sample(faulty_games(rules, "zeros-stripped", 12))) == ["zeros-stripped"]


def test_work_stops_at_its_bound(monkeypatch):
    cases = faulty_games(game("pegs"), "swapped", 300, secrets=False)
    monkeypatch.setattr(naming, "_WORK", 50_000_000)
    scorer, explains, of = best([sample(cases)])
    assert scorer == "swapped"
    assert 10 <= explains == of < 300


def test_the_longest_histories():
    rules = Rules(64, DIGITS)
    assert names(sample(faulty_games(rules, "one-pass", 3, turns=1000))) == ["one-pass"]
