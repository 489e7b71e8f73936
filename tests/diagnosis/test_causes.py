"""From games that a buggy program scored, through a run, to the name, counterexample and traits."""

import random
import re

import pyarrow as pa
import pytest

import mmpipe
from mmpipe.config.input import GenerateConfig
from mmpipe.diagnosis.evidence import Evidence
from mmpipe.diagnosis.traits import find_traits, rescore_turns
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.scoring import score
from mmpipe.generate.records import Dataset
from mmpipe.summary.summary import Diagnosis
from tests.diagnosis import bugs
from tests.diagnosis.bugs import play
from tests.diagnosis.test_scorers import game
from tests.report.runs import WRONG_SECRET, run

EXPLAIN = "verify.explain=true"
MASTERMIND, WORDLE = PRESETS["mastermind"], PRESETS["wordle"]
TILES = game("positional", length=5, alphabet=tuple("abcdefghij"))


def traits_of(table):
    evidence = Evidence()
    evidence.add(mmpipe.verify_table(table))
    (sample,) = evidence.samples()
    assert len(sample.faulty) >= 5
    return find_traits(rescore_turns([*sample.faulty, *sample.sound]))


def named(summary):
    return [(entry.scorer, entry.certain, entry.field, entry.values) for entry in summary.diagnosis]


@pytest.mark.parametrize(
    ("rules", "bug", "name"),
    [
        (TILES, bugs.exact_blocks, "exact-blocks"),
        (TILES, bugs.first_copy_used, "first-copy-used"),
        (TILES, bugs.first_copy_exact, "first-copy-exact"),
        (TILES, bugs.first_copy_exact_ahead, "first-copy-exact"),
        (TILES, bugs.swapped_marks, "swapped"),
        (TILES, bugs.single_copy_only, "single-copy-only"),
        (MASTERMIND, bugs.guess_reused, "guess-reused"),
        *[(game(kind), bugs.constant, "constant") for kind in ("pegs", "exact", "positional")],
    ],
)
def test_a_reported_bug_is_named_from_100_games(tmp_path, rules, bug, name):
    summary = run(tmp_path, play(rules, bug, 100), EXPLAIN)
    assert named(summary)[0] == (name, True, None, [])
    assert summary.diagnosis[0].explains == summary.diagnosis[0].of
    assert [entry.scorer for entry in summary.diagnosis].count(name) == 1


@pytest.mark.parametrize(
    ("rules", "bug", "traits"),
    [
        (MASTERMIND, bugs.one_place_short, ["too low", "place 4"]),
        (TILES, bugs.one_place_short, ["too low", "place 5"]),
        (TILES, bugs.last_mark_unset, ["too low", "mark at place 5"]),
        (MASTERMIND, bugs.two_symbols_as_one, ["too high", "'B' and the other 'C'"]),
        (TILES, bugs.two_symbols_as_one, ["'b' and the other 'c'"]),
        (MASTERMIND, bugs.one_symbol_ignored, ["too low", "Both codes hold 'D'"]),
        (MASTERMIND, bugs.guess_reversed, ["the right total"]),
        (game("exact"), bugs.repeats_in_the_secret_dropped, ["too low", "secret repeats"]),
    ],
)
def test_an_unlisted_bug_gets_a_true_counterexample_and_traits(tmp_path, rules, bug, traits):
    records = play(rules, bug, 300, seed=1)
    summary = run(tmp_path, records, EXPLAIN)
    assert not any(entry.certain for entry in summary.diagnosis)
    assert [trait for trait in traits if trait not in " ".join(summary.traits)] == []

    example = summary.counterexample
    turn = mmpipe.score(example.secret, example.guess, rules.json).model_dump(exclude_none=True)
    assert turn == {"guess": example.guess, **example.correct} != {**turn, **example.logged}
    logged = [t for r in records if r["secret"] == example.secret for t in r["history"]]
    assert {"guess": example.guess, **example.logged} in logged


def test_the_counterexample_is_the_simplest_and_needs_only_one_fault(tmp_path):
    simple = {"history": [["AAAB", 2, 0]], "secret": "AAAA"}
    summary = run(tmp_path, [WRONG_SECRET, simple], EXPLAIN)
    assert summary.counterexample.model_dump() == {
        "secret": "AAAA",
        "guess": "AAAB",
        "logged": {"exact": 2, "misplaced": 0},
        "correct": {"exact": 3, "misplaced": 0},
    }
    assert (summary.diagnosis, summary.traits) == ([], [])


def test_a_place_is_no_trait_if_the_others_are_alike():
    traits = traits_of(pa.Table.from_pylist(play(MASTERMIND, bugs.two_misplaced_at_most, 400)))
    assert "too low" in traits[0]
    assert not any(re.search(r"place \d", trait) for trait in traits)


def test_a_bug_in_one_turn_is_found():
    records = play(MASTERMIND, bugs.constant, 100, only_turn=3)
    assert any(
        t.startswith("It is turn 3 in all") for t in traits_of(pa.Table.from_pylist(records))
    )


