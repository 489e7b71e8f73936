import math

import pytest

from mmpipe.grading.tables import Rate, answer_grids, codes_left_charts, play_grids
from mmpipe.report.figures import headline
from tests.report.runs import GRADING, ONE_FITS, graded_games, run


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    return run(tmp_path_factory.mktemp("graded"), graded_games(), *GRADING)


def as_dict(grid):
    return {
        name: dict(zip(grid.header[1:], (cell.text for cell in cells), strict=True))
        for name, cells in grid.rows
    }


@pytest.mark.parametrize("rate", [Rate(0, 10), Rate(3, 4), Rate(500, 500), Rate(123, 10**6)])
def test_the_wilson_interval_ends_where_a_score_test_would_reject(rate):
    low, high = rate.wilson_interval()
    assert 0 <= low <= rate.share + 1e-12
    assert rate.share - 1e-12 <= high <= 1
    assert low < high
    for end in (low, high):
        error = math.sqrt(end * (1 - end) / rate.trials)
        assert abs(rate.share - end) == pytest.approx(1.96 * error, rel=1e-4, abs=1e-7)


def test_play_is_graded_by_group_and_leaves_the_headline_alone(graded):
    (grid,) = play_grids(graded, 10)
    table = as_dict(grid)
    assert list(table) == ["ace", "novice", "(all)"]
    assert grid.rows[0].cells[1][::2] == ("75%", "30.1-95.4")
    assert table["ace"]["turns to win"] == "2.00"
    assert table["novice"] == {
        "games": "1",
        "won (95% CI)": "0%",
        "turns to win": "-",
        "inconsistent": "50%",
        "repeated": "50%",
        "skipped": "33.3%",
        "bits a turn": f"{math.log2(1296 / 625) / 2:.2f}",
    }
    assert headline(graded).answer == "Sound"


def test_a_missing_answer_counts_against_accuracy(graded):
    (grid,) = answer_grids(graded, 10)
    assert list(as_dict(grid)["(all)"].values()) == ["5", "60%", "20%", "0%", "20%"]


def test_of_many_groups_the_largest_are_shown(graded):
    (grid,) = play_grids(graded, 1)
    assert (list(as_dict(grid)), grid.note) == (
        ["ace", "(all)"],
        "1 smaller group in _summary.json",
    )


def test_each_group_has_a_curve_of_the_codes_left(graded):
    (charts,) = codes_left_charts(graded)
    curves = {name: [point.label for point in points] for name, points in charts.curves}
    assert curves == {
        "ace": ["1.3k after 0 turns", "208 after 1 turn", "1 after 2 turns"],
        "novice": ["1.3k after 0 turns", "625 after 1 turn", "625 after 2 turns"],
    }
    assert charts.curves[0][1][-1].y == charts.y_ticks[0].at


def test_a_run_without_grading_has_no_tables(tmp_path):
    summary = run(tmp_path, [ONE_FITS])
    assert answer_grids(summary, 10) == play_grids(summary, 10) == codes_left_charts(summary) == []
