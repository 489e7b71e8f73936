"""The columns and counts of `verify.play` equal their definitions."""

import math
from collections import Counter

import pytest

import mmpipe
from mmpipe.engine.reference import best, consistent
from mmpipe.game.scoring import is_win, score
from mmpipe.grading.tables import play_grids
from mmpipe.read.wordlist import load_rules
from tests.results.games import RULES, games, run, turns


def entropy(rules, codes, guess):
    sizes = Counter(score(rules, code, guess) for code in codes).values()
    return sum(n / len(codes) * math.log2(len(codes) / n) for n in sizes) if codes else None


def defined(rules, history):
    left = [consistent(rules, history[:turn]) for turn in range(len(history) + 1)]
    guesses = [guess for guess, _ in history]
    steps = list(zip(guesses, left, left[1:], strict=False))
    return {
        "consistent": [guess in before for guess, before, _ in steps],
        "repeated": [guess in guesses[:turn] for turn, guess in enumerate(guesses)],
        "bits": [math.log2(len(old) / len(new)) if new else None for _, old, new in steps],
        "expected_bits": [entropy(rules, before, guess) for guess, before, _ in steps],
    }


@pytest.mark.parametrize("written", RULES, ids=str)
def test_the_columns_equal_their_definitions(written):
    rules, played = load_rules(written), [history for _, history in games(written)]
    records = [{"history": turns(rules, history)} for history in played]
    invalid, *rows = mmpipe.verify_table([{}, *records], written, play=True).to_pylist()
    assert (invalid["won"], invalid["bits"]) == (None, None)
    for history, record, row in zip(played, records, rows, strict=True):
        alone = mmpipe.verify(record["history"], written, play=True).model_dump()
        for name, values in defined(rules, history).items():
            assert row[name] == pytest.approx(values), name
            assert alone[name] == pytest.approx(values), name
        assert bool(row["won"]) == (bool(history) and is_win(rules, history[-1][1]))
    assert {flag for row in rows for flag in row["consistent"]} == {True, False}


@pytest.mark.parametrize(
    ("feedback", "win", "miss"), [("pegs", [4, 0], [1, 0]), ("common", [4], [1])]
)
def test_a_game_that_goes_on_after_a_win_has_no_known_outcome(feedback, win, miss):
    won, missed = ["ACCC", *win], ["AABB", *miss]
    histories = [won, missed], [missed, won], [won, won], [missed], []
    records = [{"history": history, "secret": "ACCC"} for history in histories]
    rules = {"length": 4, "alphabet": "ABCDEF", "feedback": feedback}
    column = mmpipe.verify_table(records, rules, play=True)["won"]
    assert column.to_pylist() == [None, True, True, False, False]


@pytest.mark.parametrize("written", RULES, ids=str)
def test_a_grade_equals_its_definition(written):
    rules, game = load_rules(written), mmpipe.Game(written)
    for _, (*history, last) in [game for game in games(written) if game[1]]:
        grade = game.grade(turns(rules, history), rules.format_code(last[0]))
        values = {name: each[-1] for name, each in defined(rules, [*history, last]).items()}
        del values["bits"]
        values |= {"legal": True, "remaining": len(consistent(rules, history))}
        assert grade.model_dump() == pytest.approx(values)


@pytest.mark.parametrize("written", RULES, ids=str)
def test_best_bits_and_the_best_guess_equal_the_reference(written):
    rules, game = load_rules(written), mmpipe.Game(written)
    played = [history for _, history in games(written, 8)]
    records = [{"history": turns(rules, history)} for history in played]
    column = mmpipe.verify_table(records, written, play="best")["best_bits"].to_pylist()
    for history, found in zip(played, column, strict=True):
        wanted = [best(rules, history[:turn], "entropy") for turn in range(len(history))]
        assert found == pytest.approx([each and each[1] for each in wanted])
        chosen, wanted = (
            game.best(turns(rules, history), "minimax"),
            best(rules, history, "minimax"),
        )
        assert (chosen and (chosen.guess, chosen.worst_case)) == (
            wanted and (rules.format_code(wanted[0]), wanted[2])
        )


