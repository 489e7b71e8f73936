"""File systems other than S3 and HTTP."""

import os
import sys

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper

from mmpipe.summary.summary import Unfinished
from tests.job.runs import SHARDS, Recorder, rows, run, undisturbed


class LikeHdfs(ArrowFSWrapper):
    """The class behind `hdfs://`, over the local disk."""

    protocol = "likehdfs"
    invalidated = []

    def __init__(self):
        super().__init__(pyarrow.fs.LocalFileSystem())

    def invalidate_cache(self, path=None):
        self.invalidated.append(path)

    def mv(self, source, target):
        assert not self.exists(target)
        super().mv(source, target)


class LikeTheHub(fsspec.AbstractFileSystem):
    """Over the local disk. As behind `hf://`, `info` goes by a listing, which is cached."""

    protocol, root_marker = "hf", "/"
    listings = 0

    def ls(self, path, detail=True):
        if path not in self.dircache:
            LikeTheHub.listings += 1
            self.dircache[path] = fsspec.filesystem("file").ls(path, detail=True)
        return self.dircache[path]

    def invalidate_cache(self, path=None):
        self.dircache.clear()

    def _open(self, path, mode, **options):
        self.info(path)
        return open(path, mode)


@pytest.fixture(autouse=True)
def _registered():
    fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
    LikeHdfs.invalidated.clear()


def test_output_is_written_and_resumed(folder):
    output = f"output.path=likehdfs://{folder}/out"
    total = run(folder, output, SHARDS).shards.total
    assert run(folder, output, SHARDS).shards.reused == total
    assert run(folder, output, fresh=True).complete
    assert rows(folder / "out") == undisturbed(folder)
    assert [path.name for path in (folder / "out" / "_mmpipe").iterdir()] == ["checkpoints"]


def test_the_hub_is_listed_at_a_runs_start_and_end_and_changes_are_seen(folder, monkeypatch):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "hf", LikeTheHub)
    for number in range(10):
        (folder / "in" / f"{number}.jsonl").write_text('{"history": []}\n')
    path = f"input.path=hf://{folder}/in"
    assert run(folder, path).rows == 130
    assert LikeTheHub.listings == 3  # the folder's parent, and the folder twice

    def change(stage):
        if stage == "verifying":
            os.utime(folder / "in" / "0.jsonl", (1, 1))

    with pytest.raises(Unfinished, match=r"0\.jsonl changed during the run"):
        run(folder, path, progress=Recorder(change))
    (folder / "in" / "1.jsonl").unlink()
    assert run(folder, path).rows == 129


def test_reading_never_clears_a_whole_cache(folder):
    assert run(folder, f"input.path=likehdfs://{folder}/in", SHARDS).rows == 120
    assert LikeHdfs.invalidated
    assert None not in LikeHdfs.invalidated
