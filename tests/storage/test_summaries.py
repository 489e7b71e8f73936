import shutil
from contextlib import suppress

import pytest

from mmpipe.config.sections import OutputConfig
from mmpipe.storage import output
from mmpipe.storage.folder import Folder
from mmpipe.storage.output import MOST_KEPT
from mmpipe.summary.summary import Summary
from tests.test_stored import STORED


@pytest.fixture
def out(tmp_path):
    return output.output_folder(OutputConfig(path=str(tmp_path / "out")))


def run(out, summary=None):
    """Return the earlier runs' rows. Without a summary, the run does not reach its end."""
    out.check(out.files())
    with out.locked():
        out.begin()
        if summary:
            out.end(summary)
    return [each.rows for each in out.earlier_summaries()]


def test_the_last_run_that_passed_outlasts_the_bound(out):
    for rows in range(MOST_KEPT + 5):
        run(out, Summary(rows=rows, passed=rows < 2))
    assert run(out) == [1, *range(6, MOST_KEPT + 5)]


def test_a_killed_run_neither_loses_nor_doubles_a_summary(out, monkeypatch):
    run(out, Summary(rows=7))
    remove = Folder.remove

    def die_before_the_summary_goes(folder, names):
        if output.SUMMARY in (names := list(names)):
            raise KeyboardInterrupt
        remove(folder, names)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Folder, "remove", die_before_the_summary_goes)
        run(out)
    assert out.store.version(out.path(output.SUMMARY))
    assert run(out) == run(out) == [7]


def test_the_first_release_s_summary_is_kept_and_a_damaged_one_is_not(out, tmp_path):
    shutil.copytree(STORED / "1" / "parquet", tmp_path / "out")
    assert run(out, Summary(rows=1)) == [7]
    (tmp_path / "out" / output.SUMMARY).write_text("{")
    shutil.rmtree(out.state)
    assert run(out) == [7]