def test_a_common_count_shows_a_win_only_with_the_secret():
    rules = {"length": 2, "alphabet": "AB", "feedback": "common"}
    won = [
        mmpipe.verify([["AB", 2]], rules, secret, play=True).won for secret in ("AB", "BA", None)
    ]
    assert won == [True, False, None]
    assert mmpipe.verify([["AB", 1]], rules, play=True).won is False


WON = {"model": "a", "history": [["AABB", 0, 0], ["AABB", 0, 0], ["CDEF", 4, 0]]}
LOST = {"model": "b", "history": [["AABB", 0, 0]]}
PLAY = {"verify": {"play": True}, "output": {"group_by": "model"}}


def test_the_summary_counts_play_by_group_and_finds_no_fault(tmp_path):
    summary, _ = run(tmp_path, [WON, WON, LOST], fail_on="faulty", **PLAY)
    play, first = summary.play, math.log2(1296 / 256)
    assert (summary.passed, summary.faulty, play.compared, play.efficiency) == (True, 0, None, None)
    assert (play.games, play.won, play.turns, play.inconsistent, play.repeated) == (3, 2, 7, 2, 2)
    assert (play.mean_bits, play.turns_to_win) == pytest.approx(((3 * first + 16) / 7, 3))
    assert play.games_by_turn == {0: 3, 1: 3, 2: 2, 3: 2}
    left = {0: 3 * math.log2(1296), 1: 24, 2: 16, 3: 0}
    assert play.bits_left_by_turn == pytest.approx(left, abs=1e-5)
    groups = summary.groups["model"]
    assert [(groups[name].play.games, groups[name].play.won) for name in "ab"] == [(2, 2), (1, 0)]


def test_efficiency_is_over_the_turns_whose_best_is_known(tmp_path):
    opening, wasted = (
        mmpipe.Game("mastermind").grade([], g).expected_bits for g in ("ABCD", "AABB")
    )
    perfect = {"model": "a", "history": [["ABCD", 4, 0]]}
    too_large = {"model": "c", "rules": "number-mind", "history": [["0" * 16, 1]]}
    summary, rows = run(tmp_path, [perfect, LOST, too_large], **PLAY | {"verify": {"play": "best"}})
    assert [row["best_bits"] for row in rows] == [[opening], [pytest.approx(opening)], [None]]
    assert (summary.play.turns, summary.play.compared) == (3, 2)
    assert summary.play.efficiency == pytest.approx((opening + wasted) / (2 * opening))
    assert [summary.groups["model"][name].play.efficiency for name in "ac"] == [1, None]
    (grid,) = play_grids(summary, 10)
    assert grid.header[-2:] == ["efficiency", "best unknown"]
    assert {name: [cell.text for cell in cells[-2:]] for name, cells in grid.rows} == {
        "a": ["100%", "0%"],
        "b": ["94.4%", "0%"],
        "c": ["-", "100%"],
        "(all)": ["97.2%", "33.3%"],
    }
    assert grid.note == "efficiency leaves out 1 turn with no known best guess"


def test_a_win_is_judged_before_it_is_dropped(tmp_path):
    summary, (row,) = run(tmp_path, [WON], input={"drop_winning_turn": True}, **PLAY)
    assert (row["won"], row["repeated"], summary.play.turns_to_win) == (True, [False, True], 3)


def test_the_totals_do_not_depend_on_the_shards(tmp_path):
    rules = load_rules(RULES[0])
    records = [{"history": turns(rules, history)} for _, history in games(RULES[0], 60)]
    whole, cut = (
        run(tmp_path, records, RULES[0], cluster={"shard_rows": rows}, **PLAY)[0]
        for rows in (100, 7)
    )
    assert cut.shards.total > whole.shards.total
    assert whole.play == cut.play
