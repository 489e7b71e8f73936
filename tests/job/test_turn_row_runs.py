"""Runs over turn rows: ids across files, and the export of games that were played side by side."""

import pytest

from mmpipe.errors import Misunderstood
from tests.job.runs import run
from tests.read.helpers import results
from tests.read.test_turn_rows import SAVERS, guesses, side_by_side, turn


def write(folder, files):
    (folder / "in").mkdir(exist_ok=True)
    for name, rows in files.items():
        (folder / "in" / name).write_bytes(SAVERS[f"a.{name.split('.')[1]}"](rows))


def test_an_id_in_two_files_stops_a_run_that_resumes(tmp_path):
    write(tmp_path, {"1.csv": list(map(turn, ["a", "7", "7", "b"])), "2.jsonl": [turn("c")]})
    assert run(tmp_path).rows == 4
    write(tmp_path, {"3.parquet": list(map(turn, [6, 7, 8]))})
    with pytest.raises(Misunderstood, match=r"'?7.* 1\.csv and 3\.parquet.*input\.id_scope"):
        run(tmp_path)
    assert not (tmp_path / "out" / "_SUCCESS").exists()
    assert run(tmp_path, "input.id_scope=file").rows == 7


def test_ids_that_number_the_rows_of_one_file_stop_the_run(tmp_path):
    write(tmp_path, {"1.csv": [turn("a"), turn("a")], "2.csv": list(map(turn, range(30)))})
    with pytest.raises(Misunderstood, match=r"input\.fields\.id"):
        run(tmp_path)
    assert run(tmp_path, "input.turn_rows=false").rows == 32


@pytest.mark.parametrize("name", SAVERS)
def test_every_row_is_exported_with_its_game(name, tmp_path):
    rows, _ = side_by_side(3)
    write(tmp_path, {name: rows})
    folders = f"export.path={tmp_path / 'kept'}", f"export.rejects={tmp_path / 'rejected'}"
    summary = run(tmp_path, *folders, "export.drop=[infeasible]")
    whole = results((tmp_path / "in" / name).read_bytes(), name)
    for folder, verdict in [("kept", "feasible"), ("rejected", "infeasible")]:
        (copy,) = (tmp_path / folder).glob("a.*")
        expected = guesses(row for row in whole if row["verdict"] == verdict)
        assert guesses(results(copy.read_bytes(), copy.name)) == expected
        assert getattr(summary.export, folder) == len(expected) > 1
