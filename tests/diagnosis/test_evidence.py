"""From records, through their results, to a diagnosis."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import mmpipe
from mmpipe.config.input import GenerateConfig
from mmpipe.diagnosis.evidence import MAX_RECORDS, Evidence
from mmpipe.diagnosis.naming import name_scorers
from mmpipe.diagnosis.scorers import standard
from mmpipe.game.history import plain_turn
from mmpipe.game.rulebook import PRESETS, with_words
from mmpipe.generate.records import Dataset
from tests.diagnosis.test_scorers import BY_NAME, CATALOGUE, game, scored, scorer_named

with_and_without_secrets = pytest.mark.parametrize("secrets", [True, False])


def logged_games(rules, mark, count=300, turns=6):
    """Records of random games, as a program with this scorer would have logged them."""
    codes = np.random.default_rng(3).integers(rules.symbols, size=(count, 1 + turns, rules.length))
    secrets, guesses = codes[:, 0], codes[:, 1:].reshape(-1, rules.length)
    scores = scored(rules, mark, secrets.repeat(turns, axis=0), guesses).tolist()
    played = [
        plain_turn(rules, *turn) for turn in zip(map(bytes, guesses.tolist()), scores, strict=True)
    ]
    return pa.table(
        {
            "history": [played[at : at + turns] for at in range(0, len(played), turns)],
            "secret": [rules.format_code(bytes(secret)) for secret in secrets.tolist()],
            "rules": [rules.json] * count,
        }
    )


def evidence_of(records, secrets=True):
    evidence = Evidence()
    evidence.add(mmpipe.verify_table(records if secrets else records.drop_columns("secret")))
    return evidence


@with_and_without_secrets
@pytest.mark.parametrize(("feedback", "name", "wrong"), [(*e[:2], e[-1]) for e in CATALOGUE])
def test_every_scorer_is_named(feedback, name, wrong, secrets):
    count = round(30 + 1500 / wrong)
    games = logged_games(game(feedback), scorer_named(name, feedback).mark, count)
    evidence = evidence_of(games, secrets)
    findings, untried = name_scorers(evidence.samples())
    certain = [finding.scorer for finding in findings if finding.certain]
    if BY_NAME[name].needs_secret and not secrets:
        assert certain == []
        return
    assert (findings[0].scorer, untried) == (name, [])
    assert certain == [name] or not secrets
    assert 10 < findings[0].explains == findings[0].of <= evidence.seen(faulty=True)


@with_and_without_secrets
@pytest.mark.parametrize(
    ("feedback", "faults"),
    [*product(["pegs", "positional"], [0, 0.005, 0.05, 1]), ("exact", 0.1), ("common", 0.1)],
)
def test_clean_data_and_random_mistakes_name_nothing(feedback, faults, secrets):
    count = 1000 if 0 < faults < 0.01 else 100
    generate_config = GenerateConfig(count=count, seed=1, turns=6, faults=faults)
    evidence = evidence_of(Dataset(game(feedback), generate_config).table(range(count)), secrets)
    assert bool(evidence.seen(faulty=True)) == bool(faults)
    assert name_scorers(evidence.samples()) == ([], [])


def test_what_counts_as_faulty_and_as_sound():
    fine, impossible, too_high = ([["AABB", *score]] for score in ((1, 0), (3, 1), (3, 4)))
    records = [
        ({"history": fine}, (0, 1)),
        ({"history": fine, "expected": False}, (0, 1)),
        ({"history": fine, "secret": "AABC"}, (1, 0)),
        ({"history": impossible}, (1, 0)),
        ({"history": impossible, "expected": False}, (0, 0)),
        ({"history": too_high}, (1, 0)),
        ({"history": [["AABB", 3, 10**6]]}, (0, 0)),
        ({"history": [["AAB", 1, 0]]}, (0, 0)),
        ({"history": []}, (0, 0)),
    ]
    for record, counts in records:
        turns = [
            dict(zip(("guess", "exact", "misplaced"), t, strict=True)) for t in record["history"]
        ]
        table = pa.Table.from_pylist([record | {"history": turns, "rules": "mastermind"}])
        evidence = evidence_of(table)
        assert (evidence.seen(faulty=True), evidence.seen(faulty=False)) == counts, record


def test_the_sample_is_bounded_spread_out_and_the_same_however_tables_are_cut():
    results = mmpipe.verify_table(logged_games(game("pegs"), BY_NAME["anywhere"].mark, 6000))

    def sampled(step):
        evidence = Evidence()
        for at in range(0, len(results), step):
            evidence.add(results.slice(at, step))
        (sample,) = evidence.samples()
        return [case.guesses.tobytes() for case in sample.faulty]

    whole = sampled(6000)
    assert len(whole) == MAX_RECORDS
    assert whole == sampled(137)
    last_sixth = {
        bytes(int(digit) for turn in history for digit in turn["guess"])
        for history in results["history"][5000:].to_pylist()
    }
    assert 280 < len(last_sixth & set(whole)) < 390


def test_long_histories_make_a_smaller_sample():
    records = logged_games(game("pegs"), BY_NAME["swapped"].mark, 50, turns=1000)
    (sample,) = evidence_of(records).samples()
    assert (len(sample.faulty), sample.all_faulty) == (30, 50)


def test_a_sound_game_of_another_kind_does_not_hide_a_wrong_scorer():
    evidence = evidence_of(logged_games(game("pegs"), standard))
    evidence.add(
        mmpipe.verify_table(logged_games(game("positional"), BY_NAME["anywhere"].mark, 20))
    )
    assert name_scorers(evidence.samples())[0][0].scorer == "anywhere"


def test_the_runs_word_list_holds_for_its_own_game_only():
    listed = with_words(game("positional"), bytes([0, 1, 2, 3]))
    evidence = Evidence(listed)
    for rules in (game("positional"), PRESETS["wordle"]):
        evidence.add(mmpipe.verify_table(logged_games(rules, BY_NAME["first-index"].mark, 30)))
    (sample,) = evidence.samples()
    assert {case.rules.size for case in sample.faulty} == {1, 26**5}
