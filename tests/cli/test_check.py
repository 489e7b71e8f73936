import json
from functools import partial

import pyarrow.parquet as pq

from mmpipe.cli import puzzle
from mmpipe.config.sections import VerifyConfig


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
