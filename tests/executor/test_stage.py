"""What every stage gets from `run_stage`: retries, checkpoints, logs and kept tracebacks."""

import logging
from dataclasses import dataclass, field

import pytest

from mmpipe.errors import TransientError
from mmpipe.executor.stage import Done, FileStage, RunState, Stage, map_stage, run_stage
from mmpipe.executor.work import Failed
from mmpipe.executor.workers import Workers
from mmpipe.read.wordlist import load_spec
from mmpipe.report.terminal import watching
from mmpipe.storage.folder import NoContents
from mmpipe.storage.output import output_folder
from tests.job.runs import Recorder, configured


@dataclass
class Scripted(Stage):
    """Each item raises its errors, one a try, and then succeeds."""

    name = "testing"

    errors: dict = field(default_factory=dict)
    tried: list = field(default_factory=list)

    def compute(self, item):
        self.tried.append(item)
        if self.errors.get(item):
            raise self.errors[item].pop(0)
        return item

    def describe(self, item):
        return item


@pytest.fixture
def state(tmp_path):
    config = configured(tmp_path, r'input.storage_options={secret: "hunter22\nof two lines"}')
    workers = Workers(config.cluster, print)
    run = RunState(config, load_spec(config), output_folder(config.output), workers, Recorder())
    with run.output.locked():
        yield run


def outcomes(stage, items, run, **options):
    collected = []
    run_stage(stage, items, run, lambda item, end: collected.append((item, type(end))), **options)
    return collected


def test_only_a_transient_fault_is_tried_again_once_and_at_the_end(state):
    errors = {"a": [TransientError("slow")], "b": [PermissionError()], "c": [TimeoutError()] * 2}
    stage = Scripted(errors)
    assert outcomes(stage, "abcd", state) == [
        ("b", Failed),
        ("d", Done),
        ("a", Done),
        ("c", Failed),
    ]
    assert stage.tried == list("abcdac")
    assert [update.share for _, update in state.progress.steps] == [0.25, 0.5, 0.75, 1]


def test_a_stage_that_cannot_repeat_its_work_is_not_retried(state):
    stage = Scripted({"a": [TransientError("slow")]})
    assert outcomes(stage, "ab", state, retry=False) == [("a", Failed), ("b", Done)]


@dataclass(frozen=True)
class Greeting(FileStage):
    name = "greeting"

    word: str
    written: list

    def file(self, item):
        return item

    def key(self, item):
        return self.word

    def write(self, item, sink):
        self.written.append(item)
        sink.write(f"{self.word} {item}".encode())
        return NoContents()


def test_a_file_is_made_again_only_if_damaged_or_under_another_key_or_fresh(state, tmp_path):
    def written(word):
        stage = Greeting(state.output, word, [])
        assert map_stage(stage, "ab", state) == [NoContents()] * 2
        return "".join(stage.written)

    assert (written("hello"), written("hello")) == ("ab", "")
    (tmp_path / "out" / "b").write_text("hellO b")
    assert (written("hello"), written("goodbye")) == ("b", "ab")
    state.fresh = True
    assert written("goodbye") == "ab"


def test_a_whole_traceback_is_kept_and_logged_without_secrets(state, tmp_path, caplog):
    error = ValueError("the key is hunter22\nof two lines")
    error.__cause__ = KeyError("the first cause")
    outcomes(Scripted({"a": [error]}), "a", state)
    kept = (tmp_path / "out" / "_mmpipe" / "tracebacks.log").read_text()
    [record] = [each for each in caplog.records if each.levelno == logging.ERROR]
    for text in kept, record.getMessage():
        assert "testing a failed" in text
        assert "the first cause" in text
        assert "in compute" in text
        assert "the key is ***" in text


@pytest.mark.parametrize("verbose", [False, True])
def test_only_verbose_prints_tasks_tracebacks_and_other_libraries(state, capsys, verbose):
    with watching(verbose=verbose):
        outcomes(Scripted({"a": [ValueError()]}), "ab", state)
        logging.getLogger("distributed.core").warning("Event loop was unresponsive")
    said = capsys.readouterr().err
    for text in "testing b: done", "Traceback (most recent call last):\n", "unresponsive":
        assert (text in said) == verbose