def test_a_trait_gives_true_counts():
    records = play(WORDLE, bugs.exact_blocks, 300)
    wrong = [
        turn["guess"]
        for record in records
        for turn in record["history"]
        if mmpipe.score(record["secret"], turn["guess"], "wordle").marks != turn["marks"]
    ]
    (trait,) = (t for t in traits_of(pa.Table.from_pylist(records)) if "repeats" in t)
    assert re.match(f"The guess repeats a symbol in all {len(wrong)} wrong turns, and in 3", trait)


@pytest.mark.parametrize("faults", [0.02, 0.2, 1])
@pytest.mark.parametrize("rules", [MASTERMIND, WORDLE, game("exact"), game("common")], ids=range(4))
def test_planted_faults_have_no_traits(rules, faults):
    for seed, count in enumerate([600, 600, 600] if faults < 0.1 else [50, 100, 300]):
        config = GenerateConfig(count=count, seed=seed, turns="2-6", faults=faults)
        assert traits_of(Dataset(rules, config).table(range(count))) == []


@pytest.mark.parametrize(
    "rules", [MASTERMIND, WORDLE, game("pegs", length=5, alphabet=WORDLE.alphabet)], ids=range(3)
)
@pytest.mark.parametrize("mistake", ["any score", "another secret's"])
def test_random_scores_have_no_traits(rules, mistake):
    rng = random.Random(5)

    def sloppy(rules, secret, guess):
        if rng.random() > 0.05:
            return score(rules, secret, guess)
        if mistake == "another secret's":
            return score(rules, rng.choices(range(rules.symbols), k=rules.length), guess)
        if rules.feedback == "positional":
            return rng.choices(range(3), k=rules.length)
        exact = rng.randint(0, rules.length)
        return exact, rng.randint(0, rules.length - exact)

    assert traits_of(pa.Table.from_pylist(play(rules, sloppy, 400))) == []


def test_files_with_different_bugs_are_diagnosed_apart(tmp_path):
    files = {
        "clean.jsonl": play(TILES, score, 400),
        "monday.jsonl": play(TILES, bugs.swapped_marks, 40, seed=1),
        "tuesday.jsonl": play(TILES, bugs.swapped_marks, 30, seed=2),
        "other.jsonl": play(TILES, bugs.exact_blocks, 60, seed=3),
    }
    summary = run(tmp_path, files, EXPLAIN)
    assert named(summary) == [
        ("swapped", True, "source", ["monday.jsonl", "tuesday.jsonl"]),
        ("exact-blocks", True, "source", ["other.jsonl"]),
    ]
    assert sum(entry.explains for entry in summary.diagnosis) == summary.faulty


@pytest.mark.parametrize(
    ("secrets", "settings"),
    [(False, []), (True, ["output.format=jsonl", "cluster.shard_rows=130"])],
)
def test_a_group_is_diagnosed_apart(tmp_path, secrets, settings):
    records = [r | {"server": "old"} for r in play(MASTERMIND, bugs.guess_reused, 100)]
    records += play(MASTERMIND, score, 300, seed=1)
    random.Random(0).shuffle(records)
    records = records if secrets else [record | {"secret": None} for record in records]
    summary = run(tmp_path, records, EXPLAIN, "output.group_by=[server]", *settings)
    assert named(summary) == [("guess-reused", True, "server", ["old"])]


def test_unlisted_bugs_in_two_files_each_get_their_traits(tmp_path):
    files = {
        "a.jsonl": play(TILES, bugs.last_mark_unset, 100),
        "b.jsonl": play(TILES, bugs.two_symbols_as_one, 100, seed=1),
    }
    traits = "\n".join(run(tmp_path, files, EXPLAIN).traits)
    assert "With source a.jsonl: The mark at place 5" in traits
    assert "With source b.jsonl: One code holds 'b' and the other 'c'" in traits


def test_a_sound_file_of_longer_games_lends_no_trait(tmp_path):
    rng = random.Random(1)

    def careless(rules, secret, guess):
        return score(rules, rng.choices(range(6), k=4), guess)

    files = {
        "a.jsonl": play(MASTERMIND, careless, 100, turns=1),
        "b.jsonl": play(MASTERMIND, score, 300, seed=1),
    }
    summary = run(tmp_path, files, EXPLAIN)
    assert summary.faulty > 50
    assert (summary.diagnosis, summary.traits) == ([], [])


def test_shorter_games_that_were_padded_do_not_blame_a_scorer(tmp_path):
    digits = game("pegs", length=3, alphabet=tuple("0123456789"))
    records = [
        {
            "secret": int(r["secret"]),
            "history": [t | {"guess": int(t["guess"])} for t in r["history"]],
        }
        for r in play(digits, score, 50)
    ]
    records.append({"history": [[1234, 0, 0]]})  # a file of short games alone stops the run
    rules = "rules={length: 4, alphabet: '0123456789'}"
    summary = run(tmp_path, records, EXPLAIN, rules, "input.pad_zeros=true")
    assert summary.faulty == 50
    assert (summary.diagnosis, summary.counterexample, summary.traits) == ([], None, [])
    assert "pad_zeros seems to have lengthened a shorter game" in summary.warnings[-1]


@pytest.mark.parametrize(("explains", "certain"), [(83, False), (94, False), (95, True)])
def test_certain_is_95_percent_also_in_a_stored_summary(explains, certain):
    stored = {"scorer": "anywhere", "explains": explains, "of": 100, "advice": ""}
    assert Diagnosis.model_validate(stored).certain is certain
