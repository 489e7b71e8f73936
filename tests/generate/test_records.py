import io
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmpipe.config.input import GenerateConfig
from mmpipe.engine.reference import consistent
from mmpipe.errors import ConfigError
from mmpipe.game.record import read_record
from mmpipe.game.rulebook import PRESETS
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import is_win, score
from mmpipe.game.verdicts import Invalid
from mmpipe.generate.records import Dataset
from mmpipe.parsing.settings import checked

MASTERMIND = PRESETS["mastermind"]
GAMES = PRESETS | {
    "colours": Rules(3, ("red", "dark green", "blue"), feedback="common", strict_guesses=True),
    "emoji": Rules(2, tuple("🔴🟢🔵é"), repeats=False, feedback="positional", max_turns=2),
    "numbers": Rules(4, tuple(map(str, range(1, 13)))),
    "one place": Rules(1, tuple("ABC")),
}
each_game = pytest.mark.parametrize("rules", GAMES.values(), ids=GAMES)


def dataset(rules, **settings):
    generate_config = GenerateConfig(**settings)
    return Dataset(rules, generate_config).table(range(generate_config.count))


@each_game
def test_records_are_valid_as_they_are(rules):
    rows = dataset(rules, count=50).to_pylist()
    assert [row["id"] for row in rows] == [str(number) for number in range(1, 51)]
    for record in map(read_record, rows):
        assert record.rules == replace(rules, notation=record.rules.notation)
        assert record.history
        assert all(score(rules, record.secret, guess) == told for guess, told in record.history)


@pytest.mark.parametrize("kind", ["random", "played", "unique", "minimal", "infeasible"])
def test_slicing_changes_nothing(kind):
    generate_config = GenerateConfig(count=300, seed=5, kind=kind, turns="3-4", faults=0.5)
    cuts = [(0, 1), (1, 1), (1, 40), (40, 299), (299, 300)]
    slices = [Dataset(MASTERMIND, generate_config).table(range(*cut)) for cut in cuts]
    assert pa.concat_tables(slices).equals(Dataset(MASTERMIND, generate_config).table(range(300)))


def test_slicing_changes_nothing_in_a_space_that_is_searched():
    rules, generate_config = Rules(10, tuple("ABCDEFGH")), GenerateConfig(count=12, kind="played")
    slices = [Dataset(rules, generate_config).table(range(at, at + 1)) for at in range(12)]
    assert pa.concat_tables(slices).equals(Dataset(rules, generate_config).table(range(12)))


def test_a_large_dataset_comes_in_batches():
    generate_config = GenerateConfig(count=100_000)
    tables = list(Dataset(MASTERMIND, generate_config).tables(range(100_000)))
    assert len(tables) > 1
    tail = Dataset(MASTERMIND, generate_config).table(range(30_000, 100_000))
    assert pa.concat_tables(tables).slice(30_000).equals(tail)


def test_seeds_share_no_puzzles():
    first, second = (dataset(MASTERMIND, count=500, seed=seed)["history"] for seed in (1, 2))
    assert len({str(history) for history in first.to_pylist() + second.to_pylist()}) == 1000


def test_no_records_still_have_the_schema():
    assert dataset(MASTERMIND, count=0).schema == dataset(MASTERMIND, count=1).schema


@each_game
def test_a_fault_is_one_changed_score_or_a_malformed_record(rules):
    file = io.BytesIO()
    pq.write_table(dataset(rules, count=600, faults=1, turns=2), file)
    malformed = 0
    for row in pq.read_table(file).to_pylist():
        try:
            record = read_record(row)
        except Invalid:
            malformed += 1
        else:
            wrong = [told for g, told in record.history if score(rules, record.secret, g) != told]
            assert len(wrong) == 1
            assert not is_win(rules, wrong[0])
    assert 4 <= malformed <= 24


def test_faults_spoil_their_share_and_leave_the_rest():
    clean, spoilt = (dataset(MASTERMIND, count=6000, faults=f).to_pylist() for f in (0, 0.25))
    changed = [row for row, was in zip(spoilt, clean, strict=True) if row != was]
    assert 1400 < len(changed) < 1600
    errors, histories = Counter(), []
    for row in changed:
        try:
            histories.append(read_record(row).history)
        except Invalid as fault:
            errors[fault.code] += 1
    assert set(errors) == {"missing_field", "bad_guess", "score_range"}
    assert 15 < errors.total() < 45
    assert sum(not consistent(MASTERMIND, history) for history in histories[:10]) > 5


def test_faults_reach_the_turns_that_a_minimal_puzzle_kept():
    clean, spoilt = (
        dataset(MASTERMIND, count=200, kind="minimal", faults=f).to_pylist() for f in (0, 1)
    )
    assert all(row != was for row, was in zip(spoilt, clean, strict=True))


def test_a_puzzle_with_no_turn_can_be_spoilt():
    assert dataset(MASTERMIND, count=5, turns=0, faults=1)["history"].null_count == 5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"turns": "6-4"}, "turns: must run from low to high"),
        ({"turns": "some"}, "turns: must be a number or a range"),
        ({"turns": True}, "turns: must be a number or a range"),
        ({"turns": "1-1001"}, "turns: must be at most 1000"),
        ({"faults": "1.5"}, "faults: must be less than or equal to 1"),
        ({"kind": "hard"}, "kind: must be 'random', 'played'"),
        ({"seed": "-1"}, "seed: must be greater than or equal to 0"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        checked(GenerateConfig, {"count": "1"} | settings)
