import json
from dataclasses import dataclass

import pytest

from mmpipe.diagnosis import evidence as sampling
from mmpipe.diagnosis.diagnose import diagnose_run
from mmpipe.diagnosis.scorers import standard
from mmpipe.report.boards import sample_boards
from mmpipe.report.terminal import show_summary
from mmpipe.storage.output import read_finished
from tests.diagnosis.test_evidence import logged_games
from tests.diagnosis.test_scorers import BY_NAME, game
from tests.report.runs import ONE_FITS, page_of, run

EXPLAIN = "verify.explain=true"


def games(name, count):
    mark = BY_NAME[name].mark if name else standard
    return logged_games(game("pegs"), mark, count).to_pylist()


@dataclass
class SpiedPart:
    """A part that notes when it is read."""

    part: object
    read: bool = False

    @property
    def tally(self):
        return self.part.tally

    @property
    def source(self):
        return self.part.source

    def tables(self, columns=None):
        self.read = True
        return self.part.tables(columns)


def test_the_diagnosis_reaches_the_summary_the_page_and_the_terminal(tmp_path, capsys):
    summary = run(tmp_path, games("anywhere", 100), EXPLAIN)
    best = json.loads((tmp_path / "out" / "_summary.json").read_text())["diagnosis"][0]
    assert best["scorer"] == "anywhere"
    assert best["explains"] == best["of"] == summary.faulty
    show_summary(summary)
    assert "set scoring: anywhere" in capsys.readouterr().err
    assert "set scoring: anywhere" in page_of(tmp_path)
    assert run(tmp_path, {}).diagnosis is None


def test_a_clean_run_has_an_empty_diagnosis(tmp_path):
    assert run(tmp_path, [ONE_FITS], EXPLAIN).diagnosis == []


def test_shards_and_format_have_no_bearing(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling.Evidence.__init__, "__defaults__", (None, 200))
    records = games("anywhere", 300) + games("swapped", 5)
    first = run(tmp_path / "a", records, EXPLAIN).diagnosis
    other = "cluster.shard_rows=170", "output.format=jsonl"
    assert first == run(tmp_path / "b", records, EXPLAIN, *other).diagnosis
    assert 190 < first[0].explains < first[0].of == 200


def test_what_could_not_be_tried_is_said(tmp_path):
    history = [["1234567890123456", 2], ["1234567890123456", 3], ["2345678901234567", 2]]
    records = [{"history": history, "rules": "number-mind"}] * 3
    summary = run(tmp_path, records, EXPLAIN)
    assert summary.diagnosis == []
    assert "could not try zeros-stripped" in summary.warnings[0]
    assert "could not try zeros-stripped" in page_of(tmp_path)


@pytest.mark.parametrize(("sound", "where"), [(1, []), (80, ["b.jsonl"])])
def test_a_large_run_is_sampled_by_its_tallies(tmp_path, monkeypatch, sound, where):
    files = {"a.jsonl": games(None, sound), "b.jsonl": games("swapped", 160)}
    run(tmp_path, files, "cluster.shard_rows=10")
    summary, parts = read_finished(str(tmp_path / "out"))
    parts = [SpiedPart(part) for part in parts]
    monkeypatch.setattr(sampling, "MAX_ROWS", 80)
    diagnosis = diagnose_run(summary, parts, None).diagnosis
    assert [(finding.scorer, finding.values) for finding in diagnosis] == [("swapped", where)]
    assert 8 <= sum(part.read for part in parts) <= 12 < len(parts)


def test_samples_skip_the_parts_with_no_fault(tmp_path):
    run(tmp_path, {"a.jsonl": [ONE_FITS] * 9, "b.jsonl": games("swapped", 30), "c.jsonl": [{}]})
    summary, parts = read_finished(str(tmp_path / "out"))
    parts = [SpiedPart(part) for part in parts]
    sources = {board.result.source for board in sample_boards(summary, parts)}
    assert sources == {"b.jsonl", "c.jsonl"}
    assert [part.read for part in parts] == [bool(part.tally.faulty) for part in parts]
