import re

import pytest

from mmpipe.config.input import GenerateConfig
from mmpipe.engine.reference import consistent
from mmpipe.game.record import read_record
from mmpipe.game.verdicts import Invalid
from mmpipe.generate.records import Dataset
from mmpipe.report.boards import quick_conflict, sample_boards
from mmpipe.storage.output import read_finished
from tests.generate.test_puzzles import GAMES
from tests.report.runs import (
    CONTRADICTORY,
    MALFORMED,
    ONE_FITS,
    OUT_OF_RANGE,
    WRONG_SECRET,
    page_of,
    run,
)


def boards(folder, records, *settings):
    run(folder, records, *settings)
    return sample_boards(*read_finished(str(folder / "out")))


def marked(made):
    return {line.number: line.fault for line in made.drawn_turns() if line.fault}


@pytest.mark.parametrize("explain", ["false", "true"])
def test_the_turns_at_fault_are_marked(tmp_path, explain):
    records = [ONE_FITS, CONTRADICTORY, WRONG_SECRET, OUT_OF_RANGE]
    conflict, secret, too_high = map(marked, boards(tmp_path, records, f"verify.explain={explain}"))
    assert list(conflict) == [2, 4]
    assert secret == {2: "the secret gives 2 exact, 0 misplaced"}
    assert too_high == {2: "out of range"}


@pytest.mark.parametrize("rules", GAMES.values(), ids=GAMES)
def test_a_quick_conflict_has_no_turn_to_spare(rules):
    table = Dataset(rules, GenerateConfig(count=40, turns="2-6", faults=0.8)).table(range(40))
    valid = (row for row in table.to_pylist() if row["history"])
    conflicts = 0
    for row in valid:
        try:
            history = read_record(row, rules).history
        except Invalid:
            continue
        turns = [history[number - 1] for number in quick_conflict(rules, history)]
        assert bool(turns) != bool(consistent(rules, history))
        if turns:
            conflicts += 1
            assert not consistent(rules, turns)
            assert all(consistent(rules, turns[:t] + turns[t + 1 :]) for t in range(len(turns)))
    assert conflicts > 5


@pytest.mark.parametrize("alphabet", ["aA0", "[]'", ["a b", "é", "-1"], "🔴🟢\u202e"])
def test_boards_and_evidence_read_back_any_alphabet(tmp_path, alphabet):
    rules = {"length": 3, "alphabet": alphabet}
    first, second, third = alphabet
    history = [[[first, second, second], 0, 1]]
    records = [{"rules": rules, "history": history, "secret": [first, third, third]}] * 3
    made = boards(tmp_path, records, "verify.explain=true")[0]
    assert marked(made) == {1: "the secret gives 1 exact, 0 misplaced"}
    assert [symbol for symbol, _ in made.tiles(made.turns[0].guess)] == [first, second, second]


def test_a_large_puzzle_says_how_to_find_its_conflict(tmp_path):
    record = {"rules": "wordle", "history": [["crane", "G----"], ["crane", "-G---"]]}
    (made,) = boards(tmp_path, [record])
    assert marked(made) == {}
    assert "verify.explain=true" in made.reason()
    tiles = made.tiles(made.turns[0].guess, made.turns[0].score)
    assert [mark for _, mark in tiles] == ["exact"] + ["absent"] * 4


def test_a_long_history_still_shows_its_fault(tmp_path):
    history = [["AAAA", 1, 0]] * 1000
    history[700] = ["AAAA", 2, 0]
    (made,) = boards(tmp_path, [{"history": history, "secret": "ABCD"}])
    assert list(marked(made)) == [701]
    assert len(made.drawn_turns()) == 12
    assert re.findall(r"(\d+) turns not shown", page_of(tmp_path)) == ["689", "299"]


@pytest.mark.parametrize("settings", [[], ["cluster.shard_rows=7"], ["output.format=jsonl"]])
def test_samples_are_the_first_of_each_sort(tmp_path, settings):
    meant, mislabelled = CONTRADICTORY | {"expected": False}, WRONG_SECRET | {"expected": False}
    records = [meant] * 20 + [CONTRADICTORY, MALFORMED] * 10 + [mislabelled, WRONG_SECRET]
    shown = [made.result.row for made in boards(tmp_path, records, *settings)]
    assert shown == [21, 23, 25, 27, 41, 42, 22]


def test_samples_come_from_several_files(tmp_path):
    files = {f"{name}.jsonl": [CONTRADICTORY] * 30 for name in "abc"}
    files["a.jsonl"] += [WRONG_SECRET] * 5
    shown = boards(tmp_path, files, "cluster.shard_rows=10")
    assert "".join(made.result.source[0] for made in shown) == "abca" + "aaaa"


def test_sound_records_may_lack_their_history(tmp_path):
    shown = boards(tmp_path, [ONE_FITS, WRONG_SECRET], "output.puzzles=faulty")
    assert [list(marked(made)) for made in shown] == [[2]]
